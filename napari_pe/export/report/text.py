"""The report's page as plain text."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, fromstring


def to_text(html: str) -> str:
    """Return headings in capitals and one statement a line, with no wrapping."""
    return "\n".join(_lines(fromstring(html)[-1])).strip() + "\n"


def _lines(element: Element) -> Iterator[str]:
    if element.tag in ("h1", "h2"):
        yield "\n" + _words(element).upper()
    elif element.tag == "dl":
        for name, value in zip(element[::2], element[1::2], strict=True):
            yield f"{_words(name)}: " + "\n".join(_lines(value))
    elif element.tag == "footer":
        yield "\n" + _words(element)
    elif element.tag == "p" or (element.tag == "dd" and element.find("p") is None):
        yield _words(element)
    else:
        for child in element:
            yield from _lines(child)


def _words(element: Element) -> str:
    return " ".join("".join(element.itertext()).split())
