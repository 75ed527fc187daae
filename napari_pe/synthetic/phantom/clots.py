"""The phantom's emboli."""

from collections.abc import Iterator

import numpy as np

from napari_pe.synthetic.canvas import Solid, tube
from napari_pe.synthetic.phantom.vessels import FORK, HILA, Branch

# Each level's count, and the radii in mm of the arteries that it lodges in.
_LEVELS = {"lobar": (2, 4.2, 6.5), "segmental": (3, 2.7, 4.2), "subsegmental": (4, 1.7, 2.7)}
_APART_MM = 24.0


def place_clots(arteries: list[Branch], rng: np.random.Generator) -> Iterator[tuple[str, Solid]]:
    """Yield each clot's level and solid. The saddle comes as two solids, which meet."""
    taken = [FORK, *HILA.values()]
    crest, radius = FORK + rng.uniform(-2, 2, 3), rng.uniform(3.2, 5)
    for hilum in HILA.values():
        tip = FORK + rng.uniform(0.65, 0.9) * (hilum - FORK) + rng.uniform(-2, 2, 3)
        yield "saddle", tube(crest, tip, radius, radius * rng.uniform(1, 1.35))

    for level, (count, narrowest, widest) in _LEVELS.items():
        fitting = [branch for branch in arteries if narrowest <= branch.radius < widest]
        for i in rng.permutation(len(fitting)):
            branch = fitting[i]
            middle, course = (branch.start + branch.end) / 2, branch.end - branch.start
            if not count or np.linalg.norm(np.array(taken) - middle, axis=1).min() < _APART_MM:
                continue
            fill = rng.uniform(0.6, 0.95)
            aside = np.cross(course, rng.normal(size=3))
            middle = middle + aside / np.linalg.norm(aside) * branch.radius * (0.95 - fill) * 0.6
            half = course * min(rng.uniform(0.25, 0.45), 7 / float(np.linalg.norm(course)))
            yield level, tube(middle - half, middle + half, branch.radius * fill)
            taken.append(middle)
            count -= 1
