"""Placing labels on their scan by position, and telling another scan's grid from a crop."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pe.base.errors import FileError
from napari_pe.imaging.geometry import SAME_PLACE_VOXELS, Geometry
from napari_pe.imaging.scan import Scan
from napari_pe.io.frame import to_frame
from napari_pe.io.itk import resample
from napari_pe.io.limits import describe_shape, describe_spacing

_SAME_RATIO = 0.005


def onto_scan(
    path: Path, labels: NDArray[Any], grid: Geometry, scan: Scan, *, drawn_on_it: bool = False
) -> NDArray[Any]:
    """Move labels from their own grid to `scan.geometry`, refusing those of another scan.

    `drawn_on_it` is for the files of editors, which crop, widen and oversample a grid freely.
    """
    if _own_grid(grid, scan) is None:
        check_same_scan(path, grid, scan, drawn_on_it=drawn_on_it)
        check_inside(path, np.flatnonzero(labels), grid, scan)
    return moved_onto(labels, grid, scan)


def moved_onto(labels: NDArray[Any], grid: Geometry, scan: Scan) -> NDArray[Any]:
    """Move labels from a grid that is known to be of this scan to `scan.geometry`."""
    if own := _own_grid(grid, scan):
        return to_frame(grid.reorient(labels), own)
    return resample(labels, grid, scan.geometry)


def _own_grid(grid: Geometry, scan: Scan) -> Geometry | None:
    grids = (own.reoriented() for own in (scan.slices.grid, scan.geometry))
    return next(filter(grid.reoriented().matches, grids), None)


def check_same_scan(path: Path, grid: Geometry, scan: Scan, *, drawn_on_it: bool = False) -> None:
    """Refuse the labels in `path` unless their grid can have been made from the scan's."""
    turned = grid.reoriented()
    for own in (scan.slices.grid.reoriented(), scan.geometry):
        spans = np.abs(turned.corners() - own.corners()).max() <= max(*grid.spacing, *own.spacing)
        if spans or _is_derived(turned, own, drawn_on_it):
            return
    raise _mismatch(path, grid, scan)


def check_inside(path: Path, voxels: NDArray[np.intp], grid: Geometry, scan: Scan) -> None:
    """Refuse a grid's flat indices that lie outside of the scan, where they would be lost."""
    points = np.column_stack(np.unravel_index(voxels, grid.shape))
    at = scan.geometry.to_indices(grid.to_patient(points))
    slack = 0.5 + np.divide(grid.reoriented().spacing, scan.geometry.spacing) / 2
    if ((at < -slack) | (at > np.subtract(scan.geometry.shape, 1) + slack)).any():
        raise _mismatch(path, grid, scan, "It marks places outside of the scan. ")


def _mismatch(path: Path, grid: Geometry, scan: Scan, cause: str = "") -> FileError:
    """Return the refusal of another scan's mask, which names both grids."""
    return FileError(
        path,
        f"not a mask of this scan. {cause}It has {_describe(grid)}, "
        f"but the scan has {_describe(scan.source)}.",
    )


def lies_on_lattice(mask: Geometry, scan: Geometry) -> NDArray[np.bool_]:
    """Say for each axis whether the mask's voxels are the scan's, or whole parts or runs of them.

    Both grids must be reoriented.
    """
    steps = np.linalg.solve(scan.axes, mask.axes)
    ratio, first = steps.diagonal(), scan.to_indices(mask.origin)
    parallel = np.abs(steps - np.diag(ratio)) @ np.subtract(mask.shape, 1) <= SAME_PLACE_VOXELS
    ratio = np.where(np.equal(mask.shape, 1), 1, np.abs(ratio).clip(1e-3))
    unit = 1 / np.rint(1 / ratio.clip(max=1))

    def on_lattice(start: NDArray[np.float64]) -> NDArray[np.bool_]:
        ends = np.array([start, start + ratio * np.subtract(mask.shape, 1)]) / unit
        return np.asarray((np.abs(ends - np.rint(ends)) <= SAME_PLACE_VOXELS).all(axis=0))

    whole = np.abs(ratio / unit - np.rint(ratio / unit)) <= _SAME_RATIO * ratio / unit
    # Resamplers line up either the voxels' centres or their edges.
    return np.asarray(parallel & whole & (on_lattice(first) | on_lattice(first + (1 - ratio) / 2)))


def _is_derived(mask: Geometry, scan: Geometry, drawn_on_it: bool) -> bool:
    first, last = scan.to_indices(mask.corners()[[0, -1]])
    end = np.subtract(scan.shape, 1)
    within, around = (first > -0.6) & (last < end + 0.6), (first < 0.6) & (last > end - 0.6)
    if lies_on_lattice(mask, scan).all():
        # Another scan of one protocol can differ in no more than its length, or its start.
        if drawn_on_it:
            return mask.shape != scan.shape and bool(((last > -1) & (first < end + 1)).all())
        return bool(within.all() or (around.all() and not within[1:].all()))
    ratio, spacing = np.divide(mask.spacing, scan.spacing), np.array(mask.spacing)
    scaled = any(np.ptp(sizes) <= _SAME_RATIO * sizes.min() for sizes in (ratio, spacing))
    finer = ratio.max() < 1 + _SAME_RATIO and ratio.min() < 0.9
    return bool(drawn_on_it and scaled and finer and (within | around).all())


def _describe(grid: Geometry) -> str:
    grid = grid.reoriented()
    origin = ", ".join(f"{mm:.1f}" for mm in grid.origin)
    return f"{describe_shape(grid.shape)} voxels of {describe_spacing(grid)} from ({origin})"
