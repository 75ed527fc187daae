"""Blending made-up clot and tissue into a real scan, with that scan's own noise and sharpness.

Clots and their look-alikes go through the same steps, so that no seam tells them apart.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pe.anatomy.maps import Anatomy
from napari_pe.anatomy.tree import ArterialTree, Points
from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Box
from napari_pe.imaging.resampling import Floats
from napari_pe.synthetic.emboli import Balls
from napari_pe.synthetic.noise import cloud

CLEAR, CLOT, UNSURE = range(3)
"""What a changed voxel is. A clot's edge and the dark artery beyond it are neither."""
_LUNG_HU = -850


@dataclass(frozen=True, eq=False)
class Planted:
    """One made-up clot or look-alike, as the `difference` in HU that it makes to some voxels."""

    kind: str
    changed: Mask
    difference: NDArray[np.int16]
    labels: NDArray[np.uint8]
    """CLEAR, CLOT or UNSURE, for each changed voxel."""

    @property
    def voxels(self) -> Mask:
        """Its truth, which is empty for a look-alike."""
        return self.changed.where(self.labels == CLOT)

    @property
    def contrast_hu(self) -> float:
        """How visible a clot is: the HU that a quarter of its voxels have lost, at least."""
        return float(np.percentile(-self.difference[self.labels == CLOT], 75))


def with_planted(hu: NDArray[np.int16], items: Iterable[Planted]) -> NDArray[np.int16]:
    """Return a copy of the scan that these were made for, with them in it."""
    copy = hu.copy()
    for item in items:
        copy.reshape(-1)[item.changed.indices] += item.difference
    return copy


class Blender:
    """Works out what parts of the scan `hu` would look like. It never changes the scan."""

    def __init__(self, hu: NDArray[np.int16], anatomy: Anatomy, rng: np.random.Generator):
        if anatomy.tree is None or anatomy.trunk_hu is None:
            raise ValueError("Expected an anatomy with arteries to plant in.")
        self.hu, self.rng, self._anatomy = hu, rng, anatomy
        self.tree: ArterialTree = anatomy.tree
        self.trunk_hu: float = anatomy.trunk_hu
        self.spacing, self.shape = anatomy.grid.spacing, anatomy.grid.scan_shape
        # The middle of the trunk is plain blood, so whatever varies there is noise.
        widest = self.tree.points[[self.tree.radius.argmax()]]
        blood = hu[Balls(widest, np.array([2.5])).box(self.spacing, self.shape)].astype("f4")
        self._noise = blood - ndimage.gaussian_filter(blood, (0, 3, 3))
        self.noise_hu = float(1.48 * np.median(np.abs(self._noise)))
        self._noise = self._noise.clip(-3 * self.noise_hu, 3 * self.noise_hu)

    def hu_at(self, places: Points) -> NDArray[np.int16]:
        """Return the HU of the voxels that are nearest to places (..., 3) in mm."""
        voxels = np.moveaxis(np.rint(places / self.spacing).astype(int), -1, 0)
        return np.asarray(self.hu.take(np.ravel_multi_index(voxels, self.shape, mode="clip")))

    def box(self, balls: Balls) -> Box:
        """Return the part of the scan around some balls."""
        return balls.box(self.spacing, self.shape)

    def cover(self, balls: Balls, box: Box, edge_mm: float) -> Floats:
        """Return the share of each voxel of `box` that the balls fill."""
        return balls.cover(box, self.spacing, self.shape, edge_mm, self.rng)

    def map(self, name: str, box: Box) -> Floats:
        """Return one of the anatomy's maps on the voxels of `box`."""
        return self._anatomy.on_voxels(name, tuple(np.arange(s.start, s.stop) for s in box))

    def smooth(self, box: Box) -> Floats:
        """Return `box` with less noise."""
        sigma = np.divide(0.5, self.spacing)
        return np.asarray(ndimage.gaussian_filter(self.hu[box], sigma, output="f4", truncate=2))

    def without_contrast(self, box: Box, clot_hu: float, distension: float = 0) -> Floats:
        """Return `box` as if all its blood were clot, and its vessels distended from 0 to 1."""
        hu, smooth, rng = self.hu[box].astype("f4"), self.smooth(box), self.rng
        mottle = rng.uniform(0, 14) * cloud(hu.shape, np.divide(3, self.spacing), rng)
        clot = clot_hu + mottle + self.noise(hu.shape)
        after = np.where(smooth > clot_hu, clot, np.minimum(hu, np.maximum(clot, smooth)))
        # A voxel that is part blood and part lung loses its share of the contrast too.
        mixed = np.interp(smooth, (_LUNG_HU, clot_hu, max(self.trunk_hu, clot_hu + 1)), (0, 1, 0))
        by_lung = (-ndimage.minimum_filter(smooth, 3) / 300 - 0.3).clip(0, 1)
        after -= rng.uniform(0, 0.45) * (self.trunk_hu - clot_hu) * mixed * by_lung
        if distension:
            size = 2 * (np.divide(1.3, self.spacing) >= 1) + 1
            wider = ndimage.grey_dilation(np.minimum(smooth, clot_hu), size)
            wider = ndimage.gaussian_filter(wider, (0, 0.5, 0.5)) + clot - clot_hu
            after += distension * np.maximum(wider - after, 0) * (smooth < clot_hu + 150)
        return np.asarray(after, np.float32)

    def with_tissue(self, box: Box, tissue_hu: float) -> Floats:
        """Return `box` as if its air and fat were tissue. The vessels keep their true width."""
        hu, smooth = self.hu[box].astype("f4"), self.smooth(box)
        size = 2 * np.rint(np.divide(1.6, self.spacing)).astype(int) + 1
        around = ndimage.minimum_filter(smooth, size).clip(_LUNG_HU, tissue_hu)
        blood = ((hu - around) / (max(self.trunk_hu, tissue_hu + 50) - around)).clip(0, 1)
        # Only an artery's edge is part blood. Other things in the lung are simply engulfed.
        blood *= (3 * self.map("artery", box)).clip(0, 1)
        filled = tissue_hu + self.noise(hu.shape) + blood**2 * (self.trunk_hu - tissue_hu)
        return np.where(smooth < filled, filled, hu).astype("f4")

    def noise(self, shape: tuple[int, ...]) -> Floats:
        """Return the scan's own noise, repeated to fill a shape. The lungs have a little less."""
        noise = self._noise
        for axis, size in enumerate(shape):
            noise = noise.take(np.arange(size) + self.rng.integers(64), axis, mode="wrap")
        return np.asarray(noise * self.rng.choice([-1, 1]) * self.rng.uniform(0.65, 1.05), "f4")

    def planted(
        self,
        kind: str,
        box: Box,
        difference: NDArray[np.floating],
        labels: NDArray[np.uint8] | None = None,
    ) -> Planted:
        """Keep the voxels of `box` that are changed or labelled."""
        whole = np.rint(difference).astype(np.int16)
        labels = np.zeros(whole.shape, np.uint8) if labels is None else labels
        kept = np.nonzero((np.abs(whole) > 2) | (labels > 0))
        voxels = tuple(at + side.start for at, side in zip(kept, box, strict=True))
        changed = Mask(self.shape, np.ravel_multi_index(voxels, self.shape))
        return Planted(kind, changed, whole[kept], labels[kept])
