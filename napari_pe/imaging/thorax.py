"""Finding the part of a scan that can hold a pulmonary artery."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pe.imaging.geometry import Box, Shape, Triple
from napari_pe.imaging.landmark import find_landmark
from napari_pe.imaging.outline import Outline

_SAMPLE_MM = 3.0
_AIR_BELOW_HU = -400
_PARENCHYMA_ABOVE_HU = -950
_SMALLEST_LUNG_SECTION_MM2 = 2500.0
_SMALLEST_SHARE_OF_LARGEST_LUNG = 0.05
_MARGIN_MM = (15.0, 8.0, 5.0)
# Lung collapses and consolidates most at the back and at the bases, and often on both sides.
_AIRLESS_BASE_MM, _AIRLESS_BACK_MM, _THINNEST_BACK_MM = 30.0, 50.0, 35.0
_CUT_OFF_SHARE = 0.33
_BONE_ABOVE_HU, _SPINE_MM, _BEHIND_THE_AORTA = 150, 35.0, 0.75
_NARROWEST_HALF_CHEST_MM = 80.0
# Ribs, spine and great veins have lung on one side at most.
_SURROUNDINGS_MM, _SURROUNDED_SHARE = 27.0, 0.6
_VESSEL_ABOVE_HU = -30


@dataclass(frozen=True)
class Thorax:
    """Where the chest lies in a scan, and how well the scan shows it."""

    box: Box
    """Around both lungs and the mediastinum. It is mirrored, so it covers an airless lung."""
    midline: float
    """The x index of the trunk's middle; of the spine, if a side is cut off."""
    contrast_hu: float | None
    """The HU of the brightest tenth of the vessels within the lungs, if any are wide enough."""
    cut_off: bool
    """Whether the first or the last slice still holds much lung."""
    cut_at_side: bool
    """Whether the first or the last column does, or lies too near the spine."""
    lungs: Outline
    """Of the air in both lungs."""
    landmark: Shape
    """A voxel that moves with the patient. The scan was sampled on a lattice through it."""

    def outline(self, spacing: Triple, found: Outline | None = None) -> Outline:
        """Return the part of each slice of the box to search: the lungs and what lies between.

        `found` adds what else is known to be lung or vessel. For airless lung the outline is
        mirrored, carried down below the bases, and left open at the back.
        """
        both = (self.lungs | found if found else self.lungs).mirrored(self.midline)
        up, front, side = np.divide(_MARGIN_MM, spacing)
        down = _AIRLESS_BASE_MM / spacing[0]
        return both.grown(round(down), round(up), (front, self.box[1].stop, side, side))


def find_thorax(
    hu: NDArray[np.int16], spacing: Triple, landmark: Shape | None = None
) -> Thorax | None:
    """Return None where there are no lungs. The `landmark` is found, unless it is given."""
    step = np.maximum(1, np.round(_SAMPLE_MM / np.array(spacing))).astype(int)
    landmark = landmark or find_landmark(hu, spacing)
    first, mm = landmark % step, step * spacing
    coarse = hu[first[0] :: step[0], first[1] :: step[1], first[2] :: step[2]].copy()
    tissue = coarse > _AIR_BELOW_HU
    # Opening cuts the table, blankets and leads off the body.
    body = _large_parts(_opened(tissue, 3), share=1.0)
    trunk = between(body, axis=1)
    enclosed = _large_parts(_opened(trunk & ~tissue, 2), share=_SMALLEST_SHARE_OF_LARGEST_LUNG)
    if enclosed.sum(axis=(1, 2)).max() * mm[1] * mm[2] < _SMALLEST_LUNG_SECTION_MM2:
        return None
    # A tight field of view cuts the chest wall off, so follow the lung beyond where it is enclosed.
    parenchyma = _opened(~tissue & (coarse > _PARENCHYMA_ABOVE_HU), 4)
    labels, _ = ndimage.label(enclosed | parenchyma)
    lungs = (np.bincount(labels[enclosed], minlength=labels.max() + 1) > 0)[labels]

    spans = [np.flatnonzero(lungs.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    low, high = np.array([(span[0], span[-1]) for span in spans], float).T
    sections = lungs.sum(axis=(1, 2))
    cut_off = bool(sections[[0, -1]].max() > _CUT_OFF_SHARE * sections.max())
    midline = np.average(np.arange(trunk.shape[2]), weights=trunk[spans[0]].sum(axis=(0, 1)))
    columns = (lungs & (coarse > _PARENCHYMA_ABOVE_HU)).sum(axis=(0, 1))
    cut_at_side = bool(columns[[0, -1]].max() > _CUT_OFF_SHARE * columns.max())
    behind = coarse[spans[0], round(low[1] + _BEHIND_THE_AORTA * (high[1] - low[1])) :]
    if trunk[spans[0]][..., [0, -1]].any() and (spine := _spine(behind, mm[2])) is not None:
        cut_at_side |= bool(min(spine, len(columns) - spine) * mm[2] < _NARROWEST_HALF_CHEST_MM)
        if cut_at_side or abs(spine - midline) * mm[2] > _SPINE_MM / 2:
            midline = np.float64(spine)
    low[2], high[2] = min(low[2], 2 * midline - high[2]), max(high[2], 2 * midline - low[2])
    back = np.median([np.flatnonzero(trunk[z].any(axis=1)).max(initial=0) for z in spans[0]])
    high[1] += np.clip((back - high[1]) * mm[1] - _THINNEST_BACK_MM, 0, _AIRLESS_BACK_MM) / mm[1]
    low[0] -= _AIRLESS_BASE_MM / mm[0]
    margin = np.array(_MARGIN_MM) / spacing
    starts = np.maximum(0, np.floor(first + low * step - margin)).astype(int).tolist()
    stops = np.minimum(hu.shape, np.ceil(first + (high + 1) * step + margin)).astype(int).tolist()
    z, y, x = map(slice, starts, stops)

    window = 2 * np.round(_SURROUNDINGS_MM / mm / 2 - 0.01).astype(int) + 1
    within = (
        ndimage.uniform_filter((lungs & ~tissue).astype(np.float32), window) > _SURROUNDED_SHARE
    )
    vessels = first + np.argwhere(within & (coarse > _VESSEL_ABOVE_HU)) * step
    brightness, outline = _brightness(hu, vessels), Outline.around(lungs, first, step, len(hu))
    middle = float(first[2] + midline * step[2])
    return Thorax((z, y, x), middle, brightness, cut_off, cut_at_side, outline, landmark)


def _spine(back: NDArray[np.int16], column_mm: float) -> int | None:
    """Return the column of a chest's back that has the most bone around it."""
    bone = (back > _BONE_ABOVE_HU).sum(axis=(0, 1), dtype=float)
    blurred = ndimage.gaussian_filter1d(bone, _SPINE_MM / 3 / column_mm, mode="constant")
    return int(blurred.argmax()) if bone.any() else None


def _brightness(hu: NDArray[np.int16], voxels: NDArray[np.int64]) -> float | None:
    """Measure around those voxels that no lung touches. The mean of nine quietens noise."""
    around = np.mgrid[:1, -1:2, -1:2].reshape(3, 1, 9) + voxels.T[..., None]
    values = hu.take(np.ravel_multi_index(tuple(around), hu.shape, mode="clip"))
    cores = values[values.min(axis=1) > _AIR_BELOW_HU / 2].mean(axis=1)
    return float(np.percentile(cores, 90)) if len(cores) >= 20 else None


def _opened(mask: NDArray[np.bool_], size: int) -> NDArray[np.bool_]:
    return np.asarray(ndimage.grey_opening(mask, (1, size, size)))


def between(mask: NDArray[np.bool_], *, axis: int) -> NDArray[np.bool_]:
    """Return the voxels that have some of `mask` on both sides along an axis."""
    from_end = np.flip(np.logical_or.accumulate(np.flip(mask, axis), axis), axis)
    return np.asarray(np.logical_or.accumulate(mask, axis) & from_end)


def _large_parts(mask: NDArray[np.bool_], *, share: float) -> NDArray[np.bool_]:
    labels, _ = ndimage.label(mask)
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    return np.asarray((sizes >= max(1, share * sizes.max()))[labels])
