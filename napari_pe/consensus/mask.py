"""A sparse binary volume. Clot is about 0.05% of a scan, so only the marked voxels are held."""

from dataclasses import dataclass
from itertools import pairwise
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
    def empty(cls, shape: Shape) -> "Mask":
        """Return a mask with no voxel marked."""
        return cls(shape, np.zeros(0, np.int64))

    @classmethod
    def from_dense(cls, array: NDArray[Any]) -> "Mask":
        """Return the non-zero voxels of a (z, y, x) array."""
        depth, height, width = array.shape
        return cls((depth, height, width), np.flatnonzero(array))

    @classmethod
    def from_gaps(cls, shape: Shape, gaps: NDArray[Any]) -> "Mask":
        """Undo `gaps`."""
        return cls(shape, gaps.cumsum(dtype=np.int64))

    def gaps(self) -> NDArray[np.uint32]:
        """Return the differences of the indices, which compress far better than those."""
        return np.diff(self.indices, prepend=0).astype(np.uint32)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return self.paint(np.ones((), dtype or bool))

    def __len__(self) -> int:
        return len(self.indices)

    def __contains__(self, index: int) -> bool:
        at = self.indices.searchsorted(index)
        return bool(at < len(self.indices) and self.indices[at] == index)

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
        return self.take(other, np.broadcast_to(True, len(other)))

    def take(self, other: "Mask", values: NDArray[Any]) -> NDArray[Any]:
        """Return each marked voxel's entry in `other`'s `values`, or zero if it has none."""
        if other.shape != self.shape:
            raise ValueError(f"Expected a mask of shape {self.shape} but got {other.shape}.")
        if not len(other):
            return np.zeros((len(self), *values.shape[1:]), values.dtype)
        at = np.minimum(np.searchsorted(other.indices, self.indices), len(other) - 1)
        taken = values[at]
        taken[other.indices[at] != self.indices] = 0
        return np.asarray(taken)

    def union(self, other: "Mask") -> "Mask":
        """Return the voxels that either mask marks."""
        joined = np.sort(np.concatenate([self.indices, other.indices]), kind="stable")
        return Mask(self.shape, joined[np.diff(joined, prepend=-1) > 0])

    def split(self, labels: Indices | None = None) -> list["Mask"]:
        """Return one mask for each label in ascending order, by default for each component."""
        labels = self.components() if labels is None else labels
        order = np.argsort(labels, kind="stable")
        indices = self.indices[order]
        bounds = [*np.flatnonzero(np.diff(labels[order], prepend=-1)).tolist(), len(self)]
        return [Mask(self.shape, indices[start:stop]) for start, stop in pairwise(bounds)]

    def points(self) -> Indices:
        """Return the (z, y, x) index of each marked voxel, as (voxel, 3)."""
        return np.column_stack(np.unravel_index(self.indices, self.shape))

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
