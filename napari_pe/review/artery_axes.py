"""The course of the artery at a lesion, by which it is viewed along and across."""

from dataclasses import dataclass

import numpy as np

from napari_pe.anatomy.maps import Anatomy
from napari_pe.anatomy.tree import ArterialTree, Points
from napari_pe.consensus.lesion import Lesion
from napari_pe.imaging.geometry import Triple

_NEAR_MM = 8.0
"""A lymph node lies against its artery, which is the one to look along."""
_LUMEN_MM = 2.0
"""A place this near a cell of artery is in its lumen."""
_SHORTEST_STRETCH_MM = 6.0
_CAST_MM, _CAST_RATIO = 20.0, 2.0
"""A clot in the lumen that is this long, and so many times as long as wide, runs with its artery.
At a fork, where several centrelines meet, it alone says which to follow."""


@dataclass(frozen=True, eq=False)
class ArteryAxes:
    """Unit vectors (z, y, x): `along` the artery, and `outward` from its middle to the lesion.

    `radius_mm` is None where no artery is near, and `along` is then the lesion's own long axis.
    """

    along: Points
    outward: Points
    radius_mm: float | None


def artery_axes(lesion: Lesion, spacing: Triple, anatomy: Anatomy | None) -> ArteryAxes:
    """Return the axes of the artery that holds a lesion's centre, or lies beside it."""
    centre, tree = np.multiply(lesion.centre, spacing), anatomy.tree if anatomy else None
    own_axis, is_cast = _long_axis(lesion.points * spacing - centre)
    if tree and (apart := tree.distance(centre[None])[0]) <= _NEAR_MM:
        node = int(tree.nearest(centre[None])[0])
        along = own_axis if is_cast and apart <= _LUMEN_MM else _course(tree, node)
        if along.any():
            return _axes(along, centre - tree.points[node], float(tree.radius[node]))
    return _axes(own_axis, np.zeros(3), None)


def _long_axis(offsets: Points) -> tuple[Points, bool]:
    """Return a lesion's direction around its centre, and whether it is long and thin there."""
    near = offsets[np.linalg.norm(offsets, axis=1) <= 2 * _NEAR_MM]
    near = near - near.mean(axis=0)
    spread, ways = np.linalg.eigh(near.T @ near)
    long = np.ptp(near @ ways[:, -1]) >= _CAST_MM
    return ways[:, -1], bool(long and spread[-1] >= _CAST_RATIO**2 * spread[-2])


def _course(tree: ArterialTree, node: int) -> Points:
    """Return the vector between the centreline's points a little upstream and downstream."""
    reach, up, down = max(_SHORTEST_STRETCH_MM, 1.5 * tree.radius[node]), node, node
    while up and np.linalg.norm(tree.points[up] - tree.points[node]) < reach:
        up = tree.parent[up]
    while down in tree.children and np.linalg.norm(tree.points[down] - tree.points[node]) < reach:
        down = tree.children[down][0]
    return np.asarray(tree.points[down] - tree.points[up])


def _axes(along: Points, outward: Points, radius_mm: float | None) -> ArteryAxes:
    along = along / np.linalg.norm(along)
    outward = outward - (outward @ along) * along
    if np.linalg.norm(outward) < 1:  # The lesion is in the middle, so any side will do.
        outward = np.eye(3)[2 if abs(along[2]) < 0.7 else 1]
        outward = outward - (outward @ along) * along
    return ArteryAxes(along, outward / np.linalg.norm(outward), radius_mm)
