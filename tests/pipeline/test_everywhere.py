"""Screened searches and those that run everywhere, as the API and the commands store them."""

import json

import numpy as np
import pandas as pd
import pytest

from napari_pe import evaluate, failures, predict
from napari_pe.pipeline.opening import open_result
from tests.commands import run
from tests.files import write
from tests.screened import MEMBERS, screened_model, spotted_chest

NEVER_SEEN = "not flagged by the screen, so the members never saw it"


@pytest.fixture
def cohort(tmp_path):
    scan, truth = spotted_chest()
    write(tmp_path / "cohort" / "ct.nii", scan.hu, scan)
    write(tmp_path / "cohort" / "mask.nii", truth.astype(np.uint8), scan)
    (tmp_path / "cohort" / "studies.csv").write_text("scan,mask\nct.nii,mask.nii\n")
    return tmp_path / "cohort" / "studies.csv"


def test_a_result_says_which_search_it_was_and_that_the_screen_missed():
    scan, truth = spotted_chest()
    screened, everywhere = (
        predict(scan, model=screened_model(), truth=truth, everywhere=one).result()
        for one in (False, True)
    )
    assert (screened.everywhere, screened.candidates) == (False, 1)
    assert 0 < screened.flagged_share < 0.05
    assert [(one.flagged, one.screen_note) for one in screened.failures] == [(0, NEVER_SEEN)]
    assert [one.flagged for one in screened.truth_lesions] == [1, 0]
    assert (everywhere.everywhere, everywhere.flagged_share) == (True, None)
    assert (everywhere.candidates, everywhere.failures) == (2, ())
    assert everywhere.finding.endswith("at K = 2 of 2, everywhere")


@pytest.mark.parametrize("name", ["Screen", "triage"])
def test_the_screen_alone_stands_in_and_is_not_blamed_for_members(name):
    scan, truth = spotted_chest()
    result = predict(scan, model=screened_model(), members=[name], truth=truth).result()
    assert result.finding.endswith("by the screen model alone")
    assert [one.screen_note for one in result.failures] == [None]


def test_the_command_never_takes_one_kind_of_result_for_the_other(cohort, tmp_path):
    out, kinds = tmp_path / "out", []
    command = cohort, "--out", out, "--model", screened_model().folder
    for options in (["--everywhere"], [], []):
        said = run(["napari-pe", "predict"], *command, *options)
        saved = json.loads((out / "ct" / "result.json").read_text())
        unscreened = open_result(out / "ct").saved_vote.origin.unscreened
        kinds.append(("Already" in said, saved["everywhere"], unscreened, saved["candidates"]))
    assert kinds == [(False, True, True, 2), (False, False, False, 1), (True, False, False, 1)]
    for k in (None, 1):
        assert failures(out, k=k)[["flagged", "note"]].to_numpy().tolist() == [[0, NEVER_SEEN]]


def test_evaluate_reuses_only_its_own_kind_of_search_and_names_the_screens_misses(cohort, tmp_path):
    model, out = screened_model(), tmp_path / "out"
    assert evaluate(cohort, out, model=model, everywhere=True).tables["lesions"]["hit"].all()
    for k in (None, 1):  # The second takes the first one's search.
        tables = evaluate(cohort, out, model=model, k=k).tables
        assert tables["lesions"]["flagged"].tolist() == [1, 0]
        assert pd.read_csv(out / "failed-lesions.csv")["note"].tolist() == [NEVER_SEEN]
    assert "never saw them: 1." in (out / "report.html").read_text()
    seconds = tables["studies"].set_index("method")["seconds"]
    assert seconds["CIOF"] > seconds[list(MEMBERS)].sum()
    assert "Screen" in set(evaluate(cohort, out, model=model, triage=True).tables["overall"].method)
