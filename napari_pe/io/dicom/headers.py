"""Finding the images in a folder, from their headers alone."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import pydicom
from pydicom.misc import is_dicom
from pydicom.tag import Tag
from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from napari_pe.base.archives import MAX_FILES
from napari_pe.base.errors import FileError, InputError
from napari_pe.base.warnings import muted_warnings
from napari_pe.io.itk import check_size

_TAG_BYTES = {ExplicitVRLittleEndian: 12, ImplicitVRLittleEndian: 8}
_NOT_SCANS = ("SEG", "RTDOSE")
_PHASE = ("AcquisitionNumber", "TemporalPositionIdentifier")
_LAYOUT = (
    "BitsAllocated",
    "PhotometricInterpretation",
    "BitsStored",
    "HighBit",
    "PixelRepresentation",
)
_KEYWORDS = [
    *("SOPClassUID", "ImageType", "Modality", "SeriesDescription", "SeriesInstanceUID"),
    *("SeriesNumber", "ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"),
    *("NumberOfFrames", "Rows", "Columns", "RescaleSlope", "RescaleIntercept"),
    *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
    *("InstanceNumber", *_PHASE, *_LAYOUT),
]
_TAGS = list(map(Tag, _KEYWORDS))
_OWN = {int(Tag("ImagePositionPatient")), int(Tag("InstanceNumber"))}
_META = Tag("MediaStorageSOPClassUID"), Tag("TransferSyntaxUID")
_SHARED, _PER_FRAME = Tag("SharedFunctionalGroupsSequence"), Tag("PerFrameFunctionalGroupsSequence")


@dataclass(frozen=True)
class SeriesKey:
    """What the slices of one series have in common."""

    uid: str
    number: str
    description: str
    modality: str
    size: tuple[int, int]
    direction: tuple[float, ...]
    scout: bool


@dataclass(frozen=True)
class Frame:
    """One image. Position, orientation and spacing are as in the header, and empty if absent."""

    path: Path
    index: int
    series: SeriesKey
    syntax: str
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    pixel_spacing: tuple[float, ...]
    number: tuple[int, int]
    phase: str
    header: bytes
    raw_pixels: "RawPixels | None"


@dataclass(frozen=True)
class RawPixels:
    """Uncompressed 16-bit pixels, which start `offset` after the header and need no decoder."""

    offset: int
    signed: bool
    spare_bits: int
    intercept: int


def find_frames(path: Path) -> list[Frame]:
    """Return the images under a folder, or beside a file, in the order of their files' names."""
    if path.is_file() and not _frames(path, {}):
        raise FileError(
            path,
            "not a scan. Expected DICOM, a zip of it, NIfTI (.nii, .nii.gz), NRRD or "
            "MetaImage (.mha).",
        )
    known: dict[str, list[Frame]] = {}
    return [frame for file in files_under(path) for frame in _frames(file, known)]


def files_under(path: Path) -> list[Path]:
    """List the files anywhere under a folder, or beside a file, less the hidden ones."""
    files = path.rglob("*") if path.is_dir() else path.parent.iterdir()
    listed = list(islice(files, MAX_FILES + 1))
    if len(listed) > MAX_FILES:
        raise FileError(path, f"over the limit of {MAX_FILES:,} files. Choose one study's folder.")
    shown = (f for f in listed if f == path or (not f.name.startswith(".") and f.is_file()))
    return sorted(shown, key=name_order)


def read_header(source: Path | bytes, tags: list[Any] | None = None) -> tuple[Any, bytes]:
    """Return a file's header, and the bytes that it was parsed from."""
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        with _damage_named(source):
            header = pydicom.dcmread(file, stop_before_pixels=True, specific_tags=tags)
        length = file.tell()
        file.seek(0)
        return header, file.read(length)


def valid_uid(uid: str) -> bool:
    """Tell a UID from a placeholder, such as "0"."""
    return "." in uid


@contextmanager
def _damage_named(source: Path | bytes) -> Iterator[None]:
    try:
        with muted_warnings():
            yield
    except InputError:
        raise
    except Exception as error:  # A damaged header can fail in any of pydicom's converters.
        where = source if isinstance(source, Path) else "The scan"
        raise FileError(where, "this DICOM file is cut short or damaged.") from error


def name_order(path: Path) -> list[str | int]:
    """Sort names as people do: 2 before 10."""
    parts = re.split(r"(\d+)", str(path).lower())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def _frames(path: Path, known: dict[str, list[Frame]]) -> list[Frame]:
    """Return a file's images; none for a stray file, a report or a DICOMDIR.

    Converting tags is half of a header's cost, so files that differ only in their place and number
    share the rest through `known`.
    """
    if not is_dicom(path) and path.suffix.lower() != ".dcm":
        return []
    with _damage_named(path):
        header, raw = read_header(path, _TAGS)
        if _SHARED in header or _PER_FRAME in header:
            return _parse(path, header, raw)
        meta = map(header.file_meta.get_item, _META)
        rest = (one for one in header.values() if int(one.tag) not in _OWN)
        key = repr([path.parent, *(one and (int(one.tag), one.value) for one in (*meta, *rest))])
        if key not in known:
            known[key] = _parse(path, header, raw)
        position = _numbers(header, 0, "PlanePosition", "ImagePositionPatient")
        number = int(header.get("InstanceNumber") or 0)
        return [
            replace(like, path=path, position=position, number=(number, like.index), header=raw)
            for like in known[key]
        ]


def _parse(path: Path, header: pydicom.Dataset, raw: bytes) -> list[Frame]:
    kind = UID(header.get("SOPClassUID") or header.file_meta.MediaStorageSOPClassUID)
    if "Image Storage" not in kind.name and "Rows" not in header:
        return []
    if header.get("Modality") in _NOT_SCANS:
        return []
    count, size = int(header.get("NumberOfFrames") or 1), (int(header.Rows), int(header.Columns))
    check_size(path, (count, *size))
    if count > MAX_FILES:
        raise FileError(path, f"over the limit of {MAX_FILES:,} frames.")
    uid = str(header.get("SeriesInstanceUID", ""))
    frames, rescales, syntax = [], set(), header.file_meta.TransferSyntaxUID
    for index in range(count):
        orientation = _numbers(header, index, "PlaneOrientation", "ImageOrientationPatient")
        series = SeriesKey(
            # A placeholder such as "0" says nothing, so each folder is then its own series.
            uid=uid if valid_uid(uid) else str(path.parent),
            number=str(header.get("SeriesNumber") or ""),
            description=str(header.get("SeriesDescription", "")),
            modality=str(header.get("Modality", "")),
            size=size,
            direction=tuple(round(cosine, 1) for cosine in orientation),
            scout="LOCALIZER" in (header.get("ImageType") or ()),
        )
        frames.append(
            Frame(
                path=path,
                index=index,
                series=series,
                syntax=syntax.name if syntax.keyword else "a private encoding",
                position=_numbers(header, index, "PlanePosition", "ImagePositionPatient"),
                orientation=orientation,
                pixel_spacing=_numbers(header, index, "PixelMeasures", "PixelSpacing"),
                number=(int(header.get("InstanceNumber") or 0), index),
                phase=repr([header.get(keyword) for keyword in _PHASE]),
                header=raw,
                raw_pixels=_raw_pixels(header) if count == 1 else None,
            )
        )
        rescale = _holder(header, index, "PixelValueTransformation")
        rescales.add((rescale.get("RescaleSlope"), rescale.get("RescaleIntercept")))
    if len(rescales) > 1:
        raise FileError(path, "its frames differ in HU scale. Export it as single-frame DICOM.")
    return frames


def _raw_pixels(header: pydicom.Dataset) -> RawPixels | None:
    allocated, photometric, stored, high, signed = map(header.get, _LAYOUT)
    tag_bytes = _TAG_BYTES.get(header.file_meta.TransferSyntaxUID)
    slope, intercept = header.get("RescaleSlope"), header.get("RescaleIntercept")
    usual = (allocated, photometric, slope) == (16, "MONOCHROME2", 1) and high == (stored or 0) - 1
    if not (
        usual and tag_bytes and intercept is not None and -4096 <= intercept <= 0 == intercept % 1
    ):
        return None
    return RawPixels(tag_bytes, bool(signed), 16 - stored, int(intercept))


def _holder(header: pydicom.Dataset, index: int, group: str) -> Any:
    """Return where a frame's tags are: an enhanced file's functional group, or the top level."""
    if _SHARED not in header and _PER_FRAME not in header:
        return header
    own = header.get("PerFrameFunctionalGroupsSequence", [])[index : index + 1]
    for groups in (*own, *header.get("SharedFunctionalGroupsSequence", [])):
        if groups.get(f"{group}Sequence"):
            return groups[f"{group}Sequence"][0]
    return header


def _numbers(header: pydicom.Dataset, index: int, group: str, tag: str) -> tuple[float, ...]:
    return tuple(map(float, _holder(header, index, group).get(tag) or ()))
