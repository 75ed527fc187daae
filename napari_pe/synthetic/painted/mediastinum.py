"""The heart, the great vessels and the oesophagus of a painted scan."""

import numpy as np
from numpy.typing import ArrayLike

from napari_pe.anatomy.tree import Points
from napari_pe.synthetic.canvas import Canvas, ellipsoid, tube
from napari_pe.synthetic.noise import cloud
from napari_pe.synthetic.painted.landmarks import Bolus, Landmarks


def paint(canvas: Canvas, marks: Landmarks, bolus: Bolus, rng: np.random.Generator) -> None:
    """Fit the organs into the room between the lungs. Offsets are typical of an adult."""

    def near(place: Points, offset: ArrayLike, radius: float) -> Points:
        return marks.roomy(np.add(place, offset) + rng.normal(0, 2.5, 3), radius)

    def chamber(centre: Points, radii: ArrayLike, degrees: float, hu: float, grain: float) -> None:
        """`grain` is how much the blood is broken up by trabeculae or by unmixed inflow."""
        box, distance = canvas.measure(ellipsoid(centre, radii, degrees))
        if distance.size:
            distance = distance + 1.5 * cloud(distance.shape, 9, rng)
            blood = np.maximum(hu * (1 + grain * cloud(distance.shape, (9, 6, 6), rng)), 55)
            canvas.hu[box] += np.clip(0.5 - distance / 2, 0, 1) * (blood - canvas.hu[box])

    valve, fork, atrium, spine = marks.valve, marks.fork, marks.atrium, marks.spine
    muscle, turn = 45 + (bolus.aorta - 45) * rng.uniform(0.1, 0.3), rng.uniform(25, 55)
    left = near(atrium, (-38, -45, 42), 32)
    right = near(np.r_[left[0], valve[1:]], (0, -2, -10), 20)
    right_atrium = near(atrium, (-28, -36, -44), 22)
    sizes = np.array([(24, 21, 38), (30, 17, 36), (27, 23, 21)]) * rng.uniform(0.8, 1.25, (3, 1))
    walls = np.array([rng.uniform(8, 14), 4, 3])
    for extra, hu in ((rng.uniform(0, 7), rng.choice([-90, -60, 15])), (0, muscle)):
        for centre, size, wall in zip((left, right, right_atrium), sizes, walls, strict=True):
            canvas.paint(ellipsoid(centre, size + wall + extra, turn), hu)
    outflow = rng.uniform(10, 15)
    canvas.paint(tube(right, valve, outflow + 6, outflow + 2), muscle)
    inflow = (bolus.vena_cava + 2 * bolus.arteries) / 3
    canvas.paint(tube(right_atrium, right, 14), bolus.arteries)
    canvas.paint(tube(right, valve, outflow + 3, outflow), bolus.arteries * rng.uniform(0.9, 1.1))
    chamber(right, sizes[1], turn, bolus.arteries, rng.uniform(0.05, 0.3))
    chamber(right_atrium, sizes[2], 0, inflow, rng.uniform(0.05, 0.6))
    canvas.paint(tube(atrium + (-8, -8, 10), left, rng.uniform(10, 15)), bolus.veins)
    chamber(left, sizes[0], turn, bolus.veins, rng.uniform(0.02, 0.15))
    appendage = atrium + rng.normal((18, -30, 36), 3)
    canvas.paint(tube(atrium + (8, -8, 22), appendage, 8, 5), bolus.veins)

    wide, narrow = rng.uniform(13, 19), rng.uniform(10, 14)
    root = near((valve + atrium) / 2, (-12, 0, -14), wide)
    rising = near(np.r_[fork[0] - 5, valve[1:]], (0, 10, -36), wide)
    falling = [
        near(np.r_[z, spine[1:]], (0, -10 - lower, 27 - lower), narrow)
        for z, lower in ((fork[0] + 12, 0), (fork[0] - 25, 0), (atrium[0] - 30, 6), (-20, 18))
    ]
    top = fork[0] + rng.uniform(28, 40)
    arch = [
        near(np.r_[top - drop, (rising + share * (falling[0] - rising))[1:]], 0, narrow)
        for share, drop in ((0.12, 9), (0.45, 0), (0.82, 4))
    ]
    gullet = [near(np.r_[z, spine[1:]], (0, -27, 4), 6) for z in (0, atrium[0], top, top + 90)]
    canvas.paint_path(gullet, rng.uniform(5, 10), rng.uniform(25, 60))
    canvas.paint_path(gullet[1:], rng.uniform(0, 3), -900)
    for grow, hu in ((1.5, 50), (0, bolus.aorta)):
        canvas.paint_path([root, rising, arch[0]], wide + grow, hu)
        canvas.paint_path([*arch, *falling], narrow + grow, hu)
    canvas.paint(tube(left, root, 10, 12), bolus.aorta)
    for start, lean in ((arch[0], -14), (arch[1], 4), (arch[1] + (0, 12, 6), 16)):
        canvas.paint(tube(start, start + (85, 8, lean), rng.uniform(4, 7)), bolus.aorta)

    cava, width = near(rising, (0, 14, -28), 9), rng.uniform(7, 12)
    joint = near(cava, (45, -6, 4), 8)
    canvas.paint_path([right_atrium, cava, joint, joint + (70, 5, -12)], width, bolus.vena_cava)
    canvas.paint(
        tube(cava + rng.normal(0, 3, 3), joint, width * rng.uniform(0.2, 0.7)), rng.uniform(50, 200)
    )
    crossing = [joint, arch[0] + (20, -20, 15), arch[0] + (45, -5, 70)]
    canvas.paint_path(crossing, rng.uniform(4, 7), rng.choice([bolus.vena_cava, 70]))
    azygos = [
        cava + (20, 0, 0),
        np.r_[cava[0] + 22, spine[1:]] + (0, -18, -14),
        spine + (-150, -20, -5),
    ]
    canvas.paint_path(azygos, rng.uniform(2.5, 5), rng.uniform(60, bolus.vena_cava))
    below = right_atrium + (-20, 18, 0)
    canvas.paint(tube(below, below + (-150, 8, 0), 12), rng.uniform(50, bolus.arteries))
