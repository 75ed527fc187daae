"""Folds, and what their out-of-fold votes say."""

import math
from collections.abc import Sequence

from napari_pe.consensus.fusion import Fusion, majority
from napari_pe.consensus.metrics import Scores, best_k
from napari_pe.consensus.votes import Votes
from napari_pe.segmentation.card import HeldOut
from napari_pe.segmentation.training.pack import Case


def split(cases: Sequence[Case], max_folds: int) -> list[list[Case]]:
    """Deal the patients into folds in order of clot volume, so that each fold gets some clot."""
    ranked = sorted(cases, key=lambda case: -len(case.clot))
    count = min(len(cases), max_folds)
    return [ranked[fold::count] for fold in range(count)]


def validate(votes: Sequence[tuple[Case, Votes]]) -> tuple[int, tuple[HeldOut, ...]]:
    """Return K* and each patient's figures, at the K that the other patients would choose."""
    scores = [_scores(case, cast) for case, cast in votes]
    fallback = majority(len(votes[0][1].members))
    figures = []
    for (case, cast), own in zip(votes, scores, strict=True):
        k = best_k([other for other in scores if other is not own]) or fallback
        figures.append(
            HeldOut(
                patient=case.about.name,
                k=k,
                clot_slice_dice=own.clot_slice_dice(k),
                volume_dice=own.overlap(k).dice if len(case.clot) else None,
                member_dice={m: _scores(case, cast, [m]).clot_slice_dice(1) for m in cast.members},
                **vars(own.detection(k)),
            )
        )
    return best_k(scores) or fallback, tuple(figures)


def _scores(case: Case, votes: Votes, members: list[str] | None = None) -> Scores:
    return Scores(Fusion(votes, members, voxel_mm3=math.prod(case.about.spacing)), case.clot)
