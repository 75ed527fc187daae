"""Fusion and metrics against brute force on dense arrays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from napari_pe.base.errors import InputError
from napari_pe.consensus.fusion import Fusion, majority, rescale_k
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.metrics import Detection, Scores, best_k
from napari_pe.consensus.votes import Votes

CUBE = np.ones((3, 3, 3))


@st.composite
def volumes(draw, fewest=2):
    """Between `fewest` and eleven random masks of one shape, from empty to full."""
    shape = draw(st.tuples(*[st.integers(1, 7)] * 3))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    fills = st.lists(st.sampled_from([0, 0.03, 0.1, 0.3, 0.6, 1]), min_size=fewest, max_size=11)
    return [rng.random(shape) < fill for fill in draw(fills)]


def votes_of(masks):
    return Votes.from_masks({f"m{i}": Mask.from_dense(mask) for i, mask in enumerate(masks)})


def brute_fuse(masks, k, voxel_mm3=100):
    labels, count = ndimage.label(np.sum(masks, axis=0) >= k, CUBE)
    kept = [i for i in range(1, count + 1) if (labels == i).sum() * voxel_mm3 > 10]
    return np.isin(labels, kept), len(kept)


def ratio(part, whole):
    return pytest.approx(part / whole) if whole else None


@given(volumes(fewest=1))
def test_components_are_the_26_connected_ones(masks):
    labels, count = ndimage.label(masks[0], CUBE)
    ours = Mask.from_dense(masks[0]).components()
    assert len(set(zip(ours, labels[masks[0]], strict=True))) == len(set(ours)) == count


@given(volumes(), st.sampled_from([1.0, 2.5, 5.0, 10.0, 11.0]), st.data())
def test_any_subset_fuses_as_at_least_k_less_specks(masks, voxel_mm3, data):
    chosen = sorted(data.draw(st.sets(st.integers(0, len(masks) - 1), min_size=1)))
    voting = [masks[i] for i in chosen]
    fusion = Fusion(votes_of(masks), [f"m{i}" for i in chosen], voxel_mm3=voxel_mm3)
    assert np.array_equal(fusion.vote_map(), np.sum(voting, axis=0))
    for k in range(1, len(chosen) + 1):
        expected, lesions = brute_fuse(voting, k, voxel_mm3)
        assert np.array_equal(fusion.fuse(k), expected)
        assert fusion.candidates(k) == lesions
        assert fusion.volume_ml(k) == pytest.approx(expected.sum() * voxel_mm3 / 1000)
        for i, mask in enumerate(masks):
            dice = ratio(2 * (mask & expected).sum(), mask.sum() + expected.sum())
            assert fusion.agreement(f"m{i}", k) == dice


@given(volumes(), st.sampled_from([3.0, 100.0]))
def test_rates_and_lesion_counts_equal_brute_force(volumes, voxel_mm3):
    truth, *masks = volumes
    scores = Scores(Fusion(votes_of(masks), voxel_mm3=voxel_mm3), Mask.from_dense(truth))
    true, true_count = ndimage.label(truth, CUBE)
    for k in range(1, len(masks) + 1):
        fused, count = brute_fuse(masks, k, voxel_mm3)
        for z in (None, *range(len(truth))):
            a, b = (fused, truth) if z is None else (fused[z], truth[z])
            overlap = scores.overlap(k, z)
            assert overlap.dice == ratio(2 * (a & b).sum(), a.sum() + b.sum())
            assert overlap.iou == ratio((a & b).sum(), (a | b).sum())
            assert overlap.fnr == ratio((~a & b).sum(), b.sum())
            assert overlap.fpr == ratio((a & ~b).sum(), (~b).sum())
        pairs = [(a, b) for a, b in zip(fused, truth, strict=True) if b.any()]
        dice = [2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs]
        assert scores.clot_slice_dice(k) == ratio(sum(dice), len(dice))
        found = ndimage.label(fused, CUBE)[0]
        assert scores.detection(k) == Detection(
            true_lesions=true_count,
            hit_lesions=sum(fused[true == i + 1].mean() >= 0.1 for i in range(true_count)),
            false_lesions=sum(not truth[found == i + 1].any() for i in range(count)),
        )


@given(volumes(), st.randoms())
def test_votes_do_not_depend_on_the_order_or_repetition_of_marks(masks, random):
    whole = votes_of(masks)
    pieces = [
        (name, mask.where(mask.slice_numbers() == z))
        for name in whole.members
        for mask in [whole.of(name)]
        for z in range(mask.shape[0])
    ] * 2
    random.shuffle(pieces)
    half = len(pieces) // 2
    votes = Votes.empty(whole.members, whole.voxels.shape).adding(pieces[:half])
    votes = votes.adding(pieces[half:])
    for name, mask in zip(whole.members, masks, strict=True):
        assert np.array_equal(votes.of(name), mask)


@given(masks=volumes())
def test_votes_survive_saving(tmp_path_factory, masks):
    path = tmp_path_factory.getbasetemp() / "votes.npz"
    votes_of(masks).save(path)
    loaded = Votes.load(path)
    for i, mask in enumerate(masks):
        assert np.array_equal(loaded.of(f"m{i}"), mask)


def test_the_papers_k_star_overlooks_false_alarms_on_clot_free_slices():
    truth = np.zeros((3, 4, 4), bool)
    truth[0, :2] = True
    noisy, shy = truth.copy(), truth.copy()
    noisy[2] = True
    shy[0, 0] = False
    fusion = Fusion(votes_of([noisy, truth, shy]), voxel_mm3=100)
    assert best_k([Scores(fusion, Mask.from_dense(truth)).iou_by_k()]) == 1
    assert best_k([Scores(fusion, Mask.from_dense(truth & False)).iou_by_k()]) is None


def test_majority_is_more_than_half():
    assert [majority(m) for m in (1, 2, 3, 9, 10)] == [1, 2, 2, 5, 6]


def test_k_keeps_its_share_among_fewer_voters():
    assert [rescale_k(4, 10, voters) for voters in (10, 9, 5, 1, 0)] == [4, 4, 2, 1, 1]


@pytest.mark.parametrize("k", [0, 3])
def test_k_outside_the_voters_is_refused(k):
    with pytest.raises(InputError, match="from 1 to 2"):
        Fusion(votes_of([np.ones((1, 1, 1))] * 2), voxel_mm3=1).fuse(k)


def test_k_leaves_the_majority_only_as_far_as_the_patients_agree():
    curves = [np.array([0.50, 0.46, 0.44, 0.1]), np.array([0.70, 0.68, 0.64, 0.1])]
    assert (best_k(curves), best_k(curves, towards=3)) == (1, 3)
    assert best_k(curves * 4, towards=3) == 2
    assert best_k(curves * 50, towards=3) == 1
