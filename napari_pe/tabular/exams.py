"""A model whose valid forms can be listed. An unfinished form is the mean of its completions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_pe.tabular.schema import Forms

FEWEST_FOR_A_RANGE = 20


def completions(forms: Forms, exams: Forms) -> NDArray[np.bool_]:
    """Say, as (form, exam), which exams agree with all that each form states."""
    agree = np.ones((len(forms), len(exams)), bool)
    for stated, actual in zip(forms.T, exams.T, strict=True):
        agree &= np.isnan(stated)[:, None] | (stated[:, None] == actual)
    return agree


@dataclass(frozen=True, eq=False)
class Exams:
    """Every complete form that can occur, with the model's answers to it worked out ahead.

    For each of `forms` there are its weight in training, its scores (the ensemble's and then each
    learner's), and its training studies counted by their whole percent of slices with clot.
    """

    forms: Forms
    weights: NDArray[np.float64]
    scores: NDArray[np.float64]
    studies_by_share: NDArray[np.uint32]

    def score(self, forms: Forms) -> NDArray[np.float64]:
        """Score forms, each as the weighted mean of the exams that agree with it."""
        weights = completions(forms, self.forms) * self.weights
        if not (total := weights.sum(axis=1, keepdims=True)).all():
            raise ValueError("A form contradicts itself.")
        return np.asarray(weights @ self.scores / total)

    def reconcile(self, form: Forms, kept: int) -> Forms:
        """Return `form` without whatever contradicts its field `kept`."""
        result = np.full_like(form, np.nan)
        for field in (kept, *range(len(form))):
            result[field] = form[field]
            if not completions(result[None], self.forms).any():
                result[field] = np.nan
        return result

    def share_range(self, form: Forms) -> tuple[int, int, int] | None:
        """Return the count of such studies, and the 5th and 95th percentile of their percent."""
        counts = self.studies_by_share[completions(form[None], self.forms)[0]].sum(axis=0).cumsum()
        if counts[-1] < FEWEST_FOR_A_RANGE:
            return None
        low, high = np.searchsorted(counts, counts[-1] * np.array([0.05, 0.95])).tolist()
        return int(counts[-1]), low, high
