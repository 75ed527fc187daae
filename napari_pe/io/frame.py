"""Moving arrays between a file's own grid and the patient frame."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pe.imaging.geometry import Geometry
from napari_pe.imaging.scan import AIR_HU, Scan
from napari_pe.io.itk import resample

ROUNDED_COSINE = 2e-3
"""Direction cosines that are off by less are taken as rounded, not as oblique."""


def as_hu(values: NDArray[Any]) -> NDArray[np.int16]:
    """Round to whole HU. The padding outside the field of view becomes air."""
    if values.dtype.kind == "f":
        values = np.rint(np.nan_to_num(values, nan=AIR_HU))
    return np.asarray(np.clip(values, AIR_HU, np.iinfo(np.int16).max), np.int16)


def is_oblique(grid: Geometry) -> bool:
    """Say whether a grid's axes are turned away from the patient's, beyond swaps and flips."""
    turned = grid.reoriented()
    return bool(np.abs(turned.axes / turned.spacing - np.eye(3)).max() > ROUNDED_COSINE)


def is_sheared(grid: Geometry) -> bool:
    """Say whether a grid's axes are not at right angles, as with a tilted gantry."""
    cosines = grid.axes / grid.spacing
    return bool(np.abs(cosines.T @ cosines - np.eye(3)).max() > ROUNDED_COSINE)


def patient_frame(source: Geometry) -> Geometry:
    """Return the grid in the patient frame that holds all of `source`."""
    turned = source.reoriented()
    if not is_oblique(source):
        return Geometry.upright(turned.shape, turned.spacing, turned.origin)
    corners = source.corners()
    shape = np.ceil(np.ptp(corners, axis=0) / turned.spacing).astype(int) + 1
    return Geometry.upright(tuple(shape), turned.spacing, corners.min(axis=0))


def to_frame(
    array: NDArray[Any], source: Geometry, *, fill: float = 0, smooth: bool = False
) -> NDArray[Any]:
    """Move an array from `source` to `patient_frame(source)`."""
    if is_oblique(source):
        return resample(array, source, patient_frame(source), fill=fill, smooth=smooth)
    return np.ascontiguousarray(source.reorient(array))


def to_source(labels: NDArray[Any], scan: Scan) -> NDArray[Any]:
    """Move labels from the patient frame to the grid of the scan's own file."""
    if is_oblique(scan.source):
        return resample(labels, scan.geometry, scan.source)
    return scan.source.restore(labels)
