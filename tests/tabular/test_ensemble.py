"""Training, scoring and explaining a model of one's own."""

import re
import sys

import numpy as np
import pandas as pd
import psutil
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

from napari_pe import (
    InputError,
    StackedEnsemble,
    TabularModel,
    Tuning,
    evaluate_tabular,
    score_table,
)
from napari_pe.base.tables import read_table
from napari_pe.tabular import explain
from napari_pe.tabular.explain import base_value, shap_values
from napari_pe.tabular.forms import read_forms
from napari_pe.tabular.training import stacking
from napari_pe.tabular.training.intake import read_labelled_table
from tests.cli.test_cli import napari_pe
from tests.files import MADE_UP

FRAME = pd.read_csv(MADE_UP)


@pytest.fixture(scope="module")
def forms(own_tabular):
    return read_forms(read_table(MADE_UP), own_tabular.card.fields)


def test_its_card_has_held_out_figures_and_no_row(own_tabular, own_tabular_folder):
    held = own_tabular.card.held_out
    assert 0.82 < held.auroc < 0.93
    assert held.mean_score == pytest.approx(held.prevalence, abs=0.02)
    assert [f.name for f in own_tabular.card.fields] == list(FRAME.columns[1:-1])
    assert not any(b"made-up-" in path.read_bytes() for path in own_tabular_folder.iterdir())


def test_a_rows_score_is_the_same_alone_in_any_batch_and_column_order(own_tabular):
    def scores(frame):
        scored = score_table(frame, model=own_tabular, shap=False)
        return scored.filter(regex="^score(?!_meaning)").to_numpy()

    whole = scores(FRAME)
    assert scores(FRAME.iloc[[7]])[0] == pytest.approx(whole[7], abs=1e-12)
    assert scores(FRAME.iloc[::-3, ::-1]) == pytest.approx(whole[::-3], abs=1e-12)
    assert (whole.std(axis=0) > 0.05).all()


def test_a_number_in_another_unit_gets_no_score(own_tabular):
    scored = score_table(FRAME.head(3).assign(**{"D-dimer": [0.3, 300, 3e-4]}), model=own_tabular)
    assert scored.score_meaning[0] == "estimated probability of PE"
    assert scored.score_meaning[1:].str.startswith("no score, because D-dimer is far outside").all()
    numbers = scored.filter(regex="^(score|shap)").drop(columns="score_meaning")
    assert numbers.iloc[0].notna().all()
    assert numbers.iloc[1:].isna().all(axis=None)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning", "ignore::DeprecationWarning")
def test_shap_values_equal_the_shap_librarys_exact_ones(own_tabular, forms):
    import shap

    shipped = TabularModel.load()
    exams = shipped.exams.forms[[3, 333, 690]].copy()
    exams[0, [0, 4]] = np.nan
    for model, rows in ((own_tabular, forms[:3]), (shipped, exams)):
        # The library's masker cannot compare NaN, so -1 stands for an empty field.
        expected = shap.explainers.Exact(
            lambda x, model=model: model.score(np.where(x == -1, np.nan, x))[:, 0],
            shap.maskers.Independent(np.full((1, rows.shape[1]), -1.0)),
        )(np.nan_to_num(rows, nan=-1))
        assert shap_values(model, rows) == pytest.approx(expected.values, abs=1e-9)
        assert base_value(model) == pytest.approx(expected.base_values[0])


def test_sampled_shap_values_are_close_and_still_add_up(own_tabular, forms, monkeypatch):
    exact = shap_values(own_tabular, forms[:20])
    monkeypatch.setattr(explain, "EXACT_UP_TO", 2)
    monkeypatch.setattr(explain, "_game", explain._game.__wrapped__)
    sampled = shap_values(own_tabular, forms[:20])
    assert 0 < np.abs(sampled - exact).max() < 0.02
    assert sampled.sum(axis=1) == pytest.approx(exact.sum(axis=1))


@pytest.mark.skipif(sys.platform != "linux", reason="reads each process's loaded libraries")
def test_no_process_holds_both_torch_and_the_trees(own_tabular, forms):
    own_tabular.score(forms[:1])
    loaded = [
        {name for name in ("libtorch", "libxgboost") for m in p.memory_maps() if name in m.path}
        for p in psutil.Process().children()
        if p.status() != psutil.STATUS_ZOMBIE
    ]
    assert {"libtorch"} in loaded
    assert {"libxgboost"} in loaded
    assert max(map(len, loaded)) == 1


def test_an_interrupted_search_resumes_without_fitting_again(tmp_path, monkeypatch):
    dataset, fits = (
        read_labelled_table(read_table(MADE_UP), "PE").dataset.where(FRAME.index < 120),
        [],
    )
    submit = stacking.submit
    monkeypatch.setattr(stacking, "submit", lambda *a: fits.append(a[1] == "fit") or submit(*a))

    def search(stop_at=2):
        def report(spent):
            if spent >= stop_at:
                raise KeyboardInterrupt

        return stacking.Stacking(dataset, Tuning(evaluations=3), tmp_path).tune(report)

    with pytest.raises(KeyboardInterrupt):
        search(stop_at=0.6)
    before, fits[:] = sum(fits), []
    finished = search()
    assert 0 < sum(fits) <= 12 < before
    fits.clear()
    assert (search(), fits) == (finished, [])
    assert finished[1] == 3


def test_the_estimator_follows_scikit_learn():
    X, y = FRAME.iloc[:, 1:-1], FRAME.PE.map({0: "clear", 1: "embolism"})
    estimator = clone(StackedEnsemble().set_params(evaluations=1))
    with pytest.raises(NotFittedError):
        estimator.predict(X)
    assert estimator.fit(X[:400], y[:400]) is estimator
    chances = estimator.predict_proba(X[400:])
    assert roc_auc_score(y[400:], chances[:, 1]) > 0.8
    assert estimator.score(X[400:], y[400:]) > 0.75
    assert np.array_equal(estimator.predict_proba(X[400:].to_numpy()), chances)
    assert estimator.predict_proba(X[:2].where(X[:2] != X[:2])).shape == (2, 2)
    with pytest.raises(InputError, match="give the target away: answer"):
        estimator.fit(X.assign(answer=y), y)


def test_the_report_is_whole_self_contained_and_says_when_nothing_is_gained(tmp_path):
    frame = FRAME.head(150).rename(columns={"PE": "<b>PE", "Age": "=Age $^$"})
    conclusions = evaluate_tabular(
        frame, "<b>PE", tmp_path, tuning=Tuning(evaluations=1), repeats=1
    )
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "adds nothing measurable to no tuning: AUROC +0.0000" in " ".join(conclusions)
    assert conclusions[-1] in page
    assert "<b>" not in page
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 3
    methods, folds = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("methods", "folds"))
    assert (len(methods), len(folds)) == (16, 80)
    assert (methods.AUROC > 0.6).all()
    assert folds.F1.tolist() == pytest.approx(
        (2 / (1 / folds.Precision + 1 / folds.Recall)).fillna(0).tolist()
    )
    importance = pd.read_csv(tmp_path / "importance.csv", index_col="Field")
    assert importance["Fall in AUROC"].idxmax() in ("D-dimer", "Wells score")
    assert "'=Age $^$" in importance.index


def test_the_commands_score_a_table_and_stop_at_a_leak(tmp_path):
    done = napari_pe(
        "tabular", "score", MADE_UP.with_name("findings.csv"), "--out", tmp_path / "s.csv"
    )
    scored = pd.read_csv(tmp_path / "s.csv")
    assert (done.returncode, list(scored.Study)) == (0, ["synthetic-phantom-0", "phantom"])
    assert scored.score_meaning[0].startswith("expected share of slices with clot")
    assert scored.filter(like="shap_").sum(axis=1).tolist() == pytest.approx(scored.score.tolist())
    FRAME.assign(treated=FRAME.PE).to_excel(tmp_path / "t.xlsx", index=False)
    done = napari_pe("tabular", "train", "t.xlsx", "--target", "pe", "--out", "m", cwd=tmp_path)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 2)
    assert "give the target away: treated" in done.stderr
    assert not (tmp_path / "m").exists()
