"""From a user's table to a dataset: which columns are what."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from napari_pe.base import cells
from napari_pe.base.errors import InputError
from napari_pe.base.tables import Table, name_key
from napari_pe.tabular import rsna
from napari_pe.tabular.card import MeasuringVote
from napari_pe.tabular.forms import check_agreement, read_forms
from napari_pe.tabular.identifiers import identifier_columns
from napari_pe.tabular.schema import Choice, FormField, Schema
from napari_pe.tabular.training.dataset import Counts, Dataset, Indices

MAX_FIELDS, MAX_CHOICES, FEWEST_STUDIES = 100, 50, 10


@dataclass(frozen=True, eq=False)
class LabelledTable:
    """A user's table, ready to train on. `notes` say what was left out of `dataset`."""

    dataset: Dataset
    target: str
    notes: tuple[str, ...] = ()
    measured: tuple[str, ...] = ()
    vote: MeasuringVote | None = None
    """This and `measured` are for the card, which describes them."""

    @property
    def is_slice_share(self) -> bool:
        """Whether the target is RSNA's, whose score is a share of slices and not a risk."""
        return name_key(self.target) == name_key(rsna.SLICE_TARGET)


def read_labelled_table(
    table: Table,
    target: str,
    *,
    drop: Sequence[str] = (),
    group: str | None = None,
    known: Schema = (),
) -> LabelledTable:
    """Sort a table's columns into target, features and identifiers.

    `drop` are left out. `group` is the column that keeps rows in one fold: by default an
    identifier. `known` are fields that need not be inferred from their columns.
    """
    target, positives, negatives = _outcomes(table, target)
    kept = positives + negatives > 0
    notes = [] if kept.all() else [f"Rows left out for having no {target}: {(~kept).sum()}."]
    table = replace(table, cells=table.cells[kept])

    identifiers = [c for c in identifier_columns(table) if c != target]
    group = table.require(group)[0] if group else next(iter(identifiers), None)
    notes.append(f"Folds are grouped by {group}." if group else "Each row is taken as a study.")
    counts = [column for name in rsna.NOT_FEATURES if (column := table.find(name))]
    aside = {target, group, *identifiers, *counts, *table.require(*drop)}
    schema = infer_schema(table, [column for column in table.cells if column not in aside], known)
    used = {name_key(column) for field in schema for column in field.columns}
    if unused := [c for c in table.cells if name_key(c) not in used and c != target]:
        notes.append(f"Not used as features: {', '.join(unused)}.")
    studies = _studies(table, group) if group else np.arange(len(table.cells))
    return LabelledTable(
        build_dataset(table, schema, studies, positives[kept], negatives[kept]),
        target,
        tuple(notes),
    )


def build_dataset(
    table: Table,
    schema: Schema,
    studies: Indices,
    positives: Counts,
    negatives: Counts,
    fewest: int = FEWEST_STUDIES,
) -> Dataset:
    """Read a table's forms, and refuse it if either class has under `fewest` studies.

    `studies`, `positives` and `negatives` have an entry for each row.
    """
    valid = rsna.valid_exams() if schema == rsna.SCHEMA else None
    forms = read_forms(table, schema, valid)
    dataset = Dataset.collapse(schema, valid, forms, studies, positives, negatives)
    if valid is not None:
        _check_one_form_a_study(table, dataset, forms)
    each = [len(np.unique(studies[rows > 0])) for rows in (positives, negatives)]
    if min(each) < fewest:
        raise InputError(
            f"{table.name}: training needs {fewest} studies of each class, "
            f"but it has {each[0]} positive and {each[1]} negative."
        )
    return dataset


def infer_schema(table: Table, columns: Sequence[str], known: Schema = ()) -> Schema:
    """Make a field of each column that varies; RSNA's 13 flags get their own form."""
    if sorted(map(name_key, columns)) == sorted(map(name_key, rsna.COLUMNS)):
        return rsna.SCHEMA
    schema = tuple(field for column in columns if (field := _infer_field(table, column, known)))
    if not 1 <= len(schema) <= MAX_FIELDS:
        raise InputError(f"{table.name}: expected 1 to {MAX_FIELDS} features, not {len(schema)}.")
    return schema


def _infer_field(table: Table, column: str, known: Schema) -> FormField | None:
    texts = cells.distinct(table, column)
    labels = {text.casefold(): text for text in reversed(texts)}
    if len(labels) < 2:
        return None
    if field := next((field for field in known if field.name == column), None):
        return field
    if all(cells.flag(text) is not None for text in texts):
        return FormField.flag(column)
    # A few words among many numbers are slips to be named, not categories.
    numeric = sum(bool(cells.readings(text)) for text in texts)
    if numeric == len(texts) or numeric > max(10, len(texts) / 2):
        ends = np.nanquantile(cells.numbers(table, column), [0.005, 0.995])
        low, high = (float(f"{end:.2g}") for end in ends)
        return FormField(name=column, label=column, columns=(column,), span=(low, high))
    if len(labels) > min(MAX_CHOICES, len(table.cells) / 3):
        raise InputError(
            f"{table.name}: {column} has {len(labels)} different texts, so it looks like a name, "
            "a date or a note. Drop it, or group by it."
        )
    choices = tuple(Choice(label=labels[key]) for key in sorted(labels))
    return FormField(name=column, label=column, columns=(column,), choices=choices)


def _outcomes(table: Table, target: str) -> tuple[str, Counts, Counts]:
    """Return the target's name, and each row's count of positives and of negatives."""
    counted = name_key(target) == name_key(rsna.SLICE_TARGET) and not table.find(target)
    if counted and all(map(table.find, rsna.SLICE_COUNTS)):
        positives, totals = (cells.numbers(table, c) for c in table.require(*rsna.SLICE_COUNTS))
        if (wrong := (positives < 0) | (positives > totals)).any():
            row = table.cells.index[wrong.argmax()]
            raise InputError(f"{table.name}, row {row}: the positive slices do not fit n_slices.")
        return rsna.SLICE_TARGET, positives, totals - positives
    (target,) = table.require(target)
    positives = cells.flags(table, target)
    return target, positives, 1 - positives


def _studies(table: Table, group: str) -> Indices:
    names = table.cells[group]
    if (blank := names == "").any():
        raise InputError(
            f"{table.name}, row {blank.idxmax()}: {group} is empty, so it has no fold."
        )
    return np.asarray(pd.factorize(names)[0], np.int64)


def _check_one_form_a_study(table: Table, dataset: Dataset, forms: Counts) -> None:
    """RSNA's flags describe a whole exam, so the rows of one must agree."""
    if len(dataset.study_of) == dataset.studies or not table.find("StudyInstanceUID"):
        return
    exams = _studies(table, *table.require("StudyInstanceUID"))
    first = np.unique(exams, return_index=True)[1][exams]
    check_agreement(table, dataset.schema, forms, first, "one study")
