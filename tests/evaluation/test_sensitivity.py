"""Sensitivity by a lesion's measures, and two models on the same lesions."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, bootstrap

from napari_pe import InputError, Model, evaluate, failures
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.metrics import dice_of_members
from napari_pe.consensus.votes import Votes
from napari_pe.evaluation.cohort import cohort_tables
from napari_pe.evaluation.saved import SavedResult
from napari_pe.evaluation.sensitivity import compare_lesions, comparison_table, sensitivity
from napari_pe.export.report import report_text
from napari_pe.export.table import lesion_table
from napari_pe.imaging.geometry import Geometry
from napari_pe.io.read import read_scan
from napari_pe.io.studies import StudyFiles
from napari_pe.pipeline.opening import open_result
from napari_pe.pipeline.prediction import Prediction
from napari_pe.pipeline.reviewing import load_review
from napari_pe.review.model_info import ModelInfo
from napari_pe.review.study import Study
from napari_pe.storage.results import ResultFolder
from napari_pe.storage.tags import ScanTags
from tests.commands import run
from tests.files import write, write_dicom

LARGE, SMALL = np.s_[4:6, 10:14, 10:14], np.s_[12:13, 30:31, 30:32]
TAG = '=1+1 $^$ 塞栓 <b>"é",</b>'


def lesions_of(patients, **measures):
    blank = dict.fromkeys(("level", "artery_mm", "hu_below_lumen", "probability"))
    about = {"group": "unseen", "patient": patients, "volume_mm3": 50.0, "tag": ""}
    return pd.DataFrame(about | blank | measures)


def test_each_lesion_is_in_one_bin_of_each_measure_and_in_that_of_each_of_its_tags():
    lesions = lesions_of(
        [1, 2, 3, 4],
        volume_mm3=[19.9, 20, 5000, 5000],
        level=["lobar", "outside", None, "lobar"],
        artery_mm=[2.9, 3, None, 30],
        hu_below_lumen=[-20, 149, 150, None],
        probability=[0, 0.5, 1, 0.99],
        tag=["motion; node", "node", "", ""],
    )
    table = sensitivity(lesions, pd.DataFrame({"m": [0.09, 0.1, 1, 0.5]})).set_index(["by", "bin"])
    counts = (table["hit"].astype(str) + "/" + table["lesions"].astype(str)).groupby("by")
    assert {by: dict(own.droplevel(0)) for by, own in counts} == {
        "all": {"all": "3/4"},
        "volume_mm3": {"under 20": "0/1", "20 to 100": "1/1", "1000 or more": "2/2"},
        "level": {"lobar": "1/2", "outside": "1/1", "not known": "1/1"},
        "artery_mm": {"under 3": "0/1", "3 to 6": "1/1", "12 or more": "1/1", "not known": "1/1"},
        "hu_below_lumen": {"under 150": "1/2", "150 to 300": "1/1", "not known": "1/1"},
        "probability": {"under 0.1": "0/1", "0.5 to 0.9": "1/1", "0.9 or more": "2/2"},
        "tag": {"motion": "0/1", "node": "1/2", "no tag": "2/2"},
    }


def test_all_hit_in_a_few_patients_is_not_certainty():
    row = sensitivity(lesions_of([1, 2, 3] * 9), pd.DataFrame({"m": [1.0] * 27})).iloc[0]
    exact = binomtest(3, 3).proportion_ci()
    assert (row["sensitivity_low"], row["sensitivity_high"]) == pytest.approx(tuple(exact))


def test_a_differences_interval_is_that_of_scipys_paired_bootstrap_of_patients():
    """Patients differ widely, and all five lesions of one fare alike."""
    rng = np.random.default_rng(0)
    first = rng.random(80) < 0.6
    second = first & (rng.random(80) < 0.8)
    covered = pd.DataFrame({"a": first.repeat(5), "b": second.repeat(5)}, dtype=float)
    rows = compare_lesions(lesions_of(np.arange(80).repeat(5)), covered, "a", ())
    row = comparison_table(rows).iloc[0]
    theirs = bootstrap(
        (first * 1.0, second * 1.0),
        lambda a, b, axis: (a - b).mean(axis),
        paired=True,
        method="percentile",
        rng=rng,
    ).confidence_interval
    assert (row["difference_low"], row["difference_high"]) == pytest.approx(theirs, abs=0.015)
    assert (row["only_method"], row["only_against"]) == (5 * (first & ~second).sum(), 0)


def test_two_models_are_compared_on_scans_new_to_both_and_tags_stay_text(coarse, store, tmp_path):
    """Ours hits the small clot of scans 0 and 1. Theirs hits none, saw scan 4 and lacks scan 5."""
    truth, large = np.zeros((2, *coarse.truth.shape), bool)
    truth[LARGE] = truth[SMALL] = large[LARGE] = True
    for i in range(6):
        path = write(tmp_path / f"in/s{i}.nii", coarse.scan.hu + i, coarse.scan)
        write(tmp_path / f"in/s{i}-truth.nii", truth, coarse.scan)
        write(tmp_path / f"ours/s{i}.nii", truth if i < 2 else large, coarse.scan)
        about = {"name": "b", "identity": "b", "trained_on": "one", "members": ("m",), "k_star": 1}
        study = Study(read_scan(path), model := ModelInfo(**about, knows_scan=i == 4))
        study.use_model(model, Votes.from_masks({"m": Mask.from_dense(large)}))
        if i < 5:
            Prediction(study, "none").save(tmp_path / "theirs")
    options = {"masks": tmp_path / "ours", "against": tmp_path / "theirs"}
    evaluate(tmp_path / "in", out := tmp_path / "out", masks=tmp_path / "ours")
    saved = SavedResult(ResultFolder(out / "studies/s2"))
    ScanTags(store, saved.identity).replace(saved.failed_lesions[0], TAG, saved.failed_lesions)
    write(tmp_path / "ours/s2.nii", large, coarse.scan)  # Its result is made again.

    words = [word for name, value in options.items() for word in (f"--{name}", value)]
    said = run(["", "evaluate"], tmp_path / "in", "--out", out, *words)
    assert re.search(
        r"not trained on \(6\)\n(  .*\n)*  Less .* hit \+0.25 \[\+0.00, \+0.50\]", said
    )
    assert re.search(r"not a result\n  Less .* hit \+0.00,", said)
    assert "5 of the 6 scans" in said
    table = pd.read_csv(out / "comparison.csv").query("measure == 'sensitivity'")
    table = table.set_index(["group", "by", "bin"])[["count", "value", "against_value"]]
    assert list(table.loc["unseen", "all", "all"]) == [8, 0.75, 0.5]
    assert list(table.loc["unseen", "volume_mm3", "100 to 1000"]) == [4, 0.5, 0]
    assert list(table.loc["trained on", "all", "all"]) == [2, 0.5, 0.5]

    assert dict(failures(out).query("tag != ''").iloc[0][["study", "tag"]]) == {
        "study": "s2",
        "tag": TAG,
    }
    for name, column in (("lesions", "tag"), ("failed-lesions", "tag"), ("sensitivity", "bin")):
        assert list(pd.read_csv(out / f"{name}.csv")[column]).count(f"'{TAG}") == 1
    page = (out / "report.html").read_text("utf-8")
    assert "=1+1 $^$ 塞栓 &lt;b&gt;" in page
    assert "<b>" not in page

    with pytest.raises(InputError, match="would replace it"):
        evaluate(tmp_path / "in", out, masks=tmp_path / "ours", against=out)
    study.use_model(model.model_copy(update={"identity": "c"}), study.votes)
    Prediction(study, "none").save(tmp_path / "theirs")
    with pytest.raises(InputError, match="several models"):
        evaluate(tmp_path / "in", out, **options)


def test_a_failures_measures_are_those_of_the_phantom_with_or_without_its_scan(
    with_anatomy, tmp_path
):
    """No member marks anything but the liver, so each clot is a miss."""
    made, liver = with_anatomy, Mask.from_dense(with_anatomy.mask(with_anatomy.liver))
    votes = Votes.from_masks(dict.fromkeys(made.votes.members, liver))
    study = replace(made, votes=votes).study()
    folder = Prediction(study, "none").save(tmp_path)
    stored, revoted = failures(folder), failures(folder, k=1)
    pd.testing.assert_frame_equal(stored.drop(columns="k"), revoted.drop(columns="k"))
    missed, (false,) = stored.query("kind == 'missed'"), stored.query("kind == 'false'").iloc
    assert (false["level"], false["hu"]) == ("outside", np.median(made.scan.hu[made.liver]))
    assert np.isnan(false["artery_mm"])
    assert list(missed["lumen_hu"]) == pytest.approx([400] * len(missed), abs=30)
    assert missed["hu_below_lumen"].min() > 200
    widths = dict(zip(missed["level"], missed["artery_mm"], strict=True))
    assert widths["central"] > 15 > widths["segmental"] > 2


def test_the_folder_of_imported_masks_is_not_named_in_a_review_of_them(coarse, store, tmp_path):
    write(tmp_path / "in/s.nii", coarse.scan.hu, coarse.scan)
    for path in ("in/s-truth.nii", "Secret/s.nii"):
        write(tmp_path / path, coarse.truth, coarse.scan)
    evaluate(tmp_path / "in", tmp_path / "out", masks=tmp_path / "Secret")
    review = load_review(open_result(tmp_path / "out/studies/s"), Model.load(), store, "Reader A")
    review.judge(review.lesions.rows, "accepted")
    report, table = report_text(review, identified=False), lesion_table(review).to_csv()
    for text in (report, table, review.record.model_dump_json()):
        assert "another tool's masks" in text
        assert "Secret" not in text


@pytest.fixture
def specks(coarse, store, tmp_path):
    """The tables of a vote that covers one end of a long clot, and a small clot with a speck."""
    scan = replace(
        coarse.scan,
        geometry=Geometry.upright(coarse.truth.shape, (1.0, 1.0, 1.0)),
        image_numbers=(),
    )
    truth, own = np.zeros((2, *scan.hu.shape), bool)
    truth[4:7, 10:13, 5:35] = own[4:7, 10:13, 5:20] = True
    truth[12:15, 30:33, 30:33] = own[13, 30:33, 30:33] = own[9, 2, 2] = True

    def tables(members):
        about = {"name": "b", "identity": "b", "trained_on": "one", "k_star": 1}
        model = ModelInfo(**about, members=tuple(members), knows_scan=False)
        study = Study(scan, model, truth=Mask.from_dense(truth))
        study.use_model(model, Votes.from_masks(dict.fromkeys(members, Mask.from_dense(own))))
        folder = Prediction(study, "none").save(tmp_path)
        listed = study.failures.lesions
        for failure in listed:
            ScanTags(store, scan.identity).replace(failure, f"part {failure.part}", listed)
        results = {folder: StudyFiles(tmp_path / "s.nii", patient="A")}
        return study, cohort_tables(results, lambda *_: None, store, None, identified=True)

    return tables


@pytest.mark.parametrize("members", ["m", "mn"])
def test_a_voters_row_is_its_own_mask_with_its_specks_as_in_the_viewer(specks, members):
    study, tables = specks(members)
    rows = tables["studies"].set_index("method")
    assert rows.loc["m", "mask_ml"] == pytest.approx(study.fusion.member_ml("m"))
    assert rows.loc["m", "volume_dice"] == dice_of_members(study.votes, study.truth)["m"]
    counts = rows.loc[["CIOF", "m"], ["hit_lesions", "false_lesions"]]
    assert counts.to_numpy().tolist() == [[1, 0], [2, 1]]


def test_a_missed_parts_tag_is_not_given_to_the_lesion_that_is_hit(specks):
    _, tables = specks("mn")
    lesions = tables["lesions"][["hit", "tag", "image"]].to_numpy().tolist()
    assert lesions == [[True, "", 5], [False, "part False", 13]]
    failed = tables["failed-lesions"]
    assert list(failed["tag"]) == ["part False", "part True"]
    assert list(failed["image"]) == list(failed["z"] + 1)
    tagged = tables["sensitivity"].query("method == 'CIOF' and by == 'tag' and bin != 'no tag'")
    assert tagged[["bin", "hit"]].to_numpy().tolist() == [["part False", 0]]


def test_a_perfect_score_on_a_few_patients_has_no_interval_of_no_width(coarse, tmp_path):
    for i in range(4):
        scan = write_dicom(
            tmp_path / f"s{i}",
            coarse.scan,
            hu=coarse.scan.hu + i,
            edit=lambda file, z, i=i: file.update({"PatientID": f"{i}", "InstanceNumber": 90 - z}),
        )
        truth = np.zeros_like(coarse.truth)
        truth[LARGE] = i < 3
        mask = write(tmp_path / f"tool/s{i}.nii", truth, coarse.scan)
        with (tmp_path / "cohort.csv").open("a") as table:
            table.write("scan,mask\n" * (not i) + f"{scan},{mask}\n")
    evaluation = evaluate(tmp_path / "cohort.csv", tmp_path / "out", masks=tmp_path / "tool")
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert not re.search(r"\[([\d.]+), \1\]", page + evaluation.text())
    assert "lesions hit 1.00 [0.29, 1.00]" in evaluation.text()
    assert "1.000, from 3 with clot and 1 without, which are too few" in page
    assert set(evaluation.tables["lesions"]["image"]) == {read_scan(scan).image_number(4)} != {5}
