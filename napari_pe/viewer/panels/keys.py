"""The actions' shortcuts and buttons, with the keys that the reader has rebound."""

from collections.abc import Iterator
from functools import partial
from typing import Any, cast

import psygnal
from app_model import Action
from app_model.backends.qt import QKeyBindingSequence
from app_model.registries import KeyBindingsRegistry
from app_model.types import KeyBinding, KeyBindingRule, KeyBindingSource, KeyCode, ToggleRule
from qtpy.QtCore import QObject
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import (
    QAbstractButton,
    QAction,
    QMenu,
    QPushButton,
    QShortcut,
    QToolButton,
    QWidget,
)

from napari_pe.base.errors import ActionError
from napari_pe.viewer.actions import PREFIX, application
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.parts import button, icon_button
from napari_pe.viewer.signals import observe

_REPEATING = ("slice.up", "slice.down", "slice.fast-up", "slice.fast-down")


class Keys(QObject):
    """The keys work wherever the focus is, but for text fields and the user's own layers.

    Actions are named by their IDs without `PREFIX`.
    """

    rebound = psygnal.Signal()

    def __init__(self, panel: QWidget, canvas: ViewerCanvas):
        super().__init__(panel)
        self._panel, self._canvas, self._session = panel, canvas, canvas.session
        self.actions: dict[str, Action[..., None]] = {
            name.removeprefix(PREFIX): action
            for name, action in application().registered_actions.items()
        }
        self.buttons: dict[str, QAbstractButton] = {}
        self._shortcuts: list[QShortcut] = []
        self.bindings: dict[KeyBinding, str] = {}
        """The action that each key runs."""
        self._bind()
        session = self._session
        signals = session.changed, session.tools.changed, session.view.restyled
        observe(self.refresh, *signals, canvas.layers_changed)

    def run(self, name: str) -> None:
        """Run an action."""
        application().commands.execute_command(PREFIX + name, self._panel).result()
        self.refresh()

    def button(self, name: str) -> QPushButton:
        """Return a button for an action, whose tooltip names its key."""
        action = self.actions[name]
        widget = button(action.short_title or "", self._tip(name), partial(self.run, name))
        widget.setCheckable(action.toggled is not None)
        self.buttons[name] = widget
        return widget

    def icon_button(self, name: str) -> QToolButton:
        """Return a button with an action's icon, whose tooltip names it and its key."""
        widget = icon_button(name, self._tip(name))
        widget.setCheckable(self.actions[name].toggled is not None)
        widget.clicked.connect(lambda: self.run(name))
        self.buttons[name] = widget
        return widget

    def menu(self, parent: QWidget, *names: str) -> QMenu:
        """Return a menu of actions, each with its key."""
        menu = QMenu(parent)
        items = {name: menu.addAction("", partial(self.run, name)) for name in names}

        def spell() -> None:
            for name, item in items.items():
                item.setText(f"{self.actions[name].short_title}\t{self.spelt(name)}")

        menu.aboutToShow.connect(spell)
        return menu

    def spelt(self, name: str) -> str:
        """Return an action's key as it is written on this system."""
        key = next((key for key, owner in self.bindings.items() if owner == name), None)
        if key is None:
            return "no key"
        native = str(_sequences(key)[0].toString(QKeySequence.SequenceFormat.NativeText))
        return {",": "Comma", ".": "Full stop"}.get(native, native)

    def rebind(self, name: str, key: KeyBinding) -> None:
        """Give an action another key, for this reader and from now on. A key in use is refused."""
        if not _usable(key):
            raise ActionError("That key cannot be used. Choose another.")
        if (owner := self.bindings.get(key, name)) != name:
            raise ActionError(f"That is the key of: {self.actions[owner].title}.")
        if title := self.taken_by_napari(key):
            raise ActionError(f"That is the key of napari's {title}.")
        self._session.save_preferences(keys=self._own_keys | {PREFIX + name: str(key)})

    def taken_by_napari(self, key: KeyBinding) -> str:
        """Return the item of napari's menus that has a key. Qt would run neither of the two."""
        items = _items_of(self._canvas.main_window.menuBar())
        same = (item for item in items if any(s in item.shortcuts() for s in _sequences(key)))
        return next((item.text().replace("&", "") for item in same), "")

    def reset(self) -> None:
        """Return to the default keys."""
        self._session.save_preferences(keys={})

    def refresh(self) -> None:
        """Bring the shortcuts and the buttons up to date."""
        if self._session.preferences.keys != self._own_keys:
            self._bind()
        for shortcut in self._shortcuts:
            shortcut.setEnabled(self._canvas.has_input)
        for name, widget in self.buttons.items():
            if isinstance(rule := self.actions[name].toggled, ToggleRule) and rule.get_current:
                widget.setChecked(cast(Any, rule.get_current)(self._panel))

    def _tip(self, name: str) -> str:
        return f"{self.actions[name].title} ({self.spelt(name)})"

    def _bind(self) -> None:
        self._own_keys, registry = self._session.preferences.keys, KeyBindingsRegistry()
        for action in self.actions.values():
            registry.register_action_keybindings(action)
            if (own := self._own_keys.get(action.id, "").strip()) and _usable(
                KeyBinding.from_str(own)
            ):
                rule = KeyBindingRule(primary=own, source=KeyBindingSource.USER)
                registry.register_keybinding_rule(action.id, rule)
        chosen = filter(None, (registry.get_keybinding(a.id) for a in self.actions.values()))
        # The reader's own keys come last, so they win over a default that a new version adds.
        self.bindings = {b.keybinding: b.command_id.removeprefix(PREFIX) for b in sorted(chosen)}
        for shortcut in self._shortcuts:
            shortcut.setEnabled(False)
            shortcut.deleteLater()
        self._shortcuts = []
        for key, name in self.bindings.items():
            for sequence in _sequences(key):
                self._shortcuts.append(shortcut := QShortcut(sequence, self._panel))
                shortcut.setAutoRepeat(name in _REPEATING)
                shortcut.activated.connect(partial(self.run, name))
        for name, widget in self.buttons.items():
            widget.setToolTip(self._tip(name))
        self.rebound.emit()


def _items_of(menu: QWidget) -> Iterator[QAction]:
    for item in menu.actions():
        yield from _items_of(item.menu()) if item.menu() else [item]


def _usable(key: KeyBinding) -> bool:
    return len(key.parts) == 1 and key.part0.key not in (None, KeyCode.UNKNOWN)


def _sequences(key: KeyBinding) -> list[QKeySequence]:
    """app-model has one Enter key, where Qt has the main one, Return, and the keypad's."""
    sequence = QKeyBindingSequence(key)
    if key.part0.key != KeyCode.Enter:
        return [sequence]
    return [QKeySequence(sequence.toString().replace("Enter", "Return")), sequence]
