"""Where a grid of voxels lies in the patient.

Patient space is DICOM's, in mm, but every triple is in array order (z, y, x): z grows towards the
head, y towards the back and x towards the patient's left. A grid is in the *patient frame* when
its array axes run the same way.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Triple = tuple[float, float, float]
Shape = tuple[int, int, int]
Box = tuple[slice, slice, slice]

SAME_PLACE_VOXELS = 0.1
"""Two grids are one when no voxel moves by more than this share of its size."""
ROUNDED_COSINE = 2e-3
"""Direction cosines that are off by less are taken as rounded, not as oblique."""


@dataclass(frozen=True, eq=False)
class Geometry:
    """A grid's shape, and the 4 x 4 affine from a voxel's index to its centre in patient space."""

    shape: Shape
    affine: NDArray[np.float64]

    @classmethod
    def from_axes(cls, shape: tuple[int, ...], axes: ArrayLike, origin: ArrayLike) -> "Geometry":
        """Build a grid from its first voxel and a matrix whose columns are one step per axis."""
        affine = np.eye(4)
        affine[:3, :3], affine[:3, 3] = axes, origin
        depth, height, width = map(int, shape)
        return cls((depth, height, width), affine)

    @classmethod
    def upright(
        cls, shape: tuple[int, ...], spacing: ArrayLike, origin: ArrayLike = (0, 0, 0)
    ) -> "Geometry":
        """Build a grid in the patient frame."""
        return cls.from_axes(shape, np.diag(np.asarray(spacing)), origin)

    @property
    def axes(self) -> NDArray[np.float64]:
        """The 3 x 3 matrix whose columns are one step along each array axis, in mm."""
        return self.affine[:3, :3]

    @property
    def spacing(self) -> Triple:
        """The length of one step along each array axis, in mm."""
        z, y, x = np.linalg.norm(self.axes, axis=0).tolist()
        return z, y, x

    @property
    def origin(self) -> Triple:
        """The centre of the first voxel in patient space, in mm."""
        z, y, x = self.affine[:3, 3].tolist()
        return z, y, x

    @property
    def voxel_mm3(self) -> float:
        """The volume of one voxel."""
        return math.prod(self.spacing)

    @property
    def is_oblique(self) -> bool:
        """Whether its axes are turned away from the patient's, beyond swaps and flips."""
        turned = self.reoriented()
        return bool(np.abs(turned.axes / turned.spacing - np.eye(3)).max() > ROUNDED_COSINE)

    @property
    def is_sheared(self) -> bool:
        """Whether its axes are not at right angles, as with a tilted gantry."""
        cosines = self.axes / self.spacing
        return bool(np.abs(cosines.T @ cosines - np.eye(3)).max() > ROUNDED_COSINE)

    def to_patient(self, indices: ArrayLike) -> NDArray[np.float64]:
        """Return the positions of voxel indices, which are (..., 3)."""
        return np.asarray(np.asarray(indices) @ self.axes.T + self.origin)

    def to_indices(self, positions: ArrayLike) -> NDArray[np.float64]:
        """Undo `to_patient`."""
        return np.asarray(np.subtract(positions, self.origin) @ np.linalg.inv(self.axes).T)

    def nearest(self, position: ArrayLike) -> Shape:
        """Return the grid's voxel that is nearest to a position."""
        z, y, x = np.clip(
            np.rint(self.to_indices(position)), 0, np.subtract(self.shape, 1)
        ).tolist()
        return int(z), int(y), int(x)

    def corners(self) -> NDArray[np.float64]:
        """Return the centres of the eight corner voxels, as (8, 3)."""
        return self.to_patient(list(itertools.product(*((0, n - 1) for n in self.shape))))

    def matches(self, other: "Geometry") -> bool:
        """Say whether both grids put the same voxels in the same places."""
        apart = np.abs(self.corners() - other.corners()).max()
        return self.shape == other.shape and bool(apart <= SAME_PLACE_VOXELS * min(self.spacing))

    def reoriented(self) -> "Geometry":
        """Return these voxels' grid after `reorient`."""
        order, reverse = self.orientation()
        shape = np.array(self.shape)[order]
        axes = self.axes[:, order]
        origin = self.origin + axes @ np.where(reverse, shape - 1, 0)
        return Geometry.from_axes(tuple(shape), axes * np.where(reverse, -1, 1), origin)

    def reorient(self, array: NDArray[Any]) -> NDArray[Any]:
        """Swap and flip the axes of an array on this grid to the nearest to the patient frame."""
        order, reverse = self.orientation()
        return np.flip(array.transpose(order), tuple(np.flatnonzero(reverse)))

    def restore(self, array: NDArray[Any]) -> NDArray[Any]:
        """Undo `reorient`."""
        order, reverse = self.orientation()
        return np.flip(array, tuple(np.flatnonzero(reverse))).transpose(np.argsort(order))

    def orientation(self) -> tuple[list[int], NDArray[np.bool_]]:
        """Return the array axis along each of z, y and x, and whether it runs backwards."""
        cosines = self.axes / self.spacing
        orders = map(list, itertools.permutations(range(3)))
        order = max(orders, key=lambda order: np.abs(cosines[:, order].diagonal()).sum())
        return order, cosines[:, order].diagonal() < 0


@dataclass(frozen=True, eq=False)
class Slices:
    """Parallel slices, which need not be evenly spaced.

    `grid` runs evenly from the first to the last, and `places` is each slice's index along its
    first axis, ascending and with fractions.
    """

    grid: Geometry
    places: NDArray[np.float64]

    @classmethod
    def of(cls, grid: Geometry) -> "Slices":
        """Return a grid's own planes."""
        return cls(grid, np.arange(grid.shape[0], dtype=float))

    @property
    def shape(self) -> Shape:
        """The shape of an array with one plane for each slice."""
        return len(self.places), self.grid.shape[1], self.grid.shape[2]

    @property
    def are_even(self) -> bool:
        """Whether they are the grid's own planes."""
        return np.array_equal(self.places, np.arange(self.grid.shape[0]))

    def planes(self) -> list[Geometry]:
        """Return each slice as a grid that is one voxel deep."""
        origins = self.grid.to_patient(np.outer(self.places, (1, 0, 0)))
        return [Geometry.from_axes((1, *self.shape[1:]), self.grid.axes, o) for o in origins]

    def nearest(self, places: ArrayLike) -> NDArray[np.intp]:
        """Return the slice that is nearest to each of some indices along the grid's first axis."""
        return np.searchsorted((self.places[1:] + self.places[:-1]) / 2, np.asarray(places))
