"""From a table to a tabular model folder."""

from collections.abc import Sequence
from pathlib import Path

from napari_pe.base.errors import InputError
from napari_pe.base.tables import TableLike
from napari_pe.base.workers import Reporter
from napari_pe.pipeline.joining import OnUnmatched, labelled_table, log_unmatched
from napari_pe.tabular.evaluation.folds import FOLDS, cross_validate, held_out_figures
from napari_pe.tabular.model import TabularModel
from napari_pe.tabular.training.audit import audit
from napari_pe.tabular.training.checkpoints import CHECKPOINTS, checkpoints
from napari_pe.tabular.training.fit import fit_model
from napari_pe.tabular.training.space import Tuning
from napari_pe.tabular.training.stacking import Stacking


def train_tabular(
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
    credit: str = "",
    report: Reporter = lambda stage, done, total: None,
    unmatched: OnUnmatched = log_unmatched,
) -> TabularModel:
    """Audit a table for leaks, measure the ensemble by nested folds, then train it on all rows.

    `results` is a folder that `predict` wrote, whose measurements are joined to the rows by study,
    with RV/LV from the signed `reviews`. `unmatched` hears of what is not joined.
    The same call carries on after an interruption.
    """
    out = Path(out).expanduser().resolve()
    if out.is_file() or any(path.name != CHECKPOINTS for path in out.glob("*")):
        raise InputError(f"{out}: already exists. Choose a new folder, so that nothing is lost.")
    intake = labelled_table(
        table, target, drop=drop, group=group, results=results, reviews=reviews, unmatched=unmatched
    )
    kept = audit(intake.dataset, keep=keep_leaks)
    with checkpoints(out) as work:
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
