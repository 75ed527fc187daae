"""A moved threshold: in the study, in its result, and under a signature."""

from dataclasses import replace

import numpy as np
import pytest

from napari_pe import Model, predict_cohort
from napari_pe.base.errors import ActionError, InputError
from napari_pe.consensus.mask import Mask
from napari_pe.evaluation.saved import SavedResult, VoteSetting
from napari_pe.export.report import report_text
from napari_pe.export.table import lesion_table
from napari_pe.io.read import read_scan
from napari_pe.pipeline.opening import OpenedStudy, open_result
from napari_pe.pipeline.prediction import Prediction
from napari_pe.pipeline.predictor import Predictor
from napari_pe.pipeline.reviewing import load_review
from napari_pe.review.study import Blinding
from napari_pe.storage.results import PROBABILITIES, ResultFolder
from tests.files import write
from tests.probabilities import FOUND_AT, LOST_AT, with_probabilities
from tests.studies import LEFT, UNSEEN


@pytest.fixture(scope="module")
def warm(made_up):
    return with_probabilities(made_up)


def marks(study, box):
    return bool(np.asarray(study.fusion.fuse(study.k))[box].all())


def test_the_mask_the_lesions_and_the_failures_follow_the_threshold(warm, store):
    review = warm.review(store)
    study, unseen = review.study, Mask.from_dense(warm.mask(UNSEEN))

    def figures():
        hit = study.scores.whole_scan(study.k, (5, 2, 2)).detection.hit_lesions
        return marks(study, UNSEEN), marks(study, LEFT), len(review.lesions.rows), hit

    seen = {}
    for step in (FOUND_AT, FOUND_AT + 1, LOST_AT, 0):
        study.choose_threshold(step)
        seen[step] = figures()
        assert np.array_equal(study.finished.bits, warm.votes.bits)
        assert study.usual_candidates == 4
    assert seen == {
        -2: (True, True, 5, 3),
        -1: (False, True, 4, 2),
        1: (False, False, 3, 2),
        0: (False, True, 4, 2),
    }
    assert study.highest_probability(unseen) == pytest.approx(0.88, abs=0.02)


def test_a_step_that_cannot_be_had_is_refused(warm, made_up, store):
    with pytest.raises(ActionError, match="no probabilities"):
        made_up.review(store).study.choose_threshold(-1)
    for step in (7, 0.5):
        with pytest.raises(InputError, match="whole number from -6 to 6"):
            Predictor.of(threshold_step=step)
    first, *others = warm.votes.members
    some = replace(warm.votes, probabilities={m: warm.votes.probabilities[m] for m in others})
    study = replace(warm, votes=some).review(store).study
    assert study.threshold_steps == range(1)
    study.tick(others)
    study.choose_threshold(FOUND_AT)
    study.tick([first, *others])
    assert study.threshold_step == 0
    assert "threshold" not in study.finding()


def test_blind_mode_hides_the_probabilities_and_the_step(warm, store):
    study = warm.review(store).study
    study.choose_threshold(FOUND_AT)
    study.set_blinding(Blinding.FULL)
    assert not study.votes.probabilities
    assert (study.threshold_steps, study.threshold_step) == (range(1), 0)
    assert study.highest_probability(warm.truth) is None
    with pytest.raises(ActionError, match="No probabilities"):
        Prediction(study, "CPU").probability()


def test_a_signed_review_keeps_its_threshold_whatever_is_looked_at_later(warm, made_up, store):
    made_up.keep(store)  # Votes that were stored without probabilities gain them.
    review = warm.review(store)
    review.study.choose_threshold(FOUND_AT)
    review.conclude("indeterminate")
    review.sign(despite_unreviewed=True)
    report, table = report_text(review, identified=False), lesion_table(review)
    assert "K = 6 of 10, threshold -2" in report
    assert table.threshold_step.tolist() == [-2] * 5
    review.study.choose_threshold(LOST_AT)
    store.save_view(review.study, review.reader, shown=True)
    assert not review.shows_signed_vote
    reopened = load_review(OpenedStudy(warm.scan, warm.truth), Model.load(), store, "Reader A")
    for again in (review.as_signed(), reopened):
        assert report_text(again, identified=False) == report
        assert lesion_table(again).equals(table)
    next(store.root.glob("*/probabilities-*.npz")).write_bytes(b"damaged")
    with pytest.raises(ActionError, match="signed with are gone"):
        review.as_signed()


@pytest.mark.parametrize("step", [0, FOUND_AT])
def test_a_result_opens_at_its_threshold_and_can_be_moved_from_there(warm, store, tmp_path, step):
    scan = read_scan(write(tmp_path / "scan.nii", warm.scan.hu, warm.scan))
    study = warm.review(store, scan=scan).study
    study.choose_threshold(step)
    prediction = Prediction(study, "CPU")
    assert prediction.probability()[UNSEEN] == pytest.approx(0.88, abs=0.02)
    folder = ResultFolder(prediction.save(tmp_path / "out"))
    assert folder.result().threshold_step == step
    assert np.array_equal(folder.votes().bits, study.votes.bits)
    opened = load_review(open_result(folder.path), Model.load(), store, "Reader A").study
    assert opened.finding() == study.finding()
    opened.choose_threshold(0)
    assert np.array_equal(opened.votes.bits, warm.votes.bits)
    (folder.path / PROBABILITIES).unlink()
    assert folder.is_whole == (step == 0)
    if step:
        with pytest.raises(InputError, match="probabilities are missing"):
            open_result(folder.path)
    else:
        assert not open_result(folder.path).saved_vote.votes.probabilities


def test_predict_takes_a_step_and_does_not_mistake_its_result_for_another_steps(slab, tmp_path):
    scan, member = slab[0], Model.load().card.member_names[-1:]
    path, volumes = write(tmp_path / "scan.nii", scan.hu[2:10], scan), {}
    for step in (0, -3):
        (done,) = predict_cohort(path, tmp_path / "out", members=member, threshold_step=step)
        assert done.result().threshold_step == step
        volumes[step] = done.result().volume_ml
    assert volumes[-3] > volumes[0] > 0


@pytest.mark.parametrize(("lowest", "step"), [(-3, FOUND_AT), (-1, -1), (None, 0)])
def test_a_cohorts_list_moves_the_threshold_only_as_far_as_the_open_study_can(
    warm, tmp_path, lowest, step
):
    """One member kept its probabilities only from the step `lowest` up, or not at all."""
    maps, first = dict(warm.votes.probabilities), warm.votes.members[0]
    kept = maps.pop(first)
    maps |= {first: kept.from_step(lowest)} if lowest else {}
    study = replace(warm, votes=replace(warm.votes, probabilities=maps)).study()
    folder = ResultFolder(Prediction(study, "cpu").save(tmp_path))
    saved = SavedResult(folder, VoteSetting(threshold_step=FOUND_AT))
    study.use_model(study.model_info, study.finished, threshold_step=FOUND_AT)
    assert saved.threshold_step == study.threshold_step == step
    assert [f.centre for f in saved.failures()] == [f.centre for f in study.failures.lesions]
