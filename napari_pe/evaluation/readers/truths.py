"""What is true of each study that was read: from its mask, or from a table of diagnoses."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_pe.base import cells
from napari_pe.base.errors import InputError, explain
from napari_pe.base.files import TABLE_SUFFIXES, existing
from napari_pe.base.tables import Table, read_table
from napari_pe.base.workers import Reporter
from napari_pe.consensus.mask import Mask
from napari_pe.evaluation.readers.reads import LeftOut, Reads
from napari_pe.imaging.scan import short_identity
from napari_pe.io.studies import PassedOver, StudyFiles, find_truth
from napari_pe.pipeline.listing import labelled_studies
from napari_pe.pipeline.opening import open_study
from napari_pe.tabular.identifiers import identifier_columns, study_column

DIAGNOSIS = "PE"
_ACCURACY = "accuracy"
_WORDS = {"positive": 1.0, "negative": 0.0}


@dataclass(frozen=True, eq=False)
class Truth:
    """Whether a study has clot and, if that is known, where."""

    has_clot: bool
    mask: Mask | None = None


def find_truths(
    reads: Reads,
    truth: str | Path | None,
    clot_free: Sequence[str | Path],
    report: Reporter,
    *,
    identified: bool,
) -> dict[str, Truth]:
    """Return the truths by study, and add whatever has none or is not used to `reads.left_out`.

    `truth` is a table with a PE column, or a cohort. Without it, each scan's own mask is taken.
    """
    path = None if truth is None else existing(truth)
    table = read_table(path) if path and path.suffix.lower() in TABLE_SUFFIXES else None
    if table and not table.find("mask") and (table.find(DIAGNOSIS) or not table.find("scan")):
        if clot_free:
            raise InputError(
                f"{path}: this table says which studies are clot-free. Drop --clot-free."
            )
        truths = _from_table(reads, table)
    else:
        unused: list[PassedOver] = []
        studies = labelled_studies(path, clot_free, unused.append)
        if path is None:
            beside = (one for study in reads.studies for one in reads.files.get(study, ()))
            studies += [one for one in beside if one.path.exists() and _has_mask(one)]
        for one in unused:
            reason = str(one) if identified else "a file, row or column was passed over"
            reads.left_out.append(LeftOut("", "", _ACCURACY, reason))
        truths = _from_masks(reads, studies, report, identified=identified)
    if truths or path or clot_free:
        reads.left_out += [
            LeftOut(study, "", _ACCURACY, "it has no truth")
            for study in reads.studies
            if study not in truths
        ]
    return truths


def _has_mask(study: StudyFiles) -> bool:
    try:
        return find_truth(study.path) is not None
    except InputError:  # Opening it will fail too, and say why.
        return True


def _from_masks(
    reads: Reads, studies: Sequence[StudyFiles], report: Reporter, *, identified: bool
) -> dict[str, Truth]:
    """A scan is known by its voxels, so it may have moved since it was read."""
    masks: dict[str, list[Mask]] = {}
    read_at = {files.path: study for study, found in reads.files.items() for files in found}
    for done, files in enumerate(studies, 1):
        try:
            opened = open_study(files)
            if opened.truth is None:
                raise InputError(f"{files.path}: its mask does not fit it.")
            masks.setdefault(opened.scan.identity, []).append(opened.truth)
        except (InputError, OSError) as error:
            reason = f"a truth cannot be read: {explain(error, anonymous=not identified)}"
            reads.left_out.append(LeftOut(read_at.get(files.path, ""), "", _ACCURACY, reason))
        report("Truths", done, len(studies))
    truths, signed = {}, set(reads.studies)
    for study, (mask, *others) in masks.items():
        if study not in signed:
            reads.left_out.append(LeftOut(study, "", _ACCURACY, "nobody has signed it"))
        elif any(not np.array_equal(mask.indices, other.indices) for other in others):
            reads.left_out.append(LeftOut(study, "", _ACCURACY, "it has two masks that differ"))
        else:
            truths[study] = Truth(bool(len(mask)), mask)
    return truths


def _from_table(reads: Reads, table: Table) -> dict[str, Truth]:
    """A row names its study by the scan's folder or file, or by the study's identity."""
    (column,) = table.require(DIAGNOSIS)
    values = cells.convert(
        table,
        column,
        lambda text: _WORDS.get(text.casefold(), cells.flag(text)),
        "1 or 0, yes or no, or positive or negative",
    )
    named: dict[str, set[str]] = {}
    for study in reads.studies:
        paths = [(files.name, files.path.name) for files in reads.files.get(study, ())]
        for name in (study, short_identity(study), *(name for pair in paths for name in pair)):
            named.setdefault(name.casefold(), set()).add(study)
    columns = [*identifier_columns(table), *filter(None, [table.find("scan")])]
    keys = [text.casefold() for text in table.cells[study_column(table, named, columns)]]
    if not any(key in named for key in keys):
        raise InputError(
            f"{table.name}: no row names a study that was read. "
            f"Expected the names of the scans' folders or files under {columns[0]}."
        )
    truths: dict[str, Truth] = {}
    for row, key, value in zip(table.cells.index, keys, values, strict=True):
        studies = named.get(key, set())
        if len(studies) != 1 or np.isnan(value):
            fault = "names several studies" if len(studies) > 1 else "names no signed study"
            fault = f"has no {column}" if len(studies) == 1 else fault
            reads.left_out.append(LeftOut("", "", _ACCURACY, f"the truth's row {row} {fault}"))
        elif truths.setdefault(next(iter(studies)), Truth(bool(value))).has_clot != value:
            raise InputError(
                f"{table.name}, row {row}: an earlier row says otherwise of this study."
            )
    return truths
