"""Where a fused mask fails against the truth: by voxel, by slice, and by lesion or part of one."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from napari_pe.consensus.distances import beyond
from napari_pe.consensus.fusion import SPECK_MM3, Fusion
from napari_pe.consensus.lesion import Lesion
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.metrics import (
    HIT_SHARE,
    STRATA,
    TOLERANCE_MM,
    Scores,
    Stratum,
    stratum_of,
)
from napari_pe.imaging.geometry import Shape, Triple

Kind = Literal["missed", "false"]
HIT, MISSED, FALSE = 1, 2, 3
RIM_MM = 4.0
"""Two outlines of one clot differ by up to this, or by one voxel if that is more."""


class FailedLesion(Lesion):
    """A missed or false lesion, or such a `part` of a lesion that otherwise matches.

    `covered` is the share of the whole lesion that the other mask covers. `focus` is its piece that
    lies clear of the other mask, where a viewer should look.
    """

    def __init__(
        self, voxels: Mask, fusion: Fusion, kind: Kind, covered: float, focus: Mask, *, part: bool
    ):
        super().__init__(voxels, fusion)
        self.kind, self.covered, self.part, self._focus = kind, covered, part, focus

    @cached_property
    def centre(self) -> Shape:
        """A voxel in the middle of what failed."""
        return Lesion(self._focus, self._fusion).centre

    @property
    def stratum(self) -> Stratum:
        """The CIOF paper's stratum of its largest axial section."""
        _, height, width = self.voxels.shape
        return STRATA[int(stratum_of(len(self.widest), height * width))]


class Failures:
    """The fused mask at one K against the truth. `spacing` is the scan's, in mm."""

    def __init__(self, scores: Scores, k: int, spacing: Triple):
        self._scores, self._k, self._spacing = scores, k, spacing

    @cached_property
    def lesions(self) -> list[FailedLesion]:
        """The misses and then the false ones, each from the smallest.

        A true lesion is missed if under a tenth of it is covered, and a candidate is false if it
        touches no truth. Any other can have failed parts: see `_parts`.
        """
        scores, k = self._scores, self._k
        mask, (hit, false) = scores.fusion.fuse(k), scores.matches(k)
        true, marked = scores.true_components, scores.fusion.components(k)
        found = [
            *self._failed("missed", scores.truth, mask, true, scores.covered(k), ~hit),
            *self._failed("false", mask, scores.truth, marked, scores.confirmed(k), false),
        ]
        return sorted(found, key=lambda one: (one.kind != "missed", len(one.voxels)))

    @cached_property
    def voxels(self) -> tuple[Mask, NDArray[np.uint8]]:
        """The voxels of mask and truth, each labelled HIT, MISSED or FALSE."""
        mask, truth = self._scores.fusion.fuse(self._k), self._scores.truth
        either = mask.union(truth)
        labels = np.where(either.inside(truth), np.where(either.inside(mask), HIT, MISSED), FALSE)
        return either, labels.astype(np.uint8)

    def slices(self, kind: Kind, stratum: Stratum | None = None) -> NDArray[np.int64]:
        """Return the slices whose clot is not hit, or those whose marks touch no clot."""
        hit, missed, false = self._scores.by_slice(self._k)
        size = hit + missed if kind == "missed" else false
        failed = hit < HIT_SHARE * size if kind == "missed" else (hit == 0) & (false > 0)
        if stratum:
            failed &= stratum_of(size, self._scores.slice_pixels) == STRATA.index(stratum)
        return np.flatnonzero(failed)

    def worst_place(self, z: int, kinds: Sequence[Kind]) -> Shape:
        """Return the middle of the largest patch of failure on a slice that has one."""
        voxels, labels = self.voxels
        failed = np.isin(labels, [MISSED if kind == "missed" else FALSE for kind in kinds])
        patches = voxels.where(failed & (voxels.slice_numbers() == z)).split()
        return Lesion(max(patches, key=len), self._scores.fusion).centre

    def _failed(
        self,
        kind: Kind,
        own: Mask,
        other: Mask,
        lesion: NDArray[np.int64],
        covered: NDArray[np.float64],
        whole: NDArray[np.bool_],
    ) -> Iterator[FailedLesion]:
        """`lesion` numbers each of `own`'s voxels. `covered` and `whole` go by that number."""
        fusion, failed = self._scores.fusion, whole[lesion]
        pieces = own.where(failed).split(lesion[failed])
        for voxels, share in zip(pieces, covered[whole].tolist(), strict=True):
            focus = voxels
            if share:
                clear = beyond(voxels, other, self._spacing, TOLERANCE_MM)
                focus = clear or voxels.where(~voxels.inside(other))
            yield FailedLesion(voxels, fusion, kind, share, focus, part=False)
        for voxels, focus in _parts(own.where(~failed), other, self._spacing):
            share = covered[lesion[own.indices.searchsorted(voxels.indices[0])]]
            yield FailedLesion(voxels, fusion, kind, float(share), focus, part=True)


def _parts(own: Mask, other: Mask, spacing: Triple) -> Iterator[tuple[Mask, Mask]]:
    """Yield each piece of `own` that reaches beyond the rim of `other`, with its largest core.

    A core is what lies beyond the rim. Its part takes in what lies next to it and over
    TOLERANCE_MM from `other`, but not the rest of the rim, which would join all parts into one.
    """
    rim_mm = max(RIM_MM, math.hypot(*spacing))
    clear = beyond(own, other, spacing, TOLERANCE_MM)
    if not (cores := beyond(clear, other, spacing, rim_mm)):
        return
    rest_of_rim = beyond(clear, cores, spacing, rim_mm - TOLERANCE_MM)
    for part in clear.where(~clear.inside(rest_of_rim)).split():
        core = part.where(part.inside(cores))
        if core and len(part) * math.prod(spacing) > SPECK_MM3:
            yield part, max(core.split(), key=len)
