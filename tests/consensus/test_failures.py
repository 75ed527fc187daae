"""Missed and false parts of lesions, against distance maps of dense arrays."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from napari_pe.consensus.distances import beyond
from napari_pe.consensus.failures import Failures
from napari_pe.consensus.fusion import Fusion
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.metrics import Scores
from napari_pe.consensus.votes import Votes

CUBE = np.ones((3, 3, 3), bool)
SPACINGS = st.sampled_from([(1.0, 1.0, 1.0), (1.25, 0.7, 0.7), (3.0, 0.8, 0.9), (5.0, 2.0, 2.0)])


def hunt(mask, truth, spacing):
    votes = Votes.from_masks({"m": Mask.from_dense(mask)})
    fusion = Fusion(votes, voxel_mm3=math.prod(spacing), speck_mm3=0)
    return Failures(Scores(fusion, Mask.from_dense(truth)), 1, spacing).lesions


def distance_to(dense, spacing):
    if not dense.any():
        return np.full(dense.shape, np.inf)
    return ndimage.distance_transform_edt(~dense, spacing) - 1e-6


@st.composite
def boxes(draw):
    """A few boxes in a small volume, which may touch each other and its faces."""
    dense, rng = np.zeros((14, 26, 22), bool), np.random.default_rng(draw(st.integers(0, 2**16)))
    for _ in range(draw(st.integers(0, 6))):
        low = rng.integers(0, dense.shape)
        dense[tuple(map(slice, low, low + rng.integers(1, 14, 3)))] = True
    return dense


@given(boxes(), boxes(), SPACINGS, st.sampled_from([0.5, 2.0, 4.0, 6.3]))
def test_what_lies_beyond_a_distance_is_what_a_distance_map_gives(own, other, spacing, mm):
    far = beyond(Mask.from_dense(own), Mask.from_dense(other), spacing, mm)
    assert np.array_equal(far, own & (distance_to(other, spacing) > mm))


@pytest.mark.parametrize("kind", ["missed", "false"])
def test_with_one_end_of_a_long_clot_covered_the_hunt_finds_the_other_end(kind):
    """The covered end is far wider, and the outlines differ there by a rim of 3 mm."""
    long, end = np.zeros((2, 30, 30, 90), bool)
    long[3:27, 3:27, 5:25] = long[13:17, 13:17, 5:85] = True
    end[6:24, 6:24, 5:25] = True
    long &= (distance_to(end, 1) <= 3) | (np.arange(90) >= 25)
    (found,) = hunt(*((end, long) if kind == "missed" else (long, end)), (1.0, 1.0, 1.0))
    assert (found.kind, found.part) == (kind, True)
    assert found.covered == pytest.approx(end.sum() / long.sum())
    assert found.volume_mm3 == 4 * 4 * 58
    assert 50 <= found.centre[2] <= 62
    assert long[found.centre]


def test_each_uncovered_end_is_a_part_of_its_own_though_a_rim_joins_them():
    truth, mask = np.zeros((2, 16, 16, 80), bool)
    mask[5:11, 5:11, 20:50] = True
    truth[7:9, 7:9, 5:75] = True
    truth |= distance_to(mask, 1) <= 3
    first, second = hunt(mask, truth, (1.0, 1.0, 1.0))
    assert first.centre[2] < 16
    assert second.centre[2] > 54


@given(boxes(), SPACINGS, st.booleans())
def test_outlines_that_differ_by_a_rim_have_no_failed_part(dense, spacing, too_wide):
    wide = ndimage.binary_dilation(dense, CUBE) | (distance_to(dense, spacing) <= 4)
    found = hunt(*((wide, dense) if too_wide else (dense, wide)), spacing)
    assert not [one for one in found if one.part]


@given(boxes(), boxes(), boxes(), SPACINGS)
def test_every_failure_is_listed_once_and_centred_on_what_failed(shared, extra, lost, spacing):
    mask, truth = shared | extra, shared | lost
    found, rim = hunt(mask, truth, spacing), max(4, math.hypot(*spacing))
    for kind, own, other in (("missed", truth, mask), ("false", mask, truth)):
        (lesions, _), apart = ndimage.label(own, CUBE), distance_to(other, spacing)
        times = np.zeros(own.shape, int)
        for one in (one for one in found if one.kind == kind):
            dense, whole = np.asarray(one.voxels), lesions == lesions[one.centre]
            times += dense
            assert dense[one.centre]
            assert not other[one.centre]
            assert one.covered == pytest.approx(other[whole].mean())
            assert one.part == (one.covered >= 0.1 if kind == "missed" else one.covered > 0)
            if one.part:
                assert apart[one.centre] > rim
                assert (whole & (apart > 2))[dense].all()
            else:
                assert np.array_equal(dense, whole)
        assert times.max() <= 1
        unlisted, _ = ndimage.label(own & (apart > rim) & (times == 0), CUBE)
        assert (np.bincount(unlisted.ravel())[1:] * math.prod(spacing) <= 10).all()
    ranks = [(one.kind != "missed", one.volume_mm3) for one in found]
    assert ranks == sorted(ranks)
