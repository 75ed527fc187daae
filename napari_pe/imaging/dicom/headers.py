"""Finding the images in a folder, and grouping them into series, from their headers alone."""

import re
import warnings
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydicom
from pydicom.misc import is_dicom
from pydicom.uid import UID

from napari_pe.base.errors import InputError
from napari_pe.imaging.itk import check_size

MAX_FILES = 50_000
_FEWEST_SLICES = 3
_NOT_SCANS = ("SEG", "RTDOSE")
_TAGS = [
    *("SOPClassUID", "ImageType", "Modality", "SeriesDescription", "SeriesInstanceUID"),
    *("SeriesNumber", "ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"),
    *("NumberOfFrames", "Rows", "Columns", "RescaleSlope", "RescaleIntercept"),
    *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
]


@dataclass(frozen=True)
class Series:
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
    series: Series
    syntax: str
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    pixel_spacing: tuple[float, ...]


def find_series(path: Path) -> list[Frame]:
    """Return, in the order of their file names, the frames of the series that `path` means.

    A file means the series that it is part of. A folder must hold just one series that is a scan.
    """
    files = path.rglob("*") if path.is_dir() else path.parent.iterdir()
    listed = [file for file, _ in zip(files, range(MAX_FILES + 1), strict=False)]
    if len(listed) > MAX_FILES:
        raise InputError(
            f"{path}: over the limit of {MAX_FILES:,} files. Choose one study's folder."
        )
    if path.is_file() and not _frames(path):
        raise InputError(
            f"{path}: not a scan. Expected DICOM, NIfTI (.nii, .nii.gz), NRRD or MetaImage (.mha)."
        )
    groups: dict[Series, list[Frame]] = defaultdict(list)
    for file in sorted(listed, key=name_order):
        if file == path or (file.is_file() and not file.name.startswith(".")):
            for frame in _frames(file):
                groups[frame.series].append(frame)
    if path.is_file():
        return next(group for group in groups.values() if any(f.path == path for f in group))
    if not groups:
        raise InputError(f"{path}: no DICOM images in this folder.")

    found = list(groups.values())
    found = [g for g in found if len(g) >= _FEWEST_SLICES and not g[0].series.scout] or found
    found = [g for g in found if g[0].series.modality == "CT"] or found
    if len(found) > 1:
        choices = "; ".join(f"{g[0].path.relative_to(path)} ({_describe(g)})" for g in found[:6])
        raise InputError(
            f"{path}: holds {len(found)} series. Open one file of the one you want: {choices}."
        )
    return found[0]


def name_order(path: Path) -> list[str | int]:
    """Sort names as people do: 2 before 10."""
    parts = re.split(r"(\d+)", str(path).lower())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def _describe(frames: list[Frame]) -> str:
    description = frames[0].series.description
    return f"{description + ', ' if description else ''}{len(frames)} images"


def _frames(path: Path) -> list[Frame]:
    """Return a file's images; none for a stray file, a report or a DICOMDIR."""
    if not is_dicom(path) and path.suffix.lower() != ".dcm":
        return []
    try:
        with warnings.catch_warnings(action="ignore"):
            return _parse(path, pydicom.dcmread(path, stop_before_pixels=True, specific_tags=_TAGS))
    except InputError:
        raise
    except Exception as error:  # A damaged header can fail in any of pydicom's converters.
        raise InputError(f"{path}: this DICOM file is cut short or damaged.") from error


def _parse(path: Path, header: pydicom.Dataset) -> list[Frame]:
    kind = UID(header.get("SOPClassUID") or header.file_meta.MediaStorageSOPClassUID)
    if "Image Storage" not in kind.name and "Rows" not in header:
        return []
    if header.get("Modality") in _NOT_SCANS:
        return []
    count, size = int(header.get("NumberOfFrames") or 1), (int(header.Rows), int(header.Columns))
    check_size(path, (count, *size))
    uid = str(header.get("SeriesInstanceUID", ""))
    frames, rescales = [], set()
    for index in range(count):
        orientation = _numbers(header, index, "PlaneOrientation", "ImageOrientationPatient")
        series = Series(
            # A placeholder such as "0" says nothing, so each folder is then its own series.
            uid=uid if "." in uid else str(path.parent),
            number=str(header.get("SeriesNumber", "")),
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
                syntax=header.file_meta.TransferSyntaxUID.name,
                position=_numbers(header, index, "PlanePosition", "ImagePositionPatient"),
                orientation=orientation,
                pixel_spacing=_numbers(header, index, "PixelMeasures", "PixelSpacing"),
            )
        )
        rescale = _holder(header, index, "PixelValueTransformation")
        rescales.add((rescale.get("RescaleSlope"), rescale.get("RescaleIntercept")))
    if len(rescales) > 1:
        raise InputError(f"{path}: its frames differ in HU scale. Export it as single-frame DICOM.")
    return frames


def _holder(header: pydicom.Dataset, index: int, group: str) -> Any:
    """Return where a frame's tags are: an enhanced file's functional group, or the top level."""
    own = header.get("PerFrameFunctionalGroupsSequence", [])[index : index + 1]
    for groups in (*own, *header.get("SharedFunctionalGroupsSequence", [])):
        if groups.get(f"{group}Sequence"):
            return groups[f"{group}Sequence"][0]
    return header


def _numbers(header: pydicom.Dataset, index: int, group: str, tag: str) -> tuple[float, ...]:
    return tuple(map(float, _holder(header, index, group).get(tag) or ()))
