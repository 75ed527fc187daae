import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_pe import make_phantom
from napari_pe.anatomy.maps import Anatomy
from napari_pe.anatomy.tree import ArterialTree

CELL_MM = 1.5


def distance_to(start, end, places):
    along = ((places - start) @ (end - start) / ((end - start) ** 2).sum()).clip(0, 1)
    return np.linalg.norm(places - start - along[..., None] * (end - start), axis=-1)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.floats(8, 13), st.floats(3, 6), st.floats(-15, 15), st.floats(0, 1.5))
def test_a_forked_tube_has_three_branches_along_its_axes_and_none_in_its_wall(wide, thin, lift, by):
    valve, fork = np.array([20, 18, 75]) + by, np.array([45, 65, 75]) + by
    tubes = [(valve, fork, wide), *((fork, np.add(fork, (lift, 20, x)), thin) for x in (-62, 62))]
    places = np.moveaxis(np.mgrid[:50, :66, :102], 0, -1) * CELL_MM
    artery = np.any([distance_to(a, b, places) < radius for a, b, radius in tubes], axis=0)
    tree = ArterialTree(artery, places[..., 1] > 70, CELL_MM, np.zeros(3))
    assert [branch.parent for branch in tree.branches] == [None, 0, 0]
    assert sorted(round(branch.share, 1) for branch in tree.branches) == [0.5, 0.5, 1]
    for branch in tree.branches:
        middle = len(branch.radius) // 2
        apart = [distance_to(a, b, branch.centreline[middle]) for a, b, _ in tubes]
        assert min(apart) < 0.4 * tubes[np.argmin(apart)][2]
        assert branch.radius[middle] == pytest.approx(tubes[np.argmin(apart)][2], abs=1.6)
    at_the_wall = (valve + fork) / 2 + (0, 0, wide - 0.5)
    assert tree.branch_of[tree.nearest(at_the_wall[None])] == 0


def test_a_generated_trees_branches_join_up_and_lie_on_its_own_arteries():
    phantom = make_phantom(3, spacing=(1.5, 1.5, 1.5))
    tree = Anatomy.from_labels(phantom.anatomy, phantom.scan.hu, (1.5, 1.5, 1.5)).tree
    for number, branch in enumerate(tree.branches[1:], 1):
        parent = tree.branches[branch.parent]
        assert branch.parent < number
        assert branch.share <= parent.share + 1e-9
        assert np.linalg.norm(branch.centreline[0] - parent.centreline[-1]) < 2 * CELL_MM
    places = tree.points + phantom.scan.geometry.origin
    outside = [distance_to(one.start, one.end, places) - one.radius for one in phantom.arteries]
    assert np.mean(np.min(outside, axis=0) < 0.5) > 0.9
