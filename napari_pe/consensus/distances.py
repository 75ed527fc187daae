"""Which voxels of one sparse mask lie far from another."""

import itertools
import math

import numpy as np

from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Triple


def beyond(mask: Mask, other: Mask, spacing: Triple, mm: float) -> Mask:
    """Return the voxels of `mask` whose centre is over `mm` from all of `other`'s.

    A ball is a bundle of runs along x, and one binary search says whether a run holds any of
    `other`. The nearest runs come first, and settle most voxels.
    """
    if not len(other):
        return mask
    (_, height, width), reach = mask.shape, mm + 1e-6
    steps = (range(-int(reach / step), int(reach / step) + 1) for step in spacing[:2])
    rows = [
        (math.hypot(z * spacing[0], y * spacing[1]), z, y) for z, y in itertools.product(*steps)
    ]
    far = mask.where(~mask.inside(other)).indices
    y, x = far // width % height, far % width
    ends = np.append(other.indices, np.iinfo(np.int64).max)
    for apart, dz, dy in sorted(rows):
        if apart > reach or not len(far):
            break
        half, middle = int(math.sqrt(reach**2 - apart**2) / spacing[2]), (dz * height + dy) * width
        first, last = (
            far + middle - np.minimum(half, x),
            far + middle + np.minimum(half, width - 1 - x),
        )
        keep = (ends[ends.searchsorted(first)] > last) | (y + dy < 0) | (y + dy >= height)
        far, y, x = far[keep], y[keep], x[keep]
    return Mask(mask.shape, far)
