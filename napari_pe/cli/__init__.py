"""The `napari-pe` command. Each command imports what it needs when it runs, to start quickly."""

import io
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from napari_pe.base.errors import PEError
from napari_pe.cli import (
    doctor,
    evaluation,
    figure,
    models,
    pacs,
    planting,
    readers,
    reviews,
    scans,
    tabular,
    windows,
)
from napari_pe.cli.output import refuse

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(windows.demo, windows.view, scans.info, scans.predict, reviews.export, reviews.failures),
    *(models.train, models.card, evaluation.evaluate, evaluation.reproduce),
    *(figure.figure, readers.readers),
    planting.plant,
    doctor.doctor,
):
    app.command()(command)
app.command()(pacs.receive)
app.add_typer(pacs.app, name="pacs")
app.add_typer(tabular.app, name="tabular")


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"napari-pe {version('napari-pe')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Review pulmonary embolism on CT angiography. For research use, not a medical device."""


def main() -> None:
    """Run the command, and turn a refusal into one line and exit code 1."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A pipe on Windows is in the local code page, which lacks most of the world's letters.
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="napari-pe")
    except (PEError, OSError, MemoryError) as error:
        refuse(error)
        sys.exit(1)
