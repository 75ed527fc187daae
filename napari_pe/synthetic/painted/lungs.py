"""The lungs of a painted scan, with airways, lymph nodes, tumours and airless parts."""

import numpy as np
from scipy import ndimage

from napari_pe.anatomy.maps import ARTERY, LUNG, Labels
from napari_pe.imaging.resampling import resample
from napari_pe.synthetic.canvas import Canvas, ellipsoid, tube
from napari_pe.synthetic.noise import cloud
from napari_pe.synthetic.painted.landmarks import COARSE_MM, Bolus, Landmarks


def paint(
    canvas: Canvas, labels: Labels, marks: Landmarks, bolus: Bolus, rng: np.random.Generator
) -> None:
    """Paint all that lies within and against the lungs, but for their vessels."""
    shape, fine = labels.shape, [np.arange(n) / COARSE_MM for n in labels.shape]
    # The vessels are painted narrower than their labels, so lung must lie under their edges.
    lung = ndimage.gaussian_filter((marks.labels == LUNG).astype(np.float32), 0.9)
    lung = resample(lung, fine) > 0.3
    lung = (labels == LUNG) | (lung & (labels > LUNG))
    air = rng.uniform(-900, -700) + rng.uniform(10, 45) * cloud(shape, 2.5, rng)
    airless = rng.uniform(-2.6, -0.9) + cloud(marks.labels.shape, rng.uniform(6, 16), rng)
    if rng.random() < 0.6:  # Effusions and collapse lie at the back.
        back = np.arange(airless.shape[1]) * COARSE_MM - marks.high[1] + rng.uniform(0, 50)
        airless = np.maximum(
            airless, back[:, None].astype("f4") / 12 + 0.7 * (airless - airless.mean())
        )
    airless = resample(airless, fine) + rng.uniform(0, 0.5) * (air - air.mean()) / air.std() / 2
    # Collapsed lung keeps its blood, so it enhances. An effusion or pneumonia hardly does.
    enhancement = rng.uniform(0.3, 0.75) * min(bolus.aorta, 330) * (rng.random() < 0.6)
    airless_hu = max(enhancement, rng.uniform(5, 100)) * (1 + 0.25 * cloud(shape, 9, rng))
    air += np.clip(airless * rng.uniform(1.5, 6), 0, 1) * (airless_hu - air)
    np.copyto(canvas.hu, air, where=lung)

    # Fat and lymphatic tissue sheathe the hilar arteries.
    hilar = ndimage.gaussian_filter((marks.labels == ARTERY).astype(np.float32), 1.3)
    hilar *= np.maximum(rng.uniform(0.4, 1.3) + 0.7 * cloud(hilar.shape, 4, rng), 0)
    sheath = np.clip(14 * resample(hilar, fine) - 2.6, 0, 1)
    canvas.hu += sheath * np.maximum(rng.uniform(-40, 70) - canvas.hu, 0)
    tree = marks.tree
    central = tree.points[tree.share > 0.02]
    for place in central[rng.integers(len(central), size=rng.integers(4, 30))]:
        radii = rng.uniform(3, 9) * rng.uniform(0.7, 1.5, 3)
        canvas.paint_under(ellipsoid(place + rng.normal(0, 10, 3), radii), rng.uniform(25, 95))
    for _ in range(rng.integers(0, 4)):
        places = central if rng.random() < 0.5 else tree.points
        place, size = rng.choice(places) + rng.normal(0, 8, 3), rng.uniform(3, 17)
        hu = rng.uniform(25, 90)
        for _ in range(6):
            radii = size * rng.uniform(0.6, 1.3, 3)
            canvas.paint_under(ellipsoid(place + rng.normal(0, 0.6 * size, 3), radii), hu)
    _airways(canvas, marks, rng)


def _airways(canvas: Canvas, marks: Landmarks, rng: np.random.Generator) -> None:
    """A bronchus runs beside each artery. A few are plugged, and as dense as clot."""
    tree, width = marks.tree, rng.uniform(0.45, 0.8)
    carina = marks.roomy((marks.fork[0] + 14, marks.fork[1] + 20, marks.spine[2] - 5), 9, (3, 9, 9))
    airways = [
        (carina, marks.roomy(carina + (130, -12, 0), 9, (3, 9, 6)), rng.uniform(7, 10), -1000.0)
    ]
    above = tree.parent[tree.parent[tree.parent]]
    for left in (False, True):
        side = tree.on_left == left
        beside = np.array([-0.45, 0.8, -0.4 if left else 0.4]) + rng.normal(0, 0.2, 3)
        moved = tree.points + beside / np.linalg.norm(beside) * (
            1 + (1 + width) * tree.radius[:, None]
        )
        if len(main := np.flatnonzero(side & (tree.share > 0.25))):
            airways.append((carina, moved[main[-1]], rng.uniform(5, 7), -1000.0))
        nodes = np.flatnonzero(
            side & (tree.share > 0.003) & (tree.share < 0.3) & (tree.radius > 1.2)
        )
        plugged = np.sin(tree.points @ rng.normal(0, 0.03, 3)) > rng.uniform(0.8, 1.2)
        for node in nodes[rng.random(len(nodes)) < 0.6]:
            radius = min(width * tree.radius[node], 5)
            hu = 20.0 if plugged[node] and radius < 3 else -1000.0
            airways.append((moved[above[node]], moved[node], radius, hu))
    wall = rng.uniform(0.5, 1.2)
    for start, end, radius, _ in airways:
        canvas.paint_under(tube(start, end, radius + wall), -30)
    for start, end, radius, hu in airways:
        canvas.paint(tube(start, end, radius), hu)
