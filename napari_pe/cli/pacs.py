"""Commands that talk to a PACS, and the DICOM node."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from napari_pe.base.errors import ActionError
from napari_pe.cli.options import DeviceOption, ModelOption, ReviewsOption, SeriesOption
from napari_pe.cli.output import progress_bars

if TYPE_CHECKING:
    from napari_pe.io.received import ReceivedStudy

app = typer.Typer(no_args_is_help=True, help="Find and fetch scans, and send reads back.")
ServerOption = Annotated[
    str,
    Option(help="A name from the settings, http(s)://... for DICOMweb, or dicom://AE@HOST:PORT."),
]
TitleOption = Annotated[str | None, Option(help="Our own AE title. Default: NAPARI_PE.")]


@app.command()
def find(
    server: ServerOption,
    date: Annotated[str, Option(help="YYYY-MM-DD, today, yesterday, or a range FROM..TO.")] = "",
    name: Annotated[str, Option(help="The start of the family name, or 'Family, Given'.")] = "",
    patient_id: Annotated[str, Option("--id", help="The patient's ID.")] = "",
    accession: Annotated[str, Option(help="The accession number.")] = "",
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    title: TitleOption = None,
) -> None:
    """List the CT studies that match, the newest first."""
    from napari_pe.io.pacs.servers import find_server
    from napari_pe.workflows.find_in_pacs import find_in_pacs

    pacs = find_server(server, own_title=title)
    found = find_in_pacs(pacs, date=date, name=name, patient_id=patient_id, accession=accession)
    if as_json:
        typer.echo(json.dumps(list(map(asdict, found.studies)), indent=2))
    elif found.studies:
        rows = [("Date", "Name", "ID", "Accession", "Description", "Study UID")] + [
            (f"{s.date} {s.time}", s.patient_name, s.patient_id, s.accession, s.description, s.uid)
            for s in found.studies
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            typer.echo("  ".join(map(str.ljust, row, widths)).rstrip())
    else:
        typer.echo("No CT study matches.", err=True)
    if found.more:
        typer.echo(f"More than these {len(found.studies)} match. Narrow the search.", err=True)


@app.command()
def get(
    study_uid: Annotated[str, Argument(help="As `find` lists it.")],
    server: ServerOption,
    out: Annotated[Path, Option(help="The series gets a folder in this one.")],
    series: Annotated[
        str | None,
        Option(help="Its number, UID or description. Default: the thin contrast chest series."),
    ] = None,
    title: TitleOption = None,
    move_port: Annotated[
        int | None, Option(help="Use C-MOVE to this port of ours, in place of C-GET.")
    ] = None,
) -> None:
    """Fetch a study's angiogram. After a failure, the same command fetches the rest."""
    from functools import partial

    from napari_pe.io.pacs.fetching import choice_of
    from napari_pe.io.pacs.servers import find_server
    from napari_pe.workflows.fetch_from_pacs import fetch_from_pacs

    pacs = find_server(server, own_title=title, move_port=move_port)
    with progress_bars() as report:
        progress = partial(report, "Fetching")
        fetched = fetch_from_pacs(pacs, study_uid, out, series=series, progress=progress)
    typer.echo(f"Series {choice_of(fetched.series)} is in {fetched.folder}")
    if others := [str(choice_of(one)) for one in fetched.listed if one != fetched.series]:
        typer.echo(f"  For --series, the study also has: {'; '.join(others)}")


@app.command()
def send(
    folder: Annotated[
        Path, Argument(help="A scan with a signed review, or what `export --identified` wrote.")
    ],
    server: ServerOption,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False,
    reader: Annotated[
        str | None, Option(help="Whose review. Default: yours, or the study's only one.")
    ] = None,
    series: SeriesOption = None,
    reviews: ReviewsOption = None,
    title: TitleOption = None,
) -> None:
    """Send a signed read as SEG, SR, PDF and key images. Sending twice makes no duplicate."""
    from napari_pe.io.pacs.servers import find_server
    from napari_pe.workflows.send_to_pacs import send_to_pacs

    def confirm(facts: dict[str, str]) -> bool:
        for heading, text in facts.items():
            typer.echo(f"{heading:<9} {text}")
        try:
            return yes or typer.confirm("Send it?")
        except typer.Abort:
            return False

    pacs = find_server(server, own_title=title)
    if not send_to_pacs(
        pacs, folder, confirm=confirm, reader=reader, series=series, reviews=reviews
    ):
        raise ActionError("Nothing was sent. Answer y, or pass --yes.")
    typer.echo(f"Sent to {pacs}")


@app.command()
def clear_cache() -> None:
    """Delete the scans that the viewer has fetched. Reviews stay."""
    from napari_pe.io.pacs.cache import Cache

    before = (cache := Cache()).size_bytes()
    cache.clear()
    typer.echo(f"Deleted {(before - cache.size_bytes()) / 1e6:.0f} MB from {cache.root}")


def receive(
    out: Annotated[Path, Option(help="The node's folder, which `view` opens as a worklist.")],
    allow: Annotated[
        list[str] | None, Option(help="Who may send: AE or AE@IP; repeatable. At least one.")
    ] = None,
    host: Annotated[
        str, Option(help="The address to listen on. The default admits only this machine.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(help="0 takes any that is free.")] = 11112,
    title: Annotated[str, Option(help="The node's AE title.")] = "NAPARI_PE",
    quiet: Annotated[
        float, Option(help="Seconds without an image after which a study is whole.")
    ] = 20,
    model: ModelOption = None,
    device: DeviceOption = "auto",
    reviews: ReviewsOption = None,
) -> None:
    """Run a DICOM node that searches each study it is sent. Ctrl+C ends it."""
    from napari_pe.workflows.receive import receive as workflow

    workflow(
        out,
        allow or (),
        host=host,
        port=port,
        title=title,
        quiet_seconds=quiet,
        model=model,
        device=device,
        reviews=reviews,
        on_listening=lambda bound: typer.echo(f"Listening as {title} on {host}:{bound}"),
        on_study=_say,
        on_warning=lambda line: typer.echo(line, err=True),
    )


def _say(study: "ReceivedStudy") -> None:
    """Name a study by its key, as this may go into a log."""
    if study.incomplete:
        outcome = f"not whole: {study.incomplete}"
    elif study.triage_score is None:
        outcome = f"not searched: {study.problem}"
    else:
        outcome = f"triage score {study.triage_score:.2f}, candidates: {study.candidates}"
    typer.echo(f"{study.key}: {outcome}")
