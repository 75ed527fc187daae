"""A plane through the patient, as a view shows it. Vectors are (z, y, x) in patient space."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Vector = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Plane:
    """`down` and `right` are the screen's directions, and `origin` is any point of the plane.

    A plane of the scan's own grid has an `axis`, which it cuts across. `thickness` is the depth in
    mm that counts as lying on it.
    """

    origin: Vector
    down: Vector
    right: Vector
    thickness: float
    axis: int | None = None

    @classmethod
    def across(cls, axis: int, through: ArrayLike, thickness: float) -> "Plane":
        """Return one with the head or the front at the top, and the patient's right on the left."""
        down, right = np.delete(np.eye(3), axis, 0)
        return cls(np.asarray(through, float), -down if axis else down, right, thickness, axis)

    @property
    def normal(self) -> Vector:
        """The way in which the wheel pages forwards. On the grid, that is up its axis."""
        return np.cross(self.down, self.right) if self.axis is None else np.eye(3)[self.axis]

    def holds(self, *positions: ArrayLike) -> bool:
        """Say whether all of these positions lie on the plane."""
        depths = (np.asarray(positions) - self.origin) @ self.normal
        return bool((np.abs(depths) <= self.thickness / 2).all())

    def project(self, position: ArrayLike) -> Vector:
        """Return the point of the plane that is nearest to a position."""
        offset = np.asarray(position) - self.origin
        return np.asarray(position - (offset @ self.normal) * self.normal)
