"""Finding the nearest of many points."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

_SHIFT_MM = 1024.0
"""SciPy's tree recurses without end on points at zero if the CPU flushes denormal numbers, which
PyTorch and ONNX Runtime make it do. So no point is left at zero."""


class PointIndex:
    """A k-d tree over places in a scan, (point, 3) in mm from its first voxel."""

    def __init__(self, points: NDArray[Any]):
        self._tree = KDTree(points + _SHIFT_MM)

    def query(
        self, places: NDArray[Any], within: float = np.inf
    ) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """Return each place's distance from the nearest point, and that point's number.

        The distance is infinite, and the number invalid, where no point is nearer than `within`.
        """
        distances, numbers = self._tree.query(places + _SHIFT_MM, distance_upper_bound=within)
        return distances, numbers
