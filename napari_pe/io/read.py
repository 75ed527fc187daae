"""Reading a scan. Every front's input enters here."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_pe.base.archives import is_zip, unpack
from napari_pe.base.errors import FileError
from napari_pe.base.files import existing
from napari_pe.imaging.geometry import Geometry
from napari_pe.imaging.notes import Note, NoteKind
from napari_pe.imaging.scan import AIR_HU, Scan
from napari_pe.io.dicom.headers import Frame, disc_of
from napari_pe.io.dicom.pixels import decode
from napari_pe.io.dicom.series import SeveralSeries, find_series
from napari_pe.io.dicom.stack import Stack, place
from napari_pe.io.frame import as_hu, patient_frame, to_frame
from napari_pe.io.limits import check_size, describe_spacing
from napari_pe.io.volume_files import read_volume, volume_suffix

SYNTHETIC_MARK = "napari-pe synthetic phantom"
"""The description by which a NIfTI file says that it is a phantom."""
_CT_REACHES_BELOW_HU = -500
_LARGEST_MM = (3000.0, 1200.0, 1200.0)
"""No scanner's table travels so far, and no bore is so wide."""
_SMALLEST_PIXEL_MM = 0.1


def read_scan(path: str | Path, series: str | int | None = None) -> Scan:
    """Read DICOM (a folder, a zip, a DICOMDIR or any one file), NIfTI, NRRD or MetaImage.

    Where there are several CT series, `series` is the number, the UID, or a part of the
    description of one. Without it, the refusal lists them.
    """
    path, series = disc_of(existing(path)), None if series is None else str(series)
    try:
        if path.is_file() and (suffix := volume_suffix(path)):
            values, source, header = read_volume(path)
            scan = _scan(as_hu(values), source, path, path.name[: -len(suffix)])
            notes = (*scan.reading_notes, *header.notes)
            return replace(
                scan, reading_notes=notes, synthetic=header.description == SYNTHETIC_MARK
            )
        return _read_zip(path, series) if is_zip(path) else _read_dicom(path, series)
    except OSError as error:
        raise FileError(error.filename or path, f"{error.strerror}.") from error


def _read_zip(path: Path, series: str | None) -> Scan:
    with tempfile.TemporaryDirectory(prefix="napari-pe-") as scratch:
        unpack(path, Path(scratch))
        try:
            scan = _read_dicom(Path(scratch), series)
        except SeveralSeries as error:
            raise SeveralSeries(path, error.problem, error.choices) from None
        except FileError as error:
            entry = Path(error.subject).relative_to(scratch)
            raise FileError(path / entry, error.problem) from None
    return replace(scan, name=path.stem, path=path, files=())


def _read_dicom(path: Path, series: str | None) -> Scan:
    frames = find_series(path, series)
    stack = place(path, frames)
    # A series has the same name whether its folder or one of its files was opened.
    whole = path.is_dir() or len({frame.path for frame in frames}) == 1
    name = (path.name if path.is_dir() else path.stem) if whole else path.parent.name
    scan = _scan(decode(path, frames, stack), stack.grid, path, name)
    notes = list(scan.reading_notes)
    if duplicates := len(frames) - len(stack.levels):
        notes.append(Note(NoteKind.DUPLICATE_SLICES, (duplicates,)))
    if not stack.even:
        steps = np.diff(stack.levels)
        notes.append(Note(NoteKind.UNEVEN_SLICES, (steps.min(), steps.max())))
    return replace(
        scan,
        # ITK cannot read a sheared grid, so the results of a tilted series use the upright one.
        source=scan.geometry if stack.grid.is_sheared else stack.grid,
        acquired=stack.slices if stack.grid.is_sheared or not stack.even else None,
        reading_notes=tuple(notes),
        unsuitable=_not_plain_ct(frames) or scan.unsuitable,
        files=tuple(frame.path for frame in frames),
        file_order=tuple(stack.slice_of.tolist()) if not duplicates else None,
        headers=tuple({frame.path: frame.header for frame in frames}.values()),
        series=series,
        image_numbers=_image_numbers(frames, stack),
    )


def _image_numbers(frames: list[Frame], stack: Stack) -> tuple[int, ...]:
    """Return each slice's InstanceNumber, or its frame's number in a file of several frames."""
    of_slice = dict(zip(stack.slice_of.tolist(), frames, strict=True))
    pairs = [of_slice[place].number for place in range(len(stack.levels))]
    for numbers in ([number for number, _ in pairs], [index + 1 for _, index in pairs]):
        if len(set(numbers)) == len(numbers):
            return tuple(numbers)
    return ()


def _not_plain_ct(frames: list[Frame]) -> Note | None:
    modality = frames[0].series.modality
    if modality not in ("CT", ""):
        return Note(NoteKind.MR if modality == "MR" else NoteKind.NOT_CT)
    return next((Note(NoteKind.OTHER_SCALE, term=f.scale) for f in frames if f.scale), None)


def _scan(hu: NDArray[np.int16], source: Geometry, path: Path, name: str) -> Scan:
    geometry = patient_frame(source)
    if (np.multiply((turned := source.reoriented()).shape, turned.spacing) > _LARGEST_MM).any():
        raise FileError(
            path,
            f"with a spacing of {describe_spacing(turned)} it is larger than any scanner's view, "
            "so the spacing is wrong or in another unit. Convert the scan again from DICOM.",
        )
    check_size(path, geometry.shape)
    notes, unsuitable = [], None
    if hu.min() > _CT_REACHES_BELOW_HU:
        unsuitable = Note(NoteKind.NOT_HU, (hu.min(), hu.max()))
    if max(geometry.spacing[1:]) < _SMALLEST_PIXEL_MM:
        unsuitable = Note(NoteKind.TINY_VOXELS, geometry.spacing)
    if source.is_sheared:
        notes.append(Note(NoteKind.TILTED))
    elif source.is_oblique:
        notes.append(Note(NoteKind.OBLIQUE))
    if source.spacing == (1, 1, 1) and source.origin == (0, 0, 0):
        notes.append(Note(NoteKind.DEFAULT_GEOMETRY))
    return Scan(
        hu=to_frame(hu, source, fill=AIR_HU, smooth=True),
        geometry=geometry,
        source=source,
        name=name,
        path=path,
        reading_notes=tuple(notes),
        unsuitable=unsuitable,
    )
