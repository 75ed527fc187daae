"""A fused mask against the truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from napari_pe.consensus.distances import beyond
from napari_pe.consensus.fusion import Fusion, at_least
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.votes import Votes
from napari_pe.imaging.geometry import Triple

HIT_SHARE = 0.1
"""A true lesion is hit when the mask covers at least this share of it."""
TOLERANCE_MM = 2.0
"""Outlines are loose, so volume this close to the other mask is neither false nor missed."""
Stratum = Literal["small", "medium", "large"]
STRATA: tuple[Stratum, ...] = get_args(Stratum)


def stratum_of(pixels: Any, slice_pixels: int) -> Any:
    """Index STRATA as the CIOF paper does: under 26 pixels of 512 x 512, up to 262, or more."""
    return np.digitize(pixels, [int(1e-4 * slice_pixels), int(1e-3 * slice_pixels) + 1])


@dataclass(frozen=True)
class Overlap:
    """Voxel counts, and the rates made of them. A rate with nothing to divide by is None."""

    hit: int
    false: int
    missed: int
    total: int

    @property
    def dice(self) -> float | None:
        """The Dice coefficient, or None if mask and truth are both empty."""
        return _share(2 * self.hit, 2 * self.hit + self.false + self.missed)

    @property
    def iou(self) -> float | None:
        """The intersection over the union, or None if mask and truth are both empty."""
        return _share(self.hit, self.hit + self.false + self.missed)

    @property
    def fnr(self) -> float | None:
        """The share of the clot that the mask missed."""
        return _share(self.missed, self.hit + self.missed)

    @property
    def fpr(self) -> float | None:
        """The share of everything else that the mask marked."""
        return _share(self.false, self.total - self.hit - self.missed)


@dataclass(frozen=True)
class Detection:
    """Counts of 26-connected lesions. A false one touches no true lesion."""

    true_lesions: int
    hit_lesions: int
    false_lesions: int


@dataclass(frozen=True)
class ScanScore:
    """A whole scan's figures at one K. Without clot, Dice and IoU say nothing, so they are None."""

    true_ml: float
    mask_ml: float
    false_ml: float
    missed_ml: float
    dice: float | None
    iou: float | None
    fnr: float | None
    fpr: float | None
    clot_slice_dice: float | None
    detection: Detection


class Scores:
    """The overlap of a fusion with the truth at every K and slice, from two histograms."""

    def __init__(self, fusion: Fusion, truth: Mask):
        self.fusion = fusion
        self.truth = truth
        self.slice_pixels = truth.shape[1] * truth.shape[2]
        voxels = fusion.votes.voxels
        shape = (truth.shape[0], len(fusion.members) + 2)
        cells = voxels.slice_numbers() * shape[1] + fusion.levels
        self._marked, self._hit = (
            at_least(np.bincount(chosen, minlength=shape[0] * shape[1]).reshape(shape))
            for chosen in (cells, cells[voxels.inside(truth)])
        )
        self._clot = np.bincount(truth.slice_numbers(), minlength=shape[0])

    def overlap(self, k: int, z: int | None = None) -> Overlap:
        """Return the overlap on axial slice `z`, or over the whole scan."""
        rows = slice(None) if z is None else slice(z, z + 1)
        hit, clot = int(self._hit[rows, k].sum()), self._clot[rows]
        return Overlap(
            hit=hit,
            false=int(self._marked[rows, k].sum()) - hit,
            missed=int(clot.sum()) - hit,
            total=len(clot) * self.slice_pixels,
        )

    def whole_scan(self, k: int, spacing: Triple) -> ScanScore:
        """Return the figures that results, evaluations and model cards give for a scan."""
        overlap, has_clot = self.overlap(k), bool(len(self.truth))
        return ScanScore(
            true_ml=len(self.truth) * self.fusion.voxel_mm3 / 1000,
            mask_ml=self.fusion.volume_ml(k),
            false_ml=self.false_ml(k, spacing),
            missed_ml=self.missed_ml(k, spacing),
            dice=overlap.dice if has_clot else None,
            iou=overlap.iou if has_clot else None,
            fnr=overlap.fnr,
            fpr=overlap.fpr,
            clot_slice_dice=self.clot_slice_dice(k),
            detection=self.detection(k),
        )

    def clot_slice_dice(self, k: int) -> float | None:
        """Return the mean Dice of the slices that hold clot, as the CIOF paper scores."""
        hit, missed, false = self.by_slice(k)[:, self._clot > 0]
        return mean((2 * hit / (2 * hit + missed + false)).tolist())

    def false_ml(self, k: int, spacing: Triple) -> float:
        """Return the volume of the fused mask that lies over 2 mm from the truth."""
        false = beyond(self.fusion.fuse(k), self.truth, spacing, TOLERANCE_MM)
        return len(false) * self.fusion.voxel_mm3 / 1000

    def missed_ml(self, k: int, spacing: Triple) -> float:
        """Return the volume of the truth that lies over 2 mm from the fused mask."""
        missed = beyond(self.truth, self.fusion.fuse(k), spacing, TOLERANCE_MM)
        return len(missed) * self.fusion.voxel_mm3 / 1000

    def iou_by_k(self) -> NDArray[np.float64] | None:
        """Return the mean IoU of the slices with clot for K from 1, or None without clot."""
        if not len(self.truth):
            return None
        rows = self._clot > 0
        hit = self._hit[rows, 1:-1]
        return np.asarray((hit / (self._marked[rows, 1:-1] + self._clot[rows, None] - hit)).mean(0))

    def by_slice(self, k: int) -> NDArray[np.int64]:
        """Return each slice's hit, missed and false voxels, as (3, slice)."""
        hit = self._hit[:, k]
        return np.array([hit, self._clot - hit, self._marked[:, k] - hit])

    @cached_property
    def true_components(self) -> NDArray[np.int64]:
        """For each voxel of the truth, the number of its lesion."""
        return self.truth.components()

    def covered(self, k: int) -> NDArray[np.float64]:
        """Return the share of each true lesion that the fused mask covers."""
        return covered_shares(self.truth, self.fusion.fuse(k), self.true_components)

    def confirmed(self, k: int) -> NDArray[np.float64]:
        """Return the share of each of the fused mask's lesions that lies in the truth."""
        return covered_shares(self.fusion.fuse(k), self.truth, self.fusion.components(k))

    def matches(self, k: int) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Say which of the true lesions are hit, and which of the fused ones are false."""
        return self.covered(k) >= HIT_SHARE, self.confirmed(k) == 0

    def detection(self, k: int) -> Detection:
        """Count the true lesions, those that are hit, and the false ones at a K."""
        hit, false = self.matches(k)
        return Detection(len(hit), int(hit.sum()), int(false.sum()))


def best_k(curves: Sequence[NDArray[np.float64] | None], towards: int | None = None) -> int | None:
    """Return the K with the best mean of the patients' IoU by K. A tie goes to the lower K.

    With few patients the best is mostly chance. So, given `towards`, return the K nearest to that
    among those within one standard error of the best.
    """
    with_clot = np.array([curve for curve in curves if curve is not None])
    if not len(with_clot):
        return None
    means = with_clot.mean(axis=0)
    if towards is None or len(with_clot) < 2:
        return int(means.argmax()) + 1
    error = with_clot[:, means.argmax()].std(ddof=1) / np.sqrt(len(with_clot))
    good = np.flatnonzero(means >= means.max() - error) + 1
    return int(good[np.abs(good - towards).argmin()])


def mean(values: Sequence[float | None]) -> float | None:
    """Return the mean of the values that are defined, or None where there is none."""
    defined = [value for value in values if value is not None]
    return _share(sum(defined), len(defined))


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def covered_shares(
    mask: Mask, other: Mask, components: NDArray[np.int64] | None = None
) -> NDArray[np.float64]:
    """Return the share of each of a mask's lesions that lies in another mask.

    `components` are the mask's own, if they are at hand.
    """
    lesion = mask.components() if components is None else components
    return np.asarray(np.bincount(lesion, mask.inside(other)) / np.bincount(lesion))


def dice_of_members(votes: Votes, truth: Mask) -> dict[str, float]:
    """Return the Dice of each member's own mask, specks included, with a truth that has clot."""
    true, own = votes.voxels.inside(truth), {m: votes.counts([m]) > 0 for m in votes.members}
    return {
        m: float(2 * true[marks].sum() / (marks.sum() + len(truth))) for m, marks in own.items()
    }
