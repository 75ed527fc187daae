"""Finding the part of a scan that can hold a pulmonary artery."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pe.imaging.geometry import Box, Triple

_SAMPLE_MM = 3.0
_AIR_BELOW_HU = -400
_SMALLEST_LUNG_SECTION_MM2 = 2500.0
_SMALLEST_SHARE_OF_LARGEST_LUNG = 0.05
# Reaches past the aerated lung, into collapsed or consolidated lung at its edge.
_MARGIN_MM = (15.0, 8.0, 5.0)


def find_thorax(hu: NDArray[np.int16], spacing: Triple) -> Box | None:
    """Return a (z, y, x) box around both lungs and the mediastinum, or None without lungs.

    The box is mirrored about the body's midline, so it covers a lung that holds no air.
    """
    step = np.maximum(1, np.round(_SAMPLE_MM / np.array(spacing))).astype(int)
    tissue = hu[:: step[0], :: step[1], :: step[2]] > _AIR_BELOW_HU
    # Opening cuts the table, blankets and leads off the body.
    body = _large_parts(ndimage.binary_opening(tissue, np.ones((1, 3, 3))), share=1.0)
    from_front = np.logical_or.accumulate(body, axis=1)
    from_back = np.logical_or.accumulate(body[:, ::-1], axis=1)[:, ::-1]
    trunk = from_front & from_back
    enclosed_air = ndimage.binary_opening(trunk & ~tissue, np.ones((1, 2, 2)))
    lungs = _large_parts(enclosed_air, share=_SMALLEST_SHARE_OF_LARGEST_LUNG)
    sections = lungs.sum(axis=(1, 2))
    if sections.max() * step[1] * spacing[1] * step[2] * spacing[2] < _SMALLEST_LUNG_SECTION_MM2:
        return None

    where = np.array(np.nonzero(lungs))
    low, high = where.min(axis=1).astype(float), where.max(axis=1).astype(float)
    midline = np.nonzero(trunk[sections > 0])[2].mean()
    low[2], high[2] = min(low[2], 2 * midline - high[2]), max(high[2], 2 * midline - low[2])
    margin = np.array(_MARGIN_MM) / spacing
    starts = np.maximum(0, np.floor(low * step - margin)).astype(int).tolist()
    stops = np.minimum(hu.shape, np.ceil((high + 1) * step + margin)).astype(int).tolist()
    z, y, x = map(slice, starts, stops)
    return z, y, x


def _large_parts(mask: NDArray[np.bool_], *, share: float) -> NDArray[np.bool_]:
    labels, _ = ndimage.label(mask)
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    return np.asarray((sizes >= max(1, share * sizes.max()))[labels])
