"""Which overlays the session has, what they hold and how they look."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pe.consensus.mask import Mask
from napari_pe.review.lesions import LABELS
from napari_pe.review.pictures import VERDICT_COLOURS
from napari_pe.review.review import Review
from napari_pe.review.study import Study
from napari_pe.session.session import Session
from napari_pe.session.threshold import SHADES, HeatMap
from napari_pe.viewer import colours
from napari_pe.viewer.canvas.lazy import AnatomyLabels, Content, SparseLabels

ANATOMY, VOTE_MAP, FUSED, TRUTH = "Anatomy", "Vote map", "Fused mask", "Ground truth"
REVIEWED, ERRORS, BRUSH, OTHER_READ = "Reviewed mask", "Hit, missed, false", "Brush", "Other read"
PROBABILITY, DISAGREEMENT, PLANTED = "Probability", "Disagreement", "Planted clot"


@dataclass(frozen=True, eq=False)
class OverlayStyle:
    """What an overlay holds, and how it is drawn until the user changes that."""

    content: Callable[[], Content]
    colours: tuple[str, ...]
    """For the labels from 1."""
    opacity: float | None = None
    """Of its fill. None follows the session's `fill`, which is 0 at first."""
    visible: bool = False
    outline: bool = True
    member: bool = False


def overlays_of(session: Session, review: Review) -> dict[str, OverlayStyle]:
    """Describe the overlays that there is data for, by their names, from the bottom up."""
    study, members = review.study, review.study.votes.members
    styles = {
        member: OverlayStyle(
            partial(_member, study, member), (colours.member_colour(i),), member=True
        )
        for i, member in enumerate(members)
        if study.searched[member]
    }
    if (solo := session.view.solo) in styles:  # It looks as it does on its tile.
        styles[solo] = replace(styles[solo], colours=(colours.FUSED,), opacity=0.5)
    if styles:
        voters = len(study.voters)
        scale = tuple(colours.vote_colour(votes + 1, voters) for votes in range(voters))
        styles[FUSED] = OverlayStyle(partial(_fused, study), (colours.FUSED,), visible=True)
        styles[VOTE_MAP] = OverlayStyle(
            partial(_votes, study), scale or (colours.FUSED,), 0.9, outline=False
        )
    if heat := session.threshold.shaded:
        shades, scale = partial(_labelled, heat.voxels, heat.shades), heat_colours(heat.heat_map)
        style = OverlayStyle(shades, scale, 0.6, visible=True, outline=False)
        styles = {heat_layer(heat.heat_map): style} | styles
    if study.anatomy:
        labels = partial(AnatomyLabels, study.anatomy)
        styles = {
            ANATOMY: OverlayStyle(labels, tuple(colours.ANATOMY.values()), 0.35, outline=False)
        } | styles
    if review.record.marks:
        verdicts = tuple(VERDICT_COLOURS[verdict] for verdict in LABELS)
        styles[REVIEWED] = OverlayStyle(
            lambda: _labelled(*review.lesions.labels), verdicts, visible=True
        )
    if session.view.errors_shown and study.failures:
        kinds = tuple(error_colours(session).values())
        styles[ERRORS] = OverlayStyle(
            partial(_errors, study), kinds, None if heat else 0.7, visible=True, outline=bool(heat)
        )
    if study.truth is not None:
        styles[TRUTH] = _outline(study.truth, colours.TRUTH)
    elif planted := session.planting.clot:
        styles[PLANTED] = _outline(planted, colours.TRUTH)
    for number, mask in enumerate(session.masks, 1):
        styles[f"Mask {number}"] = _outline(mask.voxels, colours.MASK)
    if other := session.comparison.other:
        styles[OTHER_READ] = _outline(other.clot, colours.OTHER_READ)
    if session.tools.brush is not None:
        nothing = Mask.empty(study.scan.geometry.shape)
        styles[BRUSH] = OverlayStyle(
            lambda: _labelled(session.tools.brush or nothing), (colours.BRUSH,), 0.35, visible=True
        )
    return styles


def error_colours(session: Session) -> dict[str, str]:
    """Return the colours that hit, missed and false have just now."""
    return colours.ERRORS_ON_HEAT if session.threshold.shaded else colours.ERRORS


def heat_layer(heat_map: HeatMap) -> str:
    """Return the name of the overlay that shows a heat map."""
    return DISAGREEMENT if heat_map.figure == "spread" else PROBABILITY


@cache
def heat_colours(heat_map: HeatMap) -> tuple[str, ...]:
    """Return the colour of each of a heat map's shades. None is so dark that it looks like clot."""
    name = "viridis" if heat_map.figure == "spread" else "inferno"
    return tuple(colours.on_colormap(name, share) for share in np.linspace(0.2, 0.95, SHADES))


def _outline(voxels: Mask, colour: str) -> OverlayStyle:
    return OverlayStyle(partial(_labelled, voxels), (colour,), 0, visible=True)


def _labelled(voxels: Mask, labels: NDArray[Any] | None = None) -> Content:
    labels = np.ones(len(voxels), np.uint8) if labels is None else labels
    return SparseLabels(voxels, labels.__getitem__)


def _member(study: Study, member: str) -> Content:
    votes = study.votes
    flag = votes.flags([member] if member in votes.members else [])
    return SparseLabels(votes.voxels, lambda run: votes.bits[run] & flag > 0)


def _votes(study: Study) -> Content:
    return _labelled(study.fusion.votes.voxels, study.fusion.counts)


def _fused(study: Study) -> Content:
    fusion, k = study.fusion, study.k
    return SparseLabels(fusion.votes.voxels, lambda run: fusion.levels[run] >= k)


def _errors(study: Study) -> Content:
    failures, shape = study.failures, study.scan.geometry.shape
    return _labelled(*failures.voxels) if failures else _labelled(Mask.empty(shape))
