"""Out-of-fold predictions on a dataset, the stacker on them, and tuning of both."""

import hashlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from napari_pe.base.errors import InputError
from napari_pe.base.files import replacing
from napari_pe.base.workers import outcome
from napari_pe.tabular.card import Stacker
from napari_pe.tabular.learners import LEARNERS, Batch, Logits, Settings, submit
from napari_pe.tabular.training.dataset import Counts, Dataset
from napari_pe.tabular.training.mpa import Position, Trials, marine_predators, random_search
from napari_pe.tabular.training.space import STACKER, Hyperparameters, Tuning

_INNER_FOLDS = 3
_AGENTS = 6


class Stacking:
    """The learners' out-of-fold predictions on a dataset, for fitting and tuning the stacker.

    Its *rows* are the distinct forms of each inner fold, fold after fold. A learner is fitted once
    for each choice of its settings. With `work`, the predictions are kept there, so that a search
    that is run again replays at once up to where it stopped.
    """

    def __init__(self, dataset: Dataset, tuning: Tuning, work: Path | None = None):
        self._tuning, self._work = tuning, work
        fold_of = dataset.folds(_INNER_FOLDS, tuning.seed)
        parts = [dataset.where(fold_of == fold) for fold in range(_INNER_FOLDS)]
        for counts in (dataset.positives, dataset.negatives):
            if len(np.unique(fold_of[counts > 0])) < 2:
                raise InputError("One class has too few studies to be dealt into folds.")
        encoded_parts = [
            dataset.where(fold_of != fold).encode(tuning.seed) for fold in range(_INNER_FOLDS)
        ]
        self.encoded_folds = [encoded for _, encoded in encoded_parts]
        self.matrices = [
            p.encode(part.forms) for (p, _), part in zip(encoded_parts, parts, strict=True)
        ]
        self.positives = np.concatenate([part.by_form(part.positives) for part in parts])
        self.negatives = np.concatenate([part.by_form(part.negatives) for part in parts])
        self._fold_of = np.repeat(range(_INNER_FOLDS), [len(part.forms) for part in parts])
        # The slices of a study are not independent, so the penalty is set against studies.
        self._per_row = dataset.studies / dataset.totals.sum()
        self._digest = hashlib.sha256(repr(tuning.seed).encode())
        for array in (*self.matrices, self.positives, self.negatives):
            self._digest.update(array.tobytes())
        self._known: dict[str, Logits] = {}
        self._seconds = 0.0

    def logits(self, chosen: Hyperparameters) -> Logits:
        """Return the out-of-fold logits, as (row, learner)."""
        keys = {name: self._key(name, chosen[name]) for name in LEARNERS}
        new = [
            name for name, key in keys.items() if key not in self._known and not self._recall(key)
        ]
        start = time.monotonic()
        fitting = {
            n: [submit(n, "fit", chosen[n], encoded) for encoded in self.encoded_folds] for n in new
        }
        predicting = {
            name: [
                submit(name, "predict", outcome(f), m)
                for f, m in zip(fits, self.matrices, strict=True)
            ]
            for name, fits in fitting.items()
        }
        results = {name: np.concatenate(list(map(outcome, fs))) for name, fs in predicting.items()}
        for name, logits in results.items():
            self._remember(keys[name], logits, (time.monotonic() - start) / len(new))
        return np.column_stack([self._known[key] for key in keys.values()])

    def stacker(self, chosen: Hyperparameters, only: Sequence[str] | None = None) -> Stacker:
        """Fit the stacker on all rows. With `only`, those learners weigh 1 and the rest 0."""
        settings = chosen[STACKER] | {name: float(name in only) for name in LEARNERS if only}
        return self._fit_stacker(self.logits(chosen), settings, np.ones(len(self.positives)))

    def tune(self, report: Callable[[float], None]) -> tuple[Hyperparameters, int]:
        """Run MPA, and return its choice and its number of evaluations."""
        limit, before = self._tuning.seconds, self._seconds

        def cost(position: Position) -> float:
            report(trials.spent)
            return self._cost(position)

        trials = Trials(cost, self._tuning.evaluations, lambda: (self._seconds - before) / limit)
        trials(origin := self._tuning.untuned)
        rng = np.random.default_rng(self._tuning.seed)
        marine_predators(trials, origin - 1, origin + 1, agents=_AGENTS, rng=rng)
        return self._tuning.choose(trials.best), trials.count

    def tune_at_random(self, evaluations: int) -> Hyperparameters:
        """Run random search with this many evaluations, and return its choice."""
        trials = Trials(self._cost, evaluations)
        trials(origin := self._tuning.untuned)
        random_search(trials, origin - 1, origin + 1, np.random.default_rng(self._tuning.seed + 1))
        return self._tuning.choose(trials.best)

    def _cost(self, position: Position) -> float:
        """Score each inner fold with a stacker that was fitted on the others."""
        chosen = self._tuning.choose(position)
        logits, scores = self.logits(chosen), np.empty(len(self.positives))
        for fold in range(_INNER_FOLDS):
            own = self._fold_of == fold
            scores[own] = self._fit_stacker(logits, chosen[STACKER], 1.0 - own).score(logits[own])
        if self._tuning.fitness == "accuracy":
            return float(np.where(scores >= 0.5, self.negatives, self.positives).sum())
        return total_log_loss(scores, self.positives, self.negatives)

    def _fit_stacker(self, logits: Logits, settings: Settings, used: Counts) -> Stacker:
        """Fit without class weights, which would inflate every score."""
        scale, centre = np.array([settings[name] for name in LEARNERS]), logits.mean(axis=0)
        counts = self.positives * used * self._per_row, self.negatives * used * self._per_row
        rows = Batch(((logits - centre) * scale).astype(np.float32), *counts)
        matrix, labels, weights = rows.labelled()
        fitted = LogisticRegression(C=settings["c"], solver="newton-cholesky", tol=1e-7)
        fitted.fit(matrix.astype(float), labels, weights)
        coefficients = fitted.coef_[0] * scale
        return Stacker(
            coefficients=coefficients.tolist(),
            intercept=fitted.intercept_[0] - coefficients @ centre,
        )

    def _key(self, learner: str, settings: Settings) -> str:
        digest = self._digest.copy()
        digest.update(repr((learner, settings)).encode())
        return digest.hexdigest()[:24]

    def _recall(self, key: str) -> bool:
        if self._work and (path := self._work / f"{key}.npz").exists():
            with np.load(path) as saved:
                self._known[key] = saved["logits"]
                self._seconds += float(saved["seconds"])
        return key in self._known

    def _remember(self, key: str, logits: Logits, seconds: float) -> None:
        self._known[key] = logits
        self._seconds += seconds
        if self._work:
            with replacing(self._work / f"{key}.npz") as scratch:
                np.savez(scratch, logits=logits, seconds=seconds)


def total_log_loss(scores: NDArray[Any], positives: NDArray[Any], negatives: NDArray[Any]) -> float:
    """Return the log loss summed over rows, given each score's counts of both classes."""
    scores = np.clip(scores, 1e-12, 1 - 1e-12)
    return float(-positives @ np.log(scores) - negatives @ np.log1p(-scores))
