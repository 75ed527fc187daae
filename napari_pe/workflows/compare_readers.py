"""From a reviews folder to a reader study's tables and report."""

from collections.abc import Sequence
from pathlib import Path

from napari_pe.base.files import existing, replacing_files
from napari_pe.base.tables import write_table
from napari_pe.base.workers import Reporter
from napari_pe.evaluation.readers.reads import collect_reads
from napari_pe.evaluation.readers.report import ReaderStudy
from napari_pe.evaluation.readers.tables import reader_tables
from napari_pe.evaluation.readers.truths import find_truths
from napari_pe.storage.reviews import Store

REPORT = "readers.html"


def compare_readers(
    reviews: str | Path | None,
    out: str | Path,
    *,
    truth: str | Path | None = None,
    clot_free: str | Path | Sequence[str | Path] = (),
    readers: str | Sequence[str] = (),
    identified: bool = False,
    report: Reporter = lambda stage, done, total: None,
) -> ReaderStudy:
    """Compare the signed reads in a reviews folder. Write CSV files and `readers.html`.

    `reviews` is by default your user data folder. `truth` is a cohort with masks, or a table with
    the columns Study and PE; without it, each scan's own mask is used. `clot_free` are folders of
    scans without clot. No patient or scan's file is named unless `identified`.
    """
    store = Store(None if reviews is None else existing(reviews))
    reads = collect_reads(store, [readers] if isinstance(readers, str) else readers)
    clot_free = [clot_free] if isinstance(clot_free, str | Path) else clot_free
    truths = find_truths(reads, truth, clot_free, report, identified=identified)
    study = ReaderStudy(reader_tables(reads, truths, identified=identified))
    files = {f"{name}.csv": table for name, table in study.tables.items()}
    with replacing_files(Path(out).expanduser(), [REPORT, *files]) as scratch:
        for name, table in files.items():
            if not table.empty:
                write_table(table, scratch / name)
        study.save_report(scratch / REPORT)
    return study
