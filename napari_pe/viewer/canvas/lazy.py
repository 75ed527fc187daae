"""A label volume that is never built: napari asks for a slice, and only that is painted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pe.anatomy.maps import Anatomy
from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Shape

Lattice = Sequence[NDArray[np.int64]]
"""Some of the scan's indices along each of its three axes."""


@dataclass(frozen=True)
class SparseLabels:
    """Voxels, and a function that gives the labels of a run of them."""

    voxels: Mask
    labels: Callable[[slice], NDArray[Any]]

    @property
    def shape(self) -> Shape:
        """The scan's."""
        return self.voxels.shape

    def sample(self, lattice: Lattice) -> NDArray[np.uint8]:
        """Return the labels on a lattice."""
        out, indices = np.zeros([len(part) for part in lattice], np.uint8), self.voxels.indices
        bounds = np.array([lattice[0].min(), lattice[0].max() + 1]) * self.shape[1] * self.shape[2]
        run, places = slice(*np.searchsorted(indices, bounds)), []
        for size, part, at in zip(
            self.shape, lattice, np.unravel_index(indices[run], self.shape), strict=True
        ):
            place_of = np.full(size, -1)
            place_of[part] = np.arange(len(part))
            places.append(place_of[at])
        shown = np.minimum.reduce(places) >= 0
        out[tuple(place[shown] for place in places)] = self.labels(run)[shown]
        return out

    def at(self, voxels: NDArray[np.int64]) -> NDArray[Any]:
        """Return the labels of voxels (voxel, 3)."""
        asked = Mask(self.shape, np.asarray(np.ravel_multi_index(tuple(voxels.T), self.shape)))
        return asked.take(self.voxels, self.labels(slice(0, len(self.voxels))))


@dataclass(frozen=True)
class AnatomyLabels:
    """An anatomy's label map, on the scan's grid."""

    anatomy: Anatomy

    @property
    def shape(self) -> Shape:
        """The scan's."""
        return self.anatomy.grid.scan_shape

    def sample(self, lattice: Lattice) -> NDArray[np.uint8]:
        """Return the labels on a lattice."""
        out, pairs = np.zeros([len(part) for part in lattice], np.uint8), []
        for part, side in zip(lattice, self.anatomy.grid.box, strict=True):
            places = np.flatnonzero((part >= side.start) & (part < side.stop))
            pairs.append((places, part[places]))
        if all(len(places) for places, _ in pairs):
            z, y, x = (slice(at.min(), at.max() + 1) for _, at in pairs)
            labels = self.anatomy.labels_in((z, y, x))
            own = np.ix_(*(at - at.min() for _, at in pairs))
            out[np.ix_(*(places for places, _ in pairs))] = labels[own]
        return out

    def at(self, voxels: NDArray[np.int64]) -> NDArray[Any]:
        """Return the labels of the cells that are nearest to voxels (voxel, 3)."""
        grid = self.anatomy.grid
        cells = [
            np.rint(grid.cells_of(along, axis)).astype(int) for axis, along in enumerate(voxels.T)
        ]
        return self.anatomy.cells.take(np.ravel_multi_index(cells, grid.shape, mode="clip"))


Content = SparseLabels | AnatomyLabels


class LazyLabels:
    """A read-only (z, y, x) array of whatever `content` returns when it is sliced."""

    ndim = 3
    dtype = np.dtype(np.uint8)

    def __init__(self, content: Callable[[], Content]):
        self._content = content
        self.shape = content().shape
        self.size = int(np.prod(self.shape))

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def __deepcopy__(self, memo: Any) -> NDArray[np.uint8]:
        """A duplicated layer gets a plain array, which the user can edit."""
        return self[:]

    def __getitem__(self, key: Any) -> NDArray[np.uint8]:
        key = key if isinstance(key, tuple) else (key,)
        if not all(isinstance(part, int | np.integer | slice) for part in key):
            return np.asarray(self[:][key])
        key += (slice(None),) * (3 - len(key))
        picked = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        shape = [part.size for part in picked if part.ndim]
        if not all(shape):
            return np.zeros(shape, np.uint8)
        content = self._content()
        if isinstance(content, AnatomyLabels) and shape == list(self.shape):
            return np.asarray(content.anatomy.label_map()[key])  # It needs far less memory.
        return content.sample([np.atleast_1d(part) for part in picked]).reshape(shape)
