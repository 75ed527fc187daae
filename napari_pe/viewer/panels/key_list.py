"""The window that lists the keys, and changes them."""

from functools import partial
from itertools import groupby

from app_model.backends.qt import QModelKeyBindingEdit
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QGridLayout, QHBoxLayout, QPushButton, QVBoxLayout, QWidget

from napari_pe.base.errors import ActionError
from napari_pe.viewer.panels.keys import Keys
from napari_pe.viewer.panels.parts import button, say, text
from napari_pe.viewer.signals import observe

_ROW_HEIGHT = 19
_MOUSE = (
    "Click a key to change it. In every view the wheel pages, a left drag sets the window, a right "
    "drag zooms, a middle drag pans, a click moves the crosshair and a double click enlarges."
)


class KeyList(QDialog):
    """Every action beside its key. Clicking a key asks for a new one."""

    def __init__(self, parent: QWidget, keys: Keys):
        super().__init__(parent)
        self.setWindowTitle("Keys")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._keys = keys
        self.buttons: dict[str, QPushButton] = {}
        columns, grids = QHBoxLayout(), [QGridLayout() for _ in range(3)]
        by_category = groupby(keys.actions.items(), lambda item: item[1].category)
        groups = [(category, list(group)) for category, group in by_category]
        for category, group in sorted(groups, key=lambda pair: -len(pair[1])):
            grid = min(grids, key=lambda grid: grid.rowCount())
            grid.addWidget(text(category or "", bold=True), grid.rowCount(), 0, 1, 2)
            for name, action in group:
                row, label = grid.rowCount(), text(action.title)
                label.setWordWrap(False)
                self.buttons[name] = button("", "Change this key", partial(self._ask, name))
                self.buttons[name].setFixedHeight(_ROW_HEIGHT)
                self.buttons[name].setAutoDefault(False)
                grid.addWidget(self.buttons[name], row, 0)
                grid.addWidget(label, row, 1)
        for grid in grids:
            grid.setVerticalSpacing(1)
            grid.setRowStretch(grid.rowCount(), 1)
            columns.addLayout(grid)
            columns.addSpacing(8)
        reset = button("Restore the defaults", "Forget the keys that you changed", keys.reset)
        reset.setAutoDefault(False)
        footer = QHBoxLayout()
        footer.addWidget(text(_MOUSE, tone="faint"), 1)
        footer.addWidget(reset)
        page = QVBoxLayout(self)
        page.addLayout(columns)
        page.addLayout(footer)
        observe(self._refresh, keys.rebound)
        self._refresh()

    def _refresh(self) -> None:
        for name, widget in self.buttons.items():
            widget.setText(self._keys.spelt(name).replace("&", "&&"))

    def _ask(self, name: str) -> None:
        KeyPrompt(self, self._keys, name).open()


class KeyPrompt(QDialog):
    """Takes the next key that is pressed as an action's."""

    def __init__(self, parent: QWidget, keys: Keys, name: str):
        super().__init__(parent)
        self.setWindowTitle("Change a key")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._keys, self._name = keys, name
        self.edit, self.refusal = QModelKeyBindingEdit(), text(tone="error")
        column = QVBoxLayout(self)
        column.addWidget(text(f"Press the new key for: {keys.actions[name].title}."))
        column.addWidget(self.edit)
        column.addWidget(self.refusal)
        column.addWidget(button("Cancel", "Keep the key as it is", self.reject))
        self.setMinimumWidth(360)
        self.edit.setFocus()
        self.edit.editingFinished.connect(self._take)

    def _take(self) -> None:
        if (key := self.edit.keyBinding()) is None:
            return
        try:
            self._keys.rebind(self._name, key)
        except ActionError as error:
            say(self.refusal, str(error))
            self.edit.clear()
        else:
            self.accept()
