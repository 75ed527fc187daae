"""The rectangle in each slice that can hold a pulmonary artery, so that no more is searched."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage


@dataclass(frozen=True, eq=False)
class Outline:
    """For each slice of a scan, how far something reaches to the front, back, right and left.

    `reach` is (slice, 4): minus the first row, the last row, minus the first column and the last
    column. With those signs, more is always further out. It is -inf in a slice with nothing.
    """

    reach: NDArray[np.float64]

    @classmethod
    def around(
        cls, cells: NDArray[np.bool_], first: Any, voxels_a_cell: Any, depth: int
    ) -> "Outline":
        """Outline a coarse mask, whose first cell lies on the voxel `first` of a scan."""
        reach = []
        for axis in (1, 2):
            present = cells.any(axis=3 - axis)
            at = first[axis] + np.arange(present.shape[1]) * voxels_a_cell[axis]
            reach += [np.where(present, side * at, -np.inf).max(axis=1) for side in (-1, 1)]
        # Where slices are thicker than cells, each takes in all the cells that it holds.
        merged = ndimage.maximum_filter1d(np.transpose(reach), 2 * int(1 / voxels_a_cell[0]) + 1, 0)
        nearest = np.rint((np.arange(depth) - first[0]) / voxels_a_cell[0]).astype(int)
        beyond = np.pad(merged, ((1, 1), (0, 0)), constant_values=-np.inf)
        return cls(beyond.take(nearest + 1, axis=0, mode="clip"))

    def __or__(self, other: "Outline") -> "Outline":
        return Outline(np.maximum(self.reach, other.reach))

    def mirrored(self, midline: float) -> "Outline":
        """Add the mirror image about the column `midline`."""
        front, back, right, left = self.reach.T
        return self | Outline(np.c_[front, back, left - 2 * midline, right + 2 * midline])

    def grown(self, down: int, up: int, voxels: Any) -> "Outline":
        """Carry each rectangle some slices down and up, and move its four sides out by `voxels`."""
        padded = np.pad(self.reach, ((up, down), (0, 0)), constant_values=-np.inf)
        near = np.lib.stride_tricks.sliding_window_view(padded, down + up + 1, axis=0)
        return Outline(near.max(axis=2) + voxels)

    def rectangle(self, z: int) -> NDArray[np.float64] | None:
        """Return a slice's first and last row and its first and last column, as (2, 2)."""
        reach = self.reach[min(max(z, 0), len(self.reach) - 1)]
        return None if np.isneginf(reach).any() else (reach * (-1, 1, -1, 1)).reshape(2, 2)
