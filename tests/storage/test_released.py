"""What 0.1.0 and 0.2.0 stored opens whole. `released/write.py` says how it was made."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from napari_pe import (
    InputError,
    Model,
    export_review,
    failures,
    open_review,
    predict,
    read_mask,
    read_scan,
    score_table,
)
from napari_pe.io.volume_files import read_volume
from napari_pe.pipeline.opening import open_result
from napari_pe.segmentation import model as model_module
from napari_pe.storage.results import Result, ResultFolder
from napari_pe.training.pack import cases_in
from napari_pe.training.recipe import Recipe
from tests.files import MADE_UP

each_release = pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    """Work in a copy, and with a starter that made none of the stored votes."""
    copy = shutil.copytree(Path(__file__).parents[1] / "released", tmp_path / "released")
    monkeypatch.setattr(model_module, "STARTER", copy / "0.2.0" / "model")
    with chdir(copy):
        yield


def stored(path):
    return json.loads(Path(path).read_text("utf-8"))


def assert_holds(new, old):
    """Every value that was stored is still there, whatever has been added."""
    if isinstance(old, dict):
        for key in old.keys() - {"format_version"}:
            assert_holds(new[key], old[key])
    elif isinstance(old, list):
        for pair in zip(new, old, strict=True):
            assert_holds(*pair)
    else:
        assert new == old


def test_a_signed_review_has_its_own_votes_lesions_calipers_and_findings():
    review = open_review("scan.nii.gz", reviews="0.2.0/reviews")
    record, study = review.record, review.study
    assert (record.signed.reader, record.conclusion) == ("Reader A", "positive")
    assert record.note == "Saddle embolus."
    assert record.measurements == "RV/LV 1.20, RV 48.0 mm, LV 40.0 mm, 10.0 mm"
    assert record.findings == {"exam": "positive", "central_pe": "yes", "chronic_pe": None}
    assert (len(study.voters), study.k, study.model_info.identity) == (10, 3, "70425f14e3de09a7")
    assert Model.load().identity != study.model_info.identity
    votes = read_volume(Path("0.2.0/results/scan/votes.nii.gz"))[0]
    assert np.array_equal(study.fusion.vote_map(), votes)
    signed = stored("0.2.0/lesions-as-signed.json")
    rows = sorted(review.lesions.rows, key=lambda row: row.number)
    assert [{name: getattr(row, name) for name in signed[0]} for row in rows] == signed
    exported = export_review(review, "out")
    report = (exported / "report.txt").read_text("utf-8")
    assert "RV/LV ratio: 1.20" in report
    assert "drafted from it, and were not signed" in report
    table = pd.read_csv(exported / "lesions.csv").sort_values("lesion")
    assert list(table["volume_ml"]) == [row["volume_mm3"] / 1000 for row in signed]


@each_release
def test_a_result_keeps_every_figure(release):
    path = Path(release, "results/scan/result.json")
    assert_holds(Result.load(path).model_dump(mode="json"), stored(path))


@each_release
def test_a_result_is_migrated_and_names_its_own_model(release):
    folder = ResultFolder(Path(release, "results/scan"))
    result, provenance = folder.result(), folder.provenance()
    assert folder.is_whole
    assert result.synthetic
    assert (result.truth["false_ml"], result.truth["missed_ml"]) == (None, None)
    assert provenance.identity == read_scan("scan.nii.gz").identity
    assert provenance.model_info.identity == result.model["identity"] != Model.load().identity
    assert "patient" not in provenance.model_dump()


def test_what_the_first_release_did_not_store_is_refused_and_not_made_up():
    for action in (failures, open_result):
        with pytest.raises(InputError, match="Run `predict`"):
            action(Path("0.1.0/results/scan"))


def test_a_result_opens_with_its_own_votes_truth_and_failures():
    folder = Path("0.2.0/results/scan")
    opened = open_result(folder)
    votes = opened.saved_vote.votes
    assert np.array_equal(
        votes.voxels.paint(votes.counts(opened.saved_vote.ticked)),
        read_volume(folder / "votes.nii.gz")[0],
    )
    assert np.array_equal(opened.truth, read_mask("truth.nii.gz", opened.scan))
    assert opened.saved_vote.k == 6
    assert list(failures(folder)["kind"]) == ["missed"]


@each_release
def test_a_model_gives_the_mask_that_it_gave_and_replaces_that_scans_old_result(release):
    scan = read_scan("scan.nii.gz")
    prediction = predict(scan, model=f"{release}/model", k=1, device="cpu")
    then = read_mask(f"{release}/model-mask.nii.gz", scan)
    dice = 2 * (prediction.mask & then).sum() / (prediction.mask.sum() + then.sum())
    assert dice > 0.85  # Releases crop the thorax a little differently, which moves the edges.
    path = Path(release, "model/card.json")
    assert_holds(Model.load(path.parent).card.model_dump(mode="json"), stored(path))
    assert prediction.save(f"{release}/results") == Path(release, "results/scan")


@each_release
def test_a_tabular_model_gives_the_scores_that_it_gave(release):
    table = pd.read_csv(MADE_UP, dtype=str, keep_default_na=False)[:5]
    scores = score_table(table, model=f"{release}/tabular-model", shap=False)["score"]
    assert list(scores) == pytest.approx(list(pd.read_csv(f"{release}/scores.csv")["score"]), 1e-4)


@each_release
def test_a_recipe_and_a_pack_keep_every_value(release):
    path = Path(release, "recipe.json")
    assert_holds(Recipe.named(path).model_dump(mode="json"), stored(path))
    cases = cases_in(Path(release, "pack").absolute())
    assert [case.about.name for case in cases] == ["P1", "P2"]
    for case in cases:
        assert_holds(case.about.model_dump(mode="json"), stored(case.folder / "case.json"))
        assert np.array_equal(case.hu, np.load(case.folder / "hu.npy"))
        assert len(case.clot) == np.load(case.folder / "truth.npy").sum() > 0
