import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import ndimage

from napari_pe import evaluate, failures
from napari_pe.evaluation.tables import _mean, estimate
from tests.files import write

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
        write(root / "cohort" / f"<s{i}>.nii", scan.hu, scan)
        write(root / "cohort" / f"<s{i}>-truth.nii", truth, scan)
        write(root / "tool" / f"<s{i}>.nrrd", mask, scan, "RAS")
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
    assert failures(out)["kind"].value_counts().to_dict() == {"missed": true - hit, "false": false}


def test_a_study_without_a_mask_is_listed_and_the_report_stands_alone(scored):
    out, evaluation, _ = scored
    assert "has no mask of unscored" in evaluation.failed[0].error
    page = (out / "report.html").read_text("utf-8")
    assert "1 studies failed" in page
    assert page.count("src=") == page.count('src="data:') == 1


def test_intervals_resample_patients_and_not_their_scans():
    values = np.random.default_rng(0).normal(size=100)
    rows = pd.DataFrame({"patient": np.arange(100).repeat(4), "value": values.repeat(4)})
    figures = estimate(rows, {"mean": _mean(rows["value"])})
    assert figures["mean_high"] - figures["mean_low"] == pytest.approx(
        2 * 1.96 * values.std() / 10, rel=0.1
    )
