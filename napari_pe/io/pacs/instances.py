"""Objects that came over the network, as files. Their names are hashes, never a sender's text."""

import hashlib
import io
import os
from pathlib import Path

from pydicom import Dataset
from pydicom.dataelem import RawDataElement

from napari_pe.base.files import replacing
from napari_pe.io.pacs.records import text_of

_UNDEFINED = 0xFFFFFFFF
_PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")


def key_of(*texts: str) -> str:
    """Return a name for a folder or file that stands for some UIDs."""
    return hashlib.sha256("\n".join(texts).encode(errors="replace")).hexdigest()[:20]


def file_name(uid: str) -> str:
    """Return the name of the file of the object with this UID."""
    return f"{key_of(uid)}.dcm"


def files_in(folder: Path) -> list[Path]:
    """Return the objects that have been saved in a folder, which need not exist."""
    return sorted(folder.glob(f"{'[0-9a-f]' * 20}.dcm"))


def is_whole(dataset: Dataset) -> bool:
    """Say whether an object was read to its end. pydicom reads half of one without an error."""
    if not dataset:
        return False
    last = dataset.get_item(max(dataset.keys()))
    if isinstance(last, RawDataElement) and last.length not in (_UNDEFINED, len(last.value or b"")):
        return False
    image = "Rows" in dataset or text_of(dataset, "Modality") == "CT"
    raw_data = text_of(dataset, "SOPClassUID") == "1.2.840.10008.5.1.4.1.1.66"
    return raw_data or not image or any(name in dataset for name in _PIXELS)


def encoded(dataset: Dataset) -> bytes:
    """Return an object as a DICOM file, in the syntax that it came in."""
    content = io.BytesIO()
    dataset.preamble = bytes(128)
    dataset.save_as(content)
    return content.getvalue()


def save_durably(path: Path, content: bytes) -> None:
    """Write a file so that it outlives a power cut."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Put a folder's list of names on the disk. Windows does so by itself."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
