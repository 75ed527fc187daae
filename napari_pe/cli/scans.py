"""Commands on scans that need no window."""

import json
from pathlib import Path
from typing import Annotated

import typer

from napari_pe.base.errors import InputError, PEError
from napari_pe.cli.options import SCAN_HELP, DeviceOption, ModelOption, TruthOption
from napari_pe.cli.output import progress_bars, refuse


def info(
    scan: Annotated[Path, typer.Argument(help=SCAN_HELP)],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Print a scan's size, spacing and range of HU. Triples are (z, y, x)."""
    from napari_pe.imaging.read import read_scan
    from napari_pe.workflows.opening import describe

    facts = describe(read_scan(scan))
    if as_json:
        typer.echo(json.dumps(facts, indent=2))
        return
    for key, value in facts.items():
        text = ", ".join(map(str, value)) if isinstance(value, list) else value
        order = " (z, y, x)" if key in ("shape", "spacing_mm") else ""
        typer.echo(f"{key:<11} {text if text != '' else 'none'}{order}")


def predict(
    scans: Annotated[list[Path], typer.Argument(help=SCAN_HELP)],
    out: Annotated[Path, typer.Option(help="Each study gets a folder in this one.")],
    model: ModelOption = None,
    member: Annotated[
        list[str] | None, typer.Option(help="Run only this member of `card`; repeatable.")
    ] = None,
    k: Annotated[int | None, typer.Option(help="Votes that a voxel needs. Default: K*.")] = None,
    truth: TruthOption = None,
    device: DeviceOption = "auto",
    keep_specks: Annotated[
        bool, typer.Option("--keep-specks", help="Keep components of 10 mm3 or less.")
    ] = False,
) -> None:
    """Run the models, and write each scan's mask, vote map and result.json."""
    from napari_pe.consensus.fusion import SPECK_MM3
    from napari_pe.segmentation.model import Model
    from napari_pe.workflows import predict as workflow

    if truth and len(scans) > 1:
        raise InputError("--truth is the mask of one scan, but several scans were given.")
    loaded = Model.load(model)
    out.mkdir(parents=True, exist_ok=True)
    failed = False
    for scan in scans:
        try:
            with progress_bars() as report:
                report(scan.name, 0, 1)
                prediction = workflow.predict(
                    scan,
                    model=loaded,
                    members=member,
                    k=k,
                    truth=truth,
                    device=device,
                    speck_mm3=0 if keep_specks else SPECK_MM3,
                    progress=lambda state, name=scan.name: report(name, state.share, 1),  # type: ignore[misc]
                )
                folder = prediction.save(out)
        except PEError as error:
            refuse(error)
            failed = True
            continue
        result = prediction.result()
        typer.echo(f"{result.study['name']}: {result.finding}. Saved in {folder}")
        if result.truth and not result.truth["true_lesions"]:
            typer.echo("  The ground truth has no clot, so any candidate is false.")
        elif result.truth:
            typer.echo(f"  Dice with the ground truth: {result.truth['dice']:.3f}")
        for note in result.notes:
            typer.echo(f"  {note}")
    raise typer.Exit(int(failed))
