"""The ensemble as a scikit-learn estimator."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import assert_all_finite, check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from napari_pe.base.errors import InputError
from napari_pe.base.tables import Table
from napari_pe.tabular.forms import read_forms
from napari_pe.tabular.schema import Forms
from napari_pe.tabular.training.audit import audit
from napari_pe.tabular.training.fit import fit_model
from napari_pe.tabular.training.intake import (
    FEWEST_STUDIES,
    LabelledTable,
    build_dataset,
    infer_schema,
)
from napari_pe.tabular.training.space import Tuning
from napari_pe.tabular.training.stacking import Stacking
from napari_pe.tabular.units import unit_faults

_ROW = "\N{NUMERO SIGN} row"


class StackedEnsemble(ClassifierMixin, BaseEstimator):
    """XGBoost, LightGBM, an MLP and SAINT, tuned by MPA and stacked by logistic regression.

    `X` may hold numbers, categories, flags and gaps; a data frame's columns are matched by name.
    `fit` refuses a leak unless `keep_leaks`, and a class of under `min_class_size` studies.
    After `fit`, `model_` is the `TabularModel`, which can be saved for the panel.
    """

    def __init__(
        self,
        *,
        recipe: str = "default",
        evaluations: int = Tuning.evaluations,
        seconds: float = Tuning.seconds,
        keep_leaks: bool = False,
        min_class_size: int = FEWEST_STUDIES,
        random_state: int | np.random.RandomState | None = 0,
    ):
        self.recipe = recipe
        self.evaluations = evaluations
        self.seconds = seconds
        self.keep_leaks = keep_leaks
        self.min_class_size = min_class_size
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Audit, tune and fit. Rows with one entry in `groups` are one study, and share a fold."""
        frame, target = _frame(X, self, fewest_rows=2), str(getattr(y, "name", None) or "y")
        if y is None:
            raise ValueError("StackedEnsemble requires y to be passed, but the target y is None.")
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) != 2:
            count = "one class" if len(classes) == 1 else f"{len(classes)} classes"
            raise ValueError(f"Only binary classification is supported. y has {count}.")
        weights = _weights(sample_weight, len(labels))
        studies = np.arange(len(labels)) if groups is None else pd.factorize(np.asarray(groups))[0]
        check_consistent_length(frame, labels, weights, studies)
        if (studies < 0).any():
            raise ValueError("groups has a gap, and a row without a group has no fold.")
        used = weights > 0
        counts = (weights * labels)[used], (weights * (1 - labels))[used]
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)

        with _as_value_error():
            tuning = Tuning(self.recipe, self.evaluations, self.seconds, int(seed))
            table = _table(frame[used])
            schema = infer_schema(table, [column for column in table.cells if column != _ROW])
            dataset = build_dataset(table, schema, studies[used], *counts, self.min_class_size)
            kept = audit(dataset, keep=self.keep_leaks)
            stacking = Stacking(dataset, tuning)
        chosen, _ = stacking.tune(lambda spent: None)
        model = fit_model(LabelledTable(dataset, target), stacking, chosen, tuning.seed)
        self.model_ = model.annotated(kept_leaks=kept)
        self.classes_, self.n_features_in_ = classes, frame.shape[1]
        self.__dict__.pop("feature_names_in_", None)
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
            raise _InvalidData(f"X, row {row + 1}: {faults[row]}.")
        return np.asarray(self.classes_[(self.model_.score(forms)[:, 0] > 0.5).astype(int)])

    def _forms(self, X: Any) -> Forms:
        check_is_fitted(self)
        frame = _frame(X, self)
        if not isinstance(X, pd.DataFrame):
            if frame.shape[1] != self.n_features_in_:
                raise ValueError(
                    f"X has {frame.shape[1]} features, but StackedEnsemble is expecting "
                    f"{self.n_features_in_} features as input."
                )
            frame.columns = getattr(self, "feature_names_in_", frame.columns)
        with _as_value_error():
            return read_forms(_table(frame), self.model_.card.fields, self.model_.valid_forms)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _table(frame: pd.DataFrame) -> Table:
    """Number the rows, so that one with nothing but gaps is still a row."""
    return Table.of(frame.assign(**{_ROW: range(len(frame))}), "X")


class _InvalidData(InputError, ValueError):
    """A refusal that scikit-learn's tools know too, as they expect a ValueError."""


@contextmanager
def _as_value_error() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise _InvalidData(str(error)) from error


def _frame(X: Any, estimator: StackedEnsemble, fewest_rows: int = 1) -> pd.DataFrame:
    """A data frame keeps its columns' names and types. Anything else must be a dense matrix."""
    if isinstance(X, pd.DataFrame):
        return X
    options = {"dtype": None, "ensure_all_finite": False, "ensure_min_samples": fewest_rows}
    return pd.DataFrame(check_array(X, estimator=estimator, input_name="X", **options))


def _weights(sample_weight: ArrayLike | None, rows: int) -> NDArray[np.float64]:
    if sample_weight is None:
        return np.ones(rows)
    weights = np.asarray(sample_weight, float)
    if weights.shape != (rows,) or not np.isfinite(weights).all() or (weights < 0).any():
        raise ValueError(f"sample_weight must be {rows} finite numbers, none of them negative.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero.")
    return weights
