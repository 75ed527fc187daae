"""A table that lists a cohort's studies."""

import os
import re
from pathlib import Path

from napari_pe.base.cells import is_gap
from napari_pe.base.errors import FileError, InputError
from napari_pe.base.tables import Table, read_table
from napari_pe.io.studies import MAX_STUDIES, NO_CLOT, OnPassedOver, PassedOver, StudyFiles

_OF_A_PATH = ("", "path", "file", "filename", "filepath", "folder", "dir")
_OF_A_PERSON = ("", "id", "number", "no", "nr", "code", "name")
_MASKS = ("mask", "truth", "groundtruth", "gt", "segmentation", "seg", "annotation", "reference")
_SPELLINGS = {
    "scan": (("scan", "image", "ct", "ctpa", "volume", "dicom", ""), _OF_A_PATH),
    "mask": ((*_MASKS, "label", "labels"), _OF_A_PATH),
    "series": (("series",), ("", "number", "description", "instanceuid", "uid")),
    "patient": (("patient", "mrn", "subject", "participant", "person", "pid"), _OF_A_PERSON),
    "anatomy": (("anatomy",), _OF_A_PATH),
    "labels": (("clotlabel",), ("", "s")),
}
"""Each column's names and their endings. Of two columns with one meaning, the earlier name wins."""


def read_cohort_table(path: Path, passed_over: OnPassedOver) -> list[StudyFiles]:
    """Return a study for each row. Columns that are not used, and repeated rows, are reported."""
    table = read_table(path)
    if len(table.cells) > MAX_STUDIES:
        raise FileError(path, f"over the limit of {MAX_STUDIES:,} studies.")
    columns = {meaning: _column(table, *spellings) for meaning, spellings in _SPELLINGS.items()}
    if not columns["scan"]:
        table.require("scan")
    if unused := [column for column in table.cells if column not in columns.values()]:
        passed_over(PassedOver(path, f"these columns are not used: {', '.join(unused)}."))
    cells = [table.cells[c] if c else [""] * len(table.cells) for c in columns.values()]
    rows: dict[StudyFiles, int] = {}
    for row, *texts in zip(table.cells.index, *cells, strict=True):
        study = _study(path, row, *("" if is_gap(text) else text for text in texts))
        if (first := rows.setdefault(study, row)) != row:
            passed_over(PassedOver(path, f"row {row} repeats row {first}."))
    return list(rows)


def _column(table: Table, names: tuple[str, ...], endings: tuple[str, ...]) -> str | None:
    spellings = filter(None, (name + ending for name in names for ending in endings))
    return next(filter(None, map(table.find, spellings)), None)


def _study(
    table: Path,
    row: int,
    scan: str,
    mask: str,
    series: str,
    patient: str,
    anatomy: str,
    labels: str,
) -> StudyFiles:
    def place(cell: str) -> Path:
        # "Copy as path" on Windows adds the quotes.
        path = os.path.expanduser(cell.strip('"').replace("\\", "/"))  # noqa: PTH111
        return Path(os.path.normpath(table.parent / path))

    def plain(cell: str) -> str:
        """A column of numbers with a gap is often saved as 12.0."""
        return re.sub(r"^(\d+)\.0$", r"\1", " ".join(cell.casefold().split()))

    if not scan:
        raise InputError(f"{table}, row {row}: no scan is named.")
    if not re.fullmatch(r"(\d{1,9}( \d{1,9})*)?", plain(labels)):
        raise InputError(
            f"{table}, row {row}: clot_labels is {labels!r}; expected such as 1 or 1 3."
        )
    return StudyFiles(
        place(scan),
        truth=place(mask) if mask.casefold() not in ("", NO_CLOT) else None,
        series=plain(series) or None,
        patient=plain(patient),
        clot_free=mask.casefold() == NO_CLOT,
        anatomy=place(anatomy) if anatomy.casefold() not in ("", NO_CLOT) else None,
        labels=tuple(map(int, plain(labels).split())) or None,
    )
