"""Verdicts, edits and their storage, without a window."""

import contextlib
import errno
import json
import os

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from napari_pe import InputError
from napari_pe.consensus.mask import Mask
from napari_pe.review.record import Caliper
from napari_pe.review.review import Review
from napari_pe.review.study import Blinding
from napari_pe.storage.reviews import Store
from tests.studies import BRIDGE, LEFT, RIGHT, RIGHT_TOO, SADDLE, TINY, UNSEEN, row_at


@pytest.fixture
def review(made_up, store):
    return made_up.review(store)


def listed(review):
    return [(row.verdict, len(row.voxels)) for row in review.lesions.rows]


def having(review, verdict):
    dense = np.zeros(review.record.shape, bool)
    for row in review.lesions.having(verdict):
        dense |= np.asarray(row.voxels)
    return dense


def test_each_lesions_figures(review, made_up):
    saddle, right, _, left = review.lesions.rows
    assert [row.side for row in (saddle, right, left)] == ["both", "right", "left"]
    assert (right.slices, right.volume_mm3, right.votes, right.highest_k) == ((24, 25), 640, 8, 8)
    assert right.seen_by == review.study.voters[:8]
    assert right.mean_hu == made_up.scan.hu[RIGHT].mean()
    assert saddle.diameter_mm == pytest.approx(np.linalg.norm([5, 6, 58]) + 2)


def test_the_diameter_of_a_large_ragged_lesion_is_exact(review, made_up):
    blob = made_up.mask()
    blob[2:12, 20:40, 20:40] = np.random.default_rng(0).random((10, 20, 20)) > 0.4
    review.paint(Mask.from_dense(blob))
    row = max(review.lesions.having("accepted"), key=lambda row: len(row.voxels))
    assert row.diameter_mm == pytest.approx(pdist(row.points * [5, 2, 2]).max() + 2)


def test_a_verdict_stays_when_k_rises_and_a_merge_accepts_nothing(review, made_up):
    review.judge(row_at(review, RIGHT), "accepted")
    review.study.choose_k(10)
    assert listed(review) == [("unreviewed", 240), ("accepted", 32)]
    review.study.choose_k(3)
    assert np.array_equal(having(review, "accepted"), made_up.mask(RIGHT))
    added = row_at(review, BRIDGE)
    assert (added.verdict, added.adjoins) == ("unreviewed", True)
    assert np.array_equal(added.voxels, made_up.mask(BRIDGE, RIGHT_TOO))


def test_a_verdict_covers_both_parts_of_a_split_and_outlives_the_model(review, made_up):
    review.study.choose_k(3)
    review.judge(row_at(review, RIGHT), "rejected")
    review.set_level(row_at(review, LEFT), "segmental")
    review.set_side(row_at(review, LEFT), "right")
    review.study.choose_k(7)
    assert np.array_equal(having(review, "unreviewed"), made_up.mask(SADDLE, LEFT))
    review.study.tick(review.study.voters[:2])
    assert (row_at(review, LEFT).side, row_at(review, LEFT).level) == ("right", "segmental")
    review.study.use_model(made_up.model_info.model_copy(update={"members": ("other",)}))
    assert listed(review) == [("rejected", 66)]


def test_erasing_splits_a_candidate_and_hides_nothing_unlisted(review, made_up):
    review.study.choose_k(3)
    review.erase(Mask.from_dense(made_up.mask(BRIDGE, TINY)))
    assert listed(review).count(("unreviewed", 32)) == 2
    review.study.choose_k(2)
    assert row_at(review, TINY).verdict == "unreviewed"


def test_undo_and_redo(review, made_up):
    before = listed(review)
    review.paint(Mask.from_dense(made_up.mask(UNSEEN)))
    review.judge(row_at(review, LEFT), "unsure")
    after = listed(review)
    for _ in range(3):
        review.undo()
    assert listed(review) == before != after
    review.redo()
    review.redo()
    assert listed(review) == after
    assert row_at(review, UNSEEN).drawn


def test_signing_needs_a_fitting_conclusion_and_then_locks(review):
    review.judge(row_at(review, SADDLE), "accepted")
    with pytest.raises(InputError, match="Choose a conclusion"):
        review.sign()
    review.conclude("negative")
    with pytest.raises(InputError, match="with accepted lesions"):
        review.sign()
    review.conclude("positive")
    review.sign(despite_unreviewed=True)
    signed = review.record.signed
    assert (signed.reader, signed.model_identity, signed.k) == (
        "Reader A",
        review.study.model_info.identity,
        6,
    )
    for action in (review.undo, lambda: review.write_note("later")):
        with pytest.raises(InputError, match="is signed"):
            action()
    review.withdraw_signature()
    review.undo()
    assert not review.lesions.having("accepted")


def test_two_windows_add_to_each_other_and_say_so(review, made_up, store):
    other = made_up.review(store)
    review.judge(row_at(review, SADDLE), "accepted")
    review.write_note("first")
    other.write_note("second")
    assert other.overtaken
    other.judge(row_at(other, LEFT), "rejected")
    other.conclude("positive")
    with pytest.raises(InputError, match="Another window"):
        review.sign()
    assert review.record.note == "first\nsecond"
    assert review.lesions.summary() == "1 accepted (4.80 mL), 2 unreviewed, 1 rejected"


def test_a_full_disk_refuses_the_action_and_leaves_the_last_review(
    review, made_up, store, monkeypatch
):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    review.judge(row_at(review, SADDLE), "accepted")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        review.judge(row_at(review, LEFT), "accepted")
    assert listed(review) == listed(made_up.review(store))
    assert len(review.lesions.having("accepted")) == 1


ACTIONS = st.one_of(
    st.tuples(
        st.just("judge"),
        st.integers(0, 9),
        st.sampled_from(["accepted", "rejected", "unsure", "unreviewed"]),
    ),
    st.tuples(st.just("set_level"), st.integers(0, 9), st.sampled_from(["central", "lobar", None])),
    st.tuples(st.sampled_from(["paint", "erase"]), st.integers(46, 60), st.integers(1, 6)),
    st.tuples(st.just("k"), st.integers(1, 10)),
    st.tuples(st.just("write_note"), st.text(max_size=8)),
    st.tuples(st.just("measure"), st.floats(-300, 300)),
    st.tuples(st.just("conclude"), st.sampled_from(["positive", "negative"])),
    st.tuples(st.sampled_from(["undo", "redo", "sign", "withdraw_signature"])),
)


@settings(max_examples=40)
@given(actions=st.lists(ACTIONS, min_size=4, max_size=12))
def test_any_actions_survive_reopening_and_rows_never_overlap(made_up, tmp_path_factory, actions):
    store = Store(tmp_path_factory.mktemp("any"))
    review = made_up.review(store)
    for name, *values in actions:
        rows = review.lesions.rows
        if name == "k":
            review.study.choose_k(*values)
            continue
        if name in ("judge", "set_level"):
            values[0] = rows[values[0] % len(rows)]
        elif name in ("paint", "erase"):
            values = [Mask.from_dense(made_up.mask(np.s_[24, 59:63, values[0] : sum(values)]))]
        elif name == "measure":
            values = [Caliper(kind="RV", start=(0, 1e-7, 0), end=(0, 1, values[0]))]
        with contextlib.suppress(InputError):
            getattr(review, name)(*values, **{"despite_unreviewed": True} if name == "sign" else {})
    shown = review.lesions.frozen()
    again = made_up.review(store)
    again.study.choose_k(review.study.k)
    assert (again.problem, again.record) == (None, review.record)
    assert again.lesions.frozen() == shown
    indices = np.concatenate([row.voxels.indices for row in again.lesions.rows])
    assert np.array_equal(np.sort(indices), again.lesions.labels[0].indices)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(place=st.floats(0, 1, exclude_max=True), new=st.binary(max_size=2), cut=st.booleans())
def test_a_damaged_review_is_named_and_never_misread_or_overwritten(review, store, place, new, cut):
    if not review.record.history:
        review.judge(row_at(review, LEFT), "accepted")
    store.save_review(review.record)
    (path,) = store.root.rglob("review.json")
    whole = path.read_bytes()
    at = int(place * len(whole))
    path.write_bytes(damaged := whole[:at] + new + (b"" if cut else whole[at + 1 :]))
    again = Review(review.study, store, review.reader)
    if again.problem:
        assert "review.json" in str(again.problem)
        with pytest.raises(InputError, match=r"review\.json"):
            again.write_note("over it")
        assert path.read_bytes() == damaged
    else:
        assert again.record == review.record


def test_a_blinded_study_shows_nothing_and_an_earlier_look_is_recorded(review, store):
    study = review.study
    store.save_view(study, review.reader, shown=True)
    study.set_blinding(Blinding.FULL)
    assert (study.truth, study.voters, review.lesions.rows, study.waiting) == (None, (), [], ())
    review.conclude("negative")
    review.conclude("positive")
    stored = json.loads(next(store.root.rglob("review.json")).read_text())
    assert stored["first_impression"] == {"conclusion": "negative", "blind": False}
    assert (stored["format_version"], stored["conclusion"]) == (2, "positive")


def test_a_member_that_does_not_exist_cannot_be_ticked(review):
    study, before = review.study, review.study.finding()
    with pytest.raises(InputError, match="No member is named a typo"):
        study.tick(["a typo"])
    assert study.finding() == before
    study.tick([])
    assert study.finding() == "No member has voted"


def test_failures_by_lesion_slice_and_voxel(review, made_up):
    failures = review.study.failures
    assert [(f.kind, f.volume_mm3, f.highest_k, len(f.seen_by)) for f in failures.lesions] == [
        ("missed", 40, 2, 2),
        ("missed", 360, None, 0),
        ("false", 180, 9, 9),
        ("false", 640, 7, 7),
    ]
    # A slice has 128 x 170 pixels, so the strata are under 2, up to 21, and more.
    assert failures.slices("missed").tolist() == [8, 9, 12]
    assert failures.slices("false", "medium").tolist() == [18]
    assert failures.slices("missed", "large").tolist() == []
    voxels, labels = failures.voxels
    assert np.array_equal(voxels.paint(labels) == 2, made_up.mask(TINY, UNSEEN))
    review.study.choose_k(2)
    listed = [(f.kind, f.part) for f in review.study.failures.lesions]
    assert listed == [("missed", False), ("false", False), ("false", True)]
