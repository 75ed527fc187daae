"""Training and evaluating the tabular ensemble on a table."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from napari_pe.base.errors import InputError
from napari_pe.base.tables import TableLike, as_table
from napari_pe.base.workers import Reporter
from napari_pe.tabular.card import leak_notice
from napari_pe.tabular.evaluation.folds import FOLDS, cross_validate, held_out_figures
from napari_pe.tabular.model import TabularModel
from napari_pe.tabular.training.audit import audit
from napari_pe.tabular.training.fit import fit_model
from napari_pe.tabular.training.intake import take_in
from napari_pe.tabular.training.space import Tuning
from napari_pe.tabular.training.stacking import Stacking

"""Called with a stage's name, how much of it is done, and its size."""
_CHECKPOINTS = ".checkpoints"


def train_tabular(
    table: TableLike,
    target: str,
    out: str | Path,
    *,
    drop: Sequence[str] = (),
    group: str | None = None,
    keep_leaks: bool = False,
    tuning: Tuning = Tuning(),
    credit: str = "",
    report: Reporter = lambda stage, done, total: None,
) -> TabularModel:
    """Audit a table for leaks, measure the ensemble by nested folds, then train it on all rows.

    The same call carries on after an interruption.
    """
    out = Path(out).expanduser().resolve()
    if out.is_file() or any(path.name != _CHECKPOINTS for path in out.glob("*")):
        raise InputError(f"{out}: already exists. Choose a new folder, so that nothing is lost.")
    intake = take_in(as_table(table), target, drop=drop, group=group)
    kept = audit(intake.dataset, keep=keep_leaks)
    with _checkpoints(out) as work:
        folds = cross_validate(
            intake, tuning, repeats=1, work=work, report=lambda done: report("Folds", done, FOLDS)
        )
        held_out = held_out_figures([fold.scored() for fold in folds])
        stacking = Stacking(intake.dataset, tuning, work)
        chosen, _ = stacking.tune(lambda spent: report("Final model", spent, 1))
        model = fit_model(intake, stacking, chosen, tuning.seed).annotated(
            name=out.name, kept_leaks=kept, held_out=held_out, credit=credit, notes=intake.notes
        )
        model.save(out)
        report("Final model", 1, 1)
    return model


def evaluate_tabular(
    table: TableLike,
    target: str,
    out: str | Path,
    *,
    drop: Sequence[str] = (),
    group: str | None = None,
    keep_leaks: bool = False,
    tuning: Tuning = Tuning(),
    repeats: int = 2,
    report: Reporter = lambda stage, done, total: None,
) -> list[str]:
    """Write the paper's comparisons to `out` as HTML and CSV, and return the conclusions."""
    from napari_pe.tabular.evaluation.methods import compare
    from napari_pe.tabular.evaluation.report import write_report

    if repeats < 1:
        raise InputError(f"The folds must be dealt at least once, not {repeats} times.")
    out = Path(out).expanduser().resolve()
    intake = take_in(as_table(table), target, drop=drop, group=group)
    caution = leak_notice(intake.dataset.schema, audit(intake.dataset, keep=keep_leaks))
    with _checkpoints(out) as work:
        folds = cross_validate(
            intake,
            tuning,
            repeats=repeats,
            work=work,
            report=lambda done: report("Folds", done, FOLDS * repeats),
        )
        conclusions = write_report(out, intake, list(map(compare, folds)), caution)
    return [*filter(None, [caution]), *conclusions]


@contextmanager
def _checkpoints(out: Path) -> Iterator[Path]:
    """Yield a folder that is removed only if the block succeeds."""
    (work := out / _CHECKPOINTS).mkdir(parents=True, exist_ok=True)
    yield work
    shutil.rmtree(work)
