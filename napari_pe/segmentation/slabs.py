"""The unit of inference: a few slices of the thorax, on their way to the networks and back."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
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
from napari_pe.segmentation.card import Screening
from napari_pe.segmentation.encoding import Encoding
from napari_pe.segmentation.plane_encoder import Pixels, PlaneEncoder, place_in

UNSEARCHED_LOGIT = -20.0
_BLOCK = 8


@dataclass(frozen=True, eq=False)
class Slab:
    """The voxels that are needed to segment `box` of a scan of `scan_shape`.

    `hu` is that box with its surroundings, from the voxel `corner`. The networks see `planes`, and
    the `pixels` of a lattice whose pixel 0 lies on the voxel `anchor`. That is the same wherever a
    slab is cut, so a crop gives what the whole slice would.
    """

    hu: NDArray[np.int16]
    corner: Shape
    planes: range
    pixels: Pixels
    anchor: Shape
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
        screening: Screening | None = None,
    ) -> "Slab":
        """`stride` is the networks', which the pixels' start and number are multiples of.

        With `screening`, the surroundings hold all that the slab's `Tiling` needs.
        """
        anchor, z, step = anchor_of(encoding, anatomy), box[0], encoding.slices_per_plane(spacing)
        planes = range(z.start - (z.start - anchor[0]) % step, z.stop - 1 + step, step)
        spare_slices, spare_pixels = (step, screening.window_pixels) if screening else (0, 0)
        first, last = planes[0] - spare_slices, planes[-1] + spare_slices
        context = math.ceil(np.abs(encoding.offsets_mm).max() / spacing[0] + (step - 1) / 2)
        needed, pixels = [slice(max(0, first - context), last + context + 1)], []
        for side, mm, at in zip(box[1:], spacing[1:], anchor[1:], strict=True):
            voxels = encoding.pixel_size(hu.shape, spacing) / mm
            start = math.floor((side.start - at) / voxels / stride) * stride
            stop = math.ceil((side.stop - at) / voxels / stride) * stride
            pixels.append(range(start, stop))
            low, high = (at + p * voxels for p in (start - spare_pixels, stop + spare_pixels))
            needed.append(slice(max(0, int(low)), int(high) + 2))
        depth, height, width = hu.shape
        return cls(
            hu=hu[tuple(needed)],
            corner=(needed[0].start, needed[1].start, needed[2].start),
            planes=planes,
            pixels=(pixels[0], pixels[1]),
            anchor=anchor,
            box=box,
            scan_shape=(depth, height, width),
            spacing=spacing,
            encoding=encoding,
            anatomy=anatomy.around(first, last) if anatomy and encoding.needs_anatomy else None,
            outline=outline,
        )

    def voxels_a_pixel(self, axis: int) -> float:
        """Return how many of the scan's rows (axis 1) or columns (axis 2) a pixel spans."""
        return self.encoding.pixel_size(self.scan_shape, self.spacing) / self.spacing[axis]

    def voxels_of(self, pixels: Any, axis: int) -> NDArray[np.float64]:
        """Turn the lattice's rows or columns into the scan's, with fractions."""
        return np.asarray(self.anchor[axis] + np.asarray(pixels) * self.voxels_a_pixel(axis))

    def _pixels_of(self, voxels: NDArray[Any], axis: int) -> NDArray[np.float64]:
        return np.asarray((voxels - self.anchor[axis]) / self.voxels_a_pixel(axis))

    def encoder(self) -> PlaneEncoder:
        """Return what encodes any part of these pixels, in any plane that `hu` reaches."""
        voxels = self.voxels_of(self.pixels[0], 1), self.voxels_of(self.pixels[1], 2)
        return PlaneEncoder(
            self.hu, self.corner, self.spacing, self.pixels, voxels, self.encoding, self.anatomy
        )

    def encode(self) -> Floats:
        """Return the input, (plane, channel, y, x)."""
        return self.encoder().encode([(z, self.pixels) for z in self.planes])

    def crops(
        self, stride: int, most_planes: int, encoder: PlaneEncoder | None = None
    ) -> Iterator[tuple[Box, Floats]]:
        """Yield the place and the input of each part of the slab that the outline takes in."""
        encoder = encoder or self.encoder()
        alike = groupby(range(len(self.planes)), lambda i: self.crop(self.planes[i], stride))
        for crop, planes in ((crop, list(group)) for crop, group in alike if crop):
            y, x = map(place_in, self.pixels, crop)
            for first in planes[::most_planes]:
                z = slice(first, min(first + most_planes, planes[-1] + 1))
                yield (z, y, x), encoder.encode([(plane, crop) for plane in self.planes[z]])

    def crop(self, z: int, stride: int) -> Pixels | None:
        """Return the pixels to search in a plane, if any. No cut of the slabs changes them."""
        if self.outline is None:
            return self.pixels
        if (rectangle := self.outline.rectangle(z)) is None:
            return None
        sides = []
        for axis, (ends, pixels) in enumerate(zip(rectangle, self.pixels, strict=True), 1):
            blocks = self._pixels_of(ends, axis).round(6) // stride + (0, 1)
            sides.append(range(*np.clip(blocks * stride, pixels.start, pixels.stop).astype(int)))
        return (sides[0], sides[1]) if all(sides) else None

    def decode(self, logits: Floats, above: float) -> tuple[Mask, Floats]:
        """Return the scan's voxels whose `logits` (plane, y, x) exceed `above`, with these.

        Only the surroundings of such logits are interpolated, as they are a tiny share.
        """
        z, y, x = (np.arange(side.start, side.stop) for side in self.box)
        places = [(z - self.planes[0]) / self.planes.step]
        places += [self._pixels_of(at, a) - self.pixels[a - 1][0] for a, at in ((1, y), (2, x))]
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


def anchor_of(encoding: Encoding, anatomy: Anatomy | None) -> Shape:
    """Return the voxel that the planes and pixels are tied to: the anatomy's, or else the first."""
    return (anatomy.grid.anchor if anatomy and encoding.pixel_mm else None) or (0, 0, 0)


def _regions(hot: NDArray[np.bool_]) -> list[tuple[slice, ...]]:
    """Return boxes that together hold all the true values."""
    z, y, x = np.unravel_index(np.flatnonzero(hot), hot.shape)
    blocks = np.zeros((len(hot), hot.shape[1] // _BLOCK + 1, hot.shape[2] // _BLOCK + 1), bool)
    blocks[z, y // _BLOCK, x // _BLOCK] = True
    return [
        (planes, *(slice(side.start * _BLOCK, side.stop * _BLOCK) for side in sides))
        for planes, *sides in ndimage.find_objects(ndimage.label(blocks)[0])
    ]
