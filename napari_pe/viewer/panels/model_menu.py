"""The button that shows a model's card, or changes the model."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtGui import QFontDatabase
from qtpy.QtWidgets import (
    QDialog,
    QFileDialog,
    QMenu,
    QPlainTextEdit,
    QPushButton,
    QVBoxLayout,
    QWidget,
)


def model_menu(
    parent: QWidget, card: Callable[[], str], load: Callable[[Path | None], None]
) -> QPushButton:
    """`load` gets the chosen folder, or None for the shipped model."""

    def show_card() -> None:
        dialog = QDialog(parent)
        dialog.setWindowTitle("Model card")
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        page = QPlainTextEdit(card())
        page.setReadOnly(True)
        page.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        QVBoxLayout(dialog).addWidget(page)
        dialog.resize(780, 620)
        dialog.show()

    def ask() -> None:
        if folder := QFileDialog.getExistingDirectory(parent, "Open a model folder"):
            load(Path(folder))

    chooser = QPushButton("Model")
    chooser.setToolTip("Read this model's card, or use another model")
    menu = QMenu(chooser)
    menu.addAction("About this model", show_card)
    menu.addAction("Open a model folder…", ask)
    menu.addAction("Use the shipped model", lambda: load(None))
    chooser.setMenu(menu)
    return chooser
