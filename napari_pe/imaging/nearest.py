"""Finding the nearest of many points."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

_SHIFT_MM = 8192.0
"""SciPy's tree recurses without end on points at zero if the CPU flushes denormal numbers, which
training makes it do. So no point is left at zero."""


class PointIndex:
    """A k-d tree over places in a scan, or offsets between them, as (point, 3) in mm."""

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

    def around(self, place: NDArray[Any], within: float) -> list[int]:
        """Return the numbers of the points near one place."""
        return list(self._tree.query_ball_point(place + _SHIFT_MM, within))

    def pairs(self, within: float) -> NDArray[np.int64]:
        """Return the numbers of each two points that are near each other, as (pair, 2)."""
        return np.asarray(self._tree.query_pairs(within, output_type="ndarray"))
