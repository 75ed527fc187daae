"""Choosing the default K and threshold: the most lesions at about one false candidate a scan."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_pe.consensus.fusion import Fusion, majority
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.metrics import Scores
from napari_pe.consensus.probabilities import STEPS
from napari_pe.consensus.votes import Votes

_MOST_FALSE_CANDIDATES = 1.49
"""On an average clot-free scan. Up to this it rounds to one."""


class OperatingPoint(NamedTuple):
    """A K, and the step by which the recipe's thresholds are moved."""

    k: int
    step: int = 0


@dataclass(frozen=True)
class Counts:
    """One scan's lesions. `hit` and `false` are (step, K), over STEPS and from K = 1."""

    lesions: int
    hit: NDArray[np.float64]
    false: NDArray[np.float64]

    @classmethod
    def of(cls, votes: Votes, members: Sequence[str], truth: Mask, voxel_mm3: float) -> "Counts":
        """Count at every step and K. At a step whose probabilities are not kept, all is false."""
        hit, false = (np.full((len(STEPS), len(members)), value) for value in (0.0, np.inf))
        for step in votes.threshold_steps(members):
            scores = Scores(Fusion(votes.at_threshold(step), members, voxel_mm3=voxel_mm3), truth)
            for k in range(1, len(members) + 1):
                found, at = scores.detection(k), (STEPS.index(step), k - 1)
                hit[at], false[at] = found.hit_lesions, found.false_lesions
        return cls(len(truth.split()), hit, false)


def choose(real: Sequence[Counts], planted: Sequence[Counts], members: int) -> OperatingPoint:
    """Return the point that hits most lesions, real or planted, with few false candidates.

    False ones are counted on the real clot-free scans or, if there are none, on all real scans.
    With few scans the very best is mostly chance. So of the points within one standard error of
    it, this takes the nearest to the majority and to the recipe's own thresholds.
    """
    if not (lesions := sum(one.lesions for one in (*real, *planted))):
        return OperatingPoint(majority(members))
    false = np.mean([one.false for one in [o for o in real if not o.lesions] or real], axis=0)
    quiet = false <= max(_MOST_FALSE_CANDIDATES, false.min())
    sensitivity = np.sum([one.hit for one in (*real, *planted)], axis=0) / lesions
    best = sensitivity[quiet].max()
    good = quiet & (sensitivity >= best - np.sqrt(best * (1 - best) / lesions))
    points = [OperatingPoint(k + 1, STEPS[row]) for row, k in np.argwhere(good).tolist()]
    return min(points, key=lambda point: abs(point.k - majority(members)) + 2 * abs(point.step))
