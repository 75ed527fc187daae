"""Scoring a table's rows."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from napari_pe.base.errors import InputError
from napari_pe.base.tables import TableLike, as_table
from napari_pe.pipeline.joining import OnUnmatched, log_unmatched, table_to_score
from napari_pe.tabular.explain import base_value, shap_values
from napari_pe.tabular.forms import read_forms
from napari_pe.tabular.learners import LEARNERS
from napari_pe.tabular.model import TabularModel
from napari_pe.tabular.units import unit_faults


def score_table(
    table: TableLike,
    *,
    model: TabularModel | str | Path | None = None,
    results: str | Path | None = None,
    reviews: str | Path | None = None,
    shap: bool = True,
    report: Callable[[int, int], None] = lambda done, total: None,
    unmatched: OnUnmatched = log_unmatched,
) -> pd.DataFrame:
    """Return each row as text, with `score`, `score_meaning`, the learners' scores and SHAP values.

    A row that states none of the model's fields gets no score, and nor does one with a number that
    seems to be in another unit than training's. `score_meaning` then says why.
    A model that was trained with `results` takes its measurements from these, and gives no score
    to a row that has none.
    """
    model = model if isinstance(model, TabularModel) else TabularModel.load(model)
    table, has_result = table_to_score(as_table(table), model.card, results, reviews, unmatched)
    forms = read_forms(table, model.card.fields, model.valid_forms)
    faults = unit_faults(model.card, forms)
    faults[np.isnan(forms).all(axis=1)] = "every field is empty"
    faults[~has_result] = "the row names no result, or several"
    forms[faults != ""] = np.nan
    names = ["score", *(f"score_{learner.lower()}" for learner in LEARNERS)]
    added = pd.DataFrame(model.score(forms), table.cells.index, names)
    if shap:
        added["shap_base"] = base_value(model)
        added[[f"shap_{field.name}" for field in model.card.fields]] = shap_values(
            model, forms, report
        )
    added.loc[faults != ""] = np.nan
    meanings = pd.Categorical(faults).rename_categories(
        lambda fault: f"no score, because {fault}" if fault else model.card.meaning
    )
    added.insert(1, "score_meaning", meanings)
    # A user's own column of the same name, such as a Wells "score", keeps its values.
    renamed = {name: f"input_{name}" for name in added if name in table.cells}
    if taken := [name for name in renamed.values() if name in table.cells]:
        raise InputError(f"{table.name}: already scored twice. Remove {', '.join(taken)} first.")
    return pd.concat([table.cells.rename(columns=renamed), added], axis=1).reset_index(drop=True)
