"""All of a review's exports, as one folder."""

from pathlib import Path

from napari_pe.base.errors import ActionError
from napari_pe.base.files import replacing_files, write_file
from napari_pe.base.tables import write_table
from napari_pe.export.dicom import write_review
from napari_pe.export.dicom_read import SEG, SR, documents_in, why_not_sendable, write_for_pacs
from napari_pe.export.mask import write_reviewed_mask
from napari_pe.export.report import report_html, report_text
from napari_pe.export.report.pdf import to_pdf
from napari_pe.export.table import lesion_table
from napari_pe.review.review import Review
from napari_pe.review.signing import Obstacle

_RECORD, _MASK, _TABLE = "review.json", "reviewed.nii.gz", "lesions.csv"
_HTML, _PDF, _TEXT = "report.html", "report.pdf", "report.txt"


def write_exports(folder: Path, review: Review, *, identified: bool) -> None:
    """Replace every file of an earlier export in `folder`. A failure leaves that one whole."""
    if review.study.scan.planted:
        raise ActionError(Obstacle.PLANTED.value)
    scan, html = review.study.scan, report_html(review, identified=identified)
    pdf = to_pdf(html)
    dicom = [SEG, SR, *(path.name for path in documents_in(folder))]
    with replacing_files(folder, [_RECORD, _MASK, _TABLE, _HTML, _PDF, _TEXT, *dicom]) as scratch:
        review.record.sealed().save(scratch / _RECORD)
        write_reviewed_mask(scratch / _MASK, review)
        write_table(lesion_table(review), scratch / _TABLE)
        write_file(scratch / _HTML, html.encode())
        write_file(scratch / _PDF, pdf)
        write_file(scratch / _TEXT, report_text(review, identified=identified).encode())
        if scan.headers:
            write_review(scratch / SEG, scratch / SR, review, identified=identified)
        if identified and not why_not_sendable(review):
            write_for_pacs(scratch, review, pdf)
