"""A model's form, with a SHAP bar beside each field."""

import math

from qtpy.QtCore import QEvent, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QWheelEvent
from qtpy.QtWidgets import QComboBox, QGridLayout, QLineEdit, QWidget

from napari_pe.base.cells import readings
from napari_pe.pipeline.findings import Explanation
from napari_pe.tabular.schema import FormField, Forms, Schema
from napari_pe.viewer import colours
from napari_pe.viewer.panels.parts import plain_tip, set_tone, text

MISSING = "missing"
_VALUE_WIDTH = 50


def percent(share: float, *, signed: bool = False, digits: int = 1) -> str:
    return f"{round(100 * share, digits) + 0:{'+' if signed else ''}.{digits}f}"


def digits_for(explanation: Explanation) -> int:
    """A rare outcome needs a second decimal."""
    return 1 if explanation.base >= 0.02 else 2


class Bar(QWidget):
    """A signed bar from the middle, and its value."""

    def __init__(self) -> None:
        super().__init__()
        self.length, self.label = 0.0, ""
        self.setMinimumWidth(130)
        self.setToolTip("SHAP: how many percentage points this field moves the score")

    def show_value(self, length: float, label: str) -> None:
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


class ChoiceBox(QComboBox):
    edited = Signal(float)

    def __init__(self, field: FormField):
        super().__init__()
        self.addItems([MISSING, *(choice.label for choice in field.choices)])
        self.activated.connect(lambda index: self.edited.emit(index - 1 if index else math.nan))

    def show_value(self, value: float) -> None:
        self.setCurrentIndex(0 if math.isnan(value) else int(value) + 1)
        set_tone(self, "faint" if math.isnan(value) else "")

    def showPopup(self) -> None:
        set_tone(self, "")  # The list would take the faint tone too, and look disabled.
        super().showPopup()

    def hidePopup(self) -> None:
        super().hidePopup()
        set_tone(self, "" if self.currentIndex() else "faint")

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ShortcutOverride and event.key() != Qt.Key.Key_Escape:
            event.accept()  # A letter chooses here, and must not also judge a lesion.
            return True
        return bool(super().event(event))

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # Scrolling the panel must not change a finding.


class NumberBox(QLineEdit):
    """Text that is not one clear number is red, and counts as missing."""

    edited = Signal(float)

    def __init__(self, field: FormField):
        super().__init__()
        self.setPlaceholderText(MISSING)
        self.textEdited.connect(self._mark)
        self.textEdited.connect(lambda _: self.edited.emit(self._value()))

    def show_value(self, value: float) -> None:
        if not self.isModified():
            self.setText("" if math.isnan(value) else f"{value:.15g}")
            self._mark()

    def _value(self) -> float:
        values = readings(self.text().strip())
        if "," not in self.text():
            values.pop(",", None)
        return values.popitem()[1] if len(set(values.values())) == 1 else math.nan

    def _mark(self) -> None:
        wrong = self.text().strip() and math.isnan(self._value())
        set_tone(self, "error" if wrong else "")


class Form(QWidget):
    """The right column reads as a sum: the base value, each field's share, and the score."""

    edited = Signal(int, float)

    def __init__(self, schema: Schema):
        super().__init__()
        self.schema = schema
        self.boxes = [(ChoiceBox if field.choices else NumberBox)(field) for field in schema]
        self.bars = [Bar() for _ in schema]
        self.labels = [text() for _ in schema]
        self.base, self.total = text(), text(bold=True)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(3)
        grid.setColumnStretch(2, 1)
        for i, (field, box) in enumerate(zip(schema, self.boxes, strict=True)):
            box.setFixedWidth(124)
            usual = "; mostly {:g} to {:g} in training".format(*field.span) if field.span else ""
            box.setToolTip(plain_tip(f"In a table: {', '.join(field.columns)}{usual}"))
            box.edited.connect(lambda value, i=i: self.edited.emit(i, value))
            self.labels[i].setFixedWidth(166)
            for column, widget in enumerate((self.labels[i], box, self.bars[i])):
                grid.addWidget(widget, i + 1, column)
        for row, name, value in (
            (0, text("Base value, before any finding", tone="faint"), self.base),
            (len(schema) + 1, text("Score", bold=True), self.total),
        ):
            value.setAlignment(Qt.AlignmentFlag.AlignRight)
            grid.addWidget(name, row, 0, 1, 2)
            grid.addWidget(value, row, 2)

    def unreadable(self) -> list[str]:
        pairs = zip(self.schema, self.boxes, strict=True)
        return [field.label for field, box in pairs if box.property("tone") == "error"]

    def show_form(self, form: Forms, explanation: Explanation | None, proposed: list[bool]) -> None:
        for i, field in enumerate(self.schema):
            self.boxes[i].show_value(form[i])
            self.labels[i].setText(field.label.replace("_", " ") + " (proposed)" * proposed[i])
            set_tone(self.labels[i], "caution" if proposed[i] else "")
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
