"""The command that draws a figure."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from napari_pe.export.figure.request import PARTS, TWO_COLUMNS_MM


def figure(
    result: Annotated[Path, typer.Argument(help="One study's folder, as `predict` wrote it.")],
    out: Annotated[Path, Option(help="The file to write: .pdf, .png or .svg.")],
    part: Annotated[
        list[str] | None, Option(help="montage, curves or strip; repeatable. Default: all three.")
    ] = None,
    width: Annotated[
        float, Option(help="The printed width in mm. One column is about 85.")
    ] = TWO_COLUMNS_MM,
    tile: Annotated[
        list[str] | None, Option(help="Draw this voter's own mask; repeatable. Default: all.")
    ] = None,
    no_tiles: Annotated[
        bool, Option("--no-tiles", help="Draw no voter's own mask, but for any --tile.")
    ] = False,
    k: Annotated[
        int | None, Option(help="Votes that a voxel needs. Default: the result's.")
    ] = None,
    image: Annotated[
        int | None, Option(help="Show the image with this number. Default: the one with most clot.")
    ] = None,
    lesion: Annotated[
        int | None, Option(help="Show this candidate, close up. 1 is the most convincing.")
    ] = None,
    failure: Annotated[
        int | None, Option(help="Show this failure, close up. 1 is the smallest miss.")
    ] = None,
    scan: Annotated[Path | None, Option(help="The result's scan, if it has moved.")] = None,
    truth: Annotated[Path | None, Option(help="A ground truth. Default: the result's.")] = None,
) -> None:
    """Draw a result for a paper: the montage, the K curves and the slice strip."""
    from napari_pe.workflows import figure as workflow

    caption = workflow.figure(
        result,
        out,
        parts=part or tuple(PARTS),
        width=width,
        tiles=tile or (() if no_tiles else None),
        k=k,
        image=image,
        lesion=lesion,
        failure=failure,
        scan=scan,
        truth=truth,
    )
    typer.echo(f"Saved {out}. A caption for it:\n{caption}")
