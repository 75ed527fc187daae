"""Commands on finished work: a review's exports, and a cohort's failures."""

from pathlib import Path
from typing import Annotated

import typer

from napari_pe.base.errors import InputError
from napari_pe.cli.options import SCAN_HELP, ReviewsOption, SeriesOption
from napari_pe.cli.output import refuse


def export(
    scan: Annotated[Path, typer.Argument(help=f"{SCAN_HELP} Or a worklist: a folder of studies.")],
    out: Annotated[Path, typer.Option(help="Each review gets a folder in this one.")],
    reader: Annotated[
        str | None, typer.Option(help="Whose reviews. Default: yours, or a study's only one.")
    ] = None,
    identified: Annotated[
        bool, typer.Option("--identified", help="Name the patient, as a PACS needs.")
    ] = False,
    series: SeriesOption = None,
    reviews: ReviewsOption = None,
) -> None:
    """Export reviews: the mask, the lesion table, the reports, and DICOM SEG and SR."""
    from napari_pe.workflows.export_reviews import Exported, export_reviews

    def say(done: Exported) -> None:
        if done.error:
            refuse(done.error)
        elif done.folder:
            typer.echo(f"Exported to {done.folder}{'' if done.signed else ' (not signed)'}")
            if done.remark:
                typer.echo(f"  {done.remark}")
        else:
            typer.echo(f"Not read yet: {done.study.name}")

    outcomes = export_reviews(
        scan,
        out,
        reader=reader,
        identified=identified,
        series=series,
        reviews=reviews,
        on_study=say,
    )
    if any(done.folder and not done.dicom for done in outcomes):
        typer.echo("  No SEG or SR was written for a scan that is not DICOM.")
    if any(done.error for done in outcomes):
        raise typer.Exit(1)
    if not any(done.folder for done in outcomes):
        raise InputError(
            f"{scan}: none of its studies has been read{f' by {reader}' * bool(reader)}."
        )


def failures(
    results: Annotated[Path, typer.Argument(help="What `predict` or `evaluate` wrote.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    k: Annotated[int | None, typer.Option(help="Default: each result's own K.")] = None,
    reviews: ReviewsOption = None,
) -> None:
    """List a cohort's missed and false lesions and parts, the smallest miss first."""
    from napari_pe.base.tables import write_table
    from napari_pe.workflows import failures as workflow

    write_table(table := workflow.failures(results, k=k, reviews=reviews), out)
    missed = int((table["kind"] == "missed").sum())
    typer.echo(f"{missed} missed and {len(table) - missed} false lesions or parts. Saved in {out}")
