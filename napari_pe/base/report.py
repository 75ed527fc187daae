"""The frame of a self-contained HTML report."""

import base64
import io
from html import escape
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from napari_pe.base.files import replacing

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2330; max-width: 66rem; margin: 2rem auto;
  padding: 0 1rem }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ccd }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 14px }
th, td { padding: .25rem .6rem; text-align: right; border-bottom: 1px solid #e3e6ec }
th:first-child, td:first-child { text-align: left }
img { max-width: 100% }
.caution { background: #fff4dc; border-left: 4px solid #d98e04; padding: .5rem .8rem }
"""


class Report:
    """An HTML page that is built from top to bottom.

    All text is escaped, and pictures are embedded, so the page loads nothing.
    """

    def __init__(self, title: str):
        self._title = title
        self._parts = [f"<h1>{escape(title)}</h1>"]

    def heading(self, text: str) -> None:
        """Start a section."""
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def text(self, text: str, *, caution: bool = False) -> None:
        """Add a paragraph, highlighted if it is a `caution`."""
        self._parts.append(f'<p class="{"caution" if caution else ""}">{escape(text)}</p>')

    def table(self, frame: pd.DataFrame) -> None:
        """Add a data frame, without its index."""
        html = frame.to_html(index=False, border=0, na_rep="-", float_format="{:.4f}".format)
        self._parts.append(html)

    def figure(self, figure: Figure, description: str, *, trim: bool = True) -> None:
        """Add a matplotlib figure. `description` is for those who cannot see it.

        To `trim` its margins it is drawn twice.
        """
        png, box = io.BytesIO(), "tight" if trim else None
        figure.savefig(png, format="png", dpi=100, bbox_inches=box, metadata={"Software": None})
        source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
        self._parts.append(f'<p><img alt="{escape(description)}" src="{source}"></p>')

    def save(self, path: Path) -> None:
        """Write the page as one file."""
        head = f'<meta charset="utf-8"><title>{escape(self._title)}</title><style>{_STYLE}</style>'
        page = "\n".join(['<!doctype html><html lang="en">', head, *self._parts, "</html>"])
        with replacing(path) as scratch:
            scratch.write_text(page, encoding="utf-8")
