"""Columns that say who a row is about. They group folds and find rows, and are never features."""

import re
from collections.abc import Collection, Sequence

from napari_pe.base.errors import InputError
from napari_pe.base.tables import Table, name_key

NO_STUDY_COLUMN = "no column names the study, such as Study or Folder."
# From the widest unit to the narrowest: folds are grouped by the first that a table has.
_UNITS = (
    "patient",
    "subject",
    "participant",
    "pat",
    "case",
    "study",
    "accession",
    "exam",
    "folder",
)
_ENDINGS = ("", "id", "uid", "instanceuid", "number", "no", "nr", "name")
_GROUPING = ("mrn", *(unit + ending for unit in _UNITS for ending in _ENDINGS), "id", "uid", "name")
_OTHER = re.compile(r".*(?:[\W_](?i:u?id)|[a-z]U?I[Dd]|(?i:instanceuid))")


def identifier_columns(table: Table) -> list[str]:
    """Return a table's identifiers, the widest unit first."""
    named = {name_key(column): column for column in table.cells}
    # "Case" or "Exam" with a few values, such as yes and no, is a finding and not a name.
    grouping = [
        named[key]
        for key in _GROUPING
        if key in named and (key not in ("case", "exam") or table.cells[named[key]].nunique() > 10)
    ]
    return grouping + [c for c in table.cells if c not in grouping and _OTHER.fullmatch(c)]


def study_column(table: Table, names: Collection[str], columns: Sequence[str]) -> str:
    """Return the one of `columns` that holds the most of some studies' case-folded `names`."""
    if not columns:
        raise InputError(f"{table.name}: {NO_STUDY_COLUMN}")
    return max(columns, key=lambda c: len({t.casefold() for t in table.cells[c]} & set(names)))
