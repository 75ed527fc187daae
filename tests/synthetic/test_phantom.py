from pathlib import Path

import numpy as np
from scipy import ndimage

from napari_pe import make_phantom, read_mask, read_scan
from napari_pe.imaging.thorax import find_thorax
from napari_pe.synthetic.phantom import LEVELS

SAMPLE_DATA = Path(__file__).parents[2] / "sample_data"


def test_the_seed_decides_the_phantom(coarse):
    spacing = coarse.scan.geometry.spacing
    assert make_phantom(11, spacing=spacing).scan.identity == coarse.scan.identity
    assert not np.array_equal(make_phantom(12, spacing=spacing).truth, coarse.truth)


def test_each_level_has_clots_that_are_filling_defects(sample):
    hu, sizes = sample.scan.hu, []
    for level in range(1, len(LEVELS) + 1):
        box = ndimage.find_objects((sample.levels == level).view(np.uint8))[0]
        clot = sample.levels[box] == level
        rim = ndimage.binary_dilation(clot) & ~clot
        assert 20 < np.median(hu[box][clot]) < 130
        assert np.percentile(hu[box][rim], 75) > 250
        sizes.append(clot.sum() / ndimage.label(clot, np.ones((3, 3, 3)))[1])
    assert sizes == sorted(sizes, reverse=True)


def test_the_descending_aorta_is_on_the_patients_left(sample):
    grid = sample.scan.geometry
    left, right = (
        sample.scan.hu[tuple(np.rint((np.array(at) - grid.origin) / grid.spacing).astype(int))]
        for at in ((-40, 42, 28), (-40, 42, -28))
    )
    assert left > 140 > right


def test_the_small_copy_is_the_sample_and_says_that_it_is_synthetic():
    scan = read_scan(SAMPLE_DATA / "phantom.nii.gz")
    again = make_phantom(0, spacing=scan.geometry.spacing)
    assert scan.synthetic
    assert scan.resembles(again.scan.fingerprint)
    assert (read_mask(SAMPLE_DATA / "phantom-truth.nii.gz", scan) != again.truth).sum() < 5


def test_the_search_covers_a_lung_that_holds_no_air(sample):
    hu, spacing = sample.scan.hu, sample.scan.geometry.spacing
    whole = find_thorax(hu, spacing).box
    assert sample.truth[whole].sum() == sample.truth.sum()
    assert hu[whole].size < 0.7 * hu.size
    filled = hu.copy()
    left = filled[:, whole[1], hu.shape[2] // 2 : whole[2].stop]
    left[left < 30] = 30
    assert abs(find_thorax(filled, spacing).box[2].stop - whole[2].stop) < 10


def test_lungs_are_found_in_a_tight_field_of_view_and_not_in_a_solid_body(sample):
    tight = sample.scan.hu[:, 35:285, 85:340]
    box = find_thorax(tight, sample.scan.geometry.spacing).box
    assert (box[2].start, box[2].stop) == (0, tight.shape[2])
    assert find_thorax(np.maximum(tight, 0), sample.scan.geometry.spacing) is None
