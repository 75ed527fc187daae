"""`StackedEnsemble` under scikit-learn's own checks."""

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from napari_pe import InputError, StackedEnsemble
from tests.files import MADE_UP
from tests.quick_learners import quick_learners

# The checks fit on a handful of rows that can be separated, which the defaults refuse.
LENIENT = StackedEnsemble(evaluations=1, keep_leaks=True, min_class_size=2)
REPEATS = {
    "check_sample_weight_equivalence_on_dense_data": "without groups, repeats are dealt into "
    "different inner folds, as in any estimator that cross-validates"
}


@pytest.fixture(autouse=True)
def _quick():
    with quick_learners():
        yield


@parametrize_with_checks([LENIENT], expected_failed_checks=lambda _: REPEATS)
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


def test_a_weight_is_the_same_as_repeats_in_one_group():
    table = pd.read_csv(MADE_UP, index_col="Study")[:90]
    X, y, weights = table.drop(columns="PE"), table["PE"], 1 + np.arange(90) % 3
    rows = np.arange(90).repeat(weights)
    weighted = StackedEnsemble(evaluations=1).fit(X, y, weights)
    repeated = StackedEnsemble(evaluations=1).fit(X.iloc[rows], y.iloc[rows], groups=rows)
    plain = StackedEnsemble(evaluations=1).fit(X, y)
    scores = [model.predict_proba(X[:5]) for model in (weighted, repeated, plain)]
    assert scores[0] == pytest.approx(scores[1])
    assert scores[0] != pytest.approx(scores[2])


def test_by_default_a_small_class_is_refused_in_a_way_that_both_libraries_know():
    with pytest.raises(ValueError, match="needs 10 studies of each class") as refusal:
        StackedEnsemble().fit(np.arange(60.0).reshape(30, 2), np.arange(30) < 5)
    assert isinstance(refusal.value, InputError)
