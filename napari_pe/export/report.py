"""The report with its key images, as a web page and as one page of PDF."""

import io
import textwrap
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure, SubFigure

from napari_pe.base.files import write_file
from napari_pe.base.report import Report
from napari_pe.base.warnings import muted_warnings
from napari_pe.export.summary import TITLE, Summary
from napari_pe.imaging.scan import Scan
from napari_pe.review.pictures import VERDICT_COLOURS, cut_mask, edge_letters, limits

_KEY_IMAGES = 4
_SMALLEST_VIEW_MM = 110.0
_A4_INCHES = (8.27, 11.69)
_LINE, _MARGIN, _LINE_LETTERS = 0.0145, 0.07, 84
_PDF_FACT_LINES = 10


def write_html(path: Path, summary: Summary, scan: Scan) -> None:
    """Write the whole report as one self-contained web page."""
    page = Report(TITLE)
    page.facts(summary.facts)
    for caution in summary.cautions:
        page.text(caution, caution=True)
    if summary.lesions:
        _key_images(figure := Figure((10, 2.9)), summary, scan)
        page.figure(figure, "Axial key images of the first lesions")
        page.table(summary.table())
    page.text(summary.footer)
    page.save(path)


def write_pdf(path: Path, summary: Summary, scan: Scan) -> None:
    """Write the report as one A4 page. What does not fit is counted, and left to the web page."""
    page, y = Figure(_A4_INCHES), 0.92

    def write(x: float, text: str, size: float = 9, **style: str) -> None:
        page.text(x, y, text, size=size, parse_math=False, **style)  # type: ignore[arg-type]

    page.text(_MARGIN, 0.95, TITLE, size=15, weight="bold")
    for name, text in (*summary.facts.items(), *(("Caution", c) for c in summary.cautions)):
        lines = [line for part in text.splitlines() for line in textwrap.wrap(part, _LINE_LETTERS)]
        if len(lines) > _PDF_FACT_LINES:
            lines[_PDF_FACT_LINES - 1 :] = ["[continued in the HTML report]"]
        colour = "#8f5200" if name == "Caution" else "black"
        write(_MARGIN, name, weight="bold", color=colour)
        for line in lines:
            write(0.22, line, color=colour)
            y -= _LINE
        y -= _LINE / 4
    if summary.lesions:
        grid = page.add_gridspec(3, 1, height_ratios=(1 - y, 0.2, y - 0.2))
        _key_images(page.add_subfigure(grid[1], facecolor="none"), summary, scan)
        table, y = summary.table(), y - 0.22
        room = max(1, int((y - 0.08) / _LINE) - 1)
        for i, row in enumerate((table.columns, *table.head(room).to_numpy())):
            for x, cell in zip((0, 5, 20, 26, 39, 51, 58, 72, 79), row, strict=True):
                write(_MARGIN + x / 100, cell, weight="normal" if i else "bold")
            y -= _LINE
        if rest := summary.lesions[room:]:
            unreviewed = sum(row.verdict == "unreviewed" for row in rest)
            write(_MARGIN, f"{len(rest)} more ({unreviewed} unreviewed) are in the HTML report.")
    y = 0.04
    write(_MARGIN, summary.footer, size=7)
    pdf = io.BytesIO()
    with muted_warnings():  # Of each letter that the font lacks.
        page.savefig(pdf, format="pdf", dpi=200, metadata={"Title": TITLE})
    write_file(path, pdf.getvalue())


def _key_images(figure: Figure | SubFigure, summary: Summary, scan: Scan) -> None:
    _, row_mm, column_mm = scan.geometry.spacing
    black, white = limits("PE")
    layout = {"left": _MARGIN, "right": 1 - _MARGIN, "bottom": 0, "top": 0.88, "wspace": 0.04}
    for i, axes in enumerate(figure.subplots(1, _KEY_IMAGES, gridspec_kw=layout)):
        axes.set_axis_off()
        if i >= len(summary.lesions):
            continue
        lesion = summary.lesions[i]
        z, low, high = lesion.centre[0], lesion.widest.min(axis=0), lesion.widest.max(axis=0)
        half = max(_SMALLEST_VIEW_MM, 1.2 * ((high - low) * scan.geometry.spacing).max()) / 2
        _, y, x = (low + high) / 2
        axes.imshow(scan.hu[z], "gray", vmin=black, vmax=white, aspect=row_mm / column_mm)
        outline = np.pad(cut_mask(lesion.voxels, None, 0, z), 1)
        places = (np.arange(size) - 1 for size in outline.shape[::-1])
        axes.contour(
            *places, outline, [0.5], colors=VERDICT_COLOURS[lesion.verdict], linewidths=0.8
        )
        axes.set_xlim(x - half / column_mm, x + half / column_mm)
        axes.set_ylim(y + half / row_mm, y - half / row_mm)
        axes.set_title(f"No. {lesion.number}, {lesion.verdict}, slice {z}", size=8)
        box = {"color": "black", "pad": 1}
        top, _bottom, left, right = edge_letters(1, 2)
        for across, up, letter in ((0.05, 0.5, left), (0.95, 0.5, right), (0.5, 0.94, top)):
            axes.text(
                across,
                up,
                letter,
                transform=axes.transAxes,
                color="white",
                size=8,
                bbox=box,
                ha="center",
                va="center",
            )
