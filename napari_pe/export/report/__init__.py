"""The report. `template.html` words it once, and the PDF and the plain text are made from that."""

import base64
import re
from functools import cache
from importlib.resources import files

from jinja2 import Environment, StrictUndefined, Template
from markupsafe import Markup

from napari_pe.export.report.content import report_content
from napari_pe.export.report.text import to_text
from napari_pe.review.review import Review

_NOT_TEXT = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
"""What XML cannot hold, and the controls that would turn round the words after a user's text."""


def report_html(review: Review, *, identified: bool) -> str:
    """Return the report as a web page that loads nothing. `pdf.to_pdf` makes the PDF of it.

    Unless `identified`, no text from a header or a path is read for it.
    """
    return _template().render(report_content(review, identified=identified, illustrated=True))


def report_text(review: Review, *, identified: bool) -> str:
    """Return the report for a dictation system: as signed, without pictures or candidates."""
    content = report_content(review.as_signed(), identified=identified, illustrated=False)
    return to_text(_template().render(content))


def text_to_sign(review: Review) -> str:
    """Return the words that a signature would be under, less the patient and the signature."""
    content = report_content(review, identified=False, illustrated=False)
    return to_text(_template().render(content, to_sign=True))


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.from_string(files(__name__).joinpath("template.html").read_text("utf-8"))


def _printable(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return _NOT_TEXT.sub("", value)
    return value
