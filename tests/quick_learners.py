"""Ridge regressions in place of the four learners, for tests of all that lies around them.

The real ones take seconds a fit, in workers. Set NAPARI_PE_REAL_LEARNERS=1 to use them anyway.
"""

import os
from concurrent.futures import Future
from contextlib import contextmanager

import numpy as np
import pytest

from napari_pe.tabular import learners
from napari_pe.tabular.training import stacking


def _with_ones(matrix):
    return np.column_stack([matrix, np.ones(len(matrix))])


def _submit(learner, action, first, second):
    done = Future()
    if action == "predict":
        done.set_result((_with_ones(second) * np.frombuffer(first)).sum(axis=1))
        return done
    matrix, labels, weights = second.whole.labelled()
    x, penalty = _with_ones(matrix), 1 + list(learners.LEARNERS).index(learner)
    spread = x.T * weights @ x + penalty * np.eye(x.shape[1])
    done.set_result(np.linalg.solve(spread, x.T * weights @ (4 * labels - 2)).tobytes())
    return done


@contextmanager
def quick_learners():
    with pytest.MonkeyPatch.context() as patch:
        if not os.environ.get("NAPARI_PE_REAL_LEARNERS"):
            patch.setattr(learners, "submit", _submit)
            patch.setattr(stacking, "submit", _submit)
        yield
