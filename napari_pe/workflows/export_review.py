"""From a review to its exports."""

from pathlib import Path

from napari_pe.review.review import Review


def export_review(review: Review, out: str | Path, *, identified: bool = False) -> Path:
    """Write all the exports into a folder of `out`, and return it.

    Without `identified`, neither the folder's name nor any file names the patient. A PACS needs
    `identified` to file the DICOM ones.
    """
    from napari_pe.export.folder import write_exports  # matplotlib and highdicom load slowly.

    scan = review.study.scan
    name = f"{scan.name if identified else 'review'}-{scan.identity[:12]}"
    folder = Path(out).expanduser() / name
    write_exports(folder, review.as_signed(), identified=identified)
    return folder
