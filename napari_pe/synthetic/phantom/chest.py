"""The phantom's chest wall, lungs, bones and mediastinum.

Positions are (z, y, x) in mm from the middle of the chest at the level of the pulmonary trunk.
"""

import numpy as np
from numpy.typing import NDArray

from napari_pe.anatomy.maps import LUNG, VEIN
from napari_pe.synthetic.canvas import Canvas, Field, Point, Solid, ellipsoid, tube

FAT, MUSCLE, BONE, MARROW, AIR = -100.0, 45.0, 750.0, 190.0, -1000.0
RIGHT, LEFT = -1, 1
_CAGE = (88.0, 128.0)
_APEX_Z = 112.0


def _cage_scale(z: Field) -> Field:
    """The rib cage's size at each height, as a share of its widest."""
    return np.asarray(np.clip(1 - (np.maximum(z + 60, 0) / (_APEX_Z + 66)) ** 3.2, 1e-4, 1) ** 0.5)


def _oval(y: Field, x: Field, depth: float, width: float) -> Field:
    """A radius that is 1 on a slightly square oval."""
    return np.asarray((np.abs(y / depth) ** 2.5 + np.abs(x / width) ** 2.5) ** 0.4)


def _column(depth: float, width: float) -> Solid:
    reach = np.array([1000, depth, width])
    return Solid(-reach, reach, lambda z, y, x: (_oval(y, x, depth, width) - 1) * depth + 0 * z)


def lung(side: int) -> Solid:
    """Return one lung. `side` is the sign of its x."""

    def distance(z: Field, y: Field, x: Field) -> Field:
        wall = (_oval(y, x, *_CAGE) - _cage_scale(z)) * _CAGE[0]
        mediastinum = 4 + 28 * np.exp(-(((y + 8) / 52) ** 2)) - side * x
        spine = 25 - np.hypot(np.minimum(y - 58, 0), x)
        dome = -(100 + side * 7) - ((y + 8) / 14) ** 2 - ((x - side * 62) / 14) ** 2 - z
        # A soft maximum rounds the corners where these surfaces meet.
        inner = np.logaddexp(mediastinum / 4, spine / 4) * 4
        return np.asarray(np.maximum(np.logaddexp(wall / 4, inner / 4) * 4, dome))

    ends = sorted((0, side * _CAGE[1]))
    return Solid(np.array([-200, -90, ends[0]]), np.array([_APEX_Z + 6, 90, ends[1]]), distance)


def heart_outline() -> Solid:
    """Return the ellipsoid that holds the heart."""
    return ellipsoid((-62, -26, 14), (56, 50, 70), 28)


def points_in_lung(side: int, count: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """Return random points in one lung's air, as (count, 3)."""
    solid = lung(side)
    points: Point = rng.uniform(np.maximum(solid.low, -135), solid.high, (count * 10, 3))
    at = points.T.astype(np.float32)
    inside = (solid.distance(*at) < -5) & (heart_outline().distance(*at) > 4)
    return np.asarray(points[inside][:count])


def paint_wall_and_lungs(canvas: Canvas, rng: np.random.Generator) -> None:
    """Paint the chest wall, the upper abdomen and the lungs."""
    fat = rng.uniform(7, 14)
    canvas.paint(_column(108 + fat, 150 + fat), MUSCLE - 25)
    canvas.paint(_column(106.5 + fat, 148.5 + fat), FAT)
    canvas.paint(_column(108, 150), MUSCLE)
    canvas.paint(_column(98, 139), FAT + 30)
    canvas.paint(_column(96, 137), MUSCLE)
    # The liver, the spleen, and the stomach with its air.
    canvas.paint(ellipsoid((-150, -8, -45), (75, 72, 78)), 70)
    canvas.paint(ellipsoid((-150, 35, 85), (55, 38, 30), -30), 105)
    canvas.paint(ellipsoid((-145, -25, 62), (42, 36, 34)), 15)
    canvas.paint(ellipsoid((-135, -42, 62), (20, 12, 22)), AIR + 30)
    canvas.paint(ellipsoid((10, -18, 0), (130, 68, 46)), FAT + 15)
    lung_hu = rng.uniform(-890, -800)
    for side in (RIGHT, LEFT):
        canvas.paint(lung(side), lung_hu, LUNG)


def paint_bones(canvas: Canvas) -> None:
    """Paint the skeleton, with its marrow."""
    angles = np.linspace(0.22, 2.75, 15)
    for grow, hu in ((0.0, BONE), (-1.6, MARROW)):
        for level in np.arange(-150, 140, 25.0):
            canvas.paint(_vertebra(level, 17 + grow), hu)
            canvas.paint_path([(level, 72, -13), (level, 88, 0), (level, 72, 13)], 4 + grow, hu)
            canvas.paint_path([(level, 88, 0), (level - 14, 104, 0)], 3.2 + grow, hu)
            z = np.minimum(level + 14, _APEX_Z - 4) - 15 * angles
            scale = _cage_scale(z.astype(np.float32)) + 0.055
            y, x = np.cos(angles, dtype=np.float32), np.sin(angles, dtype=np.float32)
            reach = scale / _oval(y, x, *_CAGE)
            for side in (RIGHT, LEFT):
                canvas.paint_path(np.c_[z, y * reach, side * x * reach], 4.2 + grow, hu)
        canvas.paint(ellipsoid((0, -95, 0), (95, 6.5 + grow, 16 + grow)), hu)
    canvas.paint_path([(-200, 77, 0), (200, 77, 0)], 6.5, 20)


def _vertebra(level: float, radius: float) -> Solid:
    def distance(z: Field, y: Field, x: Field) -> Field:
        return np.asarray(np.maximum(np.hypot(y - 54, x) - radius, np.abs(z - level) - radius + 6))

    centre = np.array([level, 54, 0])
    return Solid(centre - radius, centre + radius, distance)


def paint_mediastinum(canvas: Canvas, right_hu: float, left_hu: float) -> None:
    """Paint the heart and the systemic vessels, with the contrast of each side of the heart."""
    canvas.paint(heart_outline(), FAT + 15, 0)
    canvas.paint(ellipsoid((-64, -27, 14), (50, 45, 65), 28), MUSCLE + 35)
    canvas.paint(ellipsoid((-72, -20, 44), (26, 17, 30), 42), left_hu)
    canvas.paint(ellipsoid((-38, 10, 4), (19, 15, 31)), left_hu, VEIN)
    canvas.paint(ellipsoid((-70, -49, 10), (30, 15, 34), 22), right_hu)
    canvas.paint(ellipsoid((-62, -17, -28), (28, 23, 19)), right_hu)
    canvas.paint_path([(-45, -16, -31), (20, -20, -30), (130, -24, -24)], 9, right_hu * 1.6, 0)
    arch = [(-45, -22, 2), (-15, -33, -9), (24, -34, -8), (45, -20, 2), (49, 4, 15), (40, 26, 24)]
    descent = [(15, 42, 28), (-60, 42, 28), (-200, 30, 14)]
    canvas.paint_path(arch + descent, 14, MUSCLE, 0)
    canvas.paint_path(arch + descent, 12.5, left_hu)
    for root, top in (((48, -22, 0), (140, -14, -12)), ((52, 0, 14), (140, -4, 22))):
        canvas.paint_path([root, top], 4.5, left_hu)
    canvas.paint(tube((-140, 24, 6), (140, 28, 3), 6), MUSCLE - 10)
