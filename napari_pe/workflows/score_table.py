"""Scoring a table's rows."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from napari_pe.base.errors import InputError
from napari_pe.base.tables import TableLike, as_table
from napari_pe.tabular.explain import base_value, shap_values
from napari_pe.tabular.forms import read_forms
from napari_pe.tabular.learners import LEARNERS
from napari_pe.tabular.model import TabularModel
from napari_pe.tabular.schema import range_cautions

_EMPTY = "no score, because every field is empty"


def score_table(
    table: TableLike,
    *,
    model: TabularModel | str | Path | None = None,
    shap: bool = True,
    report: Callable[[int, int], None] = lambda done, total: None,
) -> pd.DataFrame:
    """Return each row as text, with `score`, `score_meaning`, the learners' scores and SHAP values.

    A row that states none of the model's fields gets no score.
    """
    model = model if isinstance(model, TabularModel) else TabularModel.load(model)
    table = as_table(table)
    forms = read_forms(table, model.card.fields, model.valid_forms)
    names = ["score", *(f"score_{learner.lower()}" for learner in LEARNERS)]
    added = pd.DataFrame(model.score(forms), table.cells.index, names)
    if shap:
        added["shap_base"] = base_value(model)
        added[[f"shap_{field.name}" for field in model.card.fields]] = shap_values(
            model, forms, report
        )
    empty = np.isnan(forms).all(axis=1)
    added.loc[empty] = np.nan
    cautions = pd.Categorical(range_cautions(model.card.fields, forms))
    meanings = cautions.rename_categories(lambda text: model.card.meaning + (text and f".{text}"))
    added.insert(1, "score_meaning", meanings.add_categories(_EMPTY))
    added.loc[empty, "score_meaning"] = _EMPTY
    # A user's own column of the same name, such as a Wells "score", keeps its values.
    renamed = {name: f"input_{name}" for name in added if name in table.cells}
    if taken := [name for name in renamed.values() if name in table.cells]:
        raise InputError(f"{table.name}: already scored twice. Remove {', '.join(taken)} first.")
    return pd.concat([table.cells.rename(columns=renamed), added], axis=1).reset_index(drop=True)
