"""From a review to its exports."""

from pathlib import Path

from napari_pe.export.mask import write_reviewed_mask
from napari_pe.review.review import Review
from napari_pe.storage.reviews import REVIEW


def export_review(review: Review, out: str | Path, *, identified: bool = False) -> Path:
    """Write all the exports into a folder of `out`, and return it.

    Without `identified`, only the DICOM files name the patient, which they must to be filed.
    """
    from napari_pe.base.tables import write_table
    from napari_pe.export import dicom, report, summary, table

    review = review.as_signed()
    scan = review.study.scan
    name = f"{scan.name if identified else 'review'}-{scan.identity[:12]}"
    folder = Path(out).expanduser() / name
    write_reviewed_mask(folder / "reviewed.nii.gz", review)
    write_table(table.lesion_table(review), folder / "lesions.csv")
    page = summary.summarise(review, identified=identified)
    report.write_html(folder / "report.html", page, scan)
    report.write_pdf(folder / "report.pdf", page, scan)
    review.record.sealed().save(folder / REVIEW)
    if scan.headers:
        dicom.write_review(folder / "seg.dcm", folder / "sr.dcm", review)
    return folder
