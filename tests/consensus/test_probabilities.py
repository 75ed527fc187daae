"""Kept probabilities, and the masks that they give at other thresholds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.special import expit

from napari_pe.base.errors import InputError
from napari_pe.consensus.heat import Heat
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.probabilities import (
    FILE_BYTES,
    STEPS,
    ProbabilityMap,
    highest_probability,
    load_probabilities,
    save_probabilities,
)
from napari_pe.consensus.votes import Votes

SHAPE = (6, 9, 10)


def random_logits(seed, shape=SHAPE):
    """Half of them lie exactly on a quarter, where the bins' edges and most thresholds are."""
    random = np.random.default_rng(seed)
    logits = random.normal(-6, 4, shape).astype(np.float32)
    return np.where(random.random(shape) < 0.5, np.round(logits * 4) / 4, logits)


def map_of(logits, seed=2.75, extend=-1.0):
    every = Mask.from_dense(np.ones(logits.shape))
    return ProbabilityMap.from_logits(every, logits.ravel(), seed, extend)


@given(st.integers(0, 2**16), st.sampled_from([(2.75, -1.0), (0.0, 0.0), (1.3, -0.7), (9.1, 2)]))
def test_each_step_is_hysteresis_on_the_unbinned_logits(seed, thresholds):
    logits = random_logits(seed)
    kept = map_of(logits, *thresholds)
    for step in STEPS:
        strong, weak = (logits > threshold + step / 2 for threshold in thresholds)
        expected = ndimage.binary_propagation(strong, np.ones((3, 3, 3)), weak)
        assert np.array_equal(kept.marked(step), expected)


def test_a_probability_is_kept_to_within_a_few_hundredths():
    logits = random_logits(0)
    kept, every = map_of(logits), Mask.from_dense(np.ones(SHAPE))
    assert kept.at(every) == pytest.approx(expit(logits).ravel(), abs=0.032)
    assert highest_probability([kept], Mask.from_dense(logits < -4)) == 0
    assert highest_probability([], every) is None


@given(st.integers(0, 2**16), st.sampled_from([0.5, 0.3, 0.9]), st.sampled_from(["f2", "f4", "f8"]))
def test_a_dense_map_gives_its_own_mask_at_step_0(seed, threshold, dtype):
    dense = expit(random_logits(seed) + 6).astype(dtype)
    dense[0, 0, :4] = (
        0,
        1,
        threshold,
        np.nextafter(dense.dtype.type(threshold), dense.dtype.type(1)),
    )
    assert np.array_equal(ProbabilityMap.from_dense(dense, threshold).marked(), dense > threshold)


def test_a_member_without_probabilities_keeps_its_mask_at_every_step():
    kept, fixed = map_of(random_logits(1)), Mask.from_dense(random_logits(2) > 0)
    votes = Votes.from_masks({"Mask": fixed, "Net": kept.marked()})
    votes = votes.with_probabilities({"Net": kept, "Stranger": kept}).among(["Net", "Mask"])
    assert list(votes.probabilities) == ["Net"]
    assert (
        votes.threshold_steps(votes.members, ["Mask"]),
        votes.threshold_steps(["Mask"], ["Mask"]),
    ) == (
        STEPS,
        range(1),
    )
    moved = votes.at_threshold(-4)
    assert np.array_equal(moved.of("Mask"), fixed)
    assert len(moved.of("Net")) == len(kept.marked(-4)) > len(kept.marked())
    assert np.array_equal(moved.at_threshold(0).bits, votes.bits)


def test_members_that_mark_a_lot_give_up_low_steps_and_never_overfill_the_file(tmp_path):
    noise = random_logits(0, (60, 128, 128))
    kept = map_of(noise + 1).fitted(32)
    assert STEPS[0] < kept.lowest <= 0
    assert np.array_equal(kept.marked(kept.lowest), map_of(noise + 1).marked(kept.lowest))
    assert map_of(noise + 9).fitted(32) is None
    save_probabilities(path := tmp_path / "p.npz", {f"Member {i}": kept for i in range(60)})
    assert path.stat().st_size <= FILE_BYTES
    loaded = load_probabilities(path)
    assert 32 <= len(loaded) < 60
    assert loaded["Member 31"].lowest == kept.lowest
    assert np.array_equal(loaded["Member 31"].marked(2), kept.marked(2))


def test_a_damaged_file_is_refused(tmp_path):
    save_probabilities(path := tmp_path / "p.npz", {"Net": map_of(random_logits(0))})
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match="probabilities are missing or damaged"):
        load_probabilities(path)


def test_the_heat_is_the_mean_the_spread_and_the_highest_of_the_members():
    maps, every = [map_of(random_logits(i)) for i in range(3)], Mask.from_dense(np.ones(SHAPE))
    heat, dense = Heat(maps), np.array([one.at(every) for one in maps])
    for name, expected in (("mean", np.mean), ("spread", np.std), ("highest", np.max)):
        painted = heat.voxels.paint(getattr(heat, name)).ravel()
        assert painted == pytest.approx(expected(dense, axis=0), abs=1e-6)
