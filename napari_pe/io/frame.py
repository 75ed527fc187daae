"""Moving arrays between a file's own grid and the patient frame."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pe.imaging.geometry import Geometry, Slices
from napari_pe.imaging.scan import AIR_HU, Scan
from napari_pe.io.itk import resample, resample_planes

_MAX_HU = 32767


def as_hu(values: NDArray[Any]) -> NDArray[np.int16]:
    """Round to whole HU. The padding outside the field of view becomes air."""
    low, high = AIR_HU, _MAX_HU
    if values.dtype.kind == "f":
        values = np.rint(np.nan_to_num(values, nan=AIR_HU))
    else:  # NumPy 2.0 refuses a bound that the array's type cannot hold.
        low, high = max(low, np.iinfo(values.dtype).min), min(high, np.iinfo(values.dtype).max)
    return np.asarray(np.clip(values, low, high), np.int16)


def patient_frame(source: Geometry) -> Geometry:
    """Return the grid in the patient frame that holds all of `source`."""
    turned = source.reoriented()
    if not source.is_oblique:
        return Geometry.upright(turned.shape, turned.spacing, turned.origin)
    corners = source.corners()
    shape = np.ceil(np.ptp(corners, axis=0) / turned.spacing).astype(int) + 1
    return Geometry.upright(tuple(shape), turned.spacing, corners.min(axis=0))


def to_frame(
    array: NDArray[Any], source: Geometry, *, fill: float = 0, smooth: bool = False
) -> NDArray[Any]:
    """Move an array from `source` to `patient_frame(source)`."""
    if source.is_oblique:
        return resample(array, source, patient_frame(source), fill=fill, smooth=smooth)
    return np.ascontiguousarray(source.reorient(array))


def to_source(labels: NDArray[Any], scan: Scan) -> NDArray[Any]:
    """Move labels from the patient frame to the grid of the scan's own file."""
    if scan.source.is_oblique:
        return resample(labels, scan.geometry, scan.source)
    return scan.source.restore(labels)


def to_slices(labels: NDArray[Any], scan: Scan) -> NDArray[Any]:
    """Move labels from the patient frame to `scan.slices`, one plane for each."""
    return resample_planes(labels, scan.geometry, scan.slices.planes())


def from_slices(planes: NDArray[Any], slices: Slices) -> NDArray[Any]:
    """Undo `to_slices`. Each voxel takes the label of the slice that is nearest."""
    return to_frame(planes[slices.nearest(np.arange(slices.grid.shape[0]))], slices.grid)
