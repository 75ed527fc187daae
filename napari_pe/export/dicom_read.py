"""A signed read as the set of DICOM files that goes to a PACS."""

from pathlib import Path

from napari_pe.io.dicom.attributes import read_header, valid_uid
from napari_pe.io.dicom.headers import name_order
from napari_pe.review.review import Review

SEG, SR, REPORT = "seg.dcm", "sr.dcm", "report.dcm"
_KEY_IMAGE = "key-image-{}.dcm"
UNSIGNED = "Only a signed read is sent. Sign it first."


def why_not_sendable(review: Review) -> str | None:
    """Return why a review must not go to a PACS as a read, if it must not."""
    scan = review.study.scan
    header = read_header(scan.headers[0])[0] if scan.headers else None
    if scan.synthetic or (header and header.get("SyntheticData") == "YES"):
        return "This scan is synthetic, so it is never sent as a read."
    if header is None:
        return "This scan was not read from DICOM, so a PACS has no study to file the read under."
    if not valid_uid(str(header.get("StudyInstanceUID", ""))):
        return "This scan has no real study UID, so a PACS has no study to file the read under."
    return None if review.record.signed else UNSIGNED


def why_no_documents(review: Review) -> str:
    """Say why an identified export has no report for a PACS, or return "" if it has."""
    reason = why_not_sendable(review)
    return f"No {REPORT} was written. {reason}" if reason else ""


def documents_in(folder: Path) -> list[Path]:
    """Return the key images and the report that `write_for_pacs` left in a folder."""
    images = sorted(folder.glob(_KEY_IMAGE.format("[0-9]*")), key=name_order)
    return [*images, *folder.glob(REPORT)]


def write_for_pacs(folder: Path, review: Review, pdf: bytes) -> None:
    """Write the report and the key images as DICOM files, which name the patient."""
    from napari_pe.export.dicom import write_documents  # highdicom and matplotlib load slowly.
    from napari_pe.export.key_images import caliper_images, key_images

    pictures = enumerate([*key_images(review), *caliper_images(review)], 1)
    images = {folder / _KEY_IMAGE.format(number): picture for number, picture in pictures}
    write_documents(folder / REPORT, review, pdf, images)
