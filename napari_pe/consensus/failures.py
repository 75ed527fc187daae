"""Where a fused mask fails against the truth: by voxel, by slice and by lesion."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from napari_pe.base.files import Record
from napari_pe.consensus.lesion import Lesion
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.metrics import HIT_SHARE, STRATA, Scores, Stratum, stratum_of
from napari_pe.imaging.geometry import Shape

Kind = Literal["missed", "false"]
HIT, MISSED, FALSE = 1, 2, 3


class Failure(Record):
    """A missed or false lesion. Its stratum is that of its largest axial section."""

    kind: Kind
    volume_mm3: float
    stratum: Stratum
    slices: tuple[int, int]
    centre: Shape
    seen_by: tuple[str, ...]
    highest_k: int | None
    """The highest K at which a tenth of it is in the fused mask."""

    @property
    def rank(self) -> tuple[bool, float]:
        """Misses come first, and the smallest first."""
        return self.kind != "missed", self.volume_mm3


class Failures:
    def __init__(self, scores: Scores, k: int):
        self._scores, self._k = scores, k

    @cached_property
    def lesions(self) -> list[Failure]:
        fusion, truth = self._scores.fusion, self._scores.truth
        hit, false = self._scores.matches(self._k)
        true, marked = self._scores.true_components, fusion.components(self._k)
        pieces: dict[Kind, list[Mask]] = {
            "missed": truth.where(~hit[true]).split(true[~hit[true]]),
            "false": fusion.fuse(self._k).where(false[marked]).split(marked[false[marked]]),
        }
        found = (self._describe(kind, piece) for kind in pieces for piece in pieces[kind])
        return sorted(found, key=lambda failure: failure.rank)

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

    def _describe(self, kind: Kind, voxels: Mask) -> Failure:
        lesion = Lesion(voxels, self._scores.fusion)
        return Failure(
            kind=kind,
            volume_mm3=lesion.volume_mm3,
            stratum=STRATA[stratum_of(len(lesion.widest), self._scores.slice_pixels)],
            slices=lesion.slices,
            centre=lesion.centre,
            seen_by=lesion.seen_by,
            highest_k=lesion.highest_k,
        )
