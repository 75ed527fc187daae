"""From a table to a comparison of the tabular ensemble with its rivals."""

from collections.abc import Sequence
from pathlib import Path

from napari_pe.base.errors import InputError
from napari_pe.base.tables import TableLike
from napari_pe.base.workers import Reporter
from napari_pe.pipeline.joining import OnUnmatched, labelled_table, log_unmatched
from napari_pe.tabular.card import leak_notice
from napari_pe.tabular.evaluation.folds import FOLDS, cross_validate
from napari_pe.tabular.training.audit import audit
from napari_pe.tabular.training.checkpoints import checkpoints
from napari_pe.tabular.training.space import Tuning


def evaluate_tabular(
    table: TableLike,
    target: str,
    out: str | Path,
    *,
    drop: Sequence[str] = (),
    group: str | None = None,
    results: str | Path | None = None,
    reviews: str | Path | None = None,
    keep_leaks: bool = False,
    tuning: Tuning = Tuning(),
    repeats: int = 2,
    report: Reporter = lambda stage, done, total: None,
    unmatched: OnUnmatched = log_unmatched,
) -> list[str]:
    """Write the paper's comparisons to `out` as HTML and CSV, and return the conclusions.

    `train_tabular` describes `results`, `reviews` and `unmatched`.
    """
    from napari_pe.tabular.evaluation.methods import compare
    from napari_pe.tabular.evaluation.report import write_report

    if repeats < 1:
        raise InputError(f"The folds must be dealt at least once, not {repeats} times.")
    out = Path(out).expanduser().resolve()
    intake = labelled_table(
        table, target, drop=drop, group=group, results=results, reviews=reviews, unmatched=unmatched
    )
    caution = leak_notice(intake.dataset.schema, audit(intake.dataset, keep=keep_leaks))
    with checkpoints(out) as work:
        folds = cross_validate(
            intake,
            tuning,
            repeats=repeats,
            work=work,
            report=lambda done: report("Folds", done, FOLDS * repeats),
        )
        conclusions = write_report(out, intake, list(map(compare, folds)), caution)
    return [*filter(None, [caution]), *conclusions]
