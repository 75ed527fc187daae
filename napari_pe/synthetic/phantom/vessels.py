"""The phantom's pulmonary arteries, veins and airways."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_pe.anatomy.maps import ARTERY, VEIN
from napari_pe.synthetic.canvas import Canvas, Point, Solid, tube
from napari_pe.synthetic.phantom import chest

FORK = np.array([4.0, -14.0, 14.0])
HILA = {chest.RIGHT: np.array([-4.0, 2.0, -44.0]), chest.LEFT: np.array([8.0, 16.0, 48.0])}
_TIPS_PER_LUNG = 420
_MURRAY_EXPONENT = 2.45


@dataclass(frozen=True)
class Branch:
    """A straight piece of a vessel, in mm."""

    start: Point
    end: Point
    radius: float
    generation: int = 0
    """How many forks lie between the main artery or vein and this branch."""

    @property
    def level(self) -> str:
        """Its level by the tree's branching: a lung has 2 to 4 lobar and 8 to 16 segmental ones."""
        return ("central", "lobar", "segmental", "subsegmental")[min(3, (self.generation + 1) // 2)]

    def solid(self, grow: float = 0.0) -> Solid:
        """Return its tapering tube, with a radius that is `grow` mm larger."""
        return tube(self.start, self.end, self.radius + grow, self.radius * 0.92 + grow)


def _grow(
    start: Point, targets: NDArray[np.float64], radius: float, generation: int = 1
) -> Iterator[Branch]:
    """Fill a space: halve the targets across their longest axis, and branch towards each half."""
    spread = targets - targets.mean(axis=0)
    longest = np.linalg.eigh(spread.T @ spread)[1][:, -1]
    beyond = spread @ (longest * np.sign(longest.sum())) > 0
    for half in (targets[beyond], targets[~beyond]):
        reach = 0.36 if len(half) > 1 else 0.9
        narrower = radius * (len(half) / len(targets)) ** (1 / _MURRAY_EXPONENT)
        branch = Branch(start, start + reach * (half.mean(axis=0) - start), narrower, generation)
        yield branch
        if len(half) > 1:
            yield from _grow(branch.end, half, narrower, generation + 1)


def paint_trees(
    canvas: Canvas, artery_hu: float, vein_hu: float, rng: np.random.Generator
) -> list[Branch]:
    """Paint the three trees, and return the arteries that the heart will not cover."""
    arteries: list[Branch] = []
    airways = [Branch(np.array([160.0, 8, 0]), carina := np.array([22.0, 14, -2]), 8.5)]
    for side, hilum in HILA.items():
        drained = chest.points_in_lung(side, _TIPS_PER_LUNG // 2, rng)
        for vein in _grow(_confluence(side), drained, 7.5):
            canvas.paint(vein.solid(), vein_hu, VEIN)

        tree = list(_grow(hilum, chest.points_in_lung(side, _TIPS_PER_LUNG, rng), 9.5))
        arteries += tree
        beside = np.array([-0.5, 1.55, 0.3 * side])
        bend = np.array([-4.0, 17, side * 26]) if side == chest.LEFT else carina
        airways += [Branch(carina, bend, 6), Branch(bend, hilum + beside * 9.5, 6)]
        radius_at = {branch.end.tobytes(): branch.radius for branch in tree}
        for branch in (branch for branch in tree if branch.radius > 1.7):
            start = branch.start + beside * radius_at.get(branch.start.tobytes(), 9.5)
            airways.append(Branch(start, branch.end + beside * branch.radius, branch.radius * 0.55))
        # Hilar lymph nodes: soft tissue against an artery, which is not clot.
        for _ in range(3):
            node = hilum + rng.normal(0, (8, 7, 3))
            canvas.paint(tube(node, node + rng.normal(0, 3, 3), rng.uniform(4, 7)), chest.MUSCLE)

    for grow, hu in ((0.9, -60.0), (0.0, chest.AIR)):
        for airway in airways:
            canvas.paint(airway.solid(grow), hu, 0 if airway.radius > 5 else None)
    heart = chest.heart_outline()
    for artery in arteries:
        canvas.paint(artery.solid(), artery_hu, ARTERY)
    return [a for a in arteries if heart.distance(*np.array([a.start, a.end]).T).min() > a.radius]


def paint_trunks(canvas: Canvas, artery_hu: float, vein_hu: float) -> None:
    """Join the trees to the heart."""
    for side in HILA:
        canvas.paint(tube((-36, 10, side * 22), _confluence(side), 7.5), vein_hu, VEIN)
    outflow, valve = np.array([-52.0, -52, 14]), np.array([-12.0, -46, 23])
    canvas.paint(Branch(outflow, valve, 13).solid(), artery_hu)
    for artery in (Branch(valve, FORK, 14), *(Branch(FORK, hilum, 11) for hilum in HILA.values())):
        canvas.paint(artery.solid(), artery_hu, ARTERY)


def _confluence(side: int) -> Point:
    return np.array([-30.0, 12, side * 48])
