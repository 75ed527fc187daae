"""Nested cross-validation: tuning and training see only the rest, and the fold is scored."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from napari_pe.tabular.card import HeldOutFigures
from napari_pe.tabular.model import TabularModel
from napari_pe.tabular.training.dataset import Counts, Dataset
from napari_pe.tabular.training.fit import fit_model
from napari_pe.tabular.training.intake import LabelledTable
from napari_pe.tabular.training.space import Hyperparameters, Tuning
from napari_pe.tabular.training.stacking import Stacking

FOLDS = 5


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """Scores, with how often the target was and was not seen at each."""

    scores: NDArray[np.float64]
    positives: Counts
    negatives: Counts

    @classmethod
    def on(cls, dataset: Dataset, scores: NDArray[np.float64]) -> "ScoredRows":
        """Pair the scores of a dataset's distinct forms with their outcomes."""
        return cls(scores, dataset.by_form(dataset.positives), dataset.by_form(dataset.negatives))

    @classmethod
    def pooled(cls, parts: list["ScoredRows"]) -> "ScoredRows":
        """Join several folds' rows."""
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def arguments(self) -> dict[str, NDArray[np.float64]]:
        """Return the keyword arguments of scikit-learn's ranking metrics."""
        return {
            "y_true": np.repeat([1.0, 0.0], len(self.scores)),
            "y_score": np.tile(self.scores, 2),
            "sample_weight": np.concatenate([self.positives, self.negatives]),
        }

    @property
    def auroc(self) -> float:
        """The area under the ROC curve."""
        return float(roc_auc_score(**self.arguments()))

    @property
    def totals(self) -> Counts:
        """How many of the table's rows have each score."""
        return self.positives + self.negatives


@dataclass(frozen=True, eq=False)
class Fold:
    """One outer fold: a model that was tuned and fitted without `test`, and how it was."""

    test: Dataset
    intake: LabelledTable
    tuning: Tuning
    stacking: Stacking
    chosen: Hyperparameters
    evaluations: int
    model: TabularModel

    def scored(self) -> ScoredRows:
        """Score the test rows with the fold's model."""
        return ScoredRows.on(self.test, self.model.score(self.test.forms)[:, 0])


def cross_validate(
    intake: LabelledTable,
    tuning: Tuning,
    *,
    repeats: int,
    work: Path | None,
    report: Callable[[float], None],
) -> Iterator[Fold]:
    """Yield each fold of each repeat. `report` gets the number of folds done, with its fraction."""
    for repeat in range(repeats):
        fold_of = intake.dataset.folds(FOLDS, tuning.seed + repeat)
        for fold in range(FOLDS):
            done = repeat * FOLDS + fold
            own = replace(tuning, seed=tuning.seed + done)
            rest = replace(intake, dataset=intake.dataset.where(fold_of != fold))
            stacking = Stacking(rest.dataset, own, work)
            chosen, evaluations = stacking.tune(lambda spent, done=done: report(done + spent))  # type: ignore[misc]
            model = fit_model(rest, stacking, chosen, own.seed)
            test = intake.dataset.where(fold_of == fold)
            yield Fold(test, rest, own, stacking, chosen, evaluations, model)
            report(done + 1)


def held_out_figures(folds: list[ScoredRows]) -> HeldOutFigures:
    """Sum up the test folds for the model's card."""
    pooled = ScoredRows.pooled(folds)
    return HeldOutFigures(
        folds=len(folds),
        auroc=pooled.auroc,
        auroc_deviation=float(np.std([fold.auroc for fold in folds], ddof=1)),
        mean_score=float(np.average(pooled.scores, weights=pooled.totals)),
        prevalence=pooled.positives.sum() / pooled.totals.sum(),
    )
