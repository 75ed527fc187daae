"""Painting smooth solids, given in mm, into a volume."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_pe.imaging.geometry import Box, Geometry

Field = NDArray[np.float32]
Point = NDArray[np.float64]
_LABEL_MARGIN_MM = 0.5
"""A label takes in its solid's blurred edge, as outlines on real scans do."""


@dataclass(frozen=True)
class Solid:
    """Two corners that enclose a solid, and the mm outside its surface at (z, y, x)."""

    low: Point
    high: Point
    distance: Callable[[Field, Field, Field], Field]


def ellipsoid(centre: ArrayLike, radii: ArrayLike, degrees: float = 0.0) -> Solid:
    """Return an ellipsoid, turned in the axial plane from the patient's left towards the front."""
    middle, size = np.asarray(centre, float), np.asarray(radii, float)
    (cz, cy, cx), (rz, ry, rx) = middle.tolist(), size.tolist()
    cos, sin = float(np.cos(np.radians(degrees))), float(np.sin(np.radians(degrees)))

    def distance(z: Field, y: Field, x: Field) -> Field:
        along, across = (x - cx) * cos - (y - cy) * sin, (x - cx) * sin + (y - cy) * cos
        radius = np.sqrt(((z - cz) / rz) ** 2 + ((across / ry) ** 2 + (along / rx) ** 2))
        return np.asarray((radius - 1) * min(rz, ry, rx))

    reach = np.array([rz, np.hypot(ry * cos, rx * sin), np.hypot(rx * cos, ry * sin)])
    return Solid(middle - reach, middle + reach, distance)


def tube(start: ArrayLike, end: ArrayLike, radius: float, end_radius: float | None = None) -> Solid:
    """Return a straight, tapering tube with round ends."""
    a, b = np.asarray(start, float), np.asarray(end, float)
    first, last = float(radius), float(radius if end_radius is None else end_radius)
    (az, ay, ax), (dz, dy, dx) = a.tolist(), (b - a).tolist()

    def distance(z: Field, y: Field, x: Field) -> Field:
        z, y, x = z - az, y - ay, x - ax
        t = np.clip((z * dz + y * dy + x * dx) / (dz**2 + dy**2 + dx**2 + 1e-6), 0, 1)
        off_axis = np.sqrt((z - t * dz) ** 2 + (y - t * dy) ** 2 + (x - t * dx) ** 2)
        return np.asarray(off_axis - (first + t * (last - first)))

    reach = max(first, last)
    return Solid(np.minimum(a, b) - reach, np.maximum(a, b) + reach, distance)


class Canvas:
    """A volume of HU whose edges are blurred over one pixel, as partial volume blurs them."""

    def __init__(self, geometry: Geometry, background: float):
        self.geometry = geometry
        self.hu = np.full(geometry.shape, background, np.float32)
        self.labels = np.zeros(geometry.shape, np.uint8)

    def paint(self, solid: Solid, hu: float, label: int | None = None) -> None:
        """Paint over whatever is there, and over its `labels` too if a label is given."""
        box, distance = self.measure(solid)
        if label is not None:
            self.labels[box][distance <= _LABEL_MARGIN_MM] = label
        cover = np.clip(0.5 - distance / self.geometry.spacing[1], 0, 1)
        self.hu[box] += cover * (float(hu) - self.hu[box])

    def paint_under(self, solid: Solid, hu: float) -> None:
        """Paint in place of lung and fat alone, sparing airways and all that is denser."""
        box, distance = self.measure(solid)
        cover = np.clip(0.5 - distance / self.geometry.spacing[1], 0, 1) * (self.hu[box] > -950)
        self.hu[box] += cover * np.maximum(float(hu) - self.hu[box], 0)

    def paint_within(self, solid: Solid, hu: float) -> tuple[Box, NDArray[np.bool_]]:
        """Paint in place of what is denser alone, and return the voxels that this covered."""
        box, distance = self.measure(solid)
        covered = (distance <= 0) & (self.hu[box] > hu)
        cover = np.clip(0.5 - distance / self.geometry.spacing[1], 0, 1)
        self.hu[box] += cover * np.minimum(float(hu) - self.hu[box], 0)
        return box, covered

    def paint_path(
        self, points: ArrayLike, radius: float, hu: float, label: int | None = None
    ) -> None:
        """Paint a tube through some points."""
        path = np.asarray(points, float)
        for start, end in pairwise(path):
            self.paint(tube(start, end, radius), hu, label)

    def measure(self, solid: Solid) -> tuple[Box, Field]:
        """Return the box around a solid, and each of its voxels' distance from the surface."""
        origin, spacing = np.array(self.geometry.origin), np.array(self.geometry.spacing)
        starts, stops = (
            np.clip(((corner - origin) / spacing).astype(int) + spare, 0, self.geometry.shape)
            for corner, spare in ((solid.low, -1), (solid.high, 3))
        )
        z, y, x = map(slice, starts, stops)
        axes = (
            (np.arange(starts[i], stops[i]) * spacing[i] + origin[i]).astype(np.float32)
            for i in range(3)
        )
        return (z, y, x), solid.distance(*np.ix_(*axes))
