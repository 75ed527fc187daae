"""A voxel that moves exactly with the patient, to which every coarser grid is tied."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pe.imaging.geometry import Shape, Triple

_BRIGHT_ABOVE_HU = 150
_CUBE_MM = 50.0
_SAMPLE_MM = 4.0
_NEAR_THE_MOST = 0.85
"""A sampled cube with this share of the fullest one's bright voxels may yet be the fullest."""


def find_landmark(hu: NDArray[np.int16], spacing: Triple) -> Shape:
    """Return the middle of the 5 cm cube with the most bright voxels, in the heart or the spine.

    It is a count's maximum and not a mean, so what enters or leaves at the image's edges does not
    move it. Samples narrow the choice down, and then every voxel is counted.
    """
    step = np.maximum(1, np.round(_SAMPLE_MM / np.array(spacing))).astype(int)
    reach = np.round(_CUBE_MM / 2 / np.array(spacing)).astype(int)
    samples = hu[:: step[0], :: step[1], :: step[2]] > _BRIGHT_ABOVE_HU
    if not samples.any():
        return 0, 0, 0
    shares = ndimage.uniform_filter(samples, 2 * (reach // step) + 1, np.float32, mode="constant")
    likely = np.argwhere(shares >= _NEAR_THE_MOST * shares.max()) * step
    starts = np.maximum(0, likely.min(axis=0) - step)
    stops = np.minimum(hu.shape, likely.max(axis=0) + step + 1)
    around = tuple(map(slice, np.maximum(0, starts - reach), stops + reach))
    counts: NDArray[np.integer] = (hu[around] > _BRIGHT_ABOVE_HU).view(np.uint8)
    for axis, side in enumerate(around):
        middles = np.arange(starts[axis], stops[axis]) - side.start
        counts = _sums_around(counts, middles, reach[axis], axis)
    z, y, x = (starts + np.unravel_index(counts.argmax(), counts.shape)).tolist()
    return z, y, x


def _sums_around(
    values: NDArray[np.integer], middles: NDArray[np.integer], reach: int, axis: int
) -> NDArray[np.integer]:
    """Sum the values within `reach` of each of some successive `middles` along an axis."""
    lines = np.moveaxis(values, axis, 0)
    total = lines[max(0, middles[0] - reach - 1) : middles[0] + reach].sum(axis=0, dtype=np.int32)
    sums = np.empty((len(middles), *total.shape), np.int32)
    for i, middle in enumerate(middles):
        if middle + reach < len(lines):
            total += lines[middle + reach]
        if middle - reach > 0:
            total -= lines[middle - reach - 1]
        sums[i] = total
    return np.moveaxis(sums, 0, axis)
