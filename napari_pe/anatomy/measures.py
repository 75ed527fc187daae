"""What the arterial tree says of a lesion and of the study. Places are (point, 3) in mm."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pe.anatomy.maps import ARTERY, CELL_MM, Anatomy
from napari_pe.anatomy.tree import ArterialTree, Level, Points

Side = Literal["right", "left", "both"]

_ARTERY_REACH_MM = 4.0
_IN_ARTERY_SHARE = 0.3
_OTHER_SIDE_SHARE = 0.1
_MOST_POINTS = 4000


@dataclass(frozen=True)
class Location:
    """`level` is that of the most proximal artery that a lesion reaches, or None outside them."""

    side: Side
    level: Level | None
    in_artery: bool


@dataclass(frozen=True)
class Trunk:
    """The pulmonary trunk's width in the axial plane, and the two ends of that measurement."""

    diameter_mm: float
    ends: Points


def locate(anatomy: Anatomy, places: Points) -> Location | None:
    """Return where a lesion with voxels at `places` lies, or None if no arteries were found."""
    return locate_in(anatomy.tree, places) if anatomy.tree else None


def locate_in(tree: ArterialTree, places: Points) -> Location:
    """Return where a lesion with voxels at `places` lies in a tree."""
    places = places[:: len(places) // _MOST_POINTS + 1]
    left = tree.on_left[tree.nearest(places)].mean()
    side: Side = "left" if left > 0.5 else "right"
    if min(left, 1 - left) >= _OTHER_SIDE_SHARE:
        side = "both"
    if (tree.distance(places) <= _ARTERY_REACH_MM).mean() < _IN_ARTERY_SHARE:
        return Location(side, None, in_artery=False)
    reached = np.flatnonzero(_touched(tree, places))
    most_proximal = tree.branches[tree.branch_of[reached[tree.share[reached].argmax()]]]
    return Location(side, most_proximal.level, in_artery=True)


def artery_width(tree: ArterialTree, place: Points) -> float | None:
    """Return the width in mm of the artery at one place, or None if there is none near it."""
    if tree.distance(place[None])[0] > _ARTERY_REACH_MM:
        return None
    return float(2 * tree.radius[tree.nearest(place[None])[0]])


def share_beyond(anatomy: Anatomy, places: Points) -> float | None:
    """Return the share of the arterial tree, by the lung that it supplies, at or beyond clot.

    It says how much lung is at risk, whether or not the clots block their arteries.
    """
    if (tree := anatomy.tree) is None:
        return None
    if not len(places):
        return 0.0
    touched = _touched(tree, places[:: len(places) // (10 * _MOST_POINTS) + 1])
    return float(tree.own_share[touched[tree.nearest_upstream(touched)]].sum())


def measure_trunk(anatomy: Anatomy) -> Trunk | None:
    """Measure across the trunk's axial section, a little before the fork, as radiologists do."""
    if (tree := anatomy.tree) is None or len(course := tree.points[tree.trunk]) < 6:
        return None
    widths = []
    along = np.arange(-40, 40.1, 0.25)
    heading = course[-1, 1:] - course[0, 1:]
    across = np.r_[0, heading[1], -heading[0]] / (np.linalg.norm(heading) + 1e-9)
    for centre in course[len(course) // 5 : 1 + 3 * len(course) // 5]:
        line = centre + along[:, None] * across
        cells = ((line - anatomy.grid.origin) / CELL_MM).T
        inside = ndimage.map_coordinates(anatomy.maps[ARTERY - 1], cells, float, order=1) > 127.5
        runs = ndimage.label(inside)[0]
        if own := runs[len(runs) // 2]:
            ends = line[runs == own][[0, -1]]
            widths.append(Trunk(float(np.linalg.norm(ends[1] - ends[0])), ends))
    return sorted(widths, key=lambda one: one.diameter_mm)[len(widths) // 2] if widths else None


def _touched(tree: ArterialTree, places: Points) -> NDArray[np.bool_]:
    """Say which nodes have some of a lesion in the lumen around them."""
    touched = np.zeros(len(tree.points), bool)
    touched[tree.nearest(places[tree.distance(places) <= _ARTERY_REACH_MM])] = True
    return touched
