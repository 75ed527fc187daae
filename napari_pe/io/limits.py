"""Refusing a volume from its header, before memory is taken for it."""

import math
from pathlib import Path

import numpy as np

from napari_pe.base.errors import FileError
from napari_pe.imaging.geometry import Geometry

MAX_VOXELS = 2048 * 1024 * 1024
DAMAGED = "cannot be read, because it is cut short or damaged."
UNPLACED = (
    "the header gives no orientation or spacing, so sides and millilitres would be guesses. "
    "Convert the scan again from DICOM."
)
_MAX_DEFLATION = 1032
"""No gzip or zlib stream unpacks to more than this many times its size."""
_FARTHEST_MM = 1e6
_FLATTEST_VOXEL = 0.3
"""A voxel's volume as a share of a box with its sides. A gantry tilted by 30 degrees gives 0.87."""


def describe_shape(shape: tuple[int, ...]) -> str:
    """Word a shape, as in "200 x 512 x 512"."""
    return " x ".join(map(str, shape))


def describe_spacing(grid: Geometry) -> str:
    """Word a grid's spacing, as in "1 x 0.7 x 0.7 mm"."""
    return " x ".join(f"{mm:.3g}" for mm in grid.spacing) + " mm"


def check_size(path: Path, shape: tuple[int, ...]) -> None:
    """Refuse a volume without voxels, or with more than `MAX_VOXELS`."""
    if min(shape) < 1:
        raise FileError(path, DAMAGED)
    if math.prod(shape) > MAX_VOXELS:
        raise FileError(
            path, f"{describe_shape(shape)} voxels is over the limit of 2048 x 1024 x 1024."
        )


def check_length(path: Path, claimed: int, stored: int, *, compressed: bool) -> None:
    """Refuse a header that claims more bytes than the `stored` ones can hold."""
    if claimed > stored * (_MAX_DEFLATION if compressed else 1):
        raise FileError(path, DAMAGED)


def check_grid(path: Path, grid: Geometry) -> None:
    """Refuse a grid whose voxels have no place or no volume."""
    if not (
        (np.abs(grid.affine) < _FARTHEST_MM).all()
        and min(grid.spacing) > 1 / _FARTHEST_MM
        and abs(np.linalg.det(grid.axes / grid.spacing)) > _FLATTEST_VOXEL
    ):
        raise FileError(path, UNPLACED)
