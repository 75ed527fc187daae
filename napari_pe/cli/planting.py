"""The command that plants clots in a cohort."""

from pathlib import Path
from typing import Annotated

import typer

from napari_pe.cli.options import SCAN_HELP, DeviceOption, EverywhereOption, KOption, ModelOption
from napari_pe.cli.output import progress_bars, say_failure


def plant(
    scans: Annotated[list[Path], typer.Argument(help=f"{SCAN_HELP} Or a folder or table of them.")],
    out: Annotated[Path, typer.Option(help="For the tables, the plot and the report.")],
    clots: Annotated[int, typer.Option(help="How many to try to plant in each scan.")] = 40,
    model: ModelOption = None,
    k: KOption = None,
    threshold_step: Annotated[int, typer.Option(help="As for predict: from -6 to 6.")] = 0,
    everywhere: EverywhereOption = False,
    seed: Annotated[int, typer.Option(help="Another seed plants other clots.")] = 0,
    device: DeviceOption = "auto",
    identified: Annotated[
        bool, typer.Option("--identified", help="Name the studies in clots.csv.")
    ] = False,
) -> None:
    """Plant made-up clots in copies of scans, and measure sensitivity by size and level."""
    from napari_pe.workflows import plant as workflow

    with progress_bars(log=True) as report:
        evaluation = workflow.plant(
            scans,
            out,
            clots=clots,
            model=model,
            k=k,
            threshold_step=threshold_step,
            everywhere=everywhere,
            seed=seed,
            device=device,
            identified=identified,
            report=report,
            on_failure=say_failure,
        )
    typer.echo(f"{evaluation.text()}\nThe report is {out / 'report.html'}")
    raise typer.Exit(int(bool(evaluation.failed)))
