"""Asking which of a folder's series to open."""

from collections.abc import Callable

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QDialogButtonBox, QListWidget, QVBoxLayout, QWidget

from napari_pe.io.dicom.series import SeriesChoice
from napari_pe.viewer.panels.parts import text


class SeriesPicker(QDialog):
    def __init__(self, parent: QWidget, choices: list[SeriesChoice], chosen: Callable[[str], None]):
        super().__init__(parent)
        self.setWindowTitle("Choose a series")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.listed = QListWidget()
        self.listed.setToolTip("Each series' number, description, slices and spacing")
        self.listed.addItems([f"Series {choice}" for choice in choices])
        self.listed.setCurrentRow(max(range(len(choices)), key=lambda i: choices[i].slices))
        buttons = QDialogButtonBox(
            QDialogButtonBox.StandardButton.Open | QDialogButtonBox.StandardButton.Cancel
        )
        column = QVBoxLayout(self)
        for widget in (
            text("Choose the angiogram, with its thinnest slices."),
            self.listed,
            buttons,
        ):
            column.addWidget(widget)
        self.resize(620, 260)
        self.listed.itemDoubleClicked.connect(self.accept)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self.accepted.connect(lambda: chosen(choices[self.listed.currentRow()].key))
