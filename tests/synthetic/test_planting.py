from typing import get_args

import numpy as np
import pytest
from scipy import ndimage

from napari_pe import InputError, make_phantom
from napari_pe.anatomy.maps import ARTERY, LUNG, VEIN, Anatomy
from napari_pe.consensus.mask import Mask
from napari_pe.imaging.nearest import PointIndex
from napari_pe.synthetic.blending import UNSURE, with_planted
from napari_pe.synthetic.emboli import Kind
from napari_pe.synthetic.painted import paint_scan
from napari_pe.synthetic.planting import Planter


@pytest.fixture(scope="module")
def painted():
    """A clot-free scan, painted on a generated tree."""
    phantom = make_phantom(4, spacing=(2, 2, 2))
    hu, labels = paint_scan(phantom.anatomy, (2, 2, 2), np.random.default_rng(4))
    return hu, labels, Anatomy.from_labels(labels, hu, (1, 1, 1))


def test_a_painted_scan_has_contrast_in_its_vessels_and_a_heart_beside_them(painted):
    hu, labels, anatomy = painted
    assert np.median(hu[labels == LUNG]) < -600
    assert min(anatomy.trunk_hu, anatomy.vein_hu) > 100
    assert np.count_nonzero(np.abs(hu[labels == 0] - anatomy.trunk_hu) < 40) > 40_000
    with pytest.raises(InputError, match="needs lungs"):
        paint_scan((labels[::4, ::4, ::4] > 0).view(np.uint8), (2, 2, 2), np.random.default_rng(0))


@pytest.mark.parametrize("kind", get_args(Kind))
@pytest.mark.parametrize("seed", range(3))
def test_a_planted_clots_truth_was_bright_lumen_and_is_now_dark(painted, kind, seed):
    before, labels, anatomy = painted
    clot = Planter(before, anatomy, np.random.default_rng(seed)).clot(kind)
    after, own = with_planted(before, [clot]), np.asarray(clot.voxels)
    assert len(clot.voxels.split()) == 1
    assert np.median(before[own]) > 0.5 * anatomy.trunk_hu
    assert np.percentile(before[own] - after[own], 75) == clot.contrast_hu >= 70
    assert np.median(after[own]) > -60
    assert (labels[own] == ARTERY).mean() > 0.9 > 0.05 > (labels[own] == VEIN).mean()


def test_the_artery_beyond_a_blocking_clot_is_dark_but_is_not_its_truth(painted):
    before, labels, anatomy = painted
    clot = Planter(before, anatomy, np.random.default_rng(0)).clot("blocking", "lobar")
    beyond = clot.changed.where((clot.labels == UNSURE) & (clot.difference < -50))
    assert PointIndex(clot.voxels.points()).query(beyond.points())[0].max() > 8
    assert (labels.reshape(-1)[beyond.indices] == ARTERY).mean() > 0.8


def test_clots_that_are_planted_together_never_touch(painted):
    before, labels, anatomy = painted
    clots = [one.voxels for one in Planter(before, anatomy, np.random.default_rng(2)).clots(25)]
    joined = Mask(labels.shape, np.sort(np.concatenate([clot.indices for clot in clots])))
    assert len(joined.split()) == len(clots) > 10


def test_no_look_alike_has_truth_or_takes_an_arterys_contrast_away(painted):
    before, labels, anatomy = painted
    planter = Planter(before, anatomy, np.random.default_rng(2))
    made = [one for _ in range(60) if (one := planter.look_alike())]
    assert {"node", "plug", "slow bolus", "streaks", "dark vein"} <= {one.kind for one in made}
    lumen = Mask.from_dense(ndimage.binary_erosion(labels == ARTERY))
    for one in made:
        assert not one.voxels
        emptied = one.changed.inside(lumen) & (one.difference < -0.7 * (anatomy.trunk_hu - 50))
        assert emptied.mean() < 0.01, one.kind
