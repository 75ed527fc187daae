"""Made-up things that are not clot, but that a reader or a network could take for it."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pe.synthetic.blending import Blender, Planted
from napari_pe.synthetic.emboli import Balls, across, subtree, walk
from napari_pe.synthetic.noise import cloud

NODE = "node"


def look_alike(scan: Blender, free: NDArray[np.bool_]) -> Planted | None:
    """Return a random look-alike near one of the tree's `free` nodes, if there is room for it."""
    make, least_share, _ = _KINDS[scan.rng.choice(len(_KINDS), p=[kind[2] for kind in _KINDS])]
    sites = np.flatnonzero(free & (scan.tree.share > least_share))
    if not len(sites):
        return None
    weights = scan.tree.radius[sites].clip(0, 6) ** 2
    planted = make(scan, int(scan.rng.choice(sites, p=weights / weights.sum())))
    return planted if planted and (np.abs(planted.difference) > 40).sum() > 20 else None


def _node(scan: Blender, node: int) -> Planted:
    """A lymph node that lies against a hilar artery."""
    size = np.clip(scan.tree.radius[node] * scan.rng.uniform(0.6, 1.6), 2.5, 10)
    return _beside(scan, NODE, node, int(scan.rng.integers(2, 8)), size)


def _plug(scan: Blender, node: int) -> Planted:
    """A bronchus full of mucus, which runs with its artery."""
    size = np.clip(scan.tree.radius[node] * scan.rng.uniform(0.6, 1.1), 1.3, 3.5)
    return _beside(scan, "plug", node, int(scan.rng.integers(5, 16)), size)


def _beside(scan: Blender, kind: str, node: int, steps: int, size: float) -> Planted:
    rng, path = scan.rng, walk(scan.tree, node, steps, scan.rng)
    centres, radii = scan.tree.points[path], scan.tree.radius[path]
    gap = size * (rng.uniform(0, 0.7) if kind == NODE else rng.uniform(0.8, 1.3))
    centres = centres + across(centres, rng.normal(size=3)) * (radii + gap)[:, None]
    box = scan.box(balls := Balls(centres, np.full(len(path), size)))
    change = scan.with_tissue(box, rng.uniform(10, 85)) - scan.hu[box]
    return scan.planted(kind, box, scan.cover(balls, box, rng.uniform(1, 2)) * change)


def _slow_bolus(scan: Blender, node: int) -> Planted:
    """Contrast that thins out gradually down an artery, and is uneven like smoke."""
    rng, steps = scan.rng, int(scan.rng.integers(18, 34))
    nodes, step = subtree(scan.tree, node, steps)
    strength = np.sin(np.pi * (step + 0.5) / steps)
    box = scan.box(balls := Balls(scan.tree.points[nodes], scan.tree.radius[nodes] + 2, strength))
    cover = scan.cover(balls, box, 2.5)
    cover *= 1 + 0.25 * cloud(cover.shape, np.divide(rng.uniform(5, 10), scan.spacing), rng)
    loss = np.maximum(scan.smooth(box) - 50, 0) * rng.uniform(0.2, 0.45)
    return scan.planted("slow bolus", box, -cover * loss)


def _dark_vein(scan: Blender, node: int) -> Planted:
    """Veins near an artery, and any chamber among them, that the contrast has not yet filled."""
    rng, place = scan.rng, scan.tree.points[[node]]
    box = scan.box(ball := Balls(place, rng.uniform(14, 24, 1)))
    artery = ndimage.maximum_filter(scan.map("artery", box), 3)
    cover = scan.cover(ball, box, 5) * (3 * scan.map("vein", box) - 4 * artery).clip(0, 1)
    change = scan.without_contrast(box, rng.uniform(35, 110)) - scan.hu[box]
    return scan.planted("dark vein", box, cover * change)


def _inflow(scan: Blender, node: int) -> Planted | None:
    """A winding thread of blood without contrast, in a vein or a chamber of the heart."""
    rng = scan.rng
    places = scan.tree.points[node] + rng.normal(0, 35, (60, 3))
    places = places[(scan.hu_at(places) > 0.6 * scan.trunk_hu) & (scan.tree.distance(places) > 6)]
    if not len(places):
        return None
    steps = rng.normal(size=3) + np.cumsum(rng.normal(0, 0.4, (rng.integers(3, 14), 3)), axis=0)
    centres = places[0] + np.cumsum(1.5 * steps / np.linalg.norm(steps, axis=1)[:, None], axis=0)
    box = scan.box(balls := Balls(centres, np.full(len(centres), rng.uniform(1.5, 5))))
    cover = scan.cover(balls, box, rng.uniform(1, 4)) * (1 - 4 * scan.map("artery", box)).clip(0)
    change = scan.without_contrast(box, rng.uniform(25, 90)) - scan.hu[box]
    return scan.planted("inflow", box, cover * change)


def _streaks(scan: Blender, node: int) -> Planted:
    """Dark and bright rays across an artery, as from dense contrast in the vena cava."""
    rng, place = scan.rng, scan.tree.points[node]
    box = scan.box(Balls(place[None], np.array([24.0])))
    middle, slices = round(place[0] / scan.spacing[0]), round(rng.uniform(3, 8) / scan.spacing[0])
    box = (slice(max(0, middle - slices), min(scan.shape[0], middle + slices + 1)), *box[1:])
    z, y, x = np.ix_(
        *(
            np.arange(s.start, s.stop) * mm - at
            for s, mm, at in zip(box, scan.spacing, place, strict=True)
        )
    )
    heading, reach = rng.uniform(0, 2 * np.pi), rng.uniform(18, 40)
    along, aside = (
        y * np.cos(heading) + x * np.sin(heading),
        x * np.cos(heading) - y * np.sin(heading),
    )
    angle = np.arctan2(aside, along + reach) * reach + rng.normal(0, 0.3) * z
    rays = sum(np.sin(angle / mm + rng.uniform(0, 7)) for mm in rng.uniform(0.7, 3, 3)) / 2
    fading = (1 - np.hypot(y, x) / 27).clip(0, 0.6) / 0.6 * (1 - (z / (np.abs(z).max() + 1)) ** 2)
    strength = rng.uniform(0.2, 0.5) * scan.trunk_hu
    return scan.planted("streaks", box, strength * rays * fading)


_KINDS: list[tuple[Callable[[Blender, int], Planted | None], float, float]] = [
    (_node, 0.02, 0.34),
    (_plug, 0.003, 0.18),
    (_slow_bolus, 0.015, 0.12),
    (_dark_vein, 0.005, 0.14),
    (_inflow, 0.1, 0.1),
    (_streaks, 0.08, 0.12),
]
"""Each kind, the least share of the lungs that its artery supplies, and how often it is drawn."""
