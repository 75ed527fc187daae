"""Reading a DICOM file's attributes, whatever its age or make."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pydicom
from pydicom.uid import UID, ExplicitVRBigEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from napari_pe.base.errors import FileError, InputError
from napari_pe.base.warnings import muted_warnings

START_BYTES = 132
"""How much of a file `starts_as_dicom` needs."""
_GROUPS = ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence")
_SYNTAX_BY_ENCODING = {
    (True, True): ImplicitVRLittleEndian,
    (False, True): ExplicitVRLittleEndian,
    (False, False): ExplicitVRBigEndian,
}


def starts_as_dicom(start: bytes) -> bool:
    """Know DICOM by its preamble or, in old archives' files, by a first tag of group 2 or 8."""
    if start[128:132] == b"DICM":
        return True
    if len(start) < 8 or start[:2] not in (b"\2\0", b"\x08\0") or start[2] > 0x20 or start[3]:
        return False
    explicit = start[4:6] in (b"UL", b"OB", b"CS", b"UI", b"DA", b"SH")
    return explicit or 0 < int.from_bytes(start[4:8], "little") < START_BYTES


def is_dicom(path: Path) -> bool:
    """Say whether a file is DICOM, whatever its name."""
    with path.open("rb") as file:
        return starts_as_dicom(file.read(START_BYTES))


def read_header(source: Path | bytes, tags: list[Any] | None = None) -> tuple[Any, bytes]:
    """Return a file's header, and the bytes that it was parsed from."""
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        with damage_named(source):
            header = _parse(file, stop_before_pixels=True, specific_tags=tags)
        length = file.tell()
        file.seek(0)
        return header, file.read(length)


def read_dataset(path: Path) -> Any:
    """Return a whole file, with its pixels. Call it within `damage_named`."""
    return _parse(io.BytesIO(path.read_bytes()))


def _parse(file: Any, **options: Any) -> Any:
    if not starts_as_dicom(file.read(START_BYTES)):
        raise EOFError
    file.seek(0)
    dataset = pydicom.dcmread(file, force=True, **options)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, little = map(bool, dataset.original_encoding)
        dataset.file_meta.TransferSyntaxUID = _SYNTAX_BY_ENCODING[implicit, little]
    return dataset


@contextmanager
def damage_named(source: Path | bytes) -> Iterator[None]:
    """Mute pydicom's warnings, which quote tags, and turn its errors into a refusal."""
    try:
        with muted_warnings():
            yield
    except InputError:
        raise
    except Exception as error:  # A damaged header can fail in any of pydicom's converters.
        where = source if isinstance(source, Path) else "The scan"
        raise FileError(where, "this DICOM file is cut short or damaged.") from error


def valid_uid(uid: str) -> bool:
    """Tell a UID from a placeholder, such as "0"."""
    return "." in uid


def sop_class(header: Any) -> UID:
    """Return what kind of object a file holds."""
    return UID(header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID", ""))


def is_enhanced(header: Any) -> bool:
    """Say whether a file describes its frames in functional groups."""
    return any(groups in header for groups in _GROUPS)


def group_of(header: Any, frame: int, group: str) -> Any:
    """Return where a frame's tags are: an enhanced file's functional group, or the top level."""
    own, shared = (header.get(groups) or [] for groups in _GROUPS)
    for groups in (*own[frame : frame + 1], *shared):
        if groups.get(f"{group}Sequence"):
            return groups[f"{group}Sequence"][0]
    return header


def numbers_of(header: Any, frame: int, group: str, tag: str) -> tuple[float, ...]:
    """Return a frame's list of numbers, which is empty if the tag is absent."""
    value = group_of(header, frame, group).get(tag) or ()
    return (float(value),) if isinstance(value, float) else tuple(map(float, value))
