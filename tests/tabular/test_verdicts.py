"""The Wilcoxon tests and their wording, on folds whose differences are known."""

import numpy as np
import pandas as pd
import pytest

from napari_pe.tabular.evaluation import metrics
from napari_pe.tabular.evaluation.methods import BASELINE, ENSEMBLE, RANDOM, UNTUNED
from napari_pe.tabular.learners import LEARNERS

MEASURES = ("AUROC", "Log loss", "Accuracy", "Precision", "Recall", "F1")
STEADY = np.linspace(0.01, 0.019, 10)
GAINS = {
    **dict.fromkeys(LEARNERS, 2 * STEADY),
    "MLP": STEADY,
    BASELINE: -STEADY,
    UNTUNED: STEADY * np.array([1, 1, -1, 1, 1, -1, 1, 1, -1, 1]),
    RANDOM: STEADY / 100,
    ENSEMBLE: 0 * STEADY,
}
"""The ensemble's lead over each method. Folds differ far more, so the test must be paired."""


def verdicts(count):
    own = np.random.default_rng(0).uniform(0.6, 0.9, count)
    folds = pd.DataFrame(
        {"Method": method, "Fold": fold, **dict.fromkeys(MEASURES, own[fold] - gains[fold])}
        for method, gains in GAINS.items()
        for fold in range(count)
    )
    tests = metrics.signed_rank_tests(folds)
    p = tests[tests["Measure"] == "AUROC"].set_index("Against")["p"]
    return p, [v.split(":")[0] for v in metrics.verdicts(metrics.summary(folds), tests, count)]


def test_ten_folds_tell_a_gain_from_a_loss_from_chance_and_from_a_trifle():
    p, said = verdicts(10)
    # Of 1,024 patterns of signs, 192 have a rank sum of at most 3 + 6 + 9.
    assert list(p[["MLP", BASELINE, UNTUNED]]) == pytest.approx([2 / 1024, 2 / 1024, 384 / 1024])
    assert said == [
        "The ensemble beats its best learner, MLP",
        "The ensemble does worse than plain logistic regression",
        "MPA adds nothing measurable to no tuning",
        "MPA adds nothing measurable to random search with as many evaluations",
    ]


def test_five_folds_never_dismiss_a_gain_that_they_could_not_have_shown():
    p, said = verdicts(5)
    assert p["MLP"] == pytest.approx(2 / 32)
    assert said[0] == "The ensemble cannot be tested on so few folds against its best learner, MLP"
    assert said[3].startswith("MPA adds nothing measurable")
