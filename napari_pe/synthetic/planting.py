"""Planting made-up clots in the arteries of any contrast chest."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pe.anatomy.maps import Anatomy
from napari_pe.anatomy.tree import Level, Points
from napari_pe.base.errors import ActionError
from napari_pe.consensus.mask import Mask
from napari_pe.imaging.nearest import PointIndex
from napari_pe.synthetic import emboli
from napari_pe.synthetic.blending import CLOT, UNSURE, Blender, Planted
from napari_pe.synthetic.emboli import SITES, Embolus, Kind
from napari_pe.synthetic.look_alikes import look_alike

_CLOT_HU = (20, 95)
_BLOOD_HU = 50
_FILLED_SHARE = 0.55
"""A clot starts only where the centreline has this share of the trunk's HU."""
_LEAST_CONTRAST_HU, _LEAST_CONTRAST_SHARE = 70, 0.45
"""A clot is kept only if it takes away this much, and this share of the trunk's contrast."""
_SMALLEST_MM3, _THINNEST_MM = 15.0, 1.1
_AROUND = np.r_[
    np.eye(3), -np.eye(3), np.transpose(np.mgrid[-1:2:2, -1:2:2, -1:2:2]).reshape(8, 3) / 3**0.5
]
"""Fourteen directions."""
_APART_MM = 5.0
_TRIES, _SIZINGS = 20, 8
_IN_ARTERY_MM = 2.5


class Planter:
    """Makes clots and look-alikes for the scan `hu`, which it leaves as it is.

    `anatomy` is the scan's, and `clot` any that it has already, from which they keep away.
    """

    def __init__(
        self,
        hu: NDArray[np.int16],
        anatomy: Anatomy,
        rng: np.random.Generator,
        clot: Mask | None = None,
    ):
        self._scan, self._rng = Blender(hu, anatomy, rng), rng
        self._tree = tree = self._scan.tree
        self._taken = np.zeros(len(tree.points), bool)
        if clot:
            self._take(clot, 3 * _APART_MM)
        bright = self._scan.hu_at(tree.points)
        self._sites = bright > max(_BLOOD_HU + 60, _FILLED_SHARE * self._scan.trunk_hu)
        self._sites &= (anatomy.at("artery", tree.points) > 0.7) & (tree.radius > _THINNEST_MM)
        # A real artery supplies lung by its width, and stands out from what lies around it.
        self._sites &= tree.share > 4e-4 * tree.radius**2
        around = tree.points[:, None] + _AROUND * (tree.radius[:, None, None] + 2.5)
        self._sites &= np.median(self._scan.hu_at(around), axis=1) < 0.3 * bright
        # A branch's first nodes still lie in the lumen of the wider artery that it leaves.
        self._sites &= tree.radius[tree.nearest(tree.points)] < 1.2 * tree.radius + 0.3
        self._sites[tree.trunk[:-1]] = False
        self._levels = np.array([branch.level for branch in tree.branches])[tree.branch_of]

    @property
    def noise_hu(self) -> float:
        """The standard deviation of the noise in the scan's pulmonary trunk."""
        return self._scan.noise_hu

    def clots(self, count: int) -> list[Planted]:
        """Return up to `count` clots that can be in the scan together, as none touches another."""
        clots, shares = [], [site.share for site in SITES.values()]
        # The most central go first, while there is room for them.
        for level in sorted(_draw(shares, self._rng) for _ in range(count)):
            if planted := self.clot(level=list(SITES)[level]):
                self._take(planted.changed, _APART_MM)
                clots.append(planted)
        return clots

    def clot(self, kind: Kind | None = None, level: Level | None = None) -> Planted | None:
        """Return a random clot, or None where no free and well filled artery suits it."""
        rng, levels = self._rng, [one for one in SITES if not kind or kind in SITES[one].kinds]
        level = level or levels[_draw([SITES[one].share for one in levels], rng)]
        site, starts = SITES[level], np.flatnonzero(self._sites & (self._levels == level))
        starts = starts[~self._taken[starts]]
        for _ in range(_TRIES if len(starts) else 0):
            shape = emboli.embolus(
                kind or list(site.kinds)[_draw(list(site.kinds.values()), rng)],
                self._tree,
                int(starts[_draw(self._tree.radius[starts] ** 2.5, rng)]),
                math.exp(rng.uniform(*np.log(site.length_mm))),
                rng,
            )
            if not self._taken[shape.nodes].any() and (made := self._blend(shape, site.least_mm3)):
                return made
        return None

    def clot_at(self, place: Points, mm3: float) -> Planted:
        """Return a clot of about this volume in an artery. `place` is in mm from voxel 0."""
        if self._tree.distance(place[None])[0] > _IN_ARTERY_MM:
            raise ActionError("No pulmonary artery was found there. Click in the middle of one.")
        asked, tried = mm3, []
        for _ in range(_SIZINGS):
            planted = self._blend(emboli.sized(self._tree, place, asked, self._rng))
            share = len(planted.voxels) * math.prod(self._scan.spacing) / mm3 if planted else 0
            if planted and 0.5 < share < 2:
                tried.append((abs(math.log(share)), planted))
            asked *= np.clip(1 / share, 0.7, 1.5) if share else 1.2
        if not tried:
            raise ActionError(
                f"No clot of {mm3:g} mm³ that could be seen fits there: the artery is too thin, "
                "too faint or blocked already. Try a wider one, or another size."
            )
        return min(tried, key=lambda pair: pair[0])[1]

    def look_alike(self) -> Planted | None:
        """Return something that is not clot but resembles it, or None if this try found no room."""
        return look_alike(self._scan, ~self._taken)

    def _blend(self, shape: Embolus, least_mm3: float = _SMALLEST_MM3) -> Planted | None:
        """Return None unless the result is one lesion that can be seen."""
        scan, rng = self._scan, self._rng
        box = scan.box(shape.beyond or shape.clot)
        artery = ndimage.maximum_filter(scan.map("artery", box), (1, 3, 3))
        in_artery = (3 * artery).clip(0, 1) * (2 - 2.5 * scan.map("vein", box)).clip(0, 1)
        clot = dark = in_artery * scan.cover(shape.clot, box, rng.uniform(0.8, 1.9))
        if shape.beyond:
            dark = np.maximum(clot, in_artery * scan.cover(shape.beyond, box, 1.5))
        clot_hu = min(rng.uniform(*_CLOT_HU), 0.35 * scan.trunk_hu)
        # A fresh clot distends the artery that it blocks.
        distension = max(0, rng.uniform(-0.4, 1)) if shape.beyond else 0
        difference = dark * (scan.without_contrast(box, clot_hu, distension) - scan.hu[box])
        lumen = scan.smooth(box) > clot_hu + 0.1 * (scan.trunk_hu - clot_hu)
        pieces, _ = ndimage.label(lumen & (clot > 0.45), np.ones((3, 3, 3)))
        sizes = np.bincount(pieces.ravel())[1:] * math.prod(scan.spacing)
        if sizes.max(initial=0) < max(least_mm3, 0.75 * sizes.sum()):
            return None
        truth = pieces == 1 + sizes.argmax()
        unsure = (dark > 0.25) & (scan.hu[box] + difference > -400)
        unsure |= ndimage.binary_dilation(truth, ndimage.generate_binary_structure(2, 1)[None])
        labels = np.where(truth, CLOT, UNSURE * unsure).astype(np.uint8)
        planted = scan.planted(shape.kind, box, difference, labels)
        least = max(_LEAST_CONTRAST_HU, _LEAST_CONTRAST_SHARE * (scan.trunk_hu - _BLOOD_HU))
        return planted if planted.contrast_hu >= least else None

    def _take(self, voxels: Mask, reach_mm: float) -> None:
        """Reserve the arteries around some voxels, up to their middle however wide they are."""
        places = voxels.points()[::5] * self._scan.spacing
        apart = PointIndex(places).query(self._tree.points, within=reach_mm + 15)[0]
        self._taken |= apart < reach_mm + self._tree.radius


def _draw(weights: list[float] | Points, rng: np.random.Generator) -> int:
    """Return an index, as often as its weight."""
    totals = np.cumsum(weights)
    return int(totals.searchsorted(rng.random() * totals[-1]))
