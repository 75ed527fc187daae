import hashlib
import json
import re
import shutil
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import ndimage
from scipy.stats import binomtest

from napari_pe import InputError, evaluate, failures
from napari_pe.evaluation.intervals import estimate, mean_of
from napari_pe.imaging.geometry import Geometry
from tests.commands import run
from tests.files import write, write_dicom

with warnings.catch_warnings(action="ignore"):
    from monai import metrics


@pytest.fixture(scope="module")
def scored(coarse, tmp_path_factory):
    """Five studies with random blobs for truth and masks. The last has no clot."""
    root, rng, pairs = tmp_path_factory.mktemp("scored"), np.random.default_rng(0), []
    for i in range(5):
        shared, *own = ndimage.gaussian_filter(
            rng.normal(size=(3, *coarse.truth.shape)), (0, 1, 2, 2)
        )
        truth, mask = (shared + 0.4 * noise > 0.22 + 0.004 * i for noise in own)
        pairs.append((truth := truth & (i < 4), mask))
        scan = replace(coarse.scan, hu=coarse.scan.hu + i)
        write(root / "cohort" / f"s&{i}.nii", scan.hu, scan)
        write(root / "cohort" / f"s&{i}-truth.nii", truth, scan)
        write(root / "tool" / f"s&{i}.nrrd", mask, scan, "RAS")
    write(root / "cohort" / "unscored.nii", coarse.scan.hu + 9, coarse.scan)
    write(root / "cohort" / "unscored-truth.nii", truth, coarse.scan)
    return root / "out", evaluate(root / "cohort", root / "out", masks=root / "tool"), pairs


def test_the_metrics_are_monais(scored):
    _, evaluation, pairs = scored
    for (_, row), pair in zip(evaluation.tables["studies"].iterrows(), pairs[:4], strict=False):
        truth, mask = (torch.from_numpy(array) for array in pair)
        with_clot = truth.flatten(1).any(1)
        scan, slices = (
            (mask[None, None], truth[None, None]),
            (mask[with_clot, None], truth[with_clot, None]),
        )
        rates = metrics.get_confusion_matrix(*(part.float() for part in slices))
        expected = {
            "volume_dice": metrics.compute_dice(*scan),
            "volume_iou": metrics.compute_iou(*scan),
            "slice_dice": metrics.compute_dice(*slices),
            "slice_iou": metrics.compute_iou(*slices),
            "slice_fnr": metrics.compute_confusion_matrix_metric("fnr", rates),
            "slice_fpr": metrics.compute_confusion_matrix_metric("fpr", rates),
        }
        assert dict(row[list(expected)]) == pytest.approx(
            {k: v.mean().item() for k, v in expected.items()}, rel=1e-5
        )
        assert row["slice_iou"] + row["missed_share"] + row["false_share"] == pytest.approx(1)
    volumes, sick = (
        torch.tensor([float(f(array)) for array in arrays])
        for f, arrays in zip((np.sum, np.any), list(zip(*pairs, strict=True))[::-1], strict=True)
    )
    assert evaluation.tables["patient-level"]["auroc"][0] == pytest.approx(
        metrics.compute_roc_auc(volumes, sick)
    )


def test_lesions_strata_and_volumes(scored):
    out, evaluation, pairs = scored
    hit = true = false = 0
    for truth, mask in pairs:
        (a, count), (b, marked) = (ndimage.label(x, np.ones((3, 3, 3))) for x in (truth, mask))
        hit += (ndimage.mean(mask, a, range(1, count + 1)) >= 0.1).sum() if count else 0
        true, false = true + count, false + (ndimage.sum(truth, b, range(1, marked + 1)) == 0).sum()
    overall = pd.read_csv(out / "overall.csv").iloc[0]
    assert (overall["sensitivity"], overall["false_lesions"]) == pytest.approx(
        (hit / true, false / 5)
    )
    assert overall["slice_dice_low"] < overall["slice_dice"] < overall["slice_dice_high"]
    assert evaluation.tables["strata"]["slices"].sum() == sum(
        t.any(axis=(1, 2)).sum() for t, _ in pairs
    )
    bias = np.mean([(int(mask.sum()) - int(truth.sum())) * 0.2 for truth, mask in pairs])
    assert evaluation.tables["patient-level"]["bias_ml"][0] == pytest.approx(bias)
    assert failures(out).query("not part")["kind"].value_counts().to_dict() == {
        "missed": true - hit,
        "false": false,
    }


def test_a_study_without_a_mask_is_listed_and_the_report_stands_alone(scored):
    out, evaluation, _ = scored
    assert "has no mask of unscored" in evaluation.failed[0].error
    page = (out / "report.html").read_text("utf-8")
    assert "1 studies failed" in page
    assert page.count("src=") == page.count('src="data:') == 2


def test_intervals_resample_patients_and_not_their_scans():
    values = np.random.default_rng(0).normal(size=100)
    rows = pd.DataFrame({"patient": np.arange(100).repeat(4), "value": values.repeat(4)})
    figures = estimate(rows, {"mean": mean_of(rows["value"])})
    assert figures["mean_high"] - figures["mean_low"] == pytest.approx(
        2 * 1.96 * values.std() / 10, rel=0.1
    )


def test_false_and_missed_volume_are_what_a_distance_map_gives(coarse, tmp_path):
    scan = replace(coarse.scan, geometry=Geometry.upright(coarse.truth.shape, (1.5, 0.8, 0.9)))
    truth, mask = np.zeros((2, *scan.hu.shape), bool)
    truth[5:12, 10:30, 10:20], mask[6:16, 18:40, 11:21] = True, True
    for name, array in {"in/a.nii": scan.hu, "in/a-truth.nii": truth, "tool/a.nii": mask}.items():
        write(tmp_path / name, array, scan)
    evaluation = evaluate(tmp_path / "in", tmp_path / "out", masks=tmp_path / "tool")
    stored = json.loads((tmp_path / "out/studies/a/result.json").read_text())["truth"]
    for name, (own, other) in {"false_ml": (mask, truth), "missed_ml": (truth, mask)}.items():
        far = ndimage.distance_transform_edt(~other, scan.geometry.spacing)[own] > 2
        assert 0 < far.sum() < (own & ~other).sum()
        expected = pytest.approx(far.sum() * scan.geometry.voxel_mm3 / 1000, rel=1e-5)
        assert stored[name] == expected
        assert evaluation.tables["overall"][name][0] == expected


def test_clot_free_scans_have_their_own_figures_and_no_dice(coarse, tmp_path):
    """One scan with clot, and four without, of which one has two false marks of 1.6 mL."""
    for i, name in enumerate(["cohort/pe", *(f"normal/n{i}" for i in range(4))]):
        write(tmp_path / f"{name}.nii", coarse.scan.hu + i, coarse.scan)
        mask = np.zeros_like(coarse.truth)
        mask[2:4, 2:4, 2:4] = mask[8:10, 2:4, 2:4] = i == 1
        write(tmp_path / "tool" / f"{name.split('/')[1]}.nii", mask, coarse.scan)
    write(tmp_path / "cohort" / "pe-truth.nii", coarse.truth, coarse.scan)
    out, options = (
        tmp_path / "out",
        ("--clot-free", tmp_path / "normal", "--masks", tmp_path / "tool"),
    )
    said = run(["napari-pe", "evaluate"], tmp_path / "cohort", *options, "--out", out)
    assert "Clot-free (4): false mL a scan 0.80 [0.00, 2.40], candidates a scan 0.50" in said
    row, exact = pd.read_csv(out / "clot-free.csv").iloc[0], binomtest(3, 4).proportion_ci()
    assert list(row[["clean", "clean_low", "clean_high"]]) == pytest.approx([0.75, *exact])
    overall = pd.read_csv(out / "overall.csv").iloc[0]
    assert (overall["false_ml"], overall["missed_ml"]) == pytest.approx(
        (0, coarse.truth.sum() * 0.2)
    )
    for table in ("studies.csv", "studies/summary.csv"):
        dice = pd.read_csv(out / table).filter(regex="dice|iou")
        assert dice.iloc[0].notna().any()
        assert dice.iloc[1:].isna().all(axis=None)
    assert "<td>0.750 [0.194, 0.994]</td>" in (out / "report.html").read_text("utf-8")
    alone = run(["napari-pe", "evaluate"], *options, "--out", out)
    assert "Clot-free (4)" in alone
    assert "Dice" not in alone


def test_the_tables_group_a_patients_scans_and_name_nobody_unless_asked(coarse, tmp_path):
    """Scans 0 and 1 share an ID in their headers, and 2 and 3 a cell of the table."""
    ids, cells = (
        ["MARKER-1", "MARKER-1", "MARKER-2", "MARKER-3"],
        ["", "", "Marker Jo", "marker jo"],
    )
    rows = []
    for i, (own, cell) in enumerate(zip(ids, cells, strict=True)):
        name = f"marker{i}"
        scan = write_dicom(
            tmp_path / name,
            coarse.scan,
            hu=coarse.scan.hu + i,
            edit=lambda file, z, own=own: setattr(file, "PatientID", own),
        )
        scan = shutil.make_archive(scan, "zip", scan) if i else scan
        mask = write(tmp_path / "marker-tool" / f"{name}.nii", coarse.truth, coarse.scan)
        rows.append({"scan": scan, "mask": mask, "patient": cell})
    pd.DataFrame(rows).to_csv(cohort := tmp_path / "marker.csv", index=False)
    out = tmp_path / "out"
    studies = evaluate(cohort, out, masks=mask.parent).tables["studies"]
    assert list(studies["patient"]) == ["patient-1", "patient-1", "patient-2", "patient-2"]
    identities = pd.read_csv(out / "studies" / "summary.csv")["identity"]
    assert list(studies["study"]) == [identity[:12] for identity in identities]
    hashes = [hashlib.sha256(own.encode()).hexdigest()[:12] for own in ids]
    tables, runs = list(out.glob("*.*")), list(out.glob("studies/*/run.json"))
    assert (len(tables), len(runs)) == (12, 4)
    for path in (*tables, *runs):
        text = re.sub(r'src="data:[^"]*"', "", path.read_text("utf-8")).casefold()
        secrets = ["marker-1", "marker-2", "marker jo"] if path in runs else ["marker"]
        assert not [secret for secret in (*secrets, *hashes) if secret in text], path.name
    named = evaluate(cohort, out, masks=mask.parent, identified=True).tables["studies"]
    assert list(named["study"] + ": " + named["patient"])[1:3] == [
        "marker1: MARKER-1",
        "marker2: marker jo",
    ]


def test_the_report_of_plant_is_not_replaced(tmp_path):
    (tmp_path / "clots.csv").write_text("study")
    with pytest.raises(InputError, match="holds the report of `plant`"):
        evaluate(tmp_path, tmp_path)
