"""What a table's text means: gaps, flags and numbers, as people type them."""

import math
import re
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from napari_pe.base.errors import InputError
from napari_pe.base.tables import Table

Numbers = NDArray[np.float64]

_GAPS = {"", "na", "n/a", "#n/a", "nan", "null", "-", "\N{EN DASH}", "\N{EM DASH}", "?", "."}
_FLAGS = {
    **dict.fromkeys(("yes", "y", "true", "t"), 1.0),
    **dict.fromkeys(("no", "n", "false", "f"), 0.0),
}
_NUMBER = {
    point: re.compile(
        rf"[+-]?(([1-9]\d{{0,2}}([{group} '\u00a0\u202f]\d{{3}})+|\d+)(\{point}\d*)?|\{point}\d+)"
        r"([eE][+-]?\d{1,2})?"
    )
    for point, group in (".,", ",.")
}


def is_gap(text: str) -> bool:
    """Say whether a cell's text stands for a missing value, as "" and "N/A" do."""
    return text.casefold() in _GAPS


def flag(text: str) -> float | None:
    """Return 1 for a text such as "yes", 0 for one such as "no", and otherwise None."""
    number = set(readings(text).values())
    return number.pop() if number in ({0}, {1}) else _FLAGS.get(text.casefold())


def readings(text: str) -> dict[str, float]:
    """Return the number that `text` is with each decimal mark under which it is one."""
    text = text.replace("\N{MINUS SIGN}", "-")
    return {
        point: float(re.sub(rf"[^\deE+\-{point}]", "", text).replace(",", "."))
        for point, pattern in _NUMBER.items()
        if pattern.fullmatch(text)
    }


def distinct(table: Table, column: str) -> list[str]:
    """Return a column's different texts, without the gaps."""
    return [text for text in table.cells[column].unique() if not is_gap(text)]


def convert(
    table: Table, column: str, meaning: Callable[[str], float | None], expected: str
) -> Numbers:
    """Apply `meaning` to each cell. A gap becomes NaN, and a cell with no meaning is refused."""
    cells = table.cells[column].cat.remove_unused_categories()
    values = []
    for text in cells.cat.categories:
        value = math.nan if is_gap(text) else meaning(text)
        if value is None:
            row = (cells == text).idxmax()
            raise InputError(f"{table.name}, row {row}: {column} is {text!r}; expected {expected}.")
        values.append(value)
    return np.asarray(np.array(values)[cells.cat.codes])


def flags(table: Table, column: str) -> Numbers:
    """Read a column of yes and no as 1 and 0, with NaN for gaps."""
    return convert(table, column, flag, "1 or 0, yes or no, or true or false")


def numbers(table: Table, column: str) -> Numbers:
    """Read numbers. The column, or else the table, must show which of 1,234 or 1.234 is meant."""
    parsed = {text: readings(text) for text in distinct(table, column)}
    marks = _decimal_marks(list(parsed))
    ambiguous = [text for text, values in parsed.items() if len(set(values.values())) > 1]
    if ambiguous and not marks:
        own = (c for c in table.cells if c not in table.added)
        marks = set().union(*(_decimal_marks(distinct(table, c)[:1000]) for c in own))
        if not marks and table.separator != ";" and not any("," in text for text in ambiguous):
            marks = {"."}

    def meaning(text: str) -> float | None:
        values = parsed[text]
        if len(set(values.values())) > 1:
            return values[next(iter(marks))] if len(marks) == 1 else None
        return next(iter(values.values()), None)

    return convert(table, column, meaning, "a number with a clear decimal mark, such as 1234.0")


def _decimal_marks(texts: list[str]) -> set[str]:
    return {point for text in texts if len(found := readings(text)) == 1 for point in found}
