"""The chest wall, the spine and the upper abdomen of a painted scan."""

import numpy as np
from scipy import ndimage

from napari_pe.imaging.resampling import resample
from napari_pe.imaging.thorax import between
from napari_pe.synthetic.canvas import Canvas, ellipsoid, tube
from napari_pe.synthetic.noise import cloud
from napari_pe.synthetic.painted.landmarks import COARSE_MM, Bolus, Landmarks


def paint(canvas: Canvas, marks: Landmarks, bolus: Bolus, rng: np.random.Generator) -> None:
    """Paint everything outside the lungs but the heart and the great vessels."""
    fat, muscle = rng.uniform(-115, -60), rng.uniform(30, 65)
    shape = canvas.hu.shape
    # A thin patient has hardly any fat between the organs.
    lean = rng.uniform(-0.9, 0.5) + cloud(shape, (22, 9, 9), rng)
    canvas.hu[:] = fat + (muscle - fat) * np.clip(3 * lean, 0, 1)
    _abdomen(canvas, marks, bolus, rng)

    cage = between(between(marks.labels > 0, axis=2), axis=1)
    cage = np.logical_or.accumulate(cage[::-1])[::-1]
    outside = ndimage.distance_transform_edt(~cage, COARSE_MM).astype(np.float32)
    outside = resample(
        ndimage.gaussian_filter(outside, 1), [np.arange(n) / COARSE_MM for n in shape]
    )
    wall = np.nonzero(outside > 2)
    (z, y, _), depth = wall, outside[wall]
    hu = np.where((depth < rng.uniform(6, 14)) | (lean[wall] > -0.3), muscle, fat)
    pitch, bone, marrow = rng.uniform(22, 29), rng.uniform(450, 1000), rng.uniform(40, 260)
    along = (z - rng.uniform(0.3, 0.6) * y) % pitch - pitch / 2
    rib = np.hypot(along / 1.5, depth - 7) - rng.uniform(3.5, 5)
    hu = np.where(rib < 0, np.where(rib < -1.5, marrow, bone), hu)
    canvas.hu[wall] = np.where((depth > rng.uniform(22, 70)) & (z < marks.high[0] - 30), -1000, hu)

    _, back, middle = marks.spine
    radius, front = rng.uniform(14, 19), marks.low[1] - 7
    for grow, value in ((0.0, bone), (-1.7, marrow)):
        for level in np.arange(0, shape[0] + pitch, pitch):
            at = back - 25 * ((level - marks.atrium[0]) / 170) ** 2
            canvas.paint(ellipsoid((level, at, middle), np.add((15, radius, radius), grow)), value)
            arch = [(level, at + dy, middle + dx) for dy, dx in ((14, -13), (34, 0), (14, 13))]
            canvas.paint_path(arch, 4.5 + grow, value)
        sternum = (marks.fork[0] - 10, front, middle)
        canvas.paint(ellipsoid(sternum, np.add((90, 7, 16), grow)), value)


def _abdomen(canvas: Canvas, marks: Landmarks, bolus: Bolus, rng: np.random.Generator) -> None:
    floor, (_, back, middle) = marks.atrium[0] - 55, marks.spine
    uptake = min(bolus.aorta, 330) - 45

    def organ(centre: tuple[float, ...], radii: tuple[float, ...], hu: float) -> None:
        place = np.add((floor, back, middle), centre) + rng.normal(0, 6, 3)
        size = np.multiply(radii, rng.uniform(0.8, 1.2, 3))
        canvas.paint(ellipsoid(place, size, rng.uniform(-30, 30)), hu)

    organ((-65, -40, -55), (85, 85, 85), rng.uniform(40, 70) + uptake * rng.uniform(0, 0.25))
    organ((-65, 10, 85), (60, 45, 32), 50 + uptake * rng.uniform(0.1, 0.5))
    organ((-55, -55, 55), (45, 38, 35), rng.uniform(0, 70))
    organ((-45, -72, 55), (22, 14, 24), -950)
    for side in (-1, 1):
        for size, hu in ((1, 45 + uptake * 0.8), (0.75, 45 + uptake * 0.3), (0.35, -50)):
            canvas.paint(
                ellipsoid(
                    (floor - 115, back + 5, middle + side * 62), np.multiply((50, 26, 24), size)
                ),
                hu,
            )
    for _ in range(45):
        start = rng.uniform((0, marks.low[1], marks.low[2]), (floor - 15, back + 30, marks.high[2]))
        end = np.minimum(start + rng.normal(0, 20, 3), (floor - 10, np.inf, np.inf))
        hu = rng.choice(
            [45 + uptake * rng.uniform(0.3, 1), rng.uniform(0, 60), -900], p=[0.6, 0.3, 0.1]
        )
        canvas.paint(tube(start, end, rng.uniform(1.5, 7), rng.uniform(1, 5)), hu)
