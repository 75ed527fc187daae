"""Measurements of results, joined to a clinical table."""

import shutil
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest

from napari_pe import InputError, TabularModel, Tuning, evaluate_tabular, score_table, train_tabular
from napari_pe.base import cells
from napari_pe.base.tables import Table
from napari_pe.consensus.votes import Votes
from napari_pe.evaluation.other_model import OtherModel
from napari_pe.pipeline.joining import join_results
from napari_pe.pipeline.measurements import (
    measure_result,
    measure_study,
    vote_of_result,
    vote_of_study,
)
from napari_pe.pipeline.prediction import Prediction
from napari_pe.review.outside import OutsideVote
from napari_pe.review.record import Caliper
from napari_pe.storage.results import RESULT, Result
from tests.commands import ROOT, documented, run
from tests.joined import COUNT, study_of, write_cohort
from tests.quick_learners import quick_learners


@pytest.fixture(scope="module", autouse=True)
def _quick():
    with quick_learners():
        yield


@pytest.fixture(scope="module")
def cohort(made_up, tmp_path_factory):
    """The folder, the table, and what the manual's command printed as it trained `icu`."""
    folder = tmp_path_factory.mktemp("joined")
    table = write_cohort(folder, made_up)
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setenv("NAPARI_PE_REVIEWS", str(folder / "reviews"))
        return folder, table, run(documented("napari-pe tabular train outc"), "--evaluations", 1)


def joined(results, names, reviews=None, **columns):
    heard, table = [], Table.of(pd.DataFrame({"Study": names, **columns}))
    return join_results(table, results, reviews, heard.append).table, heard


def edit(path, **changes):
    Result.load(path / RESULT).model_copy(update=changes).save(path / RESULT)


def test_the_open_study_and_its_saved_result_measure_alike(made_up, with_anatomy):
    # At K = 9 the saddle is left, with 240 voxels of 20 mm3, and 9 more on the left.
    assert measure_study(study_of(made_up, 9)) == {"clot_volume_ml": 4.98, "clot_sides": "both"}
    study = study_of(with_anatomy)
    values = measure_study(study)
    result = Prediction(study, "cpu").result()
    assert values == measure_result(result)
    assert 20 < values["trunk_mm"] < 36
    levels = {lesion.level for lesion in result.lesions}
    assert levels > {None, "segmental"}
    order = ["central", "lobar", "segmental"]
    assert values["clot_level"] == min(levels & set(order), key=order.index)
    for lesions, level in (
        ((), "none"),
        ([x for x in result.lesions if not x.level], "not in artery"),
    ):
        assert measure_result(result.model_copy(update={"lesions": lesions}))["clot_level"] == level


def test_training_names_the_unmatched_row_and_keeps_every_name_off_the_card(cohort):
    folder, _, printed = cohort
    card = TabularModel.load(folder / "icu").card
    assert f"row {COUNT + 2}, whose Study 'Secret-{COUNT}' names no result" in printed
    assert (card.rows, card.measured) == (COUNT, ("clot_volume_ml", "clot_sides"))
    assert card.held_out.auroc > 0.7
    assert "at K = 6 of 10" in card.text()
    assert not any(b"Secret" in path.read_bytes() for path in (folder / "icu").iterdir())


def test_each_row_is_scored_with_its_own_result_in_any_order(cohort):
    folder, table, _ = cohort
    with chdir(folder):
        run(documented("napari-pe tabular score outc"), "--no-shap")
    scored = pd.read_csv(folder / "icu.csv")
    assert scored.clot_volume_ml[:-1].tolist() == pytest.approx(table.volume[:-1], abs=0.005)
    assert scored.score[:-1].corr(table.volume[:-1]) > 0.8
    assert scored.score_meaning[COUNT].startswith("no score, because the row names no result")
    shuffled = table.assign(Study=table.Study.str.upper())[-2::-7]
    again = score_table(shuffled, model=folder / "icu", results=folder / "results")
    assert again.score.tolist() == pytest.approx(scored.score[-2::-7].tolist())
    assert again.shap_clot_volume_ml.corr(again.score) > 0.8


def test_a_measurement_that_gives_the_target_away_is_a_leak(cohort, tmp_path):
    folder, table, _ = cohort
    table = table.assign(ICU=table.volume.round(2) > 6).drop(columns="volume")
    for train in (train_tabular, evaluate_tabular):
        with pytest.raises(InputError, match="give the target away: clot_volume_ml"):
            train(table, "ICU", tmp_path / "out", results=folder / "results")
    options = {"drop": ["clot_volume_ml"], "tuning": Tuning(evaluations=1)}
    model = train_tabular(table, "ICU", tmp_path / "out", results=folder / "results", **options)
    assert model.card.measured == ("clot_sides",)


def test_measurements_of_another_vote_and_other_slips_are_refused(cohort, tmp_path):
    folder, table, _ = cohort
    for name in table.Study[:2]:
        shutil.copytree(folder / "results" / name, tmp_path / name)
    edit(tmp_path / "Secret-0", k=2)
    for rows, options, cause in (
        (table[:2], {"results": tmp_path}, "of different votes: 1 of starter .* at K = 2"),
        (table[:1], {"results": tmp_path}, "K = 2 of 10, but icu was trained on .* K = 6"),
        (table[5:], {"results": tmp_path}, "no row names exactly one result"),
        (table.drop(columns="Study"), {"results": tmp_path}, "no column names the study"),
        (table.assign(clot_sides="left"), {"results": tmp_path}, "has clot_sides already"),
        (table, {"results": folder / "icu"}, "holds no result"),
        (table, {}, "takes clot_volume_ml, clot_sides from the scans"),
    ):
        with pytest.raises(InputError, match=cause):
            score_table(rows, model=folder / "icu", **options)


def test_namesakes_damage_and_results_without_a_row_are_named(cohort, tmp_path):
    for i in range(5):
        shutil.copytree(cohort[0] / f"results/Secret-{i}", tmp_path / f"Secret-{i}")
    edit(tmp_path / "Secret-1", study={"name": "Secret-0", "identity": "1"})
    (tmp_path / "Secret-2" / RESULT).write_text("{")
    table, heard = joined(tmp_path, ["Secret-0", "Secret-2", "Secret-3"])
    assert (table.cells.clot_volume_ml != "").tolist() == [False, False, True]
    for words in ("'Secret-0' names 2 results", "not valid JSON", "the result Secret-4"):
        assert any(words in line for line in heard)


def test_rv_lv_is_the_mean_of_the_signed_reads(made_up, store, tmp_path):
    Prediction(study_of(made_up), "cpu").result().save(tmp_path / "a" / RESULT)
    for reader, rv in (("Reader A", 40), ("Reader B", 50), ("Reader C", 90)):
        review = made_up.review(store, reader)
        for kind, mm in (("RV", rv), ("LV", 40)):
            review.measure(Caliper(kind=kind, start=(0, 0, 0), end=(0, 0, mm)))
        review.conclude("positive")
        if reader != "Reader C":
            review.sign(despite_unreviewed=True)
    table, (heard,) = joined(tmp_path, ["a"], store.root)
    assert cells.numbers(table, "rv_lv_ratio") == pytest.approx([1.125], abs=0.006)
    assert "Reader C's RV/LV" in heard
    own, _ = joined(tmp_path, ["a"], store.root, **{"RV/LV ratio": ["0.8"]})
    assert cells.numbers(own, own.find("rv_lv_ratio")) == [0.8]


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_an_older_result_gives_its_volume_and_never_decides_a_decimal_mark(release):
    results = ROOT / "tests/released" / release / "results"
    table, _ = joined(results, ["scan"], marker=["1,234"])
    volume = Result.load(results / "scan" / RESULT).volume_ml
    assert cells.numbers(table, "clot_volume_ml") == pytest.approx([volume], abs=0.005)
    assert np.isnan(cells.numbers(table, "trunk_mm")).all()
    with pytest.raises(InputError, match="clear decimal mark"):
        cells.numbers(table, "marker")


def test_two_networks_under_one_name_are_different_votes(made_up, tmp_path):
    votes = []
    for name in "ab":
        study, marks = study_of(made_up), Votes.from_masks({"mine": made_up.truth})
        study.add_voter(OutsideVote.of(marks, "ONNX graph", network=name * 16))
        result = Prediction(study, "cpu").result()
        result.model_copy(update={"study": {"name": name, "identity": name}}).save(
            tmp_path / name / RESULT
        )
        votes.append(vote_of_study(study))
        assert votes[-1].matches(vote_of_result(result))
    assert not votes[0].matches(votes[1])
    with pytest.raises(InputError, match=r"different votes: .* network a{16}.* network b{16}"):
        joined(tmp_path, ["a", "b"])
    with pytest.raises(InputError, match="several models or settings"):
        OtherModel.load(tmp_path).on("ab")
    said = OtherModel.load(tmp_path).on("a").describe(identified=False)
    assert "outside voters whose training set is not known (mine)" in said
