"""A number in the wrong unit, either way, gets no score. Real numbers keep theirs."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from napari_pe.base.tables import Table
from napari_pe.tabular.preprocess import Preprocessor
from napari_pe.tabular.training.intake import infer_schema
from napari_pe.tabular.units import unit_faults

DRAWS = {
    "D-dimer, ng/mL": lambda rng: rng.lognormal(np.log(800), 1.0, 800),
    "D-dimer with zeros": lambda rng: (
        rng.lognormal(np.log(800), 1.0, 800) * (rng.random(800) > 0.1)
    ),
    "D-dimer, mg/L": lambda rng: rng.lognormal(np.log(0.8), 1.0, 800),
    "creatinine, mg/dL": lambda rng: rng.lognormal(0, 0.3, 800),
    "height, cm": lambda rng: rng.normal(170, 9, 800),
    "weight, kg": lambda rng: rng.normal(78, 13, 800),
}


def flagged(trained, scored):
    schema = infer_schema(Table.of(pd.DataFrame({"x": trained.round(4)})), ["x"])
    fitted = Preprocessor.fit(schema, trained[:, None], np.ones(len(trained)), impute=True)
    return unit_faults(SimpleNamespace(fields=schema, preprocessor=fitted), scored[:, None]) != ""


@pytest.mark.parametrize(
    ("name", "factor", "alone"),
    [
        ("D-dimer, ng/mL", 1e-3, True),
        ("D-dimer with zeros", 1e-3, True),
        ("D-dimer, mg/L", 1e3, True),
        ("creatinine, mg/dL", 88.4, True),
        ("height, cm", 0.01, True),
        ("height, cm", 1 / 2.54, True),
        ("weight, kg", 2.2046, False),
    ],
)
def test_another_unit_is_flagged_and_the_same_unit_is_not(name, factor, alone):
    trained, new = (DRAWS[name](np.random.default_rng(seed)) for seed in (0, 1))
    assert not flagged(trained, new).any()
    assert flagged(trained, new * factor)[new > 0].all()
    mixed = flagged(trained, np.concatenate([new, new * factor]))
    assert not mixed[:800].any()
    assert (mixed[800:][new > 0].mean() > 0.98) == alone
