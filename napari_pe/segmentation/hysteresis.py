"""From a member's logits to its mask, by hysteresis in 3D, as slabs come in."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_pe.consensus.mask import Mask
from napari_pe.consensus.probabilities import MOST_VOXELS, STEPS, ProbabilityMap, shifted
from napari_pe.imaging.geometry import Shape
from napari_pe.imaging.resampling import Floats
from napari_pe.segmentation.card import Thresholds
from napari_pe.segmentation.slabs import Slab

_MOST_NEAR = 0.1
"""The share of a slab that is kept, unless more is marked. Decoding more would be slow."""


@dataclass(frozen=True, eq=False)
class Thresholded:
    """The voxels over the lower threshold, and which of them are over the higher one.

    `near` has the probabilities of these voxels, and of those that came near to being marked.
    """

    voxels: Mask
    seeds: NDArray[np.bool_]
    near: ProbabilityMap | None = None

    @classmethod
    def from_logits(cls, slab: Slab, logits: Floats, thresholds: Thresholds) -> "Thresholded":
        """Threshold a member's output on a slab, and keep what it nearly marked."""
        seed, extend = thresholds.seed, thresholds.extend
        lowest, most = STEPS[0], _MOST_NEAR * logits.size
        while lowest < 0 and np.count_nonzero(logits > shifted(extend, lowest)) > most:
            lowest += 1
        voxels, values = slab.decode(logits, float(shifted(extend, lowest)))
        near = ProbabilityMap.from_logits(voxels, values, seed, extend, lowest)
        over = values > extend
        return cls(voxels.where(over), values[over] > seed, near)


class Hysteresis:
    """One member's progress on a scan. The mask only grows, and ends the same in any slab order."""

    def __init__(self, shape: Shape, slices: slice):
        self.pending = np.zeros(shape[0], bool)
        self.pending[slices] = True
        self._open = Thresholded(Mask.empty(shape), np.zeros(0, bool))
        self._near: list[ProbabilityMap] | None = []
        """Each slab's probabilities, or None once they are too many to keep."""

    def add(self, slices: slice, marks: Thresholded) -> Mask:
        """Take a slab's marks, and return voxels that are now known to be in the mask."""
        self.pending[slices] = False
        self._keep(marks.near)
        indices = np.concatenate([self._open.voxels.indices, marks.voxels.indices])
        order = np.argsort(indices, kind="stable")
        voxels = Mask(marks.voxels.shape, indices[order])
        seeds = np.concatenate([self._open.seeds, marks.seeds])[order]
        component = voxels.components()
        seeded = (np.bincount(component, seeds) > 0)[component]
        # Seeded voxels are needed again only where they touch a slice that is still to come.
        touching = np.convolve(self.pending, np.ones(3))[1:-1] > 0
        keep = ~seeded | touching[voxels.slice_numbers()]
        self._open = Thresholded(voxels.where(keep), seeded[keep])
        return voxels.where(seeded)

    def take_probabilities(self, members: int) -> ProbabilityMap | None:
        """Hand over a finished member's probabilities, if they fit in a model of `members`."""
        if self.pending.any() or not self._near:
            return None
        parts, self._near = self._near, None
        return ProbabilityMap.joined(parts).fitted(members)

    def _keep(self, near: ProbabilityMap | None) -> None:
        self._near = None if near is None or self._near is None else [*self._near, near]
        while self._near and sum(len(part.voxels) for part in self._near) > MOST_VOXELS:
            whole = ProbabilityMap.joined(self._near)
            self._near = [whole.from_step(whole.lowest + 1)] if whole.lowest < 0 else None
