"""Filling a form for one study: from its row of a table, or from its DICOM tags."""

import re
from dataclasses import replace

import numpy as np

from napari_pe.base.errors import InputError
from napari_pe.base.tables import Table, name_key
from napari_pe.tabular.forms import check_agreement, read_forms
from napari_pe.tabular.identifiers import NO_STUDY_COLUMN, identifier_columns
from napari_pe.tabular.model import TabularModel
from napari_pe.tabular.schema import Forms, Schema

# UIDs and folder names that many studies have in common, after `name_key`.
_PLACEHOLDER = re.compile(
    r"0*\d?|(series|ser|se|sr|s|st)\d*|(dicom|dcm|ct|cta|ctpa|scan|image|img|data|study|patient"
    r"|export|volume|chest|thorax|axial|anon|anonymous|anonymi[sz]ed|unknown|none|newfolder)s?"
)
_SEXES = {"M": ("m", "male", "man"), "F": ("f", "female", "woman")}


def form_of_study(table: Table, model: TabularModel, keys: dict[str, str]) -> tuple[Forms, str]:
    """Return the form of the rows that the first usable key names, and where it came from.

    `keys` maps a kind of key, such as "study UID", to its value.
    """
    usable = {kind: key for kind, key in keys.items() if not _PLACEHOLDER.fullmatch(name_key(key))}
    if not usable:
        raise InputError("This study has no UID or folder name of its own to look up in a table.")
    fields = {name_key(column) for field in model.card.fields for column in field.columns}
    columns = [c for c in identifier_columns(table) if name_key(c) not in fields]
    if not columns:
        raise InputError(f"{table.name}: {NO_STUDY_COLUMN}")
    for kind, key in usable.items():
        for column in columns:
            cells = table.cells[column]
            rows = table.cells[
                cells.isin([t for t in cells.unique() if t.casefold() == key.casefold()])
            ]
            if len(rows):
                whole = read_forms(
                    table, model.card.fields, model.valid_forms, without=model.card.measured
                )
                forms = whole[table.cells.index.isin(rows.index)]
                own, first = replace(table, cells=rows), np.zeros(len(rows), np.int64)
                check_agreement(own, model.card.fields, forms, first, "both this study")
                return forms[0], f"row {rows.index[0]}, by {kind}"
    raise InputError(f"{table.name}: no row has this study's {' or '.join(usable)}.")


def form_from_tags(schema: Schema, age: float | None, sex: str) -> Forms:
    """Return a form with only the age and sex, where the schema has them."""
    form = np.full(len(schema), np.nan)
    for i, field in enumerate(schema):
        name = name_key(field.name).removeprefix("patient")
        if name in ("age", "ageyears") and not field.choices and age is not None:
            form[i] = age
        elif name in ("sex", "gender"):
            labels = enumerate(choice.label.casefold() for choice in field.choices)
            form[i] = next((j for j, label in labels if label in _SEXES.get(sex, ())), np.nan)
    return form
