"""Linear interpolation along a volume's own axes, which is far quicker than a general warp."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def interpolate(array: NDArray[Any], positions: NDArray[Any], axis: int) -> Floats:
    """Sample one axis linearly; positions past an end take the end's value."""
    last = array.shape[axis] - 1
    positions = np.clip(positions, 0, last)
    low = positions.astype(int)
    weight = (positions - low).astype(np.float32).reshape(-1, *[1] * (array.ndim - axis - 1))
    below = _take(array, low, axis)
    if not weight.any():
        return below
    above = _take(array, np.minimum(low + 1, last), axis)
    above -= below
    above *= weight
    above += below
    return above


def _take(array: NDArray[Any], indices: NDArray[Any], axis: int) -> Floats:
    # `take` would first copy the whole of an array that is a crop of another.
    taken = array[indices] if axis == 0 else array.take(indices, axis)
    return np.asarray(taken, np.float32)


def stretching(old: int, new: int) -> NDArray[np.float64]:
    """Return the positions that turn `old` samples into `new`, with the outer edges lined up."""
    return np.asarray((np.arange(new) + 0.5) * old / new - 0.5)


def resample(volume: NDArray[Any], positions: Sequence[NDArray[Any]]) -> Floats:
    """Sample a volume on the lattice of the given fractional indices, one array for each axis."""
    # Shrinking first and growing last keeps the intermediate volumes small.
    for axis in sorted(range(3), key=lambda axis: len(positions[axis]) / volume.shape[axis]):
        volume = interpolate(volume, positions[axis], axis)
    return volume
