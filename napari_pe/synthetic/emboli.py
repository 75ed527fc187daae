"""The shapes of made-up emboli, as strings of overlapping balls along the arteries' centrelines."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from napari_pe.anatomy.maps import CELL_MM
from napari_pe.anatomy.tree import ArterialTree, Level, Nodes, Points
from napari_pe.imaging.geometry import Box, Shape, Triple
from napari_pe.imaging.resampling import Floats
from napari_pe.synthetic.noise import cloud

Kind = Literal["blocking", "central", "mural", "strand"]
"""Filling an artery and its branches; with a rim of contrast; along a wall; long and thin."""


@dataclass(frozen=True)
class Site:
    """How often emboli start at one level of the tree, how large they are, and of which kinds."""

    share: float
    length_mm: tuple[float, float]
    least_mm3: float
    kinds: dict[Kind, float]


SITES: dict[Level, Site] = {
    "central": Site(0.04, (25, 85), 400, {"central": 0.5, "mural": 0.2, "strand": 0.3}),
    "lobar": Site(
        0.15, (12, 55), 150, {"blocking": 0.25, "central": 0.4, "mural": 0.15, "strand": 0.2}
    ),
    "segmental": Site(
        0.47, (8, 38), 55, {"blocking": 0.35, "central": 0.4, "mural": 0.13, "strand": 0.12}
    ),
    "subsegmental": Site(0.34, (8, 28), 30, {"blocking": 0.55, "central": 0.38, "mural": 0.07}),
}
"""The shares are those of the arteries with clot in 445 studies of RSNA-STR-PE, as radiologists
boxed them (Callejas et al. 2023). The lengths span FUMPE's lesions, whose medians run from 14 mm
at 50 to 200 mm3 to 85 mm over 5 mL. The kinds' shares are a guess."""
_WALL_MM = 1.5
"""A blocking clot's balls reach so far past the radius, to be sure of the whole lumen."""
_THINNEST_MM = 1.1
_LONGEST_NODES = 60


@dataclass(frozen=True, eq=False)
class Balls:
    """Balls with `centres` (ball, 3) and `radii` in mm. Each is opaque by its `strength`."""

    centres: Points
    radii: Points
    strength: Points | float = 1.0

    def box(self, spacing: Triple, shape: Shape) -> Box:
        """Return the part of a scan that holds them, with room to spare."""
        low, high = self._bounds(spacing, shape)
        z, y, x = map(slice, low.min(axis=0).tolist(), high.max(axis=0).tolist())
        return z, y, x

    def cover(
        self, box: Box, spacing: Triple, shape: Shape, edge_mm: float, rng: np.random.Generator
    ) -> Floats:
        """Return the share of each voxel of `box` that they fill. The surface is made bumpy."""
        low, high = self._bounds(spacing, shape)
        corner, end = np.array([(side.start, side.stop) for side in box]).T
        # A thick slice is sampled at several heights.
        fine = np.array([math.ceil(spacing[0] / 1.1), 1, 1])
        cover = np.zeros((end - corner) * fine, np.float32)
        bumps = cloud(cover.shape, rng.uniform(3, 7) * fine / spacing, rng)
        bumps *= min(1.2, 0.25 * self.radii.mean()) * rng.random()
        strengths = np.broadcast_to(self.strength, self.radii.shape)
        for centre, radius, strength, start, stop in zip(
            self.centres, self.radii.tolist(), strengths.tolist(), low, high, strict=True
        ):
            axes: Any = [
                (((np.arange(a * n, b * n) + 0.5) / n - 0.5) * mm - middle).astype("f4") ** 2
                for a, b, n, mm, middle in zip(start, stop, fine, spacing, centre, strict=True)
            ]
            near = tuple(map(slice, (start - corner) * fine, (stop - corner) * fine))
            outside = np.sqrt(sum(np.ix_(*axes))) - radius + bumps[near]
            cover[near] = np.maximum(cover[near], strength * (0.5 - outside / edge_mm).clip(0, 1))
        return np.asarray(cover.reshape(-1, fine[0], *cover.shape[1:]).mean(axis=1))

    def _bounds(self, spacing: Triple, shape: Shape) -> tuple[Nodes, Nodes]:
        reach = self.radii[:, None] + 3
        low = np.clip(((self.centres - reach) / spacing).astype(int), 0, np.subtract(shape, 1))
        return low, np.clip(((self.centres + reach) / spacing).astype(int) + 2, low + 1, shape)


@dataclass(frozen=True, eq=False)
class Embolus:
    """A clot along some `nodes` of the tree. `beyond` is the dark artery past one that blocks."""

    kind: Kind
    clot: Balls
    nodes: Nodes
    beyond: Balls | None = None


def embolus(
    kind: Kind, tree: ArterialTree, start: int, length_mm: float, rng: np.random.Generator
) -> Embolus:
    """Return a random embolus that runs with the blood from the node `start`."""
    steps = max(2, round(length_mm / CELL_MM))
    if kind == "blocking":
        return _blocking(tree, start, steps, rng)
    if kind == "strand":
        return _strand(tree, start, steps + 8, rng)
    fill = rng.uniform(0.45, 0.92) if kind == "central" else rng.uniform(0.55, 0.95)
    aside = (1 - fill) * rng.random() if kind == "central" else rng.uniform(0.45, 0.8)
    direction, paths = rng.normal(size=3), [walk(tree, start, steps, rng)]
    for step, node in enumerate(paths[0][:-1] if rng.random() < 0.6 else ()):
        for twig in _children(tree, node, 0.1 * tree.share[node]):
            if twig != paths[0][step + 1] and rng.random() < 0.6:
                paths.append([node, *walk(tree, twig, rng.integers(steps - step) + 2, rng)])
    parts = []
    for path in paths:
        centres, radii = tree.points[path], tree.radius[path] + 0.3
        centres = centres + across(centres, direction) * (aside * radii)[:, None]
        waves = 1 + 0.15 * np.sin(np.arange(len(path)) * rng.uniform(0.1, 0.6) + rng.random())
        # A clot keeps some of its own width as the artery narrows, so its far end may be wedged.
        own = fill * waves * (radii + rng.uniform(0, 0.6) * (radii[0] - radii))
        parts.append((centres, np.clip(own, _THINNEST_MM, radii + _WALL_MM), path))
    centres, radii, nodes = map(np.concatenate, zip(*parts, strict=True))
    return Embolus(kind, Balls(centres, radii), nodes)


def sized(tree: ArterialTree, place: Points, mm3: float, rng: np.random.Generator) -> Embolus:
    """Return an embolus of about this volume, which runs with the blood from a place in an artery.

    It is twice as long as it is wide, or longer where it fills the artery.
    """
    node = int(tree.nearest(place[None])[0])
    radius = (mm3 / (4 * np.pi)) ** (1 / 3)
    path = walk(tree, node, _LONGEST_NODES, rng)
    while len(path) < _LONGEST_NODES and path[0]:  # Where the artery ends too soon, it backs up.
        if np.pi * CELL_MM * (np.minimum(tree.radius[path] + 0.3, radius) ** 2).sum() >= mm3:
            break
        path.insert(0, int(tree.parent[path[0]]))
    centres, radii = tree.points[path], tree.radius[path] + 0.3
    aside = place - centres[path.index(node)]
    room = np.maximum(radii - radius, 0) / max(float(np.linalg.norm(aside)), 1e-9)
    centres = centres + np.minimum(room, 1)[:, None] * aside
    filled = np.minimum(radii, radius)
    lengths = np.linalg.norm(np.diff(centres, axis=0, prepend=centres[:1]), axis=1)
    volumes = 4 / 3 * np.pi * filled[0] ** 3 + np.cumsum(np.pi * filled**2 * lengths)
    end = max(int(volumes.searchsorted(mm3)), path.index(node)) + 1
    balls = Balls(centres[:end], np.minimum(radii + _WALL_MM, radius)[:end])
    return Embolus("central", balls, np.array(path[:end]))


def walk(
    tree: ArterialTree, node: int, steps: int | np.integer, rng: np.random.Generator
) -> list[int]:
    """Follow the blood from `node`, choosing each branch as often as the lung that it supplies."""
    path = [int(node)]
    while len(path) < steps and (onward := tree.children.get(path[-1])):
        shares = (tree.share[onward] + 1e-9).cumsum()
        path.append(onward[np.searchsorted(shares, rng.random() * shares[-1])])
    return path


def subtree(tree: ArterialTree, start: int, steps: int) -> tuple[Nodes, Nodes]:
    """Return the nodes up to so many steps downstream of `start`, and each one's step."""
    rows = [[start]]
    while len(rows) < steps and (row := [c for n in rows[-1] for c in tree.children.get(n, ())]):
        rows.append(row)
    return np.concatenate(rows), np.arange(len(rows)).repeat([len(row) for row in rows])


def across(centres: Points, direction: Points) -> Points:
    """Return the unit vector at each centre that is square to the course and to `direction`."""
    course = np.gradient(centres, axis=0) if len(centres) > 1 else np.ones((1, 3))
    square = np.cross(course, direction)
    return np.asarray(square / (np.linalg.norm(square, axis=1)[:, None] + 1e-9))


def _blocking(tree: ArterialTree, start: int, steps: int, rng: np.random.Generator) -> Embolus:
    """Its head is rounded and may have a rim. From there on the artery is full, and then dark."""
    dark_steps = round(rng.uniform(15, 35) / CELL_MM)
    nodes, step = subtree(tree, start, steps + dark_steps)
    centres, radii = tree.points[nodes], tree.radius[nodes]
    head = (step / (steps * rng.uniform(0.05, 0.6) + 1)).clip(0, 1)
    first = rng.uniform(0.5, 1) * radii
    radii = np.maximum(first + head * (radii + _WALL_MM - first), _THINNEST_MM)
    clot: NDArray[np.bool_] = step < steps
    fading = (3 * (1 - (step - steps) / dark_steps)).clip(0, 1)
    return Embolus(
        "blocking", Balls(centres[clot], radii[clot]), nodes, Balls(centres, radii, fading)
    )


def _strand(tree: ArterialTree, start: int, steps: int, rng: np.random.Generator) -> Embolus:
    """It hangs over the next fork, into both branches, or else trails down one artery."""
    path = walk(tree, start, steps, rng)
    forks = [
        sides for n in path[: steps // 2] if len(sides := _children(tree, n, tree.share[n] / 5)) > 1
    ]
    if forks:
        one, other = (
            walk(tree, node, steps * rng.integers(3, 8) // 8, rng) for node in forks[0][:2]
        )
        path = [*one[::-1], *other]
    centres, radii = tree.points[path], tree.radius[path]
    along = np.linspace(-1, 1, len(path))
    drift = np.column_stack([np.polyval(rng.normal(0, 0.22, 3), along) for _ in range(3)])
    centres = centres + np.clip(drift, -0.45, 0.45) * radii[:, None]
    width = np.clip(radii.mean() * rng.uniform(0.15, 0.45), 1, 3.2)
    widths = np.minimum(width * (1 + rng.uniform(0, 1.2) * along**2), radii + 0.5)
    # Thin balls must overlap, so there are two to each node.
    at = np.arange(0, len(path) - 0.6, 0.5)
    halves = [np.interp(at, np.arange(len(path)), values) for values in (*centres.T, widths)]
    return Embolus("strand", Balls(np.column_stack(halves[:3]), halves[3]), np.array(path))


def _children(tree: ArterialTree, node: int, least_share: float) -> list[int]:
    return [child for child in tree.children.get(node, ()) if tree.share[child] >= least_share]
