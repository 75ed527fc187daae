"""Turning a slab's voxels into the networks' input, with no work done twice."""

import math
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from napari_pe.anatomy.maps import Anatomy
from napari_pe.imaging.geometry import Shape, Triple
from napari_pe.imaging.resampling import Floats, interpolate
from napari_pe.segmentation.encoding import USUAL_TRUNK_HU, Channel, Encoding

Pixels = tuple[range, range]
"""Rows and columns of the networks' lattice."""


class PlaneEncoder:
    """Encodes a plane when it is first asked for, and then gives any part of it.

    `hu` is a block of a scan from the voxel `corner`. `voxels` are the scan's rows and columns,
    with fractions, on which `pixels` lie. Neighbouring planes share most of their channels.
    """

    def __init__(
        self,
        hu: NDArray[np.int16],
        corner: Shape,
        spacing: Triple,
        pixels: Pixels,
        voxels: tuple[NDArray[np.float64], NDArray[np.float64]],
        encoding: Encoding,
        anatomy: Anatomy | None,
    ):
        self._hu, self._corner, self._spacing = hu, corner, spacing
        self._pixels, self._voxels = pixels, voxels
        self._encoding, self._anatomy = encoding, anatomy
        self._windows = [one.model_copy(update={"offset_mm": 0}) for one in encoding.channels]
        self._slices: dict[int, Floats] = {}
        self._windowed: dict[tuple[Channel, float], Floats] = {}
        self._planes: dict[int, list[Floats]] = {}

    def encode(self, parts: list[tuple[int, Pixels]]) -> Floats:
        """Return the input (part, channel, y, x) for equally large parts of planes.

        Each is given by its plane's slice and its pixels.
        """
        inputs = np.zeros((len(parts), self._encoding.inputs, *map(len, parts[0][1])), np.float32)
        for own, (z, pixels) in zip(inputs, parts, strict=True):
            y, x = map(place_in, self._pixels, pixels)
            for i, channel in enumerate(self._plane(z)):
                own[i] = channel[y, x]
        return inputs

    def _plane(self, z: int) -> list[Floats]:
        if z not in self._planes:
            levels = (z + self._encoding.offsets_mm / self._spacing[0]).round(4).tolist()
            self._planes[z] = [*map(self._channel, self._windows, levels), *self._maps(z)]
        return self._planes[z]

    def _maps(self, z: int) -> list[Floats]:
        if self._anatomy is None:
            return []
        voxels = np.array([z]), *self._voxels
        return [self._anatomy.on_voxels(name, voxels)[0] for name in self._encoding.maps]

    def _channel(self, window: Channel, level: float) -> Floats:
        if (window, level) not in self._windowed:
            trunk_hu = (self._anatomy and self._anatomy.trunk_hu) or USUAL_TRUNK_HU
            self._windowed[window, level] = window.scale(self._mean_around(level), trunk_hu)
        return self._windowed[window, level]

    def _mean_around(self, level: float) -> Floats:
        """Return the HU of a plane whose middle is at a fractional slice."""
        count = self._encoding.slices_per_plane(self._spacing)
        weights: dict[int, float] = defaultdict(float)
        for i in range(count):
            at = min(max(level - self._corner[0] + i - (count - 1) / 2, 0), len(self._hu) - 1)
            weights[math.floor(at)] += (1 - at % 1) / count
            weights[math.ceil(at)] += at % 1 / count
        first, *others = (self._slice(index) * weight for index, weight in weights.items())
        for other in others:
            first += other
        return first

    def _slice(self, index: int) -> Floats:
        if index not in self._slices:
            rows = interpolate(self._hu[index], self._voxels[0] - self._corner[1], 0)
            self._slices[index] = interpolate(rows, self._voxels[1] - self._corner[2], 1)
        return self._slices[index]


def place_in(whole: range, part: range) -> slice:
    """Return where some successive pixels lie in an array of the pixels `whole`."""
    return slice(part.start - whole.start, part.stop - whole.start)
