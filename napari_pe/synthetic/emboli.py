"""The shapes of made-up emboli and of their look-alikes, as strings of overlapping balls."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pe.anatomy.maps import CELL_MM
from napari_pe.anatomy.tree import ArterialTree, Nodes, Points

Kind = Literal["tiny", "blocking", "central", "mural", "strand"]
"""Small and peripheral; filling an artery and its branches; with a rim of contrast; along a wall;
and thin, over a fork."""

# The radius of the artery in which each kind starts, and its length, in mm. These give volumes like
# those of FUMPE's lesions, from under 100 mm3 to over 10 mL, with more of the smallest.
_SIZES: dict[Kind, tuple[tuple[float, float], tuple[float, float]]] = {
    "tiny": ((1.2, 4.5), (4, 14)),
    "blocking": ((2.0, 10.0), (10, 45)),
    "central": ((2.5, 14.0), (12, 70)),
    "mural": ((3.0, 14.0), (10, 45)),
    "strand": ((5.0, 30.0), (20, 60)),
}
_TRUNK_RADIUS_MM = 6.0
_LONGEST_NODES = 60


@dataclass(frozen=True, eq=False)
class Beads:
    """Balls with `centres` (ball, 3) and `radii` in mm, along these `nodes` of the tree."""

    centres: Points
    radii: Points
    nodes: Nodes


def shape(
    kind: Kind, tree: ArterialTree, free: NDArray[np.bool_], rng: np.random.Generator
) -> Beads | None:
    """Return a random embolus that starts at one of the `free` nodes, if any suits it."""
    (narrowest, widest), lengths = _SIZES[kind]
    fitting = free & (tree.radius >= narrowest) & (tree.radius <= widest)
    # Only a centreline supplies as much lung as a vessel of its width should.
    fitting &= tree.share > 7e-4 + 2e-4 * tree.radius**2
    # The trunk's own wall may seem to supply the lung that lies against it.
    centreline = tree.nearest_upstream(tree.radius > _TRUNK_RADIUS_MM)
    apart = np.linalg.norm(tree.points - tree.points[centreline], axis=1)
    fitting &= (apart == 0) | (apart > tree.radius[centreline] + 1)
    fitting[tree.trunk[:-1]] = False
    sites = np.flatnonzero(fitting)
    if kind == "strand":
        forks = [n for n in sites.tolist() if len(_branches(tree, n, 0.04)) > 1]
        sites = np.array(forks, np.int64)
    if not len(sites):
        return None
    # There are far more narrow arteries than wide ones.
    weights = tree.share[sites] if kind == "strand" else tree.radius[sites] ** 1.3
    start = int(rng.choice(sites, p=weights / weights.sum()))
    steps = max(2, round(np.exp(rng.uniform(*np.log(lengths))) / (1.3 * CELL_MM)))
    if kind == "strand":
        one, other = (_walk(tree, n, steps, rng) for n in _branches(tree, start, 0.04)[:2])
        return _strand(tree, [*one[::-1], *other], rng)
    blocked = kind == "blocking" or (kind == "tiny" and tree.radius[start] < rng.uniform(1, 3))
    fill = rng.uniform(0.45, 0.85) if kind != "mural" else rng.uniform(0.6, 1.0)
    aside = rng.uniform(0.5, 0.95) if kind == "mural" else (1 - fill) * rng.random()
    direction, paths = rng.normal(size=3), [_walk(tree, start, steps, rng)]
    if kind == "blocking" or (kind != "tiny" and rng.random() < 0.6):
        for step, node in enumerate(paths[0][:-1]):
            for twig in _branches(tree, node, 0.08 * tree.share[node]):
                if twig != paths[0][step + 1] and (blocked or rng.random() < 0.6):
                    paths.append([node, *_walk(tree, twig, rng.integers(steps - step) + 2, rng)])
    parts = []
    for path in paths:
        centres, radii = _smoothed(tree, path)
        if blocked:
            # The head is rounded and may have a rim; beyond it the artery is full.
            head = np.linspace(rng.uniform(0.5, 1), 3, len(path)) if path is paths[0] else 1
            radii = np.minimum(head, 1) * (radii + 1.2)
        else:
            centres = centres + _across(centres, direction) * (aside * radii)[:, None]
            waves = 1 + 0.15 * np.sin(np.arange(len(path)) * rng.uniform(0.1, 0.6) + rng.random())
            # A clot keeps its own width as the artery narrows, so its far end may be wedged.
            wedge = rng.uniform(0, 0.6)
            radii = np.minimum(fill * waves * (radii + wedge * (radii[0] - radii)), radii + 1.2)
        parts.append((centres, np.maximum(radii, 1.1), path))
    return Beads(*map(np.concatenate, zip(*parts, strict=True)))


def sized(tree: ArterialTree, place: Points, mm3: float, rng: np.random.Generator) -> Beads:
    """Return an embolus of about this volume, which runs with the blood from a place in an artery.

    It is twice as long as it is wide, or longer where it fills the artery.
    """
    vessel = np.flatnonzero(tree.share > 2e-4 * tree.radius**2)
    apart = np.linalg.norm(tree.points[vessel] - place, axis=1)
    # The middle of the vessel that the place is deepest in, and not a twig of its wall.
    node = int(vessel[(apart / (tree.radius[vessel] + CELL_MM)).argmin()])
    radius = (mm3 / (4 * np.pi)) ** (1 / 3)
    path = _walk(tree, node, _LONGEST_NODES, rng)
    while len(path) < _LONGEST_NODES and path[0]:  # Where the artery ends too soon, it backs up.
        if np.pi * CELL_MM * (np.minimum(tree.radius[path] + 0.3, radius) ** 2).sum() >= mm3:
            break
        path.insert(0, int(tree.parent[path[0]]))
    centres, radii = _smoothed(tree, path)
    aside = place - centres[path.index(node)]
    room = np.maximum(radii - radius, 0) / max(float(np.linalg.norm(aside)), 1e-9)
    centres = centres + np.minimum(room, 1)[:, None] * aside
    filled = np.minimum(radii, radius)
    lengths = np.linalg.norm(np.diff(centres, axis=0, prepend=centres[:1]), axis=1)
    volumes = 4 / 3 * np.pi * filled[0] ** 3 + np.cumsum(np.pi * filled**2 * lengths)
    end = max(int(volumes.searchsorted(mm3)), path.index(node)) + 1
    return Beads(centres[:end], np.minimum(radii + 1.2, radius)[:end], np.array(path[:end]))


def beside(tree: ArterialTree, node: int, rng: np.random.Generator) -> Beads:
    """Return a lymph node or a plugged bronchus that lies against the artery at `node`."""
    path = _walk(tree, node, rng.integers(2, 9), rng)
    centres, radii = _smoothed(tree, path)
    size = np.clip(radii.mean() * rng.uniform(0.5, 1.2), 1.3, 8)
    centres += _across(centres, rng.normal(size=3)) * (radii + size * rng.uniform(0, 0.8))[:, None]
    return Beads(centres, np.full(len(path), size), np.array(path))


def swirl(place: Points, rng: np.random.Generator) -> Beads:
    """Return a winding streak, as of blood without contrast that flows into a vein."""
    steps = rng.normal(size=3) + np.cumsum(rng.normal(0, 0.4, (rng.integers(3, 14), 3)), axis=0)
    centres = place + np.cumsum(1.5 * steps / np.linalg.norm(steps, axis=1)[:, None], axis=0)
    return Beads(centres, np.full(len(centres), rng.uniform(1.5, 5)), np.zeros(0, np.int64))


def _strand(tree: ArterialTree, path: list[int], rng: np.random.Generator) -> Beads:
    centres, radii = _smoothed(tree, path)
    along = np.linspace(-1, 1, len(path))
    drift = np.column_stack([np.polyval(rng.normal(0, 0.22, 3), along) for _ in range(3)])
    centres += np.clip(drift, -0.45, 0.45) * radii[:, None]
    width = rng.uniform(1.2, 3.2) * (1 + rng.uniform(0, 1.2) * along**2)
    # Thin balls must overlap, so there are two to each node.
    at = np.arange(0, len(path) - 1, 0.5)
    centres = np.column_stack([np.interp(at, np.arange(len(path)), c) for c in centres.T])
    return Beads(centres, np.minimum(width, radii + 0.5).repeat(2)[: len(at)], np.array(path))


def _branches(tree: ArterialTree, node: int, least_share: float) -> list[int]:
    return [child for child in tree.children.get(node, ()) if tree.share[child] >= least_share]


def _walk(
    tree: ArterialTree, node: int, steps: int | np.integer, rng: np.random.Generator
) -> list[int]:
    """Follow the blood from `node`, choosing each branch as often as the lung that it supplies."""
    path = [int(node)]
    while len(path) < steps and (onward := tree.children.get(path[-1])):
        shares = tree.share[onward].cumsum()
        path.append(onward[np.searchsorted(shares, rng.random() * shares[-1])])
    return path


def _smoothed(tree: ArterialTree, path: list[int]) -> tuple[Points, Points]:
    return (
        ndimage.gaussian_filter1d(tree.points[path], 1.2, axis=0, mode="nearest"),
        ndimage.gaussian_filter1d(tree.radius[path], 1.2, mode="nearest") + 0.3,
    )


def _across(centres: Points, direction: Points) -> Points:
    """Return the unit vector at each centre that is square to the course and to `direction`."""
    course = np.gradient(centres, axis=0) if len(centres) > 1 else np.ones((1, 3))
    across = np.cross(course, direction)
    return np.asarray(across / (np.linalg.norm(across, axis=1)[:, None] + 1e-9))
