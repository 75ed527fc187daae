"""The unit of inference: a few slices of the thorax, on their way to the networks and back."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pe.anatomy.maps import Anatomy
from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Box, Shape, Triple
from napari_pe.imaging.outline import Outline
from napari_pe.imaging.resampling import Floats, interpolate
from napari_pe.segmentation.encoding import USUAL_TRUNK_HU, Encoding

_TILE = 8


@dataclass(frozen=True, eq=False)
class Slab:
    """The voxels that are needed to segment `box` of a scan of `scan_shape`.

    `hu` is that box with its surroundings, from the voxel `corner`. The networks see `planes`, and
    the `pixels` of a grid over the whole slice. These lie on the same lattice wherever a slab is
    cut, so a crop gives what the whole slice would.
    """

    hu: NDArray[np.int16]
    corner: Shape
    planes: range
    pixels: tuple[range, range]
    box: Box
    scan_shape: Shape
    spacing: Triple
    encoding: Encoding
    anatomy: Anatomy | None = None
    """The part of the scan's anatomy that lies around these planes."""
    outline: Outline | None = None
    """What is to be searched of each slice, if not all of `box`."""

    @classmethod
    def cut(
        cls,
        hu: NDArray[np.int16],
        spacing: Triple,
        box: Box,
        encoding: Encoding,
        stride: int,
        anatomy: Anatomy | None = None,
        outline: Outline | None = None,
    ) -> "Slab":
        """`stride` is the networks', which the pixels' start and number are multiples of."""
        z, step = box[0], encoding.slices_per_plane(spacing)
        planes = range(z.start // step * step, z.stop - 1 + step, step)
        context = math.ceil(np.abs(encoding.offsets_mm).max() / spacing[0] + (step - 1) / 2)
        needed, pixels = [slice(max(0, planes[0] - context), planes[-1] + context + 1)], []
        for side, mm in zip(box[1:], spacing[1:], strict=True):
            voxels = encoding.pixel_size(hu.shape, spacing) / mm
            start, stop = int(side.start / voxels / stride), math.ceil(side.stop / voxels / stride)
            pixels.append(range(start * stride, stop * stride))
            needed.append(slice(int(pixels[-1][0] * voxels), int(pixels[-1][-1] * voxels) + 2))
        corner, (depth, height, width) = (
            (needed[0].start, needed[1].start, needed[2].start),
            hu.shape,
        )
        grid, shape = (pixels[0], pixels[1]), (depth, height, width)
        near = anatomy.around(planes[0], planes[-1]) if anatomy and encoding.needs_anatomy else None
        needed_hu = hu[tuple(needed)]
        return cls(needed_hu, corner, planes, grid, box, shape, spacing, encoding, near, outline)

    def _voxels_a_pixel(self, axis: int) -> float:
        return self.encoding.pixel_size(self.scan_shape, self.spacing) / self.spacing[axis]

    def encode(self) -> Floats:
        """Return the input, (plane, channel, y, x)."""
        step = self.planes.step
        wanted = np.array(self.planes)[:, None] + self.encoding.offsets_mm / self.spacing[0]
        levels, level_of = np.unique(wanted.round(4) - self.corner[0], return_inverse=True)
        reach = np.arange(step) - (step - 1) / 2
        planes: Any = sum(interpolate(self.hu, levels + by, 0) for by in reach) / step
        voxels = [np.array(self.planes)]
        for axis, pixels in enumerate(self.pixels, 1):
            voxels.append(np.array(pixels) * self._voxels_a_pixel(axis))
            planes = interpolate(planes, voxels[axis] - self.corner[axis], axis)
        inputs = np.zeros((len(wanted), self.encoding.inputs, *planes.shape[1:]), np.float32)
        for (plane, channel), level in np.ndenumerate(level_of.reshape(wanted.shape)):
            inputs[plane, channel] = planes[level]
        self.encoding.window(inputs, (self.anatomy and self.anatomy.trunk_hu) or USUAL_TRUNK_HU)
        if self.anatomy:
            for i, name in enumerate(self.encoding.maps, wanted.shape[1]):
                inputs[:, i] = self.anatomy.on_voxels(name, tuple(voxels))
        return inputs

    def crops(self, stride: int, most_planes: int) -> Iterator[tuple[Box, Floats]]:
        """Yield the place and the input of each part of the slab that the outline takes in.

        A plane's crop depends on that plane alone, so no cut of the slabs changes a result.
        """
        alike = groupby(range(len(self.planes)), lambda i: self._crop(self.planes[i], stride))
        for (y, x), planes in ((crop, list(group)) for crop, group in alike if crop):
            for first in planes[::most_planes]:
                z = slice(first, min(first + most_planes, planes[-1] + 1))
                pixels = self.pixels[0][y], self.pixels[1][x]
                yield (z, y, x), replace(self, planes=self.planes[z], pixels=pixels).encode()

    def _crop(self, z: int, stride: int) -> tuple[slice, slice] | None:
        if self.outline is None:
            return slice(0, len(self.pixels[0])), slice(0, len(self.pixels[1]))
        if (rectangle := self.outline.rectangle(z)) is None:
            return None
        sides = []
        for axis, (ends, pixels) in enumerate(zip(rectangle, self.pixels, strict=True), 1):
            blocks = (ends / self._voxels_a_pixel(axis) - pixels.start) // stride + (0, 1)
            sides.append(slice(*np.clip(blocks * stride, 0, len(pixels)).astype(int).tolist()))
        return (sides[0], sides[1]) if all(side.start < side.stop for side in sides) else None

    def decode(self, logits: Floats, above: float) -> tuple[Mask, Floats]:
        """Return the scan's voxels whose `logits` (plane, y, x) exceed `above`, with these.

        Only the surroundings of such logits are interpolated, as they are a tiny share.
        """
        z, y, x = (np.arange(side.start, side.stop) for side in self.box)
        places = [(z - self.planes[0]) / self.planes.step]
        places += [
            at / self._voxels_a_pixel(a) - self.pixels[a - 1][0] for a, at in ((1, y), (2, x))
        ]
        places = [np.minimum(at, size - 1) for at, size in zip(places, logits.shape, strict=True)]
        indices, values = [np.zeros(0, np.int64)], [np.zeros(0, np.float32)]
        for region in _regions(logits > above):
            part, starts = logits[tuple(slice(max(0, r.start - 1), r.stop + 1) for r in region)], []
            for axis, (at, side) in enumerate(zip(places, region, strict=True)):
                start, stop = (
                    np.searchsorted(at, side.start - 1, "right"),
                    np.searchsorted(at, side.stop),
                )
                part = interpolate(part, at[start:stop] - max(0, side.start - 1), axis)
                starts.append(start + self.box[axis].start)
            where = np.nonzero(part > above)
            values.append(part[where])
            indices.append(
                np.ravel_multi_index(tuple(np.add(where, np.c_[starts])), self.scan_shape)
            )
        unique, firsts = np.unique(np.concatenate(indices), return_index=True)
        return Mask(self.scan_shape, unique), np.concatenate(values)[firsts]


def _regions(hot: NDArray[np.bool_]) -> list[tuple[slice, ...]]:
    """Return boxes that together hold all the true values."""
    z, y, x = np.unravel_index(np.flatnonzero(hot), hot.shape)
    tiles = np.zeros((len(hot), hot.shape[1] // _TILE + 1, hot.shape[2] // _TILE + 1), bool)
    tiles[z, y // _TILE, x // _TILE] = True
    return [
        (planes, *(slice(side.start * _TILE, side.stop * _TILE) for side in sides))
        for planes, *sides in ndimage.find_objects(ndimage.label(tiles)[0])
    ]
