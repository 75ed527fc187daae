"""A model's form, with a SHAP bar beside each field."""

import math
from collections.abc import Sequence

from magicgui.widgets import ComboBox, Container, Label, LineEdit, Widget
from qtpy.QtCore import QEvent, QObject, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QPainter, QPaintEvent
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_pe.base.cells import readings
from napari_pe.pipeline.findings import Explanation
from napari_pe.tabular.schema import FormField, Forms, Schema
from napari_pe.viewer import colours
from napari_pe.viewer.panels.parts import plain_tip, set_tone, text

MISSING = "missing"
_VALUE_WIDTH = 40
_MODIFIER = Qt.KeyboardModifier
_COMMAND_KEYS = _MODIFIER.ControlModifier | _MODIFIER.AltModifier | _MODIFIER.MetaModifier


def percent(share: float, *, signed: bool = False, digits: int = 1) -> str:
    """Return a share as a number of per cent, never as "-0.0"."""
    return f"{round(100 * share, digits) + 0:{'+' if signed else ''}.{digits}f}"


def digits_for(explanation: Explanation) -> int:
    """A rare outcome needs a second decimal."""
    return 1 if explanation.base >= 0.02 else 2


class Bar(QWidget):
    """A signed bar from the middle, and its value."""

    def __init__(self) -> None:
        super().__init__()
        self.length, self.label = 0.0, ""
        self.setMinimumWidth(90)
        self.setToolTip("SHAP: how many percentage points this field moves the estimate")

    def show_value(self, length: float, label: str) -> None:
        """`length` is from -1 to 1."""
        self.length, self.label = length, label
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, half = QPainter(self), (self.width() - _VALUE_WIDTH) / 2
        bar = QRectF(half, self.height() / 2 - 6, self.length * half, 12).normalized()
        painter.fillRect(bar, QColor(colours.RAISES if self.length > 0 else colours.LOWERS))
        painter.fillRect(QRectF(half - 0.5, 0, 1, self.height()), QColor(colours.FAINT))
        right = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        painter.drawText(QRectF(self.rect()), right, self.label)
        painter.end()


class _FormKeys(QObject):
    """Keeps a drop-down's plain keys from the panel's shortcuts, and the wheel from its value."""

    def eventFilter(self, box: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Wheel:
            event.ignore()  # Scrolling the panel must not change a finding.
            return True
        if event.type() == QEvent.Type.ShortcutOverride:
            chooses = event.text().isalnum() or event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down)
            if chooses and not event.modifiers() & _COMMAND_KEYS:
                event.accept()  # A letter chooses here, and must not also judge a lesion.
                return True
        return False


def _input_for(field: FormField) -> ComboBox | LineEdit:
    usual = "; mostly {:g} to {:g} in training".format(*field.span) if field.span else ""
    tip = plain_tip(f"In a table: {', '.join(field.columns)}{usual}")
    if field.choices:
        labels = [MISSING, *(choice.label for choice in field.choices)]
        box = ComboBox(choices=[(label, i) for i, label in enumerate(labels, -1)], tooltip=tip)
        box.native.installEventFilter(_FormKeys(box.native))
        return box
    line = LineEdit(tooltip=tip)
    line.native.setPlaceholderText(MISSING)
    return line


def _value_of(widget: ComboBox | LineEdit) -> float:
    """Return a choice's index or a number. Text that is not one clear number counts as missing."""
    if isinstance(widget, ComboBox):
        return widget.value if widget.value >= 0 else math.nan
    values = readings(widget.value.strip())
    if "," not in widget.value:
        values.pop(",", None)
    return values.popitem()[1] if len(set(values.values())) == 1 else math.nan


def _is_unreadable(widget: ComboBox | LineEdit) -> bool:
    typed = isinstance(widget, LineEdit) and bool(widget.value.strip())
    return typed and math.isnan(_value_of(widget))


def _show_value(widget: ComboBox | LineEdit, value: float) -> None:
    with widget.changed.blocked():
        if isinstance(widget, ComboBox):
            widget.value = -1 if math.isnan(value) else int(value)
            set_tone(widget.native, "faint" if math.isnan(value) else "")
            return
        shown = "" if math.isnan(value) else f"{value:.15g}"
        widget.native.setPlaceholderText(shown or MISSING)  # An emptied field may fill itself.
        if not widget.native.isModified():
            widget.value = shown
        set_tone(widget.native, "error" if _is_unreadable(widget) else "")


def _label(content: str = "", *, bold: bool = False, tone: str = "") -> Label:
    label = Label(value=content)
    label.native.setTextFormat(Qt.TextFormat.PlainText)
    label.native.setWordWrap(not content)
    label.native.setProperty("bold", bold)
    label.native.setProperty("tone", tone)
    return label


def _row(widgets: Sequence[Widget], last: QWidget) -> Container[Widget]:
    row = Container(widgets=widgets, layout="horizontal", labels=False)
    row.margins = (0, 0, 0, 0)
    row.native.layout().setSpacing(4)
    row.native.layout().addWidget(last, 1)
    return row


class Form(QWidget):
    """The right column reads as a sum: the base value, each field's share, and the score."""

    edited = Signal(int, float)

    def __init__(self, schema: Schema, total_name: str):
        super().__init__()
        self.schema = schema
        self.inputs = [_input_for(field) for field in schema]
        self.bars = [Bar() for _ in schema]
        self.base, self.total = text(), text(bold=True)
        names = [_label() for _ in schema]
        self.labels = [name.native for name in names]
        for i, widget in enumerate(self.inputs):
            widget.native.setFixedSize(104, 21)
            self.labels[i].setFixedWidth(144)
            widget.changed.connect(lambda _, i=i: self.edited.emit(i, _value_of(self.inputs[i])))
        for value in (self.base, self.total):
            value.setAlignment(Qt.AlignmentFlag.AlignRight)
        rows = [
            _row([_label("Before any finding", tone="faint")], self.base),
            *(_row(pair, bar) for *pair, bar in zip(names, self.inputs, self.bars, strict=True)),
            _row([_label(total_name, bold=True)], self.total),
        ]
        self.container = Container(widgets=rows, labels=False)
        self.container.margins = (0, 0, 0, 0)
        self.container.native.layout().setSpacing(1)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self.container.native)

    def unreadable(self) -> list[str]:
        """Return the fields whose text is not one clear number."""
        pairs = zip(self.schema, self.inputs, strict=True)
        return [field.label for field, widget in pairs if _is_unreadable(widget)]

    def forget_typing(self) -> None:
        """Let `show_form` write over text that the user has typed."""
        for widget in self.inputs:
            if isinstance(widget, LineEdit):
                widget.native.setModified(False)

    def show_form(self, form: Forms, explanation: Explanation | None, marks: list[str]) -> None:
        """Show each field's value and share of the score. One that filled itself has a mark."""
        for i, field in enumerate(self.schema):
            _show_value(self.inputs[i], form[i])
            self.labels[i].setText(f"{field.label.replace('_', ' ')} {marks[i]}".strip())
            set_tone(self.labels[i], "caution" if marks[i] else "")
        if explanation is None:
            self.base.clear()
            self.total.clear()
            for bar in self.bars:
                bar.show_value(0, "")
            return
        digits = digits_for(explanation)
        self.base.setText(f"{percent(explanation.base, digits=digits)}%")
        self.total.setText(f"{percent(explanation.score, digits=digits)}%")
        longest = max(*abs(explanation.shap), explanation.base / 4)
        for bar, value, shap in zip(self.bars, form, explanation.shap, strict=True):
            label = "" if math.isnan(value) else percent(shap, signed=True, digits=digits)
            bar.show_value(shap / longest, label)
