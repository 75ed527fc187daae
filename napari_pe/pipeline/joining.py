"""Joining the measurements of a folder of results to a clinical table, by study."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from napari_pe.base.errors import InputError
from napari_pe.base.files import existing
from napari_pe.base.tables import Table, TableLike, as_table
from napari_pe.pipeline.measurements import FIELDS, RV_LV, measure_result, vote_of_result
from napari_pe.storage.results import Result, ResultFolder
from napari_pe.storage.reviews import Store
from napari_pe.tabular.card import MeasuringVote, TabularCard
from napari_pe.tabular.identifiers import identifier_columns, study_column
from napari_pe.tabular.schema import Schema
from napari_pe.tabular.training.intake import LabelledTable, read_labelled_table

OnUnmatched = Callable[[str], None]
"""Hears a line about each row and each result that is not joined. It may name a patient."""


def log_unmatched(line: str) -> None:
    """Say on standard error, unless the program has set up logging, what was not joined."""
    logging.getLogger("napari_pe").warning("%s", line)


@dataclass(frozen=True, eq=False)
class JoinedTable:
    """A table with the columns of `fields` added. They are empty in a row that has no result."""

    table: Table
    fields: Schema
    vote: MeasuringVote
    results: list[Result | None]
    """Each row's."""


def join_results(
    table: Table,
    results: str | Path,
    reviews: str | Path | None,
    unmatched: OnUnmatched,
    fields: Schema = FIELDS,
) -> JoinedTable:
    """Add `fields` to the rows that name a result's study, in any identifier column.

    RV/LV is the mean of the study's signed reviews, unless the table has that column itself.
    """
    fields = tuple(f for f in fields if f != RV_LV or not table.find(f.name))
    if taken := [column for field in fields if (column := table.find(field.name))]:
        raise InputError(
            f"{table.name}: it has {', '.join(taken)} already. Remove that, or leave out --results."
        )
    store = Store(None if reviews is None else existing(reviews))
    found = _match(table, _read_results(existing(results), unmatched), unmatched)
    votes: dict[MeasuringVote, list[str]] = {}
    for one in filter(None, found):
        votes.setdefault(vote_of_result(one), []).append(one.study["name"])
    if len(votes) > 1:
        kinds = (f"{len(names)} of {vote}, such as {names[0]}" for vote, names in votes.items())
        raise InputError(
            f"{results}: these measurements cannot be compared, as they are of different votes: "
            f"{'; '.join(kinds)}. Run `predict` on all scans alike."
        )
    rows = [measure_result(result) if result else {} for result in found]
    for row, result in zip(rows, found, strict=True):
        if result and RV_LV in fields:
            row[RV_LV.name] = _rv_lv(store, result, unmatched)
    added = {f.name: pd.Categorical([_text(row.get(f.name)) for row in rows]) for f in fields}
    joined = replace(table, cells=table.cells.assign(**added), added=tuple(added))
    return JoinedTable(joined, fields, next(iter(votes)), found)


def labelled_table(
    table: TableLike,
    target: str,
    *,
    drop: Sequence[str],
    group: str | None,
    results: str | Path | None,
    reviews: str | Path | None,
    unmatched: OnUnmatched,
) -> LabelledTable:
    """Read a table for training. With `results`, only its rows that have one are taken.

    Filling the gaps of the others would teach the model which patients were scanned.
    """
    if results is None:
        _refuse_lone_reviews(reviews)
        return read_labelled_table(as_table(table), target, drop=drop, group=group)
    joined = join_results(as_table(table), results, reviews, unmatched)
    found = [result for result in joined.results if result]
    kept = joined.table.cells[[result is not None for result in joined.results]]
    intake = read_labelled_table(
        replace(joined.table, cells=kept), target, drop=drop, group=group, known=joined.fields
    )
    counts = {
        "Rows left out for having no result": len(joined.results) - len(found),
        "Rows whose scan the segmentation model was trained on, and measures better than a new "
        "one": sum(result.in_training_set for result in found),
        "Rows with a synthetic scan": sum(result.synthetic for result in found),
        "Rows with an unsuitable scan": sum(bool(result.unsuitable) for result in found),
    }
    notes = [f"{what}: {count}." for what, count in counts.items() if count]
    measured = tuple(f.name for f in intake.dataset.schema if f in joined.fields)
    if measured:
        notes.insert(0, f"Measured by {joined.vote}, without verdicts: {', '.join(measured)}.")
    return replace(intake, notes=(*notes, *intake.notes), measured=measured, vote=joined.vote)


def table_to_score(
    table: Table,
    card: TabularCard,
    results: str | Path | None,
    reviews: str | Path | None,
    unmatched: OnUnmatched,
) -> tuple[Table, NDArray[np.bool_]]:
    """Return a table with the measurements that a model takes, and which rows have them."""
    if results is None:
        _refuse_lone_reviews(reviews)
        if lacking := [name for name in card.measured if not table.find(name)]:
            raise InputError(
                f"{table.name}: {card.name} takes {', '.join(lacking)} from the scans. "
                "Name the folder of their results with --results."
            )
        return table, np.ones(len(table.cells), bool)
    if not (card.measured and card.vote):
        raise InputError(f"{card.name} takes no measurements, so leave out --results.")
    fields = tuple(field for field in FIELDS if field.name in card.measured)
    joined = join_results(table, results, reviews, unmatched, fields)
    if not joined.vote.matches(card.vote):
        raise InputError(
            f"{results}: these are measured by {joined.vote}, but {card.name} was trained on "
            f"those of {card.vote}. Run `predict` with that model, its voters and its K."
        )
    return joined.table, np.array([result is not None for result in joined.results])


def _refuse_lone_reviews(reviews: str | Path | None) -> None:
    if reviews is not None:
        raise InputError("--reviews gives RV/LV for the studies of --results. Name those too.")


def _read_results(out: Path, unmatched: OnUnmatched) -> dict[Path, Result]:
    results = {}
    for folder in ResultFolder.all_at(out):
        try:
            results[folder.path] = folder.result()
        except InputError as error:
            unmatched(f"Not joined: {error}")
    if not results:
        raise InputError(f"{out}: holds no result. Name the folder that `predict` wrote.")
    return results


def _match(
    table: Table, results: dict[Path, Result], unmatched: OnUnmatched
) -> list[Result | None]:
    """Return each row's result, by the identifier column that names the most."""
    named: dict[str, list[Path]] = {}
    for path, result in results.items():
        for name in {
            str(n).casefold() for n in (path.name, result.study["name"], result.study["identity"])
        }:
            named.setdefault(name, []).append(path)
    column = study_column(table, named, identifier_columns(table))
    paths = [named.get(text.casefold(), []) for text in table.cells[column]]
    if not any(len(own) == 1 for own in paths):
        raise InputError(
            f"{table.name}: no row names exactly one result. Under {column}, expected the names "
            f"of the results' folders, such as {next(iter(results)).name}."
        )
    for (row, text), own in zip(table.cells[column].items(), paths, strict=True):
        if len(own) != 1:
            fault = f"names {len(own)} results" if own else "names no result"
            unmatched(f"Not joined: row {row}, whose {column} {text!r} {fault}.")
    for path in sorted(results.keys() - {own[0] for own in paths if len(own) == 1}):
        unmatched(f"Not joined: the result {path.name}, which has no row of its own.")
    return [results[own[0]] if len(own) == 1 else None for own in paths]


def _rv_lv(store: Store, result: Result, unmatched: OnUnmatched) -> float | None:
    ratios = []
    for record in store.reviews(result.study["identity"], lambda e: unmatched(f"Not joined: {e}")):
        if record.rv_lv_ratio and record.signed:
            ratios.append(record.rv_lv_ratio)
        elif record.rv_lv_ratio:
            name = result.study["name"]
            unmatched(f"Not joined: {record.reader}'s RV/LV of {name}, which is not signed.")
    return round(fmean(ratios), 2) if ratios else None


def _text(value: float | str | None) -> str:
    """Two decimals cannot be taken for thousands, as three can."""
    return "" if value is None else value if isinstance(value, str) else f"{value:.2f}"
