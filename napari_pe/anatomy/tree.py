"""The pulmonary arteries as a tree of branches, each of which knows how much lung it supplies."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from napari_pe.anatomy.centrelines import Nodes, Points, trace_centrelines
from napari_pe.imaging.nearest import PointIndex

__all__ = ["ArterialTree", "Branch", "Level", "Nodes", "Points"]

Level = Literal["central", "lobar", "segmental", "subsegmental"]

_LEAST_SHARES: dict[Level, float] = {
    "central": 0.35,
    "lobar": 0.088,
    "segmental": 0.022,
    "subsegmental": 0,
}
"""Of both lungs. A main artery supplies a half, one of 5 lobes a fifth, one of 19 segments a
twentieth; each limit lies where the level's smallest arteries give way to the next's largest."""
_TRUNK_SHARE = 0.75
"""Neither lung is this much of both, so an artery that supplies more lies before the fork."""
_LUNG_SAMPLE_CELLS = 4
_RADIUS_CLASSES_MM = (1.5, 2.5, 4, 6, 9)


@dataclass(frozen=True, eq=False)
class Branch:
    """One stretch of artery between forks. `centreline` is (point, 3) in mm, with the flow."""

    centreline: Points
    radius: Points
    """In mm, at each point."""
    parent: int | None
    """The number of the branch that it leaves. The first, at the valve, has none."""
    share: float
    """The share of both lungs that is supplied through it."""

    @property
    def level(self) -> Level:
        """How far out in the tree it is, going by the lung that it supplies."""
        return next(level for level, least in _LEAST_SHARES.items() if self.share >= least)


class ArterialTree:
    """The arteries' `branches`, and for quick queries all their centrelines' points as nodes.

    `points`, `radius` and `parent` are as in `Centrelines`, and `branch_of` numbers each node's
    branch. Each part of the lung is supplied by the node that is nearest to it.
    """

    def __init__(
        self, artery: NDArray[np.bool_], lung: NDArray[np.bool_], cell_mm: float, origin: Points
    ):
        lines = trace_centrelines(artery, cell_mm, origin)
        self.points, self.radius, self.parent = lines.points, lines.radius, lines.parent
        self._lumen = PointIndex(np.argwhere(artery) * cell_mm + origin)
        step = _LUNG_SAMPLE_CELLS
        supplied = np.argwhere(lung[::step, ::step, ::step]) * step * cell_mm + origin
        own = np.bincount(PointIndex(self.points).query(supplied)[1], minlength=len(self.points))
        self.own_share: Points = own / max(1, own.sum())
        self.share: Points = self.sum_downstream(self.own_share)
        """The share of both lungs that each node and those beyond it supply."""
        begins = np.bincount(self.parent[1:], minlength=len(self.parent))[self.parent] > 1
        begins[0] = True
        self.branch_of: Nodes = (begins.cumsum() - 1)[self.nearest_upstream(begins)]

    @cached_property
    def branches(self) -> list[Branch]:
        """A parent comes before its children."""
        order = np.argsort(self.branch_of, kind="stable")
        return [
            Branch(
                self.points[nodes],
                self.radius[nodes],
                int(self.branch_of[self.parent[nodes[0]]]) if nodes[0] else None,
                float(self.share[nodes[0]]),
            )
            for nodes in np.split(order, np.flatnonzero(np.diff(self.branch_of[order])) + 1)
        ]

    def distance(self, places: Points) -> Points:
        """Return the mm from each place to the nearest cell of artery."""
        return self._lumen.query(places)[0]

    def nearest(self, places: Points) -> Nodes:
        """Return the node whose lumen each place is deepest in, or else nearest to."""
        found = [(nodes, *index.query(places)) for nodes, index in self._by_radius]
        candidates = np.array([nodes[at] for nodes, _, at in found])
        outside = np.array([apart for _, apart, _ in found]) - self.radius[candidates]
        return np.asarray(candidates[outside.argmin(axis=0), np.arange(len(places))])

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
        # A twig of the trunk goes by the fork, and a main artery by the valve.
        divide = np.where(self.share > 0.02, self.points[0, 2], self.points[self.trunk[-1], 2])
        return np.asarray((middle > divide)[branch])

    @cached_property
    def children(self) -> dict[int, list[int]]:
        """The next nodes downstream of each that has any. The one with most lung is first."""
        found: dict[int, list[int]] = {}
        for node in (1 + np.argsort(-self.share[1:], kind="stable")).tolist():
            found.setdefault(int(self.parent[node]), []).append(node)
        return found

    @cached_property
    def _by_radius(self) -> list[tuple[Nodes, PointIndex]]:
        """Among nodes of about one radius, the nearest centre also has the nearest wall."""
        classes = np.digitize(self.radius, _RADIUS_CLASSES_MM)
        groups = (np.flatnonzero(classes == one) for one in np.unique(classes))
        return [(nodes, PointIndex(self.points[nodes])) for nodes in groups]
