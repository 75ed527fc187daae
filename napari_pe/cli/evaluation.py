"""Commands that score a model on a labelled cohort."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_pe.cli.imports import lasting_imports
from napari_pe.cli.options import (
    AnywayOption,
    ClotFreeOption,
    DeviceOption,
    EverywhereOption,
    KOption,
    ModelOption,
    ReviewsOption,
    SchedulerOption,
    SettingsOption,
    VoterOption,
    voters_of,
)
from napari_pe.cli.output import progress_bars, say_if_failed

if TYPE_CHECKING:
    from napari_pe.evaluation.summary import Evaluation


def evaluate(
    out: Annotated[Path, typer.Option(help="For the tables, the report and each study's result.")],
    cohort: Annotated[
        Path | None, typer.Argument(help="A folder or a table of scans with masks.")
    ] = None,
    clot_free: ClotFreeOption = None,
    model: ModelOption = None,
    masks: Annotated[Path | None, typer.Option(help="Score this folder of masks instead.")] = None,
    voter: VoterOption = None,
    against: Annotated[
        Path | None, typer.Option(help="Another model's results, to compare on the same lesions.")
    ] = None,
    screen: Annotated[
        bool, typer.Option("--screen", "--triage", help="Also score the screen's own mask.")
    ] = False,
    everywhere: EverywhereOption = False,
    reviews: ReviewsOption = None,
    k: KOption = None,
    device: DeviceOption = "auto",
    anyway: AnywayOption = False,
    identified: Annotated[
        bool, typer.Option("--identified", help="Name the studies and patients in the tables.")
    ] = False,
    scheduler: SchedulerOption = None,
) -> None:
    """Write the CIOF paper's tables and ours, as CSV files and one HTML report."""
    with lasting_imports():
        from napari_pe.workflows import evaluate as workflow

    with progress_bars(log=True) as report:
        evaluation = workflow.evaluate(
            cohort,
            out,
            model=model,
            clot_free=clot_free or (),
            masks=masks,
            voters=voters_of(voter),
            against=against,
            screen=screen,
            everywhere=everywhere,
            reviews=reviews,
            identified=identified,
            k=k,
            device=device,
            anyway=anyway,
            scheduler=scheduler,
            report=report,
            finished=say_if_failed,
        )
    _conclude(evaluation, out)


def reproduce(
    out: Annotated[Path, typer.Option(help="For the model and its evaluation.")],
    cohort: Annotated[Path | None, typer.Option(help="FUMPE, if you have it already.")] = None,
    settings: SettingsOption = None,
    device: DeviceOption = "auto",
) -> None:
    """Download FUMPE from Kaggle, train the paper's ten, and write the paper's tables."""
    from napari_pe.workflows import reproduce as workflow

    with progress_bars(log=True) as report:
        evaluation = workflow.reproduce(
            out, cohort=cohort, settings=settings or (), device=device, report=report
        )
    _conclude(evaluation, out / "evaluation")


def _conclude(evaluation: "Evaluation", out: Path) -> None:
    typer.echo(f"{evaluation.text()}\nThe report is {out / 'report.html'}")
    raise typer.Exit(int(bool(evaluation.failed)))
