"""Finding the images in a folder, from their headers alone."""

import re
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from pydicom.tag import Tag
from pydicom.uid import UID, MediaStorageDirectoryStorage

from napari_pe.base.archives import MAX_FILES
from napari_pe.base.errors import FileError
from napari_pe.io.dicom.attributes import (
    damage_named,
    group_of,
    is_dicom,
    is_enhanced,
    numbers_of,
    read_header,
    sop_class,
    valid_uid,
)
from napari_pe.io.limits import check_size

MASK_MODALITIES = ("SEG", "RTSTRUCT")
_NOT_SCANS = (*MASK_MODALITIES, "RTDOSE")
_PASS = ("AcquisitionNumber", "TemporalPositionIdentifier", "ConvolutionKernel", "KVP")
_KEYWORDS = [
    *("SOPClassUID", "ImageType", "Modality", "SeriesDescription", "SeriesInstanceUID"),
    *("SeriesNumber", "ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"),
    *("NumberOfFrames", "Rows", "Columns", "RescaleSlope", "RescaleIntercept", "RescaleType"),
    *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence", "InstanceNumber"),
    *("SamplesPerPixel", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation"),
    *("PixelPaddingValue", "PixelPaddingRangeLimit", *_PASS),
]
_TAGS = list(map(Tag, _KEYWORDS))
_OWN = {int(Tag("ImagePositionPatient")), int(Tag("InstanceNumber"))}
_META = Tag("MediaStorageSOPClassUID"), Tag("TransferSyntaxUID")
# ITK and GDCM write "US", for unspecified, on ordinary CT.
_HU = re.compile(r"|HU|US|HOUNSFIELD.*")
_KNOWN_SCALES = re.compile(r"HU_MOD|MGML|Z_EFF|EDW?|PCT|OD|(\d{1,4} ?)?[MU]G ?/? ?(ML|CM3|CC)")
_KNOWN_MAPS = re.compile(r"IODINE|VNC|MAT_(SPECIFIC|FRACTIONAL|REMOVED)|EFF_ATOMIC_NUM")


@dataclass(frozen=True)
class SeriesKey:
    """What the slices of one series have in common."""

    uid: str
    number: str
    modality: str
    size: tuple[int, int]
    direction: tuple[float, ...]
    picture: bool
    """Whether these are scouts, saved screens or colour pictures, and so no scan."""


@dataclass(frozen=True)
class PixelFormat:
    """How a file stores its pixels. `padding` is the range of stored values outside the scan."""

    syntax: UID
    frames: int
    samples: int
    allocated: int
    stored: int
    signed: bool
    padding: tuple[int, int] | None


@dataclass(frozen=True)
class Frame:
    """One image. Position, orientation, spacing and rescale are the header's; empty if absent."""

    path: Path
    index: int
    series: SeriesKey
    description: str
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    pixel_spacing: tuple[float, ...]
    number: tuple[int, int]
    acquisition: str
    """The tags that differ between two passes, or two reconstructions, of one series."""
    rescale: tuple[float, ...]
    """Slope and intercept."""
    scale: str
    """What its values are if not HU, in a term from a fixed list."""
    pixels: PixelFormat
    header: bytes


def disc_of(path: Path) -> Path:
    """Return the folder that a DICOMDIR file lists, and any other path as it is."""
    return path.parent if path.stem.upper() == "DICOMDIR" and path.is_file() else path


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
    # A hidden folder may hold half of a series that is being fetched or received.
    depth = len(path.parts) - (not path.is_dir())
    visible = (f for f in listed if f == path or not any(p[0] == "." for p in f.parts[depth:]))
    shown = (f for f in visible if f.is_file())
    return sorted(shown, key=name_order)


def name_order(path: Path) -> list[str | int]:
    """Sort names as people do: 2 before 10."""
    parts = re.split(r"(\d+)", str(path).lower())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def is_image(header: Any) -> bool:
    """Say whether a header is that of an image, and not of a report, a mask or a DICOMDIR."""
    kind = sop_class(header)
    if kind == MediaStorageDirectoryStorage or header.get("Modality") in _NOT_SCANS:
        return False
    # A file that ends before it says what it is may have been a slice.
    return "Image Storage" in kind.name or "Rows" in header or not valid_uid(kind)


def _frames(path: Path, known: dict[str, list[Frame]]) -> list[Frame]:
    """Return a file's images; none for a stray file, a report or a DICOMDIR.

    Converting tags is half of a header's cost, so files that differ only in their place and number
    share the rest through `known`.
    """
    if not is_dicom(path) and path.suffix.lower() != ".dcm":
        return []
    with damage_named(path):
        header, raw = read_header(path, _TAGS)
        if is_enhanced(header):
            return _parse(path, header, raw)
        meta = map(header.file_meta.get_item, _META)
        rest = (one for one in header.values() if int(one.tag) not in _OWN)
        key = repr([path.parent, *(one and (int(one.tag), one.value) for one in (*meta, *rest))])
        if key not in known:
            known[key] = _parse(path, header, raw)
        position = tuple(map(float, header.get("ImagePositionPatient") or ()))
        number = int(header.get("InstanceNumber") or 0)
        return [
            replace(like, path=path, position=position, number=(number, like.index), header=raw)
            for like in known[key]
        ]


def _parse(path: Path, header: Any, raw: bytes) -> list[Frame]:
    if not is_image(header):
        return []
    pixels, size = _pixel_format(header), (int(header.Rows), int(header.Columns))
    check_size(path, (pixels.frames, *size))
    if pixels.frames > MAX_FILES:
        raise FileError(path, f"over the limit of {MAX_FILES:,} frames.")
    uid, kinds = str(header.get("SeriesInstanceUID", "")), str(header.get("ImageType", "")).upper()
    frames = []
    for index in range(pixels.frames):
        orientation = numbers_of(header, index, "PlaneOrientation", "ImageOrientationPatient")
        series = SeriesKey(
            # A placeholder such as "0" says nothing, so each folder is then its own series.
            uid=uid if valid_uid(uid) else str(path.parent),
            number=str(header.get("SeriesNumber") or ""),
            modality=str(header.get("Modality", "")),
            size=size,
            direction=tuple(round(cosine, 1) for cosine in orientation),
            picture=pixels.samples > 1 or "LOCALIZER" in kinds or "SCREEN SAVE" in kinds,
        )
        rescale = group_of(header, index, "PixelValueTransformation")
        slope, intercept = rescale.get("RescaleSlope"), rescale.get("RescaleIntercept")
        content = group_of(header, index, "FrameContent")
        moment = map(content.get, ("FrameAcquisitionNumber", "TemporalPositionIndex"))
        frames.append(
            Frame(
                path=path,
                index=index,
                series=series,
                description=" ".join(str(header.get("SeriesDescription", "")).split()),
                position=numbers_of(header, index, "PlanePosition", "ImagePositionPatient"),
                orientation=orientation,
                pixel_spacing=numbers_of(header, index, "PixelMeasures", "PixelSpacing"),
                number=(int(header.get("InstanceNumber") or 0), index),
                acquisition=repr([*map(header.get, _PASS), *moment, kinds]),
                rescale=() if intercept is None else (float(slope or 1), float(intercept)),
                scale=_scale(str(rescale.get("RescaleType") or "").strip().upper(), kinds),
                pixels=pixels,
                header=raw,
            )
        )
    return frames


def _pixel_format(header: Any) -> PixelFormat:
    allocated, signed = (
        int(header.get("BitsAllocated") or 0),
        bool(header.get("PixelRepresentation")),
    )

    def as_stored(value: int) -> int:
        """Writers mix up signed and unsigned here, so only the bits count."""
        value &= 0xFFFF
        return value - 0x10000 if signed and value >= 0x8000 else value

    ends = map(header.get, ("PixelPaddingValue", "PixelPaddingRangeLimit"))
    padding = [as_stored(end) for end in ends if isinstance(end, int)]
    return PixelFormat(
        syntax=header.file_meta.TransferSyntaxUID,
        frames=int(header.get("NumberOfFrames") or 1),
        samples=int(header.get("SamplesPerPixel") or 1),
        allocated=allocated,
        stored=int(header.get("BitsStored") or allocated),
        signed=signed,
        padding=(min(padding), max(padding)) if padding else None,
    )


def _scale(rescale_type: str, image_type: str) -> str:
    """Name what is not HU. Other text of a header could name the patient, so none is passed on."""
    if known := _KNOWN_MAPS.search(image_type):
        return f"ImageType {known[0]}"
    if _HU.fullmatch(rescale_type):
        return ""
    known = _KNOWN_SCALES.fullmatch(rescale_type)
    return f"RescaleType {known[0]}" if known else "an unknown RescaleType"
