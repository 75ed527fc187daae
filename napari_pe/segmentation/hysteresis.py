"""From a member's logits to its mask, by hysteresis in 3D, as slabs come in."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_pe.base.errors import InputError
from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Shape
from napari_pe.segmentation.card import Thresholds
from napari_pe.segmentation.encoding import Floats
from napari_pe.segmentation.slabs import Slab


@dataclass(frozen=True, eq=False)
class Thresholded:
    """The voxels over the lower threshold, and which of them are over the higher one."""

    voxels: Mask
    seeds: NDArray[np.bool_]
    seconds: float = 0

    @classmethod
    def from_logits(
        cls, slab: Slab, logits: Floats, thresholds: Thresholds, seconds: float
    ) -> "Thresholded":
        if np.isnan(logits.max()):
            raise InputError("A member's output is not a number, so its weights are damaged.")
        voxels, values = slab.decode(logits, thresholds.extend)
        return cls(voxels, values > thresholds.seed, seconds)


class Hysteresis:
    """One member's progress on a scan. The mask only grows, and ends the same in any slab order."""

    def __init__(self, shape: Shape, slices: slice):
        self.pending = np.zeros(shape[0], bool)
        self.pending[slices] = True
        self._open = Thresholded(Mask.empty(shape), np.zeros(0, bool))

    def add(self, slices: slice, marks: Thresholded) -> Mask:
        """Take a slab's marks, and return voxels that are now known to be in the mask."""
        self.pending[slices] = False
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
