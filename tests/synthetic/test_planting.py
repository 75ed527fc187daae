from typing import get_args

import numpy as np
import pytest
from scipy import ndimage

from napari_pe import InputError, make_phantom
from napari_pe.anatomy.maps import ARTERY, LUNG, VEIN, Anatomy
from napari_pe.consensus.mask import Mask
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
def test_a_planted_clot_is_dark_lies_in_an_artery_and_changes_nothing_else(painted, kind):
    before, labels, anatomy = painted
    planter = Planter(before.copy(), anatomy, np.random.default_rng(1))
    clot = planter.clot(kind).voxels
    own = np.asarray(clot)
    assert len(clot.split()) == 1
    assert np.percentile(planter.hu[own], 50) < np.percentile(before[own], 75) - 50
    assert (labels[own] == ARTERY).mean() > 0.7 > 0.1 > (labels[own] == VEIN).mean()
    changed = Mask.from_dense(np.abs(planter.hu - before) > 60).points()
    assert (changed >= clot.points().min(axis=0) - 12).all()
    assert (changed <= clot.points().max(axis=0) + 12).all()


def test_clots_never_touch_and_look_alikes_leave_the_arteries_open(painted):
    before, labels, anatomy = painted
    planter = Planter(before.copy(), anatomy, np.random.default_rng(2))
    planter.look_alikes(20)
    changed, lumen = np.abs(planter.hu - before) > 60, ndimage.binary_erosion(labels == ARTERY)
    assert changed.sum() > 2000
    assert changed[lumen].sum() < 0.01 * changed.sum()
    clots = [planted.voxels for planted in planter.clots(25)]
    joined = Mask(labels.shape, np.sort(np.concatenate([clot.indices for clot in clots])))
    assert len(joined.split()) == len(clots) > 15
