"""The command that compares readers."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from napari_pe.cli.options import ClotFreeOption
from napari_pe.cli.output import progress_bars


def readers(
    out: Annotated[Path, Option(help="The folder for readers.html and the CSV files.")],
    reviews: Annotated[
        Path | None, typer.Argument(help="Where the reviews are. Default: your user data folder.")
    ] = None,
    truth: Annotated[
        Path | None,
        Option(
            help="A cohort with masks, or a table with the columns Study and PE. "
            "Default: each scan's own mask."
        ),
    ] = None,
    clot_free: ClotFreeOption = None,
    reader: Annotated[
        list[str] | None, Option(help="A reader to include; repeatable. Default: all.")
    ] = None,
    identified: Annotated[
        bool, Option("--identified", help="Name each study's folder or file.")
    ] = False,
) -> None:
    """Measure agreement between readers, and their accuracy before and after seeing the vote."""
    from napari_pe.workflows.compare_readers import REPORT, compare_readers

    with progress_bars() as report:
        study = compare_readers(
            reviews,
            out,
            truth=truth,
            clot_free=clot_free or (),
            readers=reader or (),
            identified=identified,
            report=report,
        )
    typer.echo(f"{study.text()}\nSaved {out / REPORT}")
