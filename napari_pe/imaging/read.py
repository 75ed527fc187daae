"""Reading a scan. Every front's input enters here."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pe.base.errors import InputError
from napari_pe.imaging.dicom.headers import find_series
from napari_pe.imaging.dicom.pixels import decode
from napari_pe.imaging.dicom.stack import place
from napari_pe.imaging.frame import as_hu, is_oblique, is_sheared, patient_frame, to_frame
from napari_pe.imaging.geometry import Geometry
from napari_pe.imaging.itk import check_size, read_volume, volume_suffix
from napari_pe.imaging.scan import AIR_HU, Scan

SYNTHETIC_MARK = "napari-pe synthetic phantom"
"""The description by which a NIfTI file says that it is a phantom."""
_CT_REACHES_BELOW_HU = -500


def existing(path: str | Path) -> Path:
    """Return `path` as an absolute one, refusing it if nothing is there."""
    absolute = Path(os.path.normpath(Path(path).expanduser().absolute()))  # A link keeps its name.
    if not absolute.exists():
        raise InputError(f"{path}: no such file or folder.")
    return absolute


def read_scan(path: str | Path) -> Scan:
    """Read a DICOM folder, one file of a DICOM series, or a NIfTI, NRRD or MetaImage file."""
    path = existing(path)
    try:
        if path.is_file() and (suffix := volume_suffix(path)):
            values, source, description = read_volume(path)
            scan = _scan(values, source, path, path.name[: -len(suffix)])
            return replace(scan, synthetic=description == SYNTHETIC_MARK)
        return _read_dicom(path)
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}.") from error


def _read_dicom(path: Path) -> Scan:
    frames = find_series(path)
    stack = place(path, frames)
    # A series has the same name whether its folder or one of its files was opened.
    whole = path.is_dir() or len({frame.path for frame in frames}) == 1
    name = (path.name if path.is_dir() else path.stem) if whole else path.parent.name
    scan = _scan(decode(path, frames, stack), stack.grid, path, name)
    notes = list(scan.notes)
    if duplicates := len(frames) - len(stack.levels):
        notes.append(f"Duplicate slices were ignored: {duplicates}.")
    if not stack.even:
        steps = np.diff(stack.levels)
        notes.append(f"Slices {steps.min():.2f} to {steps.max():.2f} mm apart were evened out.")
    modality = frames[0].series.modality
    return replace(
        scan,
        notes=tuple(notes),
        unsuitable=scan.unsuitable if modality in ("CT", "") else f"it is {modality}, not CT",
        files=tuple(frame.path for frame in frames),
        file_order=tuple(stack.slice_of.tolist()) if stack.even and not duplicates else None,
    )


def _scan(values: NDArray[Any], source: Geometry, path: Path, name: str) -> Scan:
    geometry = patient_frame(source)
    check_size(path, geometry.shape)
    notes, unsuitable = [], None
    hu = as_hu(values)
    if hu.min() > _CT_REACHES_BELOW_HU:
        unsuitable = f"its values run from {hu.min()} to {hu.max()}, so they are not HU of a chest"
    if is_sheared(source):
        notes.append("Tilted slices were resampled to an upright grid, which results use too.")
    elif is_oblique(source):
        notes.append("Oblique axes were resampled to an upright grid.")
    if source.spacing == (1, 1, 1) and source.origin == (0, 0, 0):
        notes.append("The header has 1 mm voxels at the origin. If unset, millilitres are wrong.")
    return Scan(
        hu=to_frame(hu, source, fill=AIR_HU, smooth=True),
        geometry=geometry,
        # NIfTI readers do not agree on sheared grids, so no result is written on one.
        source=geometry if is_sheared(source) else source,
        name=name,
        path=path,
        notes=tuple(notes),
        unsuitable=unsuitable,
    )
