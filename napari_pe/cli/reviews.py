"""Commands on finished work: a review's exports, and a cohort's failures."""

from pathlib import Path
from typing import Annotated

import typer

from napari_pe.cli.options import SCAN_HELP, ReviewsOption, SeriesOption


def export(
    scan: Annotated[Path, typer.Argument(help=SCAN_HELP)],
    out: Annotated[Path, typer.Option(help="The review gets a folder in this one.")],
    identified: Annotated[
        bool, typer.Option("--identified", help="Name the patient, as a PACS needs.")
    ] = False,
    series: SeriesOption = None,
    reviews: ReviewsOption = None,
) -> None:
    """Export a scan's review: the mask, the lesion table, the reports, and DICOM SEG and SR."""
    from napari_pe.workflows.export_review import export_review
    from napari_pe.workflows.reviewing import open_review

    review = open_review(scan, series=series, reviews=reviews)
    typer.echo(f"Exported to {export_review(review, out, identified=identified)}")
    if not review.study.scan.headers:
        typer.echo("  No SEG or SR was written: they need a scan that is DICOM.")


def failures(
    results: Annotated[Path, typer.Argument(help="What `predict` or `evaluate` wrote.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
) -> None:
    """List a cohort's missed and false lesions, the smallest miss first."""
    from napari_pe.base.tables import write_table
    from napari_pe.workflows import failures as workflow

    write_table(table := workflow.failures(results), out)
    missed = int((table["kind"] == "missed").sum())
    typer.echo(f"{missed} missed and {len(table) - missed} false lesions. Saved in {out}")
