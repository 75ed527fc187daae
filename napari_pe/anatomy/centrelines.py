"""Tracing the centrelines of a mask of arteries, from the valve to the tip of each twig."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial.distance import cdist

from napari_pe.imaging.nearest import PointIndex

Points = NDArray[np.floating[Any]]
Nodes = NDArray[np.int64]

_WIDEST_GAP_MM = 12.0
"""A piece of artery this close to the tree is joined to it: a blocked stretch is often missed."""
_LARGE_PIECE_SHARE = 0.05
_WALL_RADII, _WALL_MM = 1.3, 3.0
"""An artery is seldom round, so a tip this near a centreline is its wall and not a twig."""
_VALVE_RADII = 2.6
"""The trunk ends bluntly, and its corners are no twigs either."""
_NEAR_NODES = 200
_CORE_RADII = 0.6
"""A way that comes this near a centreline joins it, and does not run on beside it."""


@dataclass(frozen=True, eq=False)
class Centrelines:
    """Nodes about a cell apart, with `points` (node, 3) and `radius` in mm.

    Node 0 is at the valve. Every other node comes after its `parent`, the next one upstream.
    """

    points: Points
    radius: Points
    parent: Nodes


def trace_centrelines(artery: NDArray[np.bool_], cell_mm: float, origin: Points) -> Centrelines:
    """Follow the middle of the vessels back from the farthest tip, then from the next, and so on.

    Each way ends where it meets an earlier one, so touching vessels make no loop.
    """
    padded = np.pad(artery, 1)
    cells = np.argwhere(padded)
    points = (cells - 1) * cell_mm + origin
    starts, ends, wall = _neighbours(padded, cells)
    radius = PointIndex((wall - 1) * cell_mm + origin).query(points)[0] - cell_mm / 2
    starts, ends, main = _bridged(points, starts, ends)
    wide = np.flatnonzero(main & (radius > 0.6 * radius[main].max()))
    # The valve is the trunk's lowest and foremost end.
    root = int(wide[(points[wide] @ (0.5, 1, 0) - radius[wide]).argmin()])
    cost = np.linalg.norm(points[starts] - points[ends], axis=1)
    cost /= (radius[starts] * radius[ends]) ** 1.5
    graph = coo_array((cost, (starts, ends)), shape=(len(points),) * 2).tocsr()
    before = dijkstra(graph, directed=False, indices=root, return_predecessors=True)[1]
    before = np.where(before < 0, np.arange(len(before)), before)

    balls, parent = np.c_[points, radius][[root]], [0]
    traced = np.arange(len(points)) == root
    tips = _tips(points, before, starts, ends)
    tips = tips[np.linalg.norm(points[tips] - points[root], axis=1) > _VALVE_RADII * radius[root]]
    while len(tips):
        way = [tips[0]]
        while not traced[way[-1]]:
            way.append(before[way[-1]])
        near = cdist(points[way[-1:]], balls[:, :3])[0].argpartition(
            min(len(balls) - 1, _NEAR_NODES)
        )
        near = near[:_NEAR_NODES]
        apart = cdist(points[way], balls[near, :3])
        in_core = (apart < np.maximum(_CORE_RADII * balls[near, 3], cell_mm)).any(axis=1)
        way = way[: np.r_[in_core[:-1], True].argmax() + 1]
        joint = int(near[apart[len(way) - 1].argmin()])
        traced[way] = True
        new = _evened(np.r_[balls[[joint]], np.c_[points[way], radius[way]][-2::-1]], cell_mm)
        parent += [joint, *range(len(balls), len(balls) + len(new) - 1)][: len(new)]
        balls = np.concatenate([balls, new])
        wall = cdist(points[tips[1:]], new[:, :3]) < _WALL_RADII * new[:, 3] + _WALL_MM
        tips = tips[1:][~wall.any(axis=1)]
    return Centrelines(balls[:, :3], balls[:, 3], np.array(parent))


def _tips(points: Points, before: Nodes, starts: Nodes, ends: Nodes) -> Nodes:
    """Return the cells that lie further from the valve than all that touch them, farthest first."""
    far, above = np.linalg.norm(points - points[before], axis=1), before
    while not np.array_equal(above, higher := above[above]):
        far, above = far + far[above], higher
    tip = far > 0
    tip[np.where(far[starts] < far[ends], starts, ends)] = False
    return np.flatnonzero(tip)[np.argsort(-far[tip], kind="stable")]


def _evened(balls: Points, step_mm: float) -> Points:
    """Smooth a way of (z, y, x, radius) and space it evenly. Its start, the joint, is left out."""
    smooth = ndimage.gaussian_filter1d(balls, 1.3, axis=0, mode="nearest")
    smooth[[0, -1], :3] = balls[[0, -1], :3]
    along = np.r_[0, np.linalg.norm(np.diff(smooth[:, :3], axis=0), axis=1).cumsum()]
    at = np.linspace(0, along[-1], round(along[-1] / step_mm) + 1)[1:]
    return np.column_stack([np.interp(at, along, column) for column in smooth.T])


def _neighbours(artery: NDArray[np.bool_], cells: Nodes) -> tuple[Nodes, Nodes, Nodes]:
    """Return the two ends of each pair of touching cells, and the cells just outside the wall."""
    flat = np.ravel_multi_index(tuple(cells.T), artery.shape)
    numbers = np.full(artery.size, -1, np.int32)
    numbers[flat] = np.arange(len(flat))
    strides = artery.shape[1] * artery.shape[2], artery.shape[2], 1
    moves = np.array(list(itertools.product((-1, 0, 1), repeat=3)))
    others = numbers[flat[:, None] + moves[14:] @ strides]
    starts, which = np.nonzero(others >= 0)
    around = (
        flat[:, None] + np.argwhere(ndimage.generate_binary_structure(3, 1)) @ strides
    ).ravel()
    around -= sum(strides)
    wall = np.unravel_index(np.unique(around[numbers[around] < 0]), artery.shape)
    return starts, others[starts, which].astype(np.int64), np.column_stack(wall)


def _bridged(points: Points, starts: Nodes, ends: Nodes) -> tuple[Nodes, Nodes, NDArray[np.bool_]]:
    """Add an edge from each loose piece to the largest, and say which nodes are the largest's."""
    graph = coo_array((np.ones(len(starts), bool), (starts, ends)), shape=(len(points),) * 2)
    piece = connected_components(graph, directed=False)[1]
    main = piece == np.bincount(piece).argmax()
    loose, joined = np.flatnonzero(~main), np.flatnonzero(main)
    large = np.bincount(piece)[piece[loose]] > _LARGE_PIECE_SHARE * len(joined)
    gap, nearest = PointIndex(points[main]).query(points[loose], within=_WIDEST_GAP_MM)
    # A whole lung's arteries are cut off when a main artery is missed, however long the gap is.
    gap[large], nearest[large] = PointIndex(points[main]).query(points[loose[large]])
    by_gap = np.argsort(gap, kind="stable")[: np.isfinite(gap).sum()]
    closest = by_gap[np.unique(piece[loose[by_gap]], return_index=True)[1]]
    return np.r_[starts, loose[closest]], np.r_[ends, joined[nearest[closest]]], main
