"""The ensemble as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from napari_pe.base.errors import InputError
from napari_pe.base.tables import Table
from napari_pe.tabular.forms import read_forms
from napari_pe.tabular.schema import Forms
from napari_pe.tabular.training.audit import audit
from napari_pe.tabular.training.fit import fit_model
from napari_pe.tabular.training.intake import LabelledTable, build_dataset, infer_schema
from napari_pe.tabular.training.space import Tuning
from napari_pe.tabular.training.stacking import Stacking
from napari_pe.tabular.units import unit_faults

_ROW = "\N{NUMERO SIGN} row"


class StackedEnsemble(ClassifierMixin, BaseEstimator):
    """XGBoost, LightGBM, an MLP and SAINT, tuned by MPA and stacked by logistic regression.

    `X` may hold numbers, categories, flags and gaps; a data frame's columns are matched by name.
    After `fit`, `model_` is the `TabularModel`, which can be saved for the panel.
    """

    def __init__(
        self,
        *,
        recipe: str = "default",
        evaluations: int = Tuning.evaluations,
        seconds: float = Tuning.seconds,
        keep_leaks: bool = False,
        random_state: int = 0,
    ):
        self.recipe = recipe
        self.evaluations = evaluations
        self.seconds = seconds
        self.keep_leaks = keep_leaks
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Audit, tune and fit. Rows with one entry in `groups` are one study, and share a fold."""
        check_consistent_length(X, y, sample_weight, groups)
        classes, labels = np.unique(column_or_1d(y), return_inverse=True)
        if len(classes) != 2:
            raise ValueError(
                f"Only binary classification is supported; y has {len(classes)} classes."
            )
        weights = (
            np.ones(len(labels)) if sample_weight is None else np.asarray(sample_weight, float)
        )
        studies = np.arange(len(labels)) if groups is None else pd.factorize(np.asarray(groups))[0]
        used, frame = weights > 0, pd.DataFrame(X)
        table = _table(frame[used])
        schema = infer_schema(table, [column for column in table.cells if column != _ROW])
        counts = (weights * labels)[used], (weights * (1 - labels))[used]
        intake = LabelledTable(
            build_dataset(table, schema, studies[used], *counts), str(getattr(y, "name", "y"))
        )

        kept = audit(intake.dataset, keep=self.keep_leaks)
        tuning = Tuning(self.recipe, self.evaluations, self.seconds, self.random_state)
        stacking = Stacking(intake.dataset, tuning)
        chosen, _ = stacking.tune(lambda spent: None)
        self.model_ = fit_model(intake, stacking, chosen, tuning.seed).annotated(kept_leaks=kept)
        self.classes_, self.n_features_in_ = classes, frame.shape[1]
        if isinstance(X, pd.DataFrame):
            self.feature_names_in_ = np.asarray(X.columns, object)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return each row's probabilities, in the order of `classes_`.

        They are NaN for a row with a number that seems to be in another unit than training's.
        """
        forms = self._forms(X)
        scores = self.model_.score(forms)[:, 0]
        scores[unit_faults(self.model_.card, forms) != ""] = np.nan
        return np.column_stack([1 - scores, scores])

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's likelier class. A number in another unit is refused."""
        forms = self._forms(X)
        if any(faults := unit_faults(self.model_.card, forms)):
            row = int((faults != "").argmax())
            raise InputError(f"X, row {row + 1}: {faults[row]}.")
        return np.asarray(self.classes_[(self.model_.score(forms)[:, 0] > 0.5).astype(int)])

    def _forms(self, X: Any) -> Forms:
        check_is_fitted(self)
        frame = pd.DataFrame(X)
        if not isinstance(X, pd.DataFrame):
            if frame.shape[1] != self.n_features_in_:
                raise ValueError(f"X has {frame.shape[1]} features, not {self.n_features_in_}.")
            frame.columns = getattr(self, "feature_names_in_", frame.columns)
        return read_forms(_table(frame), self.model_.card.fields, self.model_.valid_forms)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _table(frame: pd.DataFrame) -> Table:
    """Number the rows, so that one with nothing but gaps is still a row."""
    return Table.of(frame.assign(**{_ROW: range(len(frame))}), "X")
