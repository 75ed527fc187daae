"""Everything that the ensemble is compared with, on one fold."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from napari_pe.tabular.evaluation.folds import Fold, ScoredRows
from napari_pe.tabular.explain import shap_values
from napari_pe.tabular.learners import LEARNERS, EncodedData, Matrix, fit_all, predict_all
from napari_pe.tabular.schema import Forms, distinct_forms

ENSEMBLE, UNTUNED, RANDOM = "Stacking with MPA", "Stacking, untuned", "Stacking, random search"
BASELINE, HARD, SOFT, WEIGHTED = (
    "Logistic regression",
    "Hard voting",
    "Soft voting",
    "Weighted voting",
)
MANUAL_WEIGHTS = (0.2, 0.2, 0.2, 0.4)
ABLATIONS = {
    **{f"Without {name}": [other for other in LEARNERS if other != name] for name in LEARNERS},
    "Only MLP and SAINT": ["MLP", "SAINT"],
}
_EXPLAINED_UNITS = 30


@dataclass(frozen=True, eq=False)
class Comparison:
    """Each method's scores on the fold, and the threshold that it chose without the fold."""

    scored: dict[str, ScoredRows]
    thresholds: dict[str, float]
    evaluations: int
    importance: NDArray[np.float64]
    explained: Forms
    shap: NDArray[np.float64]


def compare(fold: Fold) -> Comparison:
    """Fit the ensemble's rivals without a fold's test rows, and score them all on those."""
    stacking, tuning = fold.stacking, fold.tuning
    preprocessor, encoded = fold.intake.dataset.encode(tuning.seed)
    matrix = preprocessor.encode(fold.test.forms)

    def best_threshold(inner: NDArray[np.float64]) -> float:
        return _best_f1_threshold(ScoredRows(inner, stacking.positives, stacking.negatives))

    # Each method has scores on the inner out-of-fold rows, then on the test fold.
    logits = stacking.logits(fold.chosen), predict_all(fold.model.learners, matrix)
    chances = [expit(part) for part in logits]
    scores = {name: [part[:, i] for part in chances] for i, name in enumerate(LEARNERS)}
    cuts = [best_threshold(scores[name][0]) for name in LEARNERS]
    scores[HARD] = [(part >= cuts).mean(axis=1) for part in chances]
    scores[SOFT] = [part.mean(axis=1) for part in chances]
    scores[WEIGHTED] = [part @ MANUAL_WEIGHTS for part in chances]
    scores[ENSEMBLE] = [fold.model.card.stacker.score(logits[0]), fold.scored().scores]
    for name, learners in ABLATIONS.items():
        scores[name] = list(map(stacking.stacker(fold.chosen, learners).score, logits))
    for name, chosen in (
        (UNTUNED, tuning.choose(tuning.untuned)),
        (RANDOM, stacking.tune_at_random(fold.evaluations)),
    ):
        own = stacking.logits(chosen), predict_all(fit_all(chosen, encoded), matrix)
        scores[name] = list(map(stacking.stacker(chosen).score, own))
    inner = np.concatenate(list(map(_logistic, stacking.encoded_folds, stacking.matrices)))
    scores[BASELINE] = [inner, _logistic(encoded, matrix)]

    rng = np.random.default_rng(tuning.seed)
    explained = fold.test.forms[rng.permutation(fold.test.form_of)[:_EXPLAINED_UNITS]]
    return Comparison(
        scored={name: ScoredRows.on(fold.test, test) for name, (_, test) in scores.items()},
        thresholds={n: best_threshold(inner) for n, (inner, _) in scores.items()} | {HARD: 0.75},
        evaluations=fold.evaluations,
        importance=_permutation_importance(fold, rng),
        explained=explained,
        shap=shap_values(fold.model, explained),
    )


def _logistic(encoded: EncodedData, matrix: Matrix) -> NDArray[np.float64]:
    rows, labels, weights = encoded.whole.labelled()
    fitted = LogisticRegression(solver="newton-cholesky").fit(rows.astype(float), labels, weights)
    return np.asarray(fitted.predict_proba(matrix)[:, 1])


def _best_f1_threshold(scored: ScoredRows) -> float:
    levels, level_of = np.unique(-scored.scores, return_inverse=True)
    hit, called = (np.bincount(level_of, c).cumsum() for c in (scored.positives, scored.totals))
    return float(-levels[np.argmax(hit / (called + hit[-1]))])


def _permutation_importance(fold: Fold, rng: np.random.Generator) -> NDArray[np.float64]:
    """Return how much AUROC falls when each field is shuffled among the test fold's units."""
    forms, whole, drops = fold.test.forms[fold.test.form_of], fold.scored().auroc, []
    for field in range(forms.shape[1]):
        shuffled = forms.copy()
        shuffled[:, field] = rng.permutation(forms[:, field])
        different, which = distinct_forms(shuffled)
        test = replace(fold.test, forms=different, form_of=which)
        drops.append(whole - ScoredRows.on(test, fold.model.ask_learners(different)[:, 0]).auroc)
    return np.array(drops)
