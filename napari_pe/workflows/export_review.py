"""From a review to its exports."""

from contextlib import suppress
from pathlib import Path

from napari_pe.base.errors import InputError
from napari_pe.imaging.scan import short_identity
from napari_pe.review.readers import reader_key, same_reader
from napari_pe.review.record import ReviewRecord
from napari_pe.review.review import Review
from napari_pe.storage.reviews import REVIEW


def export_review(review: Review, out: str | Path, *, identified: bool = False) -> Path:
    """Write all the exports into a folder of `out`, and return it.

    Without `identified`, neither the folder's name nor any file names the patient. A PACS needs
    `identified` to file the DICOM ones. The reader's last export of the study is replaced, but
    never another reader's.
    """
    from napari_pe.export.folder import write_exports  # matplotlib and highdicom load slowly.

    scan = review.study.scan
    name = f"{scan.name if identified else 'review'}-{short_identity(scan.identity)}"
    folder = Path(out).expanduser() / name
    with suppress(InputError):  # There is no export yet, or none that can be read.
        if not same_reader(ReviewRecord.load(folder / REVIEW).reader, review.record.reader):
            folder = folder.with_name(f"{name}-{reader_key(review.record.reader)}")
    write_exports(folder, review.as_signed(), identified=identified)
    return folder
