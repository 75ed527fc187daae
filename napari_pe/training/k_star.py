"""Choosing the default K from left-out scans, with the clot-free ones counted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_pe.consensus.fusion import majority
from napari_pe.consensus.metrics import Scores, best_k

_MOST_FALSE_CANDIDATES = 1.0
"""On an average clot-free scan."""


@dataclass(frozen=True)
class Curve:
    """One scan's figures for each K from 1. A clot-free scan's union is all that was marked."""

    has_clot: bool
    hit_ml: NDArray[np.float64]
    union_ml: NDArray[np.float64]
    candidates: NDArray[np.int64]

    @classmethod
    def of(cls, scores: Scores) -> "Curve":
        """Measure one case's vote at every K."""
        ks, ml = range(1, len(scores.fusion.members) + 1), scores.fusion.voxel_mm3 / 1000
        hit, false = np.array([(o.hit, o.false) for o in map(scores.overlap, ks)]).T
        candidates = np.array([scores.fusion.candidates(k) for k in ks])
        return cls(bool(scores.truth), hit * ml, (false + len(scores.truth)) * ml, candidates)


def choose_k(curves: Sequence[Curve], members: int) -> int:
    """Return a K whose IoU is within one standard error of the best.

    Each patient's union takes in the mean false volume of the clot-free scans. Of those Ks it is
    the nearest to the majority. A lower K finds more small emboli, so the lowest that leaves
    clot-free scans with one candidate or fewer takes the majority's place.
    """
    free = [curve for curve in curves if not curve.has_clot]
    false_ml, aim = np.zeros(members), majority(members)
    if free:
        false_ml = np.mean([curve.union_ml for curve in free], axis=0)
        quiet = np.mean([curve.candidates for curve in free], axis=0) <= _MOST_FALSE_CANDIDATES
        aim = int(np.min(1 + np.flatnonzero(quiet), initial=aim))
    ious = [curve.hit_ml / (curve.union_ml + false_ml) for curve in curves if curve.has_clot]
    return best_k(ious, towards=aim) or aim
