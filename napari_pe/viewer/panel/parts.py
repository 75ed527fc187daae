"""Small pieces that the panel's sections are built from."""

from collections.abc import Callable
from html import escape
from typing import TypeVar

from napari.utils.theme import get_theme
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QHBoxLayout, QLabel, QPushButton, QVBoxLayout, QWidget

from napari_pe.viewer import colours
from napari_pe.viewer.session import Session

W = TypeVar("W", bound=QWidget)


class Section(QWidget):
    def __init__(self, session: Session):
        super().__init__()
        self.session = session
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(0, 0, 0, 0)
        self.column.setSpacing(4)

    def add_row(self, *widgets: QWidget, stretch: int | None = None) -> None:
        """Add widgets side by side; the one at index `stretch` takes the spare width."""
        row = QHBoxLayout()
        for i, widget in enumerate(widgets):
            row.addWidget(widget, int(i == stretch))
        self.column.addLayout(row)

    def replace(self, old: QWidget, new: W) -> W:
        self.column.replaceWidget(old, new)
        old.hide()
        old.deleteLater()
        return new


def text(content: str = "", *, bold: bool = False, tone: str = "") -> QLabel:
    """Return a wrapping label of plain text, so that a file's name is never taken for markup."""
    label = QLabel(content)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setProperty("bold", bold)
    label.setProperty("tone", tone)
    return label


def set_tone(widget: QWidget, tone: str) -> None:
    if widget.property("tone") != tone:
        widget.setProperty("tone", tone)
        widget.style().unpolish(widget)
        widget.style().polish(widget)


def style_sheet(theme: str) -> str:
    """Return the rules that give `text` its weight and its tone on a napari theme."""
    dark = get_theme(theme).background.as_hsl_tuple()[2] < 0.5
    tones = colours.TONES["dark" if dark else "light"] | colours.RATES
    rules = (f'QWidget[tone="{tone}"] {{ color: {colour}; }}' for tone, colour in tones.items())
    return " ".join(('QLabel[bold="true"] { font-weight: bold; }', *rules))


def say(label: QLabel, content: str) -> None:
    """Set a label's text, and let it take no room while it has none."""
    # A zero-width space after each separator lets a long path wrap.
    label.setText(content.replace("/", "/\u200b").replace("\\", "\\\u200b"))
    label.setVisible(bool(content))


def button(label: str, tip: str, action: Callable[[], object]) -> QPushButton:
    widget = QPushButton(label)
    widget.setToolTip(tip)
    widget.clicked.connect(lambda: action())
    return widget


def swatch(colour: str) -> QIcon:
    pixels = QPixmap(10, 10)
    pixels.fill(QColor(colour))
    return QIcon(pixels)


def plain_tip(content: str) -> str:
    """Return a tooltip that shows a user's text as it is. Qt would take some of it for markup."""
    return f"<p>{escape(content)}</p>"
