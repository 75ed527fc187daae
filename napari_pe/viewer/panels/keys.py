"""The commands' shortcuts and buttons, and the window that lists them."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import QObject, Qt
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import (
    QDialog,
    QGridLayout,
    QHBoxLayout,
    QPushButton,
    QShortcut,
    QWidget,
)

from napari_pe.viewer.desk import Desk
from napari_pe.viewer.panels.commands import Command
from napari_pe.viewer.panels.parts import button, text


class Keys(QObject):
    """The keys work wherever the focus is, but for text fields and the user's own layers."""

    def __init__(
        self,
        panel: QWidget,
        desk: Desk,
        groups: dict[str, dict[str, Command]],
        show_tab: Callable[[str], None],
    ):
        super().__init__(panel)
        self._desk, self._groups, self._show_tab = desk, groups, show_tab
        self._commands = {name: c for group in groups.values() for name, c in group.items()}
        self.buttons: dict[str, QPushButton] = {}
        self._shortcuts = []
        for command in self._commands.values():
            shortcut = QShortcut(QKeySequence(command.key), panel)
            shortcut.setAutoRepeat(command.key in ("Up", "Down"))
            shortcut.activated.connect(partial(self._run, command))
            self._shortcuts.append(shortcut)
        for signal in (desk.session.changed, desk.tools.changed, desk.navigation.restyled):
            signal.connect(self.refresh)

    def button(self, name: str, label: str | None = None) -> QPushButton:
        command = self._commands[name]
        tip = f"{command.help} ({_spelt(command)})"
        self.buttons[name] = widget = button(label or name, tip, partial(self._run, command))
        widget.setCheckable(command.on is not None)
        return widget

    def refresh(self) -> None:
        for shortcut in self._shortcuts:
            shortcut.setEnabled(self._desk.tools.in_charge)
        for name, widget in self.buttons.items():
            if on := self._commands[name].on:
                widget.setChecked(on())

    def dialog(self) -> QDialog:
        dialog = QDialog(self.parent())
        dialog.setWindowTitle("Keys")
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        columns, grids = QHBoxLayout(dialog), [QGridLayout(), QGridLayout()]
        for title, group in self._groups.items():
            grid = min(grids, key=lambda grid: grid.rowCount())
            grid.addWidget(text(title, bold=True), grid.rowCount(), 0, 1, 2)
            for command in group.values():
                row = grid.rowCount()
                for column, label in enumerate(
                    (text(_spelt(command), tone="caution"), text(command.help))
                ):
                    label.setWordWrap(False)
                    grid.addWidget(label, row, column)
        for grid in grids:
            grid.setRowStretch(grid.rowCount(), 1)
            columns.addLayout(grid)
            columns.addSpacing(20)
        return dialog

    def _run(self, command: Command) -> None:
        if command.tab:
            self._show_tab(command.tab)
        command.run()
        self.refresh()


def _spelt(command: Command) -> str:
    native = str(QKeySequence(command.key).toString(QKeySequence.SequenceFormat.NativeText))
    return {",": "Comma", ".": "Full stop"}.get(native, native)
