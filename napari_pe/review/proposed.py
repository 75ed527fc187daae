"""Where a lesion is taken to lie until the reader says otherwise."""

from collections.abc import Callable
from typing import NamedTuple

from napari_pe.anatomy.measures import Side, locate
from napari_pe.anatomy.tree import Level
from napari_pe.consensus.lesion import Lesion
from napari_pe.review.study import Study


class Location(NamedTuple):
    """`in_artery` says whether it lies in the arteries that were found, if any were."""

    side: Side
    level: Level | None = None
    in_artery: bool | None = None


Locator = Callable[[Lesion, Study], Location]

_FORK_LEFT_OF_MIDLINE_MM = 10.0
_SADDLE_REACH_MM = 10.0


def proposed_location(lesion: Lesion, study: Study) -> Location:
    """Return the side and the level that the lesion list starts a lesion with."""
    if study.anatomy and (at := locate(study.anatomy, lesion.points * study.anatomy.grid.spacing)):
        # The artery that is nearest to a mark outside them all may be the other lung's.
        side = at.side if at.in_artery else location_by_midline(lesion, study).side
        return Location(side, at.level, at.in_artery)
    return location_by_midline(lesion, study)


def location_by_midline(lesion: Lesion, study: Study) -> Location:
    """Return the side by the usual place of the pulmonary trunk's fork, and no level.

    Reviews that 0.2.0 signed hold no sides and are read by this rule, so it must not change.
    """
    scan = study.scan
    midline = scan.thorax.midline if scan.thorax else (scan.geometry.shape[2] - 1) / 2
    mm = (lesion.points[:, 2] - midline) * scan.geometry.spacing[2] - _FORK_LEFT_OF_MIDLINE_MM
    if min(-mm.min(), mm.max()) > _SADDLE_REACH_MM:
        return Location("both")
    return Location("left" if mm.mean() > 0 else "right")
