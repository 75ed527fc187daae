"""Outside voters on the command line and in the Python API."""

import json
import os
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
from distributed import Client

from napari_pe import InputError, predict, predict_cohort
from napari_pe.pipeline.saved_study import saved_study
from tests.commands import ROOT, run
from tests.files import write
from tests.voters.graphs import save_card, threshold_graph

TINY = str(ROOT / "tests" / "released" / "0.2.0" / "model")


@pytest.fixture
def home(slab, tmp_path):
    """Three studies. `masks` has each one's truth, and `patchy` lacks b's and misplaces c's."""
    scan, truth = slab[0], slab[1][4:8]
    for i, name in enumerate("abc"):
        write(tmp_path / "studies" / f"{name}.nii", scan.hu[4:8] + i, scan)
        write(tmp_path / "studies" / f"{name}-truth.nii", truth, scan)
        write(tmp_path / "masks" / f"{name}.nrrd", truth, scan, "RAI")
    write(tmp_path / "patchy" / "a.nii", truth * np.float32(0.8), scan)
    write(tmp_path / "patchy" / "c.nii", np.concatenate([truth] * 3), scan)
    threshold_graph(tmp_path / "net.onnx")
    save_card(tmp_path / "net.json")
    with chdir(tmp_path):
        yield tmp_path


def result(folder):
    return json.loads((folder / "result.json").read_text())


def test_a_wrong_grid_a_missing_study_and_a_damaged_network_are_named_and_others_vote(home):
    (home / "broken.onnx").write_text("nothing")
    save_card(home / "broken.json")
    voters = "good=masks", "patchy=patchy", "broken=broken.onnx", "net=net.onnx"
    options = [word for voter in voters for word in ("--voter", voter)]
    said = run(["", "predict", "studies", "--out", "out", "--model", TINY], *options, code=1)
    assert "3 finished, 0 failed" in said
    errors = pd.read_csv(home / "out" / "summary.csv").set_index("study")["error"]
    assert all(error in said and "broken is left out" in error for error in errors)
    assert "patchy" not in errors["a"]
    assert "patchy is left out" in errors["b"]
    assert "no mask of b" in errors["b"]
    assert "patchy is left out" in errors["c"]
    assert "not a mask of this scan" in errors["c"]
    first, second = result(home / "out" / "a"), result(home / "out" / "b")
    assert first["members"] == ["Tiny-Adam", "Tiny-SGDM", "good", "patchy", "net"]
    assert [v["kind"] for v in first["outside_voters"]] == ["mask", "probability map", "ONNX graph"]
    assert second["members"][2:] == ["good", "net"]
    assert (first["model"]["k_star"], first["k_is_k_star"]) == (None, False)
    study, _ = saved_study(home / "out" / "a")
    assert (list(study.voters), study.finding()) == (first["members"], first["finding"])
    assert [v.model_dump() for v in study.outside_voters] == first["outside_voters"]
    assert study.votes.probabilities["patchy"].at(study.truth) == pytest.approx(0.8, abs=0.03)


def test_a_result_is_made_again_exactly_when_a_voters_file_changes(home, slab):
    def statuses():
        voters = {"mine": "masks", "net": "net.onnx"}
        return [one.status for one in predict_cohort("studies", "out", model=TINY, voters=voters)]

    (home / "masks" / "c.nrrd").rename("c.nrrd")
    assert statuses() == ["done"] * 3
    assert statuses() == ["skipped"] * 3
    (home / "c.nrrd").rename("masks/c.nrrd")
    before, mask = result(home / "out" / "b"), home / "masks" / "b.nrrd"
    stat = mask.stat()
    write(mask, slab[1][5:9], slab[0], "RAI")
    os.utime(mask, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert statuses() == ["skipped", "done", "done"]
    assert result(home / "out" / "b")["outside_voters"][0] != before["outside_voters"][0]
    save_card(home / "net.json", threshold=0.6)
    assert statuses() == ["done"] * 3


def test_a_cluster_gives_the_same_voters_as_this_machine(home):
    options = {"model": TINY, "voters": {"mine": "patchy", "net": "net.onnx"}}
    here = predict_cohort("studies", "here", **options)
    settings = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with Client(**settings, host="127.0.0.1", set_as_default=False) as client:
        there = predict_cohort("studies", "there", **options, scheduler=client.scheduler.address)
    for one, other in zip(here, there, strict=True):
        assert one.error == other.error
        assert one.result().outside_voters == other.result().outside_voters != ()


def test_evaluate_scores_every_voter_on_the_same_studies(home):
    command = ["", "evaluate", "studies", "--out", "out", "--model", TINY, "--voter", "good=masks"]
    assert "K* does not apply" in run(command)
    overall = pd.read_csv(home / "out" / "overall.csv").set_index("method")
    assert overall.loc["good", "volume_dice"] == pytest.approx(1, abs=0.01)
    assert list(pd.read_csv(home / "out" / "by-k.csv")["k"]) == [1, 2, 3]
    assert "good (mask)" in (home / "out" / "report.html").read_text("utf-8")
    assert "patchy was refused on 2 of 3" in run(command, "--voter", "patchy=patchy", code=1)
    assert set(pd.read_csv(home / "out" / "overall.csv")["studies"]) == {1}


def test_arrays_and_chosen_labels_vote_with_or_without_the_model(home, slab, caplog):
    truth = slab[1][4:8]
    labels = np.where(truth, 2, slab[0].hu[4:8] > 250).astype(np.uint8)
    write(home / "labels.nii", labels, slab[0])
    voters = {"array": truth, "two": "labels.nii@2", "all": "labels.nii", "short": truth[1:]}
    options = {"members": ["array"], "truth": "labels.nii@2", "speck_mm3": 0}
    prediction = predict("studies/a.nii", model=TINY, voters=voters, k=2, **options)
    assert prediction.study.voters == ("array", "two")
    assert np.array_equal(prediction.mask, truth)
    assert prediction.result().truth["dice"] == 1
    assert "FILE@1" in prediction.refused["all"]
    assert "short is left out" in caplog.text
    with pytest.raises(InputError, match="short is left out"):
        predict("studies/a.nii", model=TINY, voters={"short": truth[1:]}, members="short")


@pytest.mark.parametrize(
    ("voters", "reason"),
    [
        (["masks"], "expected NAME=PATH"),
        (["a=masks", "a=patchy"], "given twice"),
        (["tiny-adam=masks"], "is in use"),
        (["my mask=masks"], "no spaces"),
        (["mine=nowhere"], "no such file or folder, for the voter mine"),
        (["mine=masks/a.nrrd"], "mine is the mask of one scan"),
    ],
)
def test_a_mistyped_voter_is_refused_before_anything_runs(voters, reason, home):
    options = [word for voter in voters for word in ("--voter", voter)]
    with pytest.raises(InputError, match=reason):
        run(["", "predict", "studies", "--out", "out", "--model", TINY], *options)
    assert not (home / "out").exists()
