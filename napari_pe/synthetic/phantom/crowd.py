"""Many clots of all sizes, and much that mimics them, for phantoms that are trained on."""

from collections.abc import Iterator

import numpy as np

from napari_pe.synthetic.canvas import Canvas, Point, Solid, tube
from napari_pe.synthetic.phantom.vessels import FORK, HILA, Branch

_LEVELS = {"saddle": 9.0, "lobar": 4.2, "segmental": 2.7, "subsegmental": 0.0}
_APART_MM = 12.0


def paint_mimics(canvas: Canvas, arteries: list[Branch], rng: np.random.Generator) -> None:
    """Lay nodes and cuffs against the arteries, and nodules and consolidation into the lung."""
    wide = [*_main_arteries() * 6, *(branch for branch in arteries if branch.radius > 3)]
    for i in rng.integers(len(wide), size=rng.integers(30, 90)):
        branch, course = wide[i], wide[i].end - wide[i].start
        radius = branch.radius * rng.uniform(0.4, 0.9)
        aside = _aside(course, rng) * (branch.radius + radius * rng.uniform(0.1, 0.8))
        start = branch.start + course * rng.random() + aside
        end = start + course * rng.uniform(-0.4, 0.4) + rng.normal(0, 2, 3)
        canvas.paint_under(tube(start, end, radius), rng.uniform(15, 90))
    for i in rng.integers(len(arteries), size=rng.integers(3, 9)):
        for _ in range(rng.integers(3, 25)):
            start = arteries[i].end + rng.normal(0, 9, 3)
            patch = tube(start, start + rng.normal(0, 5, 3), rng.uniform(1.5, 6))
            canvas.paint_under(patch, rng.uniform(-150, 80))


def crowd_of_clots(arteries: list[Branch], rng: np.random.Generator) -> Iterator[tuple[str, Solid]]:
    """Yield strings that run down the tree, some of which block it, and then single small clots."""
    children: dict[bytes, list[Branch]] = {}
    for branch in arteries:
        children.setdefault(branch.start.tobytes(), []).append(branch)
    taken: list[Point] = []

    def free(branch: Branch) -> bool:
        ends = np.array([branch.start, branch.end])[:, None]
        return not taken or bool(np.linalg.norm(ends - taken, axis=2).min() > _APART_MM)

    roots = [*_main_arteries(), *(branch for branch in arteries if branch.radius > 2.7)]
    for i in rng.choice(len(roots), 14, p=_normalised([root.radius**2 for root in roots])):
        if not free(branch := roots[i]):
            continue
        start = branch.start + (branch.end - branch.start) * rng.uniform(0, 0.7)
        radius = branch.radius * rng.uniform(0.3, 1.0)
        for _ in range(rng.integers(1, 5)):
            slack = max(0, branch.radius - radius)
            end = branch.end + _aside(branch.end - branch.start, rng) * slack * rng.random()
            level = next(name for name, least in _LEVELS.items() if branch.radius > least)
            yield level, tube(start, end, min(radius, branch.radius + 0.3))
            taken += [start, (start + end) / 2, end]
            if not (onward := children.get(branch.end.tobytes())):
                break
            branch, start = onward[rng.integers(len(onward))], end
            radius *= rng.uniform(0.8, 1.1)

    narrow = [branch for branch in arteries if 1.5 < branch.radius < 3.4]
    for i in rng.permutation(len(narrow)):
        if free(branch := narrow[i]):
            course = branch.end - branch.start
            middle, fill = (branch.start + branch.end) / 2, rng.uniform(0.6, 1)
            centre = middle + _aside(course, rng) * branch.radius * (1 - fill) * rng.random()
            half = course * min(rng.uniform(0.15, 0.45), 6 / float(np.linalg.norm(course)))
            yield "subsegmental", tube(centre - half, centre + half, branch.radius * fill)
            taken.append(middle)


def _main_arteries() -> list[Branch]:
    return [Branch(FORK, hilum, 11) for hilum in HILA.values()]


def _aside(course: Point, rng: np.random.Generator) -> Point:
    across = np.cross(course, rng.normal(size=3))
    return np.asarray(across / np.linalg.norm(across))


def _normalised(weights: list[float]) -> Point:
    return np.asarray(np.divide(weights, sum(weights)))
