"""The report's page as a PDF, laid out by Typst.

`pages.typ` reads the page as data, so nothing that a user typed is ever Typst's markup.
"""

import re
import unicodedata
from importlib.resources import files
from pathlib import Path
from xml.etree.ElementTree import fromstring

import typst
from matplotlib import get_data_path
from matplotlib.ft2font import FT2Font

_OWN_FONTS = Path(get_data_path(), "fonts", "ttf")
_FAMILY, _FAMILY_FILE = "DejaVu Sans", "DejaVuSans.ttf"
"""It comes with matplotlib, and has Latin, Greek, Cyrillic, Arabic and Hebrew."""
_PLACEHOLDER_FAMILIES = ("lastresort", "adobeblank")
"""These claim every character, and draw a box or nothing."""
_UNDRAWN = ("Cc", "Cf", "Zs", "Zl", "Zp")
_SUSPECTS = re.compile(rb"(?<=/Marked true)\s*/Suspects false")
"""This only states the default, and poppler warns of it. Spaces in its place keep every offset."""


def to_pdf(html: str, *, system_fonts: bool = True) -> bytes:
    """Return A4 pages, which are the same for the same report and fonts.

    Characters that our own font lacks are looked for in the computer's fonts. One that no font has
    is printed as its code, as in [U+80BA], under a caution that says so.
    """
    text = set("".join(fromstring(html).itertext()))
    lacking = _lacking({c for c in text if _is_drawn(c)}, str(_OWN_FONTS / _FAMILY_FILE))
    fonts = typst.Fonts(system_fonts and bool(lacking), False, [str(_OWN_FONTS)])
    families = [_FAMILY]
    for font in sorted(fonts.fonts(), key=_preference):
        if lacking and font.path and _is_real(font) and font.family not in families:
            left = _lacking(lacking, font.path)
            families += [font.family] * (left != lacking)
            lacking = left
    inputs = {
        "page": html.translate({ord(c): f"[U+{ord(c):04X}]" for c in lacking}),
        "families": "\n".join(families),
        "lacking": str(len(lacking)),
    }
    layout = files(__package__).joinpath("pages.typ").read_bytes()
    pdf = typst.compile(layout, format="pdf", font_paths=fonts, sys_inputs=inputs)
    return _SUSPECTS.sub(lambda entry: b" " * len(entry[0]), pdf)


def _is_drawn(character: str) -> bool:
    selector = unicodedata.name(character, "").startswith("VARIATION SELECTOR")
    return unicodedata.category(character) not in _UNDRAWN and not selector


def _is_real(font: typst.FontInfo) -> bool:
    family = font.family.casefold().replace(" ", "")
    return font.index == 0 and not any(name in family for name in _PLACEHOLDER_FAMILIES)


def _preference(font: typst.FontInfo) -> tuple[object, ...]:
    return font.style != "normal", abs(font.weight - 400), "Sans" not in font.family, font.family


def _lacking(characters: set[str], font_file: str) -> set[str]:
    try:
        font = FT2Font(font_file)
    except (OSError, RuntimeError):
        return characters
    return {c for c in characters if not font.get_char_index(ord(c))}
