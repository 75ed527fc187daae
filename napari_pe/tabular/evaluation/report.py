"""Writing an evaluation as one HTML page and CSV files."""

from pathlib import Path

import numpy as np
import pandas as pd

from napari_pe.base.files import replacing_files
from napari_pe.base.report import Report
from napari_pe.base.tables import write_table
from napari_pe.tabular.evaluation import methods, metrics, plots
from napari_pe.tabular.evaluation.folds import FOLDS, ScoredRows
from napari_pe.tabular.evaluation.methods import BASELINE, ENSEMBLE, RANDOM, UNTUNED, Comparison
from napari_pe.tabular.learners import LEARNERS
from napari_pe.tabular.training.intake import LabelledTable

_TABLES = {
    "Learners": (
        (*LEARNERS, BASELINE, ENSEMBLE),
        "The four learners have MPA's settings. Plain logistic regression is the baseline.",
    ),
    "Fusion strategies": (
        (methods.HARD, methods.SOFT, methods.WEIGHTED, UNTUNED, ENSEMBLE),
        "Hard voting needs three of the four. Weighted voting gives SAINT 0.4 and the others 0.2.",
    ),
    "Ablations": (
        (*methods.ABLATIONS, UNTUNED, ENSEMBLE),
        "The stacker is fitted again on the learners that are left, with equal weights.",
    ),
    "Tuning": ((UNTUNED, RANDOM, ENSEMBLE), "Both searches start from the untuned model."),
}


def write_report(
    out: Path, intake: LabelledTable, comparisons: list[Comparison], caution: str
) -> list[str]:
    """Write `report.html` and the CSV files to `out`, and return the conclusions."""
    dataset, folds = intake.dataset, metrics.by_fold(comparisons)
    means, tests = metrics.summary(folds), metrics.signed_rank_tests(folds)
    pooled = {
        name: ScoredRows.pooled([comparison.scored[name] for comparison in comparisons])
        for name in _TABLES["Learners"][0]
    }
    own = means.set_index("Method").loc[ENSEMBLE]
    conclusions = [
        f"The ensemble's AUROC is {own['AUROC']:.4f} (SD {own['AUROC SD']:.4f} over "
        f"{len(comparisons)} folds). Its mean score is {own['Mean score']:.4f}, and the prevalence "
        f"{dataset.positives.sum() / dataset.totals.sum():.4f}.",
        *metrics.verdicts(means, tests, len(comparisons)),
    ]
    if len(comparisons) == FOLDS:
        conclusions.append("No gain can be significant on five folds. Repeat them to test one.")
    report = Report(f"Tabular ensemble for {intake.target}")
    if caution:
        report.text(caution, caution=True)
    for line in conclusions:
        report.text(line)

    report.heading("Method")
    evaluations = [comparison.evaluations for comparison in comparisons]
    report.text(
        f"{dataset.totals.sum():,.0f} rows of {dataset.studies:,} studies, in {FOLDS} stratified "
        f"folds of whole studies, with {len(comparisons)} test folds in all. "
        f"{' '.join(intake.notes)} "
        "Preprocessing, tuning, training and each method's threshold (its best F1) come from the "
        f"other folds alone. MPA made {np.mean(evaluations):.0f} evaluations a fold, and "
        "random search as many. Tables give means over the folds. For research use only."
    )
    for title, (names, note) in _TABLES.items():
        report.heading(title)
        report.text(note)
        report.table(means.set_index("Method").loc[list(names)].reset_index())
    report.heading("ROC and calibration")
    report.figure(plots.roc_and_calibration(pooled), "ROC and calibration curves")

    report.heading("Wilcoxon signed-rank tests")
    report.text(
        f"The ensemble minus each rival, paired in {len(comparisons)} folds, two-sided. The least "
        f"possible p is {2 / 2 ** len(comparisons):.4f}. Folds share training rows and nothing is "
        "corrected for the number of tests, so p is optimistic."
    )
    shown = [
        f"{gap:+.4f} (p {p:.3f})" for gap, p in zip(tests["Difference"], tests["p"], strict=True)
    ]
    wide = tests.assign(shown=shown).pivot(index="Against", columns="Measure", values="shown")
    report.table(wide.rename_axis(columns=None).reset_index())

    report.heading("What the score rests on")
    labels = [field.label for field in dataset.schema]
    forms = np.concatenate([comparison.explained for comparison in comparisons])
    shap = np.concatenate([comparison.shap for comparison in comparisons])
    drops = np.array([comparison.importance for comparison in comparisons])
    report.text(
        f"SHAP values of {len(shap)} random held-out studies. Shuffling a field can make an exam "
        "that cannot be, and understates a field that others repeat."
    )
    report.figure(plots.importance(labels, forms, shap, drops), "SHAP and permutation importance")
    correlations = metrics.correlations(dataset, intake.target)
    report.figure(plots.correlation_matrix(correlations), "Correlation matrix")

    ranking = {"Field": labels, "Mean |SHAP|": np.abs(shap).mean(0), "Fall in AUROC": drops.mean(0)}
    curves = {name: metrics.calibration(scored) for name, scored in pooled.items()}
    tables = {
        "methods": means,
        "folds": folds,
        "wilcoxon": tests,
        "importance": pd.DataFrame(ranking),
        "calibration": pd.concat(curves, names=["Method", "Bin"]).reset_index(),
        "correlations": correlations.reset_index(names="Field", allow_duplicates=True),
    }
    with replacing_files(out, ["report.html"]) as scratch:
        for name, table in tables.items():
            write_table(table, scratch / f"{name}.csv")
        report.save(scratch / "report.html")
    return conclusions
