"""Small pieces that the panel's sections are built from."""

from collections.abc import Callable

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QHBoxLayout, QLabel, QPushButton, QVBoxLayout, QWidget

from napari_pe.viewer import colours
from napari_pe.viewer.session import Session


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


def text(content: str = "", *, bold: bool = False, faint: bool = False, colour: str = "") -> QLabel:
    """Return a wrapping label of plain text, so that a file's name is never taken for markup."""
    label = QLabel(content)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    colour = colours.FAINT if faint else colour
    rules = ("font-weight: bold;" if bold else "") + (f"color: {colour};" if colour else "")
    label.setStyleSheet(f"QLabel {{ {rules} }}")
    return label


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
