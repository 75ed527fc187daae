"""Reading and writing tables. Every cell is read as text, so that nothing is guessed here."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeAlias

import charset_normalizer
import pandas as pd

from napari_pe.base.errors import InputError
from napari_pe.base.files import replacing

MAX_ROWS, MAX_COLUMNS, MAX_BYTES = 5_000_000, 500, 10**9
_MAX_WORKBOOK_BYTES = 10**8
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""What Excel writes. Text that is valid in an earlier one is not meant as a later one."""
_SEPARATORS = ";\t|,"
_HEAD_LINES = 60
_FORMULA = r"[=@\t\r]|[+-](?!\d*[.,]?\d+([eE][+-]?\d+)?$)."


def name_key(name: object) -> str:
    """Return a name without the case, spaces and punctuation in which spellings of it differ."""
    return re.sub(r"[\W_]", "", str(name)).casefold()


@dataclass(frozen=True, eq=False)
class Table:
    """A table as text. `name` is what errors call it, and `separator` is its CSV file's.

    `cells` are trimmed, "" where empty, and indexed by their row's number in the file.
    """

    name: str
    cells: pd.DataFrame
    separator: str = ""
    added: tuple[str, ...] = ()
    """Columns that were joined on, and so say nothing of how the file writes its numbers."""

    @classmethod
    def of(cls, frame: pd.DataFrame, name: str = "the table") -> "Table":
        """Take a table from Python. Its rows are numbered from 1."""
        cells = frame.astype(object).where(frame.notna(), "").astype(str)
        return _tidy(name, list(map(str, frame.columns)), cells.set_axis(range(1, len(frame) + 1)))

    def find(self, name: str) -> str | None:
        """Return the table's own spelling of a column's name, or None if it has no such column."""
        return next((c for c in self.cells.columns if name_key(c) == name_key(name)), None)

    def require(self, *names: str) -> list[str]:
        """Return the table's own spelling of these columns' names."""
        found = [self.find(name) for name in names]
        if absent := [name for name, column in zip(names, found, strict=True) if column is None]:
            raise InputError(
                f"{self.name}: no column named {', '.join(absent)}. "
                f"It has: {', '.join(self.cells.columns[:40])}."
            )
        return [column for column in found if column is not None]


TableLike: TypeAlias = pd.DataFrame | str | Path


def as_table(table: TableLike) -> Table:
    """Take a data frame, or read a file."""
    return Table.of(table) if isinstance(table, pd.DataFrame) else read_table(table)


def read_table(path: str | Path) -> Table:
    """Read a CSV file or a workbook's first sheet, whatever stands above its header."""
    path = Path(path).expanduser()
    workbook = path.suffix.lower() in (".xlsx", ".xlsm")
    try:
        if path.stat().st_size > (limit := _MAX_WORKBOOK_BYTES if workbook else MAX_BYTES):
            raise InputError(f"{path}: over the limit of {limit // 10**6:,} MB.")
        return _read_workbook(path) if workbook else _read_text(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}.") from error
    except (pd.errors.ParserError, pd.errors.EmptyDataError, csv.Error) as error:
        raise InputError(f"{path}: {str(error).split('C error: ')[-1].strip()}.") from error


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(column: pd.Series) -> pd.Series:
        if pd.api.types.is_numeric_dtype(column):
            return column
        texts = pd.Series(column.unique()).dropna().astype(str)
        risky = column.isin(texts[texts.str.match(_FORMULA)])
        return column.astype(object).mask(risky, "'" + column[risky].astype(str))

    safe = frame.apply(inert).set_axis(inert(pd.Series(frame.columns)), axis=1)
    with replacing(path) as scratch:
        safe.to_csv(
            scratch, index=False, encoding="utf-8", lineterminator="\n", float_format="%.10g"
        )


def _decoded(path: Path) -> str:
    readings = charset_normalizer.from_bytes(
        path.read_bytes(), threshold=9, cp_isolation=_ENCODINGS
    )
    texts = (
        str(one) for name in _ENCODINGS for one in readings if name in one.could_be_from_charset
    )
    if "\0" in (text := next(texts, "\0")):
        raise InputError(f"{path}: not a table of text. Save it as CSV UTF-8 or as xlsx.")
    return text


def _read_text(path: Path) -> Table:
    file = io.TextIOWrapper(io.BytesIO(_decoded(path).encode()), "utf-8-sig", newline=None)
    lines = list(islice(file, _HEAD_LINES))
    file.seek(0)

    def regularity(separator: str) -> int:
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator) if len(row) > 1)
        return max(widths.values(), default=0)

    separator = max(_SEPARATORS, key=regularity)
    head = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    header = _header_row(path, head)
    cells = pd.read_csv(
        file,
        sep=separator,
        skiprows=header,
        header=None,
        names=range(max(map(len, head[header:]))),
        nrows=MAX_ROWS + 2,
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    cells.index += header + 1
    return _tidy(str(path), list(cells.iloc[0]), cells.iloc[1:], separator)


def _read_workbook(path: Path) -> Table:
    try:
        cells = pd.read_excel(path, header=None, dtype=str, na_filter=False, engine="calamine")
    except Exception as error:  # The engine has an error of its own for each kind of damage.
        raise InputError(f"{path}: damaged, or not an xlsx workbook.") from error
    header = _header_row(path, cells.head(_HEAD_LINES).to_numpy().tolist())
    cells.index += 1
    return _tidy(str(path), list(cells.iloc[header]), cells.iloc[header + 1 :])


def _header_row(path: Path, rows: list[list[str]]) -> int:
    """Find the first row that is mostly full. A title has only a cell or two."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not (most := max(filled, default=0)):
        raise InputError(f"{path}: the table is empty.")
    # An exported index has no name, so a blank first cell counts as one.
    named = [n + (n > 1 and not row[0].strip()) for n, row in zip(filled, rows, strict=True)]
    return next(i for i, n in enumerate(named) if n >= most or n > max(2, most * 2 / 3))


def _tidy(name: str, header: list[str], cells: pd.DataFrame, separator: str = "") -> Table:
    if len(cells) > MAX_ROWS or len(header) > MAX_COLUMNS:
        raise InputError(f"{name}: over the limit of {MAX_ROWS:,} rows or {MAX_COLUMNS} columns.")
    columns: dict[str, pd.Series] = {}
    for position, title in enumerate(title.strip() for title in header):
        codes, texts = pd.factorize(cells.iloc[:, position])
        merged, trimmed = pd.factorize(pd.Index([text.strip() for text in texts], object))
        column = pd.Series(pd.Categorical.from_codes(merged[codes], trimmed), cells.index)
        if title and name_key(title) in map(name_key, columns):
            raise InputError(f"{name}: two columns are named {title}.")
        if title:
            columns[title] = column
        elif position and (column != "").any():
            raise InputError(
                f"{name}, row {(column != '').idxmax()}: a value in a column with no name."
            )
    frame = pd.DataFrame(columns)
    frame = frame[(frame != "").any(axis=1)]
    if frame.empty:
        raise InputError(f"{name}: the table has no rows.")
    return Table(name, frame, separator)
