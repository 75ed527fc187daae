"""The four learners. The trees run in one worker and the networks in another.

The OpenMP runtimes of torch and of the tree libraries crash each other on macOS, so no process
ever loads both.
"""

from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pe.base.workers import Workers, outcome

LEARNERS = {"XGBoost": "trees", "LightGBM": "trees", "MLP": "nets", "SAINT": "nets"}
FARTHEST_LOGIT = 12.0
Settings = Mapping[str, float]
Matrix = NDArray[np.float32]
Logits = NDArray[np.float64]

_workers = {family: Workers() for family in set(LEARNERS.values())}


@dataclass(frozen=True, eq=False)
class Batch:
    """Rows of the matrix, with how often the target was and was not seen for each."""

    matrix: Matrix
    positives: NDArray[np.float64]
    negatives: NDArray[np.float64]

    def labelled(self) -> tuple[Matrix, NDArray[np.float64], NDArray[np.float64]]:
        """Return a matrix with labels and weights: a row twice, if it had both outcomes."""
        weights = np.concatenate([self.positives, self.negatives])
        kept = np.flatnonzero(weights)
        rows = len(self.matrix)
        return self.matrix[kept % rows], (kept < rows).astype(float), weights[kept]


@dataclass(frozen=True, eq=False)
class EncodedData:
    """What a learner is fitted on. Trees take `whole`; networks take its two parts, to stop early.

    `widths` is how many of the matrix's columns each field has.
    """

    whole: Batch
    training: Batch
    validation: Batch
    widths: tuple[int, ...]
    seed: int


def submit(learner: str, action: str, *arguments: Any) -> Future[Any]:
    """Call `fit` or `predict` of a learner's module, in that module's worker."""
    return _workers[LEARNERS[learner]].submit(_call, learner, action, *arguments)


def fit_all(settings: Mapping[str, Settings], encoded: EncodedData) -> dict[str, bytes]:
    """Fit the four learners in their workers, and return each as the bytes of its file."""
    running = {name: submit(name, "fit", settings[name], encoded) for name in LEARNERS}
    return {name: outcome(future) for name, future in running.items()}


def predict_all(saved: Mapping[str, bytes], matrix: Matrix) -> Logits:
    """Return the logits as (row, learner)."""
    running = [submit(name, "predict", saved[name], matrix) for name in LEARNERS]
    return np.column_stack([outcome(future) for future in running])


def _call(learner: str, action: str, *arguments: Any) -> Any:
    module = import_module(f"{__name__}.{LEARNERS[learner]}")
    result = getattr(module, action)(learner, *arguments)
    return np.clip(result, -FARTHEST_LOGIT, FARTHEST_LOGIT) if action == "predict" else result
