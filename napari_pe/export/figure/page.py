"""A figure's page, laid out from the top in mm, at the size at which it will be printed."""

import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.textpath import text_to_path

from napari_pe.base.errors import ActionError
from napari_pe.base.files import replacing
from napari_pe.base.software import SOFTWARE

POINTS = 7.0
"""The size of all text but the panels' letters."""
MM_A_POINT = 25.4 / 72
LINE_MM = 1.25 * POINTS * MM_A_POINT
LETTER_MM = 4.0
"""The room on the left for a panel's letter."""
_DPI = 600
_CAPITAL = re.compile("(?<=[a-z])[A-Z][a-z]")
_FAMILIES = ("Arial", "Liberation Sans")
"""What journals ask for, and its free twin. matplotlib's own DejaVu Sans stands behind them."""
_STYLE = {
    "font.size": POINTS,
    "text.parse_math": False,  # A voter's name may hold dollar signs.
    "pdf.fonttype": 42,  # TrueType. Publishers refuse matplotlib's default, Type 3.
    "svg.fonttype": "path",
    "svg.hashsalt": "napari-pe",
    "image.composite_image": False,
    "axes.linewidth": 0.6,
    "axes.labelpad": 2.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.0,
    "lines.markersize": 3.0,
    **{f"{axis}tick.major.{name}": v for axis in "xy" for name, v in (("size", 2), ("pad", 1.5))},
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
}
_styling = threading.Lock()


class Page:
    """Parts are added below each other, and the page is as tall as they are.

    `sheet` covers the whole page. Its x runs from the left and its y from the top, both in mm.
    """

    def __init__(self, width: float):
        self.width, self.top = width, 0.5
        """`top` is where the next part starts."""
        self._figure = Figure()
        self.sheet = self._figure.add_axes((0, 0, 1, 1))
        self.sheet.set_axis_off()
        self._plots: dict[Axes, tuple[float, float, float, float]] = {}

    def text(self, x: float, y: float, text: str, **style: Any) -> None:
        """Write one line, by default from `x` on and with its middle at `y`."""
        self.sheet.text(x, y + 0.35 * POINTS * MM_A_POINT, text, va="baseline", **style)

    def letter(self, x: float, letter: str) -> None:
        """Name the panel that starts at `top`."""
        self.text(x + 0.3, self.top + LINE_MM / 2, letter, size=POINTS + 2, weight="bold")

    def box(self, x: float, y: float, width: float, height: float, **style: Any) -> None:
        """Draw a rectangle from its top left corner."""
        self.sheet.add_patch(Rectangle((x, y), width, height, **style))

    def plot(self, left: float, top: float, width: float, height: float) -> Axes:
        """Return new axes in this place. Their ticks and labels lie outside it."""
        axes = self._figure.add_axes((0, 0, 1, 1))
        self._plots[axes] = left, top, width, height
        return axes

    def legend(self, left: float, colours: Mapping[str, str]) -> None:
        """Add a swatch for each label, on as many lines as that takes."""
        x, side = left, 0.75 * LINE_MM
        for label, colour in colours.items():
            if x > left and x + side + 1 + text_width(label) > self.width:
                x, self.top = left, self.top + LINE_MM + 0.5
            self.box(x, self.top + (LINE_MM - side) / 2, side, side, fc=colour, ec="k", lw=0.3)
            self.text(x + side + 1, self.top + LINE_MM / 2, label)
            x += side + text_width(label) + 4
        self.top += LINE_MM + 0.5

    def paragraph(self, left: float, text: str) -> None:
        """Add running text."""
        for line in wrapped(text, self.width - left):
            self.text(left, self.top + LINE_MM / 2, line)
            self.top += LINE_MM

    def save(self, path: Path, caption: str) -> None:
        """Write the format that the suffix names. The metadata has the caption, and no date."""
        height, kind = self.top + 0.5, path.suffix.lower()[1:]
        self._figure.set_size_inches(self.width / 25.4, height / 25.4)
        self.sheet.set(xlim=(0, self.width), ylim=(height, 0))
        for axes, (x, y, across, down) in self._plots.items():
            place = x / self.width, 1 - (y + down) / height, across / self.width, down / height
            axes.set_position(place)
        metadata: dict[str, dict[str, str | None]] = {
            "png": {"Software": SOFTWARE, "Description": caption},
            "svg": {"Creator": SOFTWARE, "Description": caption, "Date": None},
            "pdf": {"Creator": SOFTWARE, "Subject": caption, "CreationDate": None},
        }
        with replacing(path) as scratch:
            self._figure.savefig(scratch, format=kind, dpi=_DPI, metadata=metadata[kind])


@contextmanager
def new_page(width: float, names: Iterable[str]) -> Iterator[Page]:
    """Yield a page in the figures' style, whatever the user's matplotlib settings are.

    `names` are the users' own words that it will show, for which a font must be found.
    """
    style = {**_STYLE, "font.family": _families_for(names)}
    with _styling, matplotlib.style.context(["default", style]):
        yield Page(width)


def text_width(text: str) -> float:
    """Return the width of one line in mm. A page must be open."""
    font = font_manager.FontProperties()
    return text_to_path.get_text_width_height_descent(text, font, False)[0] * MM_A_POINT


def wrapped(text: str, width: float) -> list[str]:
    """Break a text into lines of at most `width` mm, between words or else before a capital."""
    lines = []
    while len(text) > 1 and text_width(text) > width:
        fits = next((n for n in range(1, len(text)) if text_width(text[: n + 1]) > width), 1)
        between = max(text.rfind(" ", 0, fits + 1), *(text.rfind(c, 0, fits) for c in "-_")) + 1
        capitals = [found.start() for found in _CAPITAL.finditer(text[: fits + 2])]
        end = between or max(capitals, default=fits)
        lines.append(text[:end].rstrip())
        text = text[end:]
    return [*lines, text] if text else lines


def _families_for(names: Iterable[str]) -> list[str]:
    fonts = sorted(font_manager.fontManager.ttflist, key=lambda font: font.name)
    installed = [font.name for font in fonts if "Last Resort" not in font.name]
    families = [*[name for name in _FAMILIES if name in installed][:1], "DejaVu Sans"]
    for letter in sorted(set("".join(names))):
        having = (f for f in dict.fromkeys([*families, *installed]) if _has_letter(f, letter))
        if (family := next(having, None)) is None:
            raise ActionError(
                f"No installed font has {letter!r}, which is in a voter's name. Rename the voter."
            )
        families += [family] * (family not in families)
    return families


def _has_letter(family: str, letter: str) -> bool:
    file = font_manager.findfont(font_manager.FontProperties(family=[family]))
    return bool(font_manager.get_font(file).get_char_index(ord(letter)))
