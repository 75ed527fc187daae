"""Reading a mask onto its scan."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.io import loadmat

from napari_pe.base.errors import FileError, InputError
from napari_pe.base.files import existing
from napari_pe.imaging.geometry import Geometry
from napari_pe.imaging.scan import Scan
from napari_pe.io.dicom.pixels import decode
from napari_pe.io.dicom.segments import is_segmentation, read_segments
from napari_pe.io.dicom.series import find_series
from napari_pe.io.dicom.stack import place
from napari_pe.io.frame import to_frame
from napari_pe.io.itk import describe_shape, read_volume, resample, volume_suffix

REVIEWED_LEGEND = "napari-pe review: 1 accepted, 2 unsure, 3 unreviewed candidate"
"""The description of an exported review, of which only the accepted voxels are read."""
_FULLEST_MASK = 0.1


def looks_like_mask(values: NDArray[Any]) -> bool:
    """Tell a mask of clot from a scan: it is never negative, and nearly empty."""
    return bool(values.min() >= 0 and np.count_nonzero(values) <= _FULLEST_MASK * values.size)


def read_mask(path: str | Path, scan: Scan) -> NDArray[np.bool_]:
    """Read a mask as (z, y, x) on `scan.geometry`. Any value of 0.5 or more is clot."""
    path = existing(path)
    if path.suffix.lower() == ".mat":
        values, grid = _read_fumpe(path, scan), scan.source
    elif volume_suffix(path):
        values, grid, description = read_volume(path)
        values = values == 1 if description == REVIEWED_LEGEND else values
    elif is_segmentation(path):
        return _place_segments(path, scan)
    else:
        frames = find_series(path)
        stack = place(path, frames)
        values, grid = decode(path, frames, stack), stack.grid
    if not looks_like_mask(values):
        raise FileError(
            path,
            f"not a mask of clot. Its values run from {values.min():g} to "
            f"{values.max():g}, and {np.count_nonzero(values) / values.size:.0%} are not zero.",
        )
    marked = (values >= 0.5).view(np.uint8)
    if grid.reoriented().matches(scan.source.reoriented()):
        return to_frame(grid.reorient(marked), scan.source.reoriented()).view(bool)
    check_same_scan(path, grid, scan)
    return resample(marked, grid, scan.geometry).view(bool)


def check_same_scan(path: Path, grid: Geometry, scan: Scan) -> None:
    """Refuse the labels in `path` unless their grid spans the scan, or is a crop of its own."""
    if not any(_same_scan(grid.reoriented(), g.reoriented()) for g in (scan.source, scan.geometry)):
        raise _mismatch(path, grid, scan)


def _place_segments(path: Path, scan: Scan) -> NDArray[np.bool_]:
    """A SEG leaves out empty frames, so its grid need only match the scan's within a slice."""
    marked, grid = read_segments(path, scan)
    first = Geometry.from_axes((1, *grid.shape[1:]), grid.axes, grid.origin)
    if not any(_same_scan(g.reoriented(), scan.source.reoriented()) for g in (grid, first)):
        raise _mismatch(path, grid, scan)
    return resample(marked.view(np.uint8), grid, scan.geometry).view(bool)


def _mismatch(path: Path, grid: Geometry, scan: Scan) -> InputError:
    return FileError(
        path,
        f"not a mask of this scan. It has {_describe(grid)}, "
        f"but the scan has {_describe(scan.source)}.",
    )


def _read_fumpe(path: Path, scan: Scan) -> NDArray[Any]:
    """Read `Mask`, which is (row, column, slice) with slices in the order of the files' names."""
    try:
        mask = loadmat(path, variable_names=["Mask"]).get("Mask")
    except Exception as error:  # SciPy raises a different kind for each way of being damaged.
        raise FileError(path, "damaged, or not a MATLAB file of version 5 to 7.") from error
    if mask is None or mask.ndim != 3:
        raise FileError(path, "expected a 3D variable named Mask.")
    if scan.file_order is None:
        raise FileError(
            path, "a .mat mask follows the order of its DICOM files, so it needs that series."
        )
    mask = mask.transpose(2, 0, 1)
    if mask.shape != scan.source.shape:
        raise FileError(
            path,
            f"not a mask of this scan. It has {describe_shape(mask.shape)} voxels, "
            f"but the scan has {describe_shape(scan.source.shape)}.",
        )
    return np.asarray(mask[np.argsort(scan.file_order)])


def _same_scan(mask: Geometry, scan: Geometry) -> bool:
    """Say whether a grid spans the scan with other voxels, or is a crop of the scan's own."""
    voxel = max(*mask.spacing, *scan.spacing)
    if np.abs(mask.corners() - scan.corners()).max() <= voxel:
        return True
    start = np.rint(scan.to_indices(mask.origin))
    crop = Geometry.from_axes(mask.shape, scan.axes, scan.to_patient(start))
    return crop.matches(mask) and bool(
        (start >= 0).all() and (start + mask.shape <= scan.shape).all()
    )


def _describe(grid: Geometry) -> str:
    grid = grid.reoriented()
    spacing = " x ".join(f"{mm:.3g}" for mm in grid.spacing)
    origin = ", ".join(f"{mm:.1f}" for mm in grid.origin)
    return f"{describe_shape(grid.shape)} voxels of {spacing} mm from ({origin})"
