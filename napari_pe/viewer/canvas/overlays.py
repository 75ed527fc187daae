"""Which overlays a review has, what they hold and how they look."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pe.consensus.mask import Mask
from napari_pe.review.lesions import LABELS
from napari_pe.review.pictures import VERDICT_COLOURS
from napari_pe.review.review import Review
from napari_pe.review.study import Study
from napari_pe.viewer import colours
from napari_pe.viewer.canvas.lazy import Content

VOTE_MAP, FUSED, TRUTH = "Vote map", "Fused mask", "Ground truth"
REVIEWED, ERRORS, BRUSH = "Reviewed mask", "Hit, missed, false", "Brush"


@dataclass(frozen=True)
class OverlayStyle:
    content: Callable[[], Content]
    colours: tuple[str, ...]
    """For the labels from 1."""
    opacity: float
    visible: bool = False
    outline: bool = False


def overlays_of(review: Review, *, errors: bool) -> dict[str, OverlayStyle]:
    """Describe the overlays that there is data for, from the bottom up."""
    study, members = review.study, review.study.votes.members
    looks = {
        member: OverlayStyle(
            partial(_member, study, member), (colours.member_colour(i, len(members)),), 0.5
        )
        for i, member in enumerate(members)
        if study.searched[member]
    }
    if looks:
        voters = len(study.voters)
        scale = tuple(colours.vote_colour(votes + 1, voters) for votes in range(voters))
        looks[FUSED] = OverlayStyle(partial(_fused, study), (colours.FUSED,), 0.45, visible=True)
        looks[VOTE_MAP] = OverlayStyle(partial(_votes, study), scale or (colours.FUSED,), 0.9)
    if review.record.marks:
        verdicts = tuple(VERDICT_COLOURS[verdict] for verdict in LABELS)
        looks[REVIEWED] = OverlayStyle(
            lambda: labelled(*review.lesions.labels), verdicts, 0.45, visible=True
        )
    if errors and study.failures:
        looks[ERRORS] = OverlayStyle(
            partial(_errors, study), tuple(colours.ERRORS.values()), 0.7, visible=True
        )
    if study.truth is not None:
        looks[TRUTH] = OverlayStyle(
            partial(_truth, study), (colours.TRUTH,), 1, visible=True, outline=True
        )
    return looks


def labelled(voxels: Mask, labels: NDArray[Any] | None = None) -> Content:
    return voxels, (np.ones(len(voxels), np.uint8) if labels is None else labels).__getitem__


def _member(study: Study, member: str) -> Content:
    votes = study.votes
    flag = votes.flags([member] if member in votes.members else [])
    return votes.voxels, lambda run: votes.bits[run] & flag > 0


def _votes(study: Study) -> Content:
    return labelled(study.fusion.votes.voxels, study.fusion.counts)


def _fused(study: Study) -> Content:
    fusion, k = study.fusion, study.k
    return fusion.votes.voxels, lambda run: fusion.levels[run] >= k


def _truth(study: Study) -> Content:
    return labelled(study.truth or Mask.empty(study.scan.geometry.shape))


def _errors(study: Study) -> Content:
    failures = study.failures
    return (
        labelled(*failures.voxels) if failures else labelled(Mask.empty(study.scan.geometry.shape))
    )
