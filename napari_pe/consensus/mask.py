"""A sparse binary volume. Clot is about 0.05% of a scan, so only the marked voxels are held."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from napari_pe.imaging.geometry import Shape

Indices = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Mask:
    """The ascending flat indices of the marked voxels of a (z, y, x) volume.

    `numpy.asarray(mask)` gives the dense boolean volume.
    """

    shape: Shape
    indices: Indices

    @classmethod
    def from_dense(cls, array: NDArray[Any]) -> "Mask":
        depth, height, width = array.shape
        return cls((depth, height, width), np.flatnonzero(array))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return self.paint(np.ones((), dtype or bool))

    def __len__(self) -> int:
        return len(self.indices)

    def paint(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return a dense volume with `values` at the marked voxels and zero elsewhere."""
        dense = np.zeros(self.shape, values.dtype)
        dense.reshape(-1)[self.indices] = values
        return dense

    def where(self, keep: NDArray[np.bool_]) -> "Mask":
        """Return the marked voxels whose entry in `keep` is true."""
        return Mask(self.shape, self.indices[keep])

    def inside(self, other: "Mask") -> NDArray[np.bool_]:
        """Say for each marked voxel whether `other` marks it too."""
        if other.shape != self.shape:
            raise ValueError(f"Expected a mask of shape {self.shape} but got {other.shape}.")
        after = np.searchsorted(other.indices, self.indices, "right")
        return np.asarray(after > np.searchsorted(other.indices, self.indices, "left"))

    def slice_numbers(self) -> Indices:
        """Return the z of each marked voxel."""
        return self.indices // (self.shape[1] * self.shape[2])

    def components(self) -> Indices:
        """Number each marked voxel's 26-connected component, from 0.

        Runs along x are joined as a graph, so the cost follows the mask and not the volume.
        """
        if not len(self):
            return np.zeros(0, np.int64)
        # One spare row and column keep the end of a row from touching the start of the next.
        height, width = self.shape[1] + 1, self.shape[2] + 1
        z, y, x = np.unravel_index(self.indices, self.shape)
        spaced = (z * height + y) * width + x
        opens_run = np.diff(spaced, prepend=-2) != 1
        firsts, lasts = spaced[opens_run], spaced[np.roll(opens_run, -1)]
        sources, targets = [], []
        for rows_ahead in (1, height - 1, height, height + 1):
            low = np.searchsorted(lasts, firsts + rows_ahead * width - 1)
            count = np.searchsorted(firsts, lasts + rows_ahead * width + 1, "right") - low
            sources.append(np.repeat(np.arange(len(firsts)), count))
            targets.append(np.repeat(low - count.cumsum() + count, count) + np.arange(count.sum()))
        edges = np.concatenate(sources), np.concatenate(targets)
        graph = coo_array((np.ones(len(edges[0]), bool), edges), shape=(len(firsts),) * 2)
        _, labels = connected_components(graph, directed=False)
        return np.asarray(labels[opens_run.cumsum() - 1], np.int64)
