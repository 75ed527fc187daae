"""The unit of inference: a few slices of the thorax, on their way to the networks and back."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Box, Shape, Triple
from napari_pe.segmentation.encoding import Encoding, Floats


@dataclass(frozen=True, eq=False)
class Slab:
    """The voxels that are needed to segment `box` of a scan of `scan_shape`.

    `hu` is that box plus `before` slices of context in front of it, and as many as exist after.
    """

    hu: NDArray[np.int16]
    before: int
    box: Box
    scan_shape: Shape
    spacing: Triple
    encoding: Encoding

    @classmethod
    def cut(cls, hu: NDArray[np.int16], spacing: Triple, box: Box, encoding: Encoding) -> "Slab":
        z, y, x = box
        context = math.ceil(np.abs(encoding.offsets_mm).max() / spacing[0])
        first = max(0, z.start - context)
        depth, height, width = hu.shape
        voxels = hu[first : z.stop + context, y, x]
        return cls(voxels, z.start - first, box, (depth, height, width), spacing, encoding)

    def encode(self, multiple: int) -> Floats:
        """Return the input, (slice, channel, y, x), padded to sides that `multiple` divides."""
        planes: NDArray[Any] = self.hu
        for axis in (1, 2):
            step = self.encoding.pixel_mm / self.spacing[axis]
            size = math.ceil(self.hu.shape[axis] / step / multiple) * multiple
            planes = _interpolate(planes, np.arange(size) * step, axis)
        slices = self.before + np.arange(self.box[0].stop - self.box[0].start)
        levels = slices[:, None] + self.encoding.offsets_mm / self.spacing[0]
        stacks = _interpolate(planes, levels.ravel(), 0)
        return self.encoding.window(stacks.reshape(*levels.shape, *planes.shape[1:]))

    def decode(self, logits: Floats, above: float) -> tuple[Mask, Floats]:
        """Return the scan's voxels whose `logits` (slice, y, x) exceed `above`, with these."""
        marked = np.flatnonzero(logits.max(axis=(1, 2)) > above)
        logits = logits[marked]
        for axis in (2, 1):
            step = self.spacing[axis] / self.encoding.pixel_mm
            logits = _interpolate(logits, np.arange(self.hu.shape[axis]) * step, axis)
        over = np.flatnonzero(logits > above)
        z, y, x = np.unravel_index(over, logits.shape)
        where = marked[z] + self.box[0].start, y + self.box[1].start, x + self.box[2].start
        indices = np.asarray(np.ravel_multi_index(where, self.scan_shape))
        return Mask(self.scan_shape, indices), logits.ravel()[over]


def _interpolate(array: NDArray[Any], positions: NDArray[Any], axis: int) -> Floats:
    """Sample one axis linearly; positions past an end take the end's value."""
    last = array.shape[axis] - 1
    positions = np.clip(positions, 0, last)
    low = positions.astype(int)
    weight = (positions - low).astype(np.float32).reshape(-1, *[1] * (array.ndim - axis - 1))
    below = array.take(low, axis).astype(np.float32, copy=False)
    above = array.take(np.minimum(low + 1, last), axis).astype(np.float32, copy=False)
    above -= below
    above *= weight
    above += below
    return np.asarray(above)
