"""A slab's planes as square tiles: which of them the screen flags, and what the members see."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from napari_pe.consensus.flags import FLAGGED, OUTSIDE, PASSED, PENDING, Flags
from napari_pe.imaging.resampling import Floats
from napari_pe.segmentation.card import Screening
from napari_pe.segmentation.plane_encoder import place_in
from napari_pe.segmentation.slabs import UNSEARCHED_LOGIT, Slab

_BESIDE_PIXELS = 3
"""What the screen finds this near to a tile flags it too, as does the plane above or below."""


class Tiling:
    """The tiles of a slab that was cut with this `screening`. They lie on the pixels' lattice."""

    def __init__(self, slab: Slab, screening: Screening):
        self._screening, side, margin = screening, screening.tile_pixels, screening.margin_pixels
        y, x = (range(p.start // side * side, math.ceil(p.stop / side) * side) for p in slab.pixels)
        z = slab.planes
        self.slab = replace(slab, pixels=(y, x))
        """The slab in whole tiles, on which the members' logits lie."""
        self.screened = replace(slab, planes=range(z[0] - z.step, z[-1] + 2 * z.step, z.step))
        """The slab with one more plane at each end, so that no cut changes what is flagged."""
        rows, columns = (range(p.start - margin, p.stop + margin) for p in (y, x))
        self.encoder = replace(slab, pixels=(rows, columns)).encoder()

    def pending(self) -> Flags:
        """Return the flags of these tiles before the screen has run."""
        slab, side = self.slab, self._screening.tile_pixels
        shape = len(slab.planes), *(len(pixels) // side for pixels in slab.pixels)
        y, x = (float(slab.voxels_of(slab.pixels[a - 1].start - 0.5, a)) for a in (1, 2))
        height, width = (side * slab.voxels_a_pixel(axis) for axis in (1, 2))
        corner = slab.planes[0] - slab.planes.step / 2, y, x
        return Flags(np.full(shape, PENDING, np.uint8), corner, (slab.planes.step, height, width))

    def flag(self, logits: Floats, stride: int) -> Flags:
        """Return the flags that the screen's logits on `screened` give."""
        flags, side = self.pending(), self._screening.tile_pixels
        hot = np.array([self._hot_tiles(plane, flags.tiles.shape[1:]) for plane in logits])
        states = np.where(hot[:-2] | hot[1:-1] | hot[2:], FLAGGED, PASSED)
        flags.tiles[:] = OUTSIDE
        for plane, z in enumerate(self.slab.planes):
            if crop := self.screened.crop(z, stride):
                sides = map(place_in, self.slab.pixels, crop)
                y, x = (slice(s.start // side, math.ceil(s.stop / side)) for s in sides)
                flags.tiles[plane, y, x] = states[plane, y, x]
        return flags

    def _hot_tiles(self, logits: Floats, shape: tuple[int, ...]) -> NDArray[np.bool_]:
        """Return which of a plane's tiles have a logit over the threshold in or beside them."""
        hot = np.unravel_index(np.flatnonzero(logits > self._screening.threshold), logits.shape)
        places = map(place_in, self.slab.pixels, self.screened.pixels)
        beside, side = np.array([[-_BESIDE_PIXELS], [_BESIDE_PIXELS]]), self._screening.tile_pixels
        rows, columns = (
            np.clip((pixels + place.start + beside) // side, 0, count - 1)
            for pixels, place, count in zip(hot, places, shape, strict=True)
        )
        tiles = np.zeros(shape, bool)
        tiles[rows[:, None], columns] = True
        return tiles

    def windows(self, tiles: list[list[int]], most: int) -> Iterator[tuple[slice, Floats]]:
        """Yield the input of these (plane, row, column) with their margins, `most` at a time."""
        side, margin = self._screening.tile_pixels, self._screening.margin_pixels

        def window(pixels: range, tile: int) -> range:
            return range(pixels[tile * side] - margin, pixels[tile * side] + side + margin)

        planes, (y, x) = self.slab.planes, self.slab.pixels
        parts = [(planes[z], (window(y, row), window(x, column))) for z, row, column in tiles]
        for first in range(0, len(parts), most):
            yield slice(first, first + most), self.encoder.encode(parts[first : first + most])

    def laid_out(self, tiles: list[list[int]], logits: list[Floats]) -> Iterator[Floats]:
        """Yield each member's logits (tile, y, x) as those of `slab`, in one reused array."""
        side, (y, x) = self._screening.tile_pixels, self.slab.pixels
        whole = np.full((len(self.slab.planes), len(y), len(x)), UNSEARCHED_LOGIT, np.float32)
        by_tile = whole.reshape(len(whole), len(y) // side, side, -1, side).swapaxes(2, 3)
        places = tuple(np.array(tiles, int).reshape(-1, 3).T)
        for own in logits:
            by_tile[places] = own
            yield whole
