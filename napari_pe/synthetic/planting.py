"""Planting made-up clots, and things that only look like them, in any contrast chest.

Both go through the same two blendings, so that a network cannot tell them apart by their seams.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pe.anatomy.maps import Anatomy
from napari_pe.anatomy.tree import ArterialTree, Points
from napari_pe.base.errors import ActionError
from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Box, Triple
from napari_pe.imaging.nearest import PointIndex
from napari_pe.imaging.resampling import Floats
from napari_pe.synthetic import emboli
from napari_pe.synthetic.emboli import Beads, Kind
from napari_pe.synthetic.noise import cloud

_CLOT_HU = (25, 85)
_LEAST_CONTRAST_HU = 55
"""A clot that differs less from the blood around it could not be seen by anyone."""
_LEAST_FILLING, _TISSUE_HU, _SEEN_MM3, _SEEN_SHARE = 0.55, -20, 10.0, 0.15
"""Nor could one in a vessel that is thinner than a slice. So some of a clot's voxels must have lost
this share of the trunk's contrast, and still be as dense as tissue."""
_SMALLEST_MM3 = 15.0
_APART_MM = 5.0
_TRIES, _SIZINGS = 30, 8
_IN_ARTERY_MM = 2.5
_SHARES: dict[Kind, float] = {
    "tiny": 0.52,
    "blocking": 0.14,
    "central": 0.17,
    "mural": 0.11,
    "strand": 0.06,
}


@dataclass(frozen=True, eq=False)
class Planted:
    """One made-up clot, and the voxels that are its truth."""

    kind: Kind
    voxels: Mask


class Planter:
    """Changes `hu` in place. `anatomy` is the scan's, and `clot` any that it has already."""

    def __init__(
        self,
        hu: NDArray[np.int16],
        anatomy: Anatomy,
        rng: np.random.Generator,
        clot: Mask | None = None,
    ):
        if anatomy.tree is None or anatomy.trunk_hu is None:
            raise ValueError("Expected an anatomy with arteries to plant in.")
        self.hu, self._anatomy, self._rng = hu, anatomy, rng
        self._tree: ArterialTree = anatomy.tree
        self._trunk_hu = anatomy.trunk_hu
        self._spacing: Triple = anatomy.grid.spacing
        self._taken = np.zeros(len(self._tree.points), bool)
        if clot:
            self._take(clot.points()[::5] * self._spacing, 3 * _APART_MM)
        voxels = np.rint(self._tree.points / self._spacing).astype(int)
        bright = hu.take(np.ravel_multi_index(tuple(voxels.T), hu.shape, mode="clip"))
        self._filled = (bright > max(90, 0.45 * self._trunk_hu)) & (self._tree.share > 0)
        self._filled &= anatomy.at("artery", self._tree.points) > 0.7

    def clots(self, count: int) -> list[Planted]:
        """Plant up to `count` clots of all kinds, none of which touches another."""
        kinds = self._rng.choice(list(_SHARES), count, p=list(_SHARES.values())).tolist()
        return [planted for kind in kinds if (planted := self.clot(kind))]

    def clot(self, kind: Kind) -> Planted | None:
        """Plant one clot, or return None where no free and well filled artery suits its kind."""
        for _ in range(_TRIES):
            beads = emboli.shape(kind, self._tree, self._filled & ~self._taken, self._rng)
            if beads is None:
                return None
            if self._taken[beads.nodes].any():
                continue
            if (voxels := self._plant(beads, swollen=kind == "blocking")) is not None:
                self._take(voxels.points()[::3] * self._spacing, _APART_MM)
                return Planted(kind, voxels)
        return None

    def clot_at(self, place: Points, mm3: float) -> Mask:
        """Plant a clot of about this volume in an artery. `place` is in mm from voxel 0."""
        if self._tree.index.query(place[None])[0][0] > _IN_ARTERY_MM:
            raise ActionError("No pulmonary artery was found there. Click in the middle of one.")
        asked, best = mm3, None
        for _ in range(_SIZINGS):
            beads = emboli.sized(self._tree, place, asked, self._rng)
            box = self._cover(beads)[0]
            before = self.hu[box].copy()
            voxels = self._plant(beads, swollen=False)
            share = len(voxels) * math.prod(self._spacing) / mm3 if voxels else 0
            if voxels and (best is None or abs(math.log(share)) < abs(math.log(best[0]))):
                best = share, voxels, box, self.hu[box].copy()
            self.hu[box] = before
            asked *= np.clip(1 / share, 0.7, 1.5) if share else 1.2
        if best is None or not 0.5 < best[0] < 2:
            raise ActionError(
                f"No clot of {mm3:g} mm³ that could be seen fits there: the artery is too thin, "
                "too faint or blocked already. Try a wider one, or another size."
            )
        _, voxels, box, after = best
        self.hu[box] = after
        self._take(voxels.points()[::3] * self._spacing, _APART_MM)
        return voxels

    def look_alikes(self, count: int) -> None:
        """Add nodes and plugs beside the arteries, and unmixed blood in other vessels."""
        rng, tree = self._rng, self._tree
        free = np.flatnonzero((tree.share > 0.002) & ~self._taken)
        weights = tree.radius[free] ** 1.5
        for node in rng.choice(free, count, p=weights / weights.sum()) if len(free) else ():
            beads = emboli.beside(tree, node, rng)
            if not self._taken[tree.index.query(beads.centres)[1]].any():
                box, cover = self._cover(beads)
                self._fill(box, cover * (1 - self._near("artery", box)), rng.uniform(10, 85))
        corner = [side.start for side in self._anatomy.grid.box]
        ends = [side.stop for side in self._anatomy.grid.box]
        voxels = rng.integers(corner, ends, (400 * count, 3))
        places = voxels * self._spacing
        blood = np.abs(self.hu[tuple(voxels.T)] / self._trunk_hu - 1.1) < 0.55
        blood &= tree.index.query(places, within=6)[0] > 6
        for place in places[blood][: count // 2]:
            box, cover = self._cover(emboli.swirl(place, rng))
            cover *= 1 - np.minimum(4 * self._near("artery", box), 1)
            self._darken(box, cover, rng.uniform(*_CLOT_HU))

    def _plant(self, beads: Beads, *, swollen: bool) -> Mask | None:
        box, cover = self._cover(beads)
        cover *= np.clip(3 * self._near("artery", box, grown=True), 0, 1)
        cover *= np.clip(2 - 2.5 * self._near("vein", box), 0, 1)
        before, clot_hu = self.hu[box].copy(), self._rng.uniform(*_CLOT_HU)
        clot = self._darken(box, cover, clot_hu)
        after = self.hu[box]
        drop = max(_LEAST_CONTRAST_HU, _LEAST_FILLING * (self._trunk_hu - clot_hu))
        seen = (before - after > drop) & (after > _TISSUE_HU) & (clot > 0.4)
        if seen.sum() < max(_SEEN_MM3 / math.prod(self._spacing), _SEEN_SHARE * (clot > 0.4).sum()):
            self.hu[box] = before
            return None
        if swollen and clot.any() and self._rng.random() < 0.4:
            # A fresh clot distends the artery that it blocks.
            swelling = ndimage.gaussian_filter(clot, np.divide(1.0, self._spacing))
            swelling = np.clip(5 * swelling - self._rng.uniform(0.4, 1.2), 0, 1) * cover
            self._fill(box, swelling, clot_hu)
            clot = np.maximum(clot, swelling)
        pieces, _ = ndimage.label(clot > 0.4, np.ones((3, 3, 3)))
        sizes = np.bincount(pieces.ravel())[1:] * math.prod(self._spacing)
        if sizes.max(initial=0) < max(_SMALLEST_MM3, 0.9 * sizes.sum()):
            self.hu[box] = before
            return None
        where = np.add(
            np.nonzero(pieces == 1 + sizes.argmax()), np.c_[[side.start for side in box]]
        )
        shape = self._anatomy.grid.scan_shape
        return Mask(shape, np.ravel_multi_index(tuple(where), shape))

    def _darken(self, box: Box, cover: Floats, clot_hu: float) -> Floats:
        """Take the contrast out of the blood under `cover`; return each voxel's share of clot.

        A voxel loses as much as it holds blood, so the noise and the vessel's edge stay as scanned.
        """
        smooth = ndimage.gaussian_filter(self.hu[box], np.divide(0.6, self._spacing), output="f4")
        under = smooth[(cover > 0.5) & (smooth > -100)]
        if not len(under) or np.percentile(under, 85) < clot_hu + _LEAST_CONTRAST_HU:
            return np.zeros_like(cover)
        size = 2 * np.round(np.divide(2.0, self._spacing)).astype(int) + 1
        around = np.clip(ndimage.minimum_filter(smooth, size), -850, min(clot_hu, 30))
        around = ndimage.uniform_filter(around, size)
        # A thin vessel never reaches its blood's HU.
        blood_hu = max(np.percentile(under[under > clot_hu], 65), 0.75 * self._trunk_hu)
        blood = np.clip(1.12 * (smooth - around) / (blood_hu - around), 0, 1)
        excess = np.maximum(ndimage.uniform_filter(smooth, size) - blood_hu, 0)
        mottle = self._rng.uniform(0, 14) * cloud(
            cover.shape, np.divide(3, self._spacing), self._rng
        )
        loss = blood * (blood_hu + excess - clot_hu + mottle)
        # Where tissue and not lung is near, the clot must not come out darker than either.
        loss = np.minimum(loss, np.maximum(smooth - np.minimum(around, clot_hu - 45), 0))
        self.hu[box] -= np.rint(cover * loss).astype(np.int16)
        return np.asarray(cover * np.where(smooth > -350, np.minimum(1.6 * blood, 1), 0), "f4")

    def _fill(self, box: Box, cover: Floats, tissue_hu: float) -> None:
        """Put tissue in place of the air and fat under `cover`, with noise like the scan's."""
        hu = self.hu[box].astype(np.float32)
        smooth = ndimage.gaussian_filter(hu, (0, 0.8, 0.8))
        noise = 1.5 * np.median(np.abs(hu - smooth)) * cloud(hu.shape, (1, 1.5, 1.5), self._rng)
        gain = np.where(smooth < tissue_hu, np.maximum(tissue_hu + noise - hu, -30), 0)
        self.hu[box] += np.rint(cover * gain).astype(np.int16)

    def _cover(self, beads: Beads) -> tuple[Box, Floats]:
        """Return the share of each voxel that the beads fill, with a scanner's soft edge."""
        spacing, shape = np.array(self._spacing), self.hu.shape
        reach = beads.radii[:, None] + 3
        low = np.clip(((beads.centres - reach) / spacing).astype(int), 0, np.subtract(shape, 1))
        high = np.clip(((beads.centres + reach) / spacing).astype(int) + 2, low + 1, shape)
        corner = low.min(axis=0)
        z, y, x = map(slice, corner, high.max(axis=0))
        # A thick slice is sampled at several heights.
        fine = np.array([math.ceil(spacing[0] / 1.1), 1, 1])
        outside = np.full((high.max(axis=0) - corner) * fine, 9, np.float32)
        for centre, radius, start, stop in zip(beads.centres, beads.radii, low, high, strict=True):
            axes: Any = [
                (((np.arange(a * n, b * n) + 0.5) / n - 0.5) * mm - middle).astype("f4") ** 2
                for a, b, n, mm, middle in zip(start, stop, fine, spacing, centre, strict=True)
            ]
            part = outside[tuple(map(slice, (start - corner) * fine, (stop - corner) * fine))]
            np.minimum(part, np.sqrt(sum(np.ix_(*axes))) - radius, out=part)
        bumps = min(1.2, 0.25 * beads.radii.mean()) * self._rng.random()
        outside += bumps * cloud(outside.shape, self._rng.uniform(3, 7) * fine / spacing, self._rng)
        cover = np.clip(0.5 - outside / self._rng.uniform(1.0, 2.0), 0, 1)
        return (z, y, x), cover.reshape(-1, fine[0], *cover.shape[1:]).mean(axis=1)

    def _near(self, name: str, box: Box, *, grown: bool = False) -> Floats:
        values = self._anatomy.on_voxels(name, tuple(np.arange(s.start, s.stop) for s in box))
        return np.asarray(ndimage.maximum_filter(values, (1, 3, 3)) if grown else values)

    def _take(self, places: Points, reach_mm: float) -> None:
        """Reserve the arteries around some places, up to their middle however wide they are."""
        apart = PointIndex(places).query(self._tree.points, within=reach_mm + 15)[0]
        self._taken |= apart < reach_mm + self._tree.radius
