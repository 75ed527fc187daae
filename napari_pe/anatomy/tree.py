"""The pulmonary arteries as a tree, in which every voxel knows how much lung it supplies."""

import itertools
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, dijkstra

from napari_pe.imaging.nearest import PointIndex

Points = NDArray[np.floating[Any]]
Nodes = NDArray[np.int64]

_TRUNK_SHARE = 0.75
"""Neither lung is this much of both, so an artery that supplies more lies before the fork."""
_WIDEST_GAP_MM = 12.0
"""A piece of artery this close to the tree is joined to it: a blocked stretch is often missed."""
_LARGE_PIECE_SHARE = 0.05
_LUNG_SAMPLE_CELLS = 4


class ArterialTree:
    """Each artery voxel is a node, whose `parent` is the next on the way back to the valve.

    The ways are shortest paths that prefer the middle of a vessel, so they merge into centrelines.
    Each part of the lung is supplied by the node that is nearest to it.

    `points` are (node, 3) in mm and `radius` is the mm to the vessel's wall. Nodes are in order of
    their distance from the valve, so node 0 is the root and a parent comes before its children.
    """

    def __init__(
        self, artery: NDArray[np.bool_], lung: NDArray[np.bool_], cell_mm: float, origin: Points
    ):
        padded = np.pad(artery, 1)
        cells = np.argwhere(padded)
        points = (cells - 1) * cell_mm + origin
        starts, ends, wall = _neighbours(padded, cells)
        radius = PointIndex((wall - 1) * cell_mm + origin).query(points)[0] - cell_mm / 2
        starts, ends, main = _bridged(points, starts, ends)
        wide = np.flatnonzero(main & (radius > 0.6 * radius[main].max()))
        # The valve is the trunk's lowest and foremost end.
        root = wide[(points[wide] @ (0.5, 1, 0) - radius[wide]).argmin()]
        cost = np.linalg.norm(points[starts] - points[ends], axis=1)
        cost /= (radius[starts] * radius[ends]) ** 1.5
        # In a vessel as wide as the trunk, the ways to the two lungs can run side by side. So the
        # way to its far end is made cheaper, and both take it.
        far, before = _shortest_paths(starts, ends, cost, root, len(points))
        on_way = np.zeros(len(points), bool)
        node = wide[far[wide].argmax()]
        while node >= 0:
            on_way[node], node = True, before[node]
        cost[on_way[starts] & on_way[ends]] *= 0.6
        far, before = _shortest_paths(starts, ends, cost, root, len(points))
        order = np.argsort(far, kind="stable")[: np.isfinite(far).sum()]
        place = np.zeros(len(points), np.int64)
        place[order] = np.arange(len(order))
        self.points: Points = points[order]
        self.radius: Points = radius[order]
        self.parent: Nodes = np.r_[0, place[before[order[1:]]]]
        self.index = PointIndex(self.points)
        step = _LUNG_SAMPLE_CELLS
        supplied = np.argwhere(lung[::step, ::step, ::step]) * step * cell_mm + origin
        own = np.bincount(self.index.query(supplied)[1], minlength=len(order))
        self.own_share: Points = own / max(1, own.sum())
        self.share: Points = self.sum_downstream(self.own_share)
        """The share of both lungs that each node and those beyond it supply."""

    def sum_downstream(self, values: NDArray[Any]) -> Points:
        """Return, for each node, the sum of `values` over it and all the nodes beyond it."""
        sums, parent = values.tolist(), self.parent.tolist()
        for node in range(len(sums) - 1, 0, -1):
            sums[parent[node]] += sums[node]
        return np.array(sums, float)

    def nearest_upstream(self, chosen: NDArray[np.bool_]) -> Nodes:
        """Return each node's nearest chosen one on the way to the root, or else the root."""
        above = np.where(chosen, np.arange(len(chosen)), self.parent)
        while not np.array_equal(above, higher := above[above]):
            above = higher
        return above

    @cached_property
    def trunk(self) -> Nodes:
        """The centreline from the valve to the fork."""
        return np.append(0, 1 + np.flatnonzero(self.share[1:] > _TRUNK_SHARE))

    @cached_property
    def on_left(self) -> NDArray[np.bool_]:
        """Whether each node belongs to the left pulmonary artery, wherever it lies itself."""
        in_trunk = np.isin(np.arange(len(self.parent)), self.trunk)
        branch = self.nearest_upstream(in_trunk[self.parent])
        middle = self.sum_downstream(self.points[:, 2]) / self.sum_downstream(np.ones(len(branch)))
        # A twig of the trunk's own wall goes by the fork, and a real branch by the valve.
        divide = np.where(self.share > 0.02, self.points[0, 2], self.points[self.trunk[-1], 2])
        return np.asarray((middle > divide)[branch])

    @cached_property
    def children(self) -> dict[int, list[int]]:
        """The centrelines: each node's children that supply any lung, the largest first."""
        found: dict[int, list[int]] = {}
        for node in np.argsort(-self.share, kind="stable")[: np.count_nonzero(self.share)].tolist():
            if node:
                found.setdefault(int(self.parent[node]), []).append(node)
        return found


def _shortest_paths(
    starts: Nodes, ends: Nodes, cost: Points, root: int, count: int
) -> tuple[Points, Nodes]:
    """Return each node's cost from the root, and the node before it, which is negative if none."""
    graph = coo_array((cost, (starts, ends)), shape=(count, count)).tocsr()
    far, before = dijkstra(graph, directed=False, indices=root, return_predecessors=True)
    return far, before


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
