"""Commands on model folders."""

from pathlib import Path
from typing import Annotated

import typer

from napari_pe.cli.options import ClotFreeOption, DeviceOption, SettingsOption
from napari_pe.cli.output import progress_bars


def train(
    cohort: Annotated[
        Path,
        typer.Argument(
            help="Scans with masks (a folder, zip or table), a folder of reviews, or a pack."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The model folder to create.")],
    clot_free: ClotFreeOption = None,
    vessel_maps: Annotated[
        Path | None,
        typer.Option(help="A folder of label maps (1 lung, 2 artery, 3 vein) to paint scans on."),
    ] = None,
    recipe: Annotated[
        str | None,
        typer.Option(
            help="default, starter, paper, or a file. Without it, what suits the machine."
        ),
    ] = None,
    settings: SettingsOption = None,
    start: Annotated[
        str | None, typer.Option("--from", help="A model folder to fine-tune, or starter.")
    ] = None,
    work: Annotated[Path | None, typer.Option(help="For checkpoints. Default: OUT-work.")] = None,
    credit: Annotated[str, typer.Option(help="The data's source and terms, for the card.")] = "",
    device: DeviceOption = "auto",
) -> None:
    """Train an ensemble and pick its K* on left-out patients. Run it again to resume."""
    from napari_pe.workflows import train as workflow

    with progress_bars(log=True) as report:
        model = workflow.train(
            cohort,
            out,
            clot_free=clot_free or (),
            vessel_maps=vessel_maps,
            recipe=recipe,
            settings=settings or (),
            start=start,
            work=work,
            credit=credit,
            device=device,
            report=report,
        )
    card(model.folder)


def card(
    model: Annotated[
        Path | None, typer.Argument(help="A model folder. Default: the starter.")
    ] = None,
) -> None:
    """Print a model's card: its members, training data and figures on left-out patients."""
    from napari_pe.segmentation.card_text import card_text
    from napari_pe.segmentation.model import Model

    typer.echo(card_text(Model.load(model).card))
