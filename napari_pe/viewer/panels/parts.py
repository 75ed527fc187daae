"""Small pieces that the panel's sections are built from."""

from collections.abc import Callable, Mapping, Sequence
from html import escape
from typing import Any, TypeVar

from napari.utils.theme import get_theme
from qtpy.QtCore import QSize, Qt, Signal
from qtpy.QtGui import QColor, QIcon, QPixmap, QShowEvent, QWheelEvent
from qtpy.QtWidgets import (
    QComboBox,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from napari_pe.viewer import colours
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.icons import icon
from napari_pe.viewer.signals import observe

W = TypeVar("W", bound=QWidget)


class Section(QWidget):
    """A part of the panel. One that is out of sight is brought up to date when it shows again."""

    def __init__(self, canvas: ViewerCanvas):
        super().__init__()
        self.canvas, self.session = canvas, canvas.session
        observe(self.update_if_shown, self.session.changed)
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(0, 0, 0, 0)
        self.column.setSpacing(4)

    @property
    def editable(self) -> bool:
        """Whether a review is open, and neither a signature nor a planted clot locks it."""
        review = self.session.review
        return bool(review and not review.record.signed and not review.study.scan.planted)

    def refresh(self) -> None:
        """Show the session as it is now."""
        raise NotImplementedError

    def update_if_shown(self) -> None:
        """Refresh, unless the section is out of sight."""
        if self.isVisible():
            self.refresh()

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh()

    def add_row(self, *widgets: QWidget, stretch: int | None = None, spacing: int = 4) -> None:
        """Add widgets side by side; the one at index `stretch` takes the spare width."""
        row = QHBoxLayout()
        row.setSpacing(spacing)
        for i, widget in enumerate(widgets):
            row.addWidget(widget, int(i == stretch))
        self.column.addLayout(row)

    def replace(self, old: QWidget, new: W) -> W:
        """Put a widget in the place of one that is then deleted."""
        self.column.replaceWidget(old, new)
        old.hide()
        old.deleteLater()
        return new


class Picker(QComboBox):
    """A choice of values by label. It takes no focus, so the keys stay with the commands."""

    picked = Signal(object)

    def __init__(self, tip: str, values: Mapping[str, Any]):
        super().__init__()
        self._values = list(values.values())
        self.addItems(list(values))
        self.setToolTip(tip)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.activated.connect(self._emit)

    @property
    def value(self) -> Any:
        """The value that is chosen."""
        return self._values[self.currentIndex()]

    def show_value(self, value: Any) -> None:
        """Choose a value without emitting `picked`."""
        self.setCurrentIndex(self._values.index(value) if value in self._values else -1)

    def advance(self) -> None:
        """Pick the next value."""
        self.setCurrentIndex((self.currentIndex() + 1) % self.count())
        self._emit()

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()

    def _emit(self) -> None:
        self.picked.emit(self.value)


def lines(label: QLabel, count: int) -> QLabel:
    """Fix a label's height, so that the buttons under it stay still."""
    label.setWordWrap(count > 1)
    label.setFixedHeight(count * label.fontMetrics().lineSpacing() + 4)
    return label


def seen_by(members: Sequence[str], voters: Sequence[str]) -> str:
    """Name who saw a lesion, or who did not if they are fewer."""
    others = [voter for voter in voters if voter not in members]
    if not members:
        return "No member saw it."
    if len(others) < len(members) and len(members) + len(others) == len(voters):
        return f"Seen by all{' but ' if others else ' members'}{', '.join(others)}."
    return f"Seen by {', '.join(members)}."


def text(content: str = "", *, bold: bool = False, tone: str = "") -> QLabel:
    """Return a wrapping label of plain text, so that a file's name is never taken for markup."""
    label = QLabel(content)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setProperty("bold", bold)
    label.setProperty("tone", tone)
    return label


def set_tone(widget: QWidget, tone: str) -> None:
    """Colour a widget's text by one of the tones of `style_sheet`, or with "" as usual."""
    if widget.property("tone") != tone:
        widget.setProperty("tone", tone)
        restyle(widget)


def restyle(widget: QWidget) -> None:
    """Apply the style sheet again, as Qt does not when a property that it names has changed."""
    widget.style().unpolish(widget)
    widget.style().polish(widget)


def style_sheet(theme: str) -> str:
    """Return the rules that give `text` its weight and its tone on a napari theme."""
    dark = get_theme(theme).background.as_hsl_tuple()[2] < 0.5
    tones = colours.TONES["dark" if dark else "light"] | colours.RATES
    rules = (f'QWidget[tone="{tone}"] {{ color: {colour}; }}' for tone, colour in tones.items())
    current, text_colour = get_theme(theme).current.as_hex(), get_theme(theme).text.as_hex()
    fixed = (
        'QLabel[bold="true"] { font-weight: bold; }',
        f"QPushButton:checked {{ background-color: {current}; }}",
        f"QPushButton:checked:disabled {{ color: {text_colour}; }}",
        f"QTableView {{ selection-background-color: {current}; selection-color: {text_colour}; }}",
        f"QTableView::item:selected {{ background-color: {current}; }}",
        f"QComboBox QAbstractItemView {{ color: {text_colour}; }}",
        "QPushButton { padding: 3px 6px; min-width: 24px; }",
        "QHeaderView::section { padding: 2px 0; }",
        "QTabBar::tab { padding: 4px 5px; min-width: 0; }",
        "QComboBox { padding: 2px 2px 2px 5px; }",
        "Picker { padding: 3px 2px 3px 5px; min-width: 0; }",
        f"QPlainTextEdit {{ border: 1px solid {get_theme(theme).primary.as_hex()}; }}",
        'QPlainTextEdit[readOnly="true"] { border: none; background: transparent; }',
        'QPushButton[heading="true"] { background: transparent; border: none; padding: 2px 0; '
        "font-weight: bold; text-align: left; }",
        "KeyList QPushButton { padding: 0 8px; }",
        "QComboBox::drop-down { width: 16px; }",
        "QToolButton { padding: 2px; border: none; border-radius: 3px; background: transparent; }",
        f"QToolButton:hover {{ background-color: {get_theme(theme).primary.as_hex()}; }}",
        f"QToolButton:checked, QToolButton:pressed {{ background-color: {current}; }}",
        "QToolButton::menu-indicator { width: 0; }",
        f'QPushButton[tone="next"] {{ background-color: {colours.NEXT_STEP}; color: white; '
        "font-weight: bold; }",
    )
    return " ".join((*fixed, *rules))


def say(label: QLabel, content: str) -> None:
    """Set a label's text, and let it take no room while it has none."""
    # A zero-width space after each separator lets a long path wrap.
    label.setText(content.replace("/", "/\u200b").replace("\\", "\\\u200b"))
    label.setVisible(bool(content))


def button(label: str, tip: str, action: Callable[[], object]) -> QPushButton:
    """Return a button that a click does not give the focus to."""
    widget = QPushButton(label)
    widget.setToolTip(tip)
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    widget.clicked.connect(lambda: action())
    return widget


def icon_button(name: str, tip: str) -> QToolButton:
    """Return a flat button for one of the icons. `set_icon` draws it, once the theme is known."""
    widget = QToolButton()
    widget.setProperty("drawing", name)
    widget.setIconSize(QSize(20, 20))
    widget.setToolTip(tip)
    widget.setAccessibleName(tip)
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    return widget


def set_icon(widget: QToolButton, name: str, theme: str) -> None:
    """Draw one of the icons on a button, in the colour of a napari theme's text."""
    widget.setProperty("drawing", name)
    widget.setIcon(icon(name, get_theme(theme).text.as_hex()))


def swatch(colour: str) -> QIcon:
    """Return a small square of a colour."""
    pixels = QPixmap(10, 10)
    pixels.fill(QColor(colour))
    return QIcon(pixels)


def plain_tip(content: str) -> str:
    """Return a tooltip that shows a user's text as it is. Qt would take some of it for markup."""
    return f"<p>{escape(content)}</p>"
