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
from napari_pe.io.dicom.pixels import decode
from napari_pe.io.dicom.series import SeveralSeries, find_series
from napari_pe.io.dicom.stack import place
from napari_pe.io.frame import as_hu, is_oblique, is_sheared, patient_frame, to_frame
from napari_pe.io.itk import check_size, read_volume, volume_suffix

SYNTHETIC_MARK = "napari-pe synthetic phantom"
"""The description by which a NIfTI file says that it is a phantom."""
_CT_REACHES_BELOW_HU = -500


def read_scan(path: str | Path, series: str | int | None = None) -> Scan:
    """Read DICOM (a folder, a zip, or one file of a series), NIfTI, NRRD or MetaImage.

    Where there are several CT series, `series` is the number, the UID, or a part of the
    description of one. Without it, the refusal lists them.
    """
    path, series = existing(path), None if series is None else str(series)
    try:
        if path.is_file() and (suffix := volume_suffix(path)):
            values, source, description = read_volume(path)
            scan = _scan(as_hu(values), source, path, path.name[: -len(suffix)])
            return replace(scan, synthetic=description == SYNTHETIC_MARK)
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
    modality = frames[0].series.modality
    not_ct = Note(NoteKind.MR if modality == "MR" else NoteKind.NOT_CT)
    return replace(
        scan,
        reading_notes=tuple(notes),
        unsuitable=scan.unsuitable if modality in ("CT", "") else not_ct,
        files=tuple(frame.path for frame in frames),
        file_order=tuple(stack.slice_of.tolist()) if stack.even and not duplicates else None,
        headers=tuple({frame.path: frame.header for frame in frames}.values()),
        series=series,
    )


def _scan(hu: NDArray[np.int16], source: Geometry, path: Path, name: str) -> Scan:
    geometry = patient_frame(source)
    check_size(path, geometry.shape)
    notes, unsuitable = [], None
    if hu.min() > _CT_REACHES_BELOW_HU:
        unsuitable = Note(NoteKind.NOT_HU, (hu.min(), hu.max()))
    if is_sheared(source):
        notes.append(Note(NoteKind.TILTED))
    elif is_oblique(source):
        notes.append(Note(NoteKind.OBLIQUE))
    if source.spacing == (1, 1, 1) and source.origin == (0, 0, 0):
        notes.append(Note(NoteKind.DEFAULT_GEOMETRY))
    return Scan(
        hu=to_frame(hu, source, fill=AIR_HU, smooth=True),
        geometry=geometry,
        # NIfTI readers do not agree on sheared grids, so no result is written on one.
        source=geometry if is_sheared(source) else source,
        name=name,
        path=path,
        reading_notes=tuple(notes),
        unsuitable=unsuitable,
    )
