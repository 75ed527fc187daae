"""A label volume that is never built: napari asks for a slice, and only that is painted."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pe.consensus.mask import Mask

Content = tuple[Mask, Callable[[slice], NDArray[Any]]]
"""Voxels, and a function that gives the labels of a run of them."""


class LazyLabels:
    """A read-only (z, y, x) array of whatever `content` returns when it is sliced."""

    ndim = 3
    dtype = np.dtype(np.uint8)

    def __init__(self, content: Callable[[], Content]):
        self._content = content
        self.shape = content()[0].shape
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
        out = np.zeros([part.size for part in picked], np.uint8)
        if out.size:
            voxels, labels = self._content()
            bounds = np.array([picked[0].min(), picked[0].max() + 1]) * self.size // len(self)
            run = slice(*np.searchsorted(voxels.indices, bounds))
            places = []
            for size, part, at in zip(
                self.shape, picked, np.unravel_index(voxels.indices[run], self.shape), strict=True
            ):
                place_of = np.full(size, -1)
                place_of[part] = np.arange(part.size) if part.ndim else 0
                places.append(place_of[at])
            shown = np.minimum.reduce(places) >= 0
            out[tuple(place[shown] for place in places)] = labels(run)[shown]
        return out.reshape([part.size for part in picked if part.ndim])
