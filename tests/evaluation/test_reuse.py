"""`evaluate` takes what `predict` has searched, and gives what a new search would."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from napari_pe import evaluate, failures, predict_cohort
from napari_pe.pipeline import jobs, predictor
from napari_pe.workflows import evaluate as workflow
from tests.commands import ROOT
from tests.files import write

MODEL = ROOT / "tests/released/0.2.0/model"


@pytest.fixture
def work(slab, tmp_path, monkeypatch):
    """Predict two scans with clot and one without, and from then on list what is done."""
    scan, truth = slab
    for i, name in enumerate(["in/a", "in/b", "normal/c"]):
        write(tmp_path / f"{name}.nii", scan.hu[4:8] + i, scan)
    for name in "ab":
        write(tmp_path / f"in/{name}-truth.nii", truth[4:8], scan)
    monkeypatch.chdir(tmp_path)
    predict_cohort(["in", "normal"], "results", model=MODEL, device="cpu")
    done, search, read = {"searched": [], "read": []}, predictor.Search.of, jobs.open_study
    monkeypatch.setattr(
        predictor.Search,
        "of",
        lambda scan, *a, **k: done["searched"].append(scan.name) or search(scan, *a, **k),
    )
    monkeypatch.setattr(jobs, "open_study", lambda s: done["read"].append(s.name) or read(s))
    monkeypatch.setattr(workflow, "write_report", lambda path, *_: path.touch())
    return done


def run(out, **options):
    options = {"model": MODEL, "device": "cpu", "clot_free": "normal"} | options
    return evaluate("in", out, **options).tables


def assert_as_if_searched(tables, out, work, **options):
    shutil.rmtree(os.environ["NAPARI_PE_CACHE"])
    work["searched"].clear()
    fresh = run("fresh", **options)
    assert sorted(work["searched"]) == ["a", "b", "c"]
    for name, table in fresh.items():
        ours, theirs = (t.drop(columns="seconds", errors="ignore") for t in (tables[name], table))
        pd.testing.assert_frame_equal(ours, theirs, obj=name)
    pd.testing.assert_frame_equal(failures(out), failures("fresh"))


def test_after_predict_no_scan_is_searched_or_even_read(work):
    run("deleted")
    shutil.rmtree("deleted")
    tables = run("out")
    assert work == {"searched": [], "read": []}
    assert tables["studies"]["mask_ml"].min() > 0
    assert_as_if_searched(tables, "out", work)


def test_another_k_truth_or_voter_needs_the_scan_but_no_search(work, slab):
    write(Path("in/b-truth.nii"), np.roll(slab[1][4:8], 9, axis=2), slab[0])
    run("out")
    assert work == {"searched": [], "read": ["b"]}
    for name in "abc":
        write(Path(f"tool/{name}.nii"), slab[1][5:9], slab[0])
    options = {"k": 3, "voters": {"mine": "tool"}}
    tables = run("out", **options)
    assert not work["searched"]
    for name in ("overall", "strata", "clot-free", "detection-by-size", "patient-level", "studies"):
        assert "mine" in set(tables[name]["method"]), name
    assert "mine" in set(tables["sensitivity"]["method"]) & set(tables["comparison"]["against"])
    assert tables["lesions"]["covered by mine"].max() > 0
    assert_as_if_searched(tables, "out", work, **options)


def test_a_changed_scan_or_model_and_a_damaged_or_replaced_result_are_searched_again(
    work, slab, tmp_path
):
    before = (tmp_path / "in/a.nii").stat()
    write(Path("in/a.nii"), slab[0].hu[5:9], slab[0])
    os.utime("in/a.nii", ns=(before.st_atime_ns, before.st_mtime_ns))
    (tmp_path / "results/b/members.npz").write_bytes(b"cut short")
    shutil.rmtree("results/c")
    shutil.copytree("results/a", "results/c")
    run("out")
    assert sorted(work["searched"]) == ["a", "b", "c"]
    run("out", model=None)
    assert len(work["searched"]) == 6
