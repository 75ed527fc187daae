"""From the folds' scores to tables of metrics."""

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon

from napari_pe.tabular.evaluation.folds import ScoredRows
from napari_pe.tabular.evaluation.methods import (
    BASELINE,
    ENSEMBLE,
    HARD,
    RANDOM,
    UNTUNED,
    Comparison,
)
from napari_pe.tabular.learners import LEARNERS
from napari_pe.tabular.training.dataset import Dataset
from napari_pe.tabular.training.stacking import total_log_loss

_BINS = 10
_SIGNIFICANT = 0.05
_WORTHWHILE_AUROC = 0.002


def by_fold(comparisons: list[Comparison]) -> pd.DataFrame:
    """Return each method's metrics on each test fold, one row for each pair."""
    rows = [
        {"Method": name, "Fold": fold, **_measures(scored, comparison.thresholds[name], name)}
        for fold, comparison in enumerate(comparisons, 1)
        for name, scored in comparison.scored.items()
    ]
    return pd.DataFrame(rows)


def summary(folds: pd.DataFrame) -> pd.DataFrame:
    """Return each method's means over the folds, and the spread of its AUROC."""
    grouped = folds.drop(columns="Fold").groupby("Method", sort=False)
    means = grouped.mean()
    means.insert(1, "AUROC SD", grouped["AUROC"].std())
    return means.reset_index()


def calibration(scored: ScoredRows) -> pd.DataFrame:
    """Return the mean score and the observed rate in bins of about equal weight."""
    levels, level_of = np.unique(scored.scores, return_inverse=True)
    weight = np.bincount(level_of, scored.totals, len(levels))
    bin_of = (_BINS * (weight.cumsum() - weight / 2) / weight.sum()).astype(int)[level_of]
    counts = {
        "Rows": scored.totals,
        "Score": scored.scores * scored.totals,
        "Observed": scored.positives,
    }
    sums = pd.DataFrame(counts).groupby(bin_of).sum()
    return sums.assign(Score=sums["Score"] / sums["Rows"], Observed=sums["Observed"] / sums["Rows"])


def signed_rank_tests(folds: pd.DataFrame) -> pd.DataFrame:
    """Test the ensemble against each rival, two-sided, paired by fold."""
    rows = []
    for rival in (*LEARNERS, BASELINE, UNTUNED, RANDOM):
        for measure in ("AUROC", "Log loss", "Accuracy", "Precision", "Recall", "F1"):
            values = folds.pivot(index="Fold", columns="Method", values=measure)
            gaps = (values[ENSEMBLE] - values[rival]).dropna()
            p = wilcoxon(gaps[gaps != 0]).pvalue if gaps.any() else 1.0
            rows.append({"Against": rival, "Measure": measure, "Difference": gaps.mean(), "p": p})
    return pd.DataFrame(rows)


def verdicts(means: pd.DataFrame, tests: pd.DataFrame, folds: int) -> list[str]:
    """Say in words whether stacking and MPA were worth it."""
    best = means.set_index("Method").loc[list(LEARNERS), "AUROC"].idxmax()
    auroc = tests[tests["Measure"] == "AUROC"].set_index("Against")
    lines = []
    for who, rival, words in (
        ("The ensemble", best, f"its best learner, {best}"),
        ("The ensemble", BASELINE, "plain logistic regression"),
        ("MPA", UNTUNED, "no tuning"),
        ("MPA", RANDOM, "random search with as many evaluations"),
    ):
        gain, p = auroc.loc[rival, "Difference"], auroc.loc[rival, "p"]
        if abs(gain) >= _WORTHWHILE_AUROC and p < _SIGNIFICANT:
            verb = "beats" if gain > 0 else "does worse than"
        elif abs(gain) >= _WORTHWHILE_AUROC and 2 / 2**folds >= _SIGNIFICANT:
            verb = "cannot be tested on so few folds against"
        else:
            verb = "adds nothing measurable to"
        lines.append(f"{who} {verb} {words}: AUROC {gain:+.4f}, p = {p:.3f}.")
    return lines


def correlations(dataset: Dataset, target: str) -> pd.DataFrame:
    """Return Pearson's r over rows, between the target and the numbers and choices."""
    preprocessor, encoded = dataset.encode(0)
    names = [
        f"{field.label}: {choice.label}" if choice else field.label
        for field in dataset.schema
        for choice in field.choices or [None]
    ]
    # The first of two choices only mirrors the second.
    shown = [not (width == 2 and i == 0) for width in preprocessor.widths for i in range(width)]
    matrix, labels, weights = encoded.whole.labelled()
    covariance = np.cov(np.column_stack([labels, matrix[:, shown]]).T, aweights=weights)
    spread = np.sqrt(np.diag(covariance))
    spread[spread < 1e-12] = np.nan
    names = [target, *np.array(names)[shown].tolist()]
    return pd.DataFrame(covariance / np.outer(spread, spread), names, names)


def _measures(scored: ScoredRows, threshold: float, method: str) -> dict[str, float]:
    called, rows = scored.scores >= threshold, scored.totals.sum()
    hit, false = scored.positives[called].sum(), scored.negatives[called].sum()
    positives, negatives = scored.positives.sum(), scored.negatives.sum()
    chance, bins = scored.scores, calibration(scored)
    calibrated = {
        "Log loss": total_log_loss(chance, scored.positives, scored.negatives) / rows,
        "Brier": (scored.positives @ (1 - chance) ** 2 + scored.negatives @ chance**2) / rows,
        "Calibration error": bins["Rows"] @ (bins["Score"] - bins["Observed"]).abs() / rows,
        "Mean score": chance @ scored.totals / rows,
    }
    return {
        "AUROC": scored.auroc,
        "Accuracy": (hit + negatives - false) / rows,
        "Precision": hit / (hit + false) if hit + false else np.nan,
        "Recall": hit / positives,
        "Specificity": 1 - false / negatives,
        "F1": 2 * hit / (hit + false + positives),
        # A share of votes is no probability.
        **(dict.fromkeys(calibrated, np.nan) if method == HARD else calibrated),
    }
