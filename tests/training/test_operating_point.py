import numpy as np

from napari_pe.consensus.mask import Mask
from napari_pe.consensus.probabilities import STEPS, ProbabilityMap
from napari_pe.consensus.votes import Votes
from napari_pe.training.operating_point import Counts, choose

STEP, K = np.meshgrid(STEPS, range(1, 6), indexing="ij")
NONE = np.zeros(K.shape)
LARGE_CLOTS = Counts(4, NONE + 4, NONE + 3)


def clot_free(false):
    return Counts(0, NONE, false)


def planted(hit):
    return Counts(400, hit, NONE)


def test_where_nothing_changes_the_choice_is_the_majority_at_the_recipes_thresholds():
    assert choose([LARGE_CLOTS], [], 5) == choose([clot_free(NONE)], [], 5) == (3, 0)


def test_small_clots_pull_k_down_as_far_as_one_false_candidate_a_scan_allows():
    scans = [LARGE_CLOTS, clot_free(np.where(K < 2, 4, 2)), clot_free(NONE)]
    assert choose(scans, [planted(380 - 40 * K)], 5) == (2, 0)


def test_false_candidates_raise_the_threshold_where_no_k_can_clear_them():
    scans = [LARGE_CLOTS, clot_free(np.where(STEP < 2, 9, 0))]
    assert choose(scans, [planted(200 - 20 * STEP)], 5) == (3, 2)


def test_a_gain_that_may_be_chance_does_not_move_the_choice():
    assert choose([LARGE_CLOTS, clot_free(NONE)], [planted(300 - K - STEP / 2)], 5) == (3, 0)


def test_counts_follow_each_members_mask_as_the_threshold_moves():
    logits, truth = np.full((1, 4, 12), -9.0), np.zeros((1, 4, 12), bool)
    logits[0, :, :3], logits[0, :, 8:], truth[0, :, :3] = 1.2, -0.8, True
    one = ProbabilityMap.from_logits(Mask.from_dense(logits), logits.ravel(), 0, 0)
    votes = Votes.from_masks({"a": one.marked()}).with_probabilities({"a": one})
    counts = Counts.of(votes, ["a"], Mask.from_dense(truth), voxel_mm3=8)
    assert counts.hit[:, 0].tolist() == [step <= 2 for step in STEPS]
    assert counts.false[:, 0].tolist() == [step <= -2 for step in STEPS]
