"""A place to plant a clot in, and a searcher that finds it without running a network."""

import numpy as np

from napari_pe.consensus.mask import Mask
from napari_pe.consensus.votes import Votes
from napari_pe.imaging.nearest import PointIndex
from napari_pe.segmentation.search import Progress
from tests.session.rig import Searcher

FINDERS = 7


def in_an_artery(made_up):
    """Return a voxel in the middle of a wide artery, as far as can be from any clot."""
    tree, spacing = made_up.anatomy.tree, made_up.scan.geometry.spacing
    places = tree.points[(tree.radius > 4) & (tree.share > 0.05) & (tree.share < 0.6)]
    apart = PointIndex(made_up.truth.points() * spacing).query(places)[0]
    return tuple(np.rint(places[apart.argmax()] / spacing).astype(int).tolist())


class ChangeFinder(Searcher):
    """The first FINDERS members mark whatever is darker than in the real scan."""

    def __init__(self, made_up):
        super().__init__([])
        self._real = made_up

    def run(self, search, model, members, near=0):
        darker = Mask.from_dense(search._hu < self._real.scan.hu - 100)
        votes = Votes.empty(members, darker.shape).adding((m, darker) for m in members[:FINDERS])
        yield Progress(votes, dict.fromkeys(members, 1.0), 1, None, self._real.anatomy)
