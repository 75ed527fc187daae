"""From a table's rows to forms."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from napari_pe.base import cells
from napari_pe.base.errors import InputError
from napari_pe.base.tables import Table
from napari_pe.tabular.exams import completions
from napari_pe.tabular.schema import FormField, Forms, Schema, distinct_forms


def read_forms(
    table: Table, schema: Schema, valid: Forms | None = None, *, without: Collection[str] = ()
) -> Forms:
    """Return one form for each row. With `valid`, a row that no exam there completes is refused.

    The fields named in `without` stay empty, and need no column.
    """
    table.require(*(column for f in schema if f.name not in without for column in f.columns))
    empty = np.full(len(table.cells), np.nan)
    forms = np.column_stack([empty if f.name in without else _read_field(table, f) for f in schema])
    if valid is not None:
        different, which = distinct_forms(forms)
        possible = completions(different, valid).sum(axis=1)[which] > 0
        if not possible.all():
            row = int(possible.argmin())
            raise InputError(
                f"{table.name}, row {table.cells.index[row]}: these findings cannot all hold: "
                f"{_clash(forms[row], schema, valid)}."
            )
    return forms


def check_agreement(
    table: Table, schema: Schema, forms: Forms, first: NDArray[np.int64], relation: str
) -> None:
    """Refuse a row whose form is not that of its study's first row, which is at `first`."""
    differs = ~np.isclose(forms, forms[first], rtol=0, atol=0, equal_nan=True)
    if differs.any():
        row, field = np.argwhere(differs)[0]
        raise InputError(
            f"{table.name}: rows {table.cells.index[first[row]]} and {table.cells.index[row]} are "
            f"{relation}, but disagree about {schema[field].label}."
        )


def _read_field(table: Table, field: FormField) -> cells.Numbers:
    columns = table.require(*field.columns)
    if not field.choices:
        return cells.numbers(table, columns[0])
    if not field.choices[0].flags:
        labels = [choice.label for choice in field.choices]
        index = {label.casefold(): float(i) for i, label in enumerate(labels)}
        expected = f"one of {', '.join(labels)}"
        return cells.convert(table, columns[0], lambda text: index.get(text.casefold()), expected)

    flags = np.column_stack([cells.flags(table, column) for column in columns])
    if (both := np.nansum(flags, axis=1) > 1).any():
        row = table.cells.index[both.argmax()]
        raise InputError(f"{table.name}, row {row}: {' and '.join(columns)} cannot both be set.")
    values = np.full(len(flags), np.nan)
    for i, choice in enumerate(field.choices):
        # One set flag decides. The choice with none set needs every flag to say so.
        chosen = (
            flags[:, choice.flags.index(1)] == 1 if any(choice.flags) else (flags == 0).all(axis=1)
        )
        values[chosen] = i
    return values


def _clash(form: Forms, schema: Schema, valid: Forms) -> str:
    """Name the fewest fields that still contradict each other."""
    for i in range(len(form)):
        without = np.where(np.arange(len(form)) == i, np.nan, form)
        if not completions(without[None], valid).any():
            form = without
    stated = ((f, int(v)) for f, v in zip(schema, form, strict=True) if not np.isnan(v))
    return "; ".join(f"{field.label}: {field.choices[i].label}" for field, i in stated)
