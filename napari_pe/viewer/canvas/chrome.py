"""Folding away napari's own controls, so that the images get their room."""

from weakref import WeakSet

import psygnal
from napari.settings import get_settings
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QDockWidget, QMainWindow, QWidget


class Chrome(QObject):
    """The layer list and controls, the slice slider and the status bar of a napari window."""

    shown = psygnal.Signal()
    """A dock that was folded away has come back, also if by napari's Window menu."""

    def __init__(self, window: QMainWindow):
        super().__init__(window)
        self._hidden: WeakSet[QWidget] = WeakSet()  # A closed window must not be kept alive.
        self._closing = False
        window.installEventFilter(self)

    @property
    def folded(self) -> bool:
        """Whether they are hidden."""
        return bool(self._hidden)

    @property
    def hides_layer_list(self) -> bool:
        """Whether they are folded away, and the user has brought back no dock."""
        docks = [part for part in self._hidden if isinstance(part, QDockWidget)]
        return bool(docks) and all(dock.isHidden() for dock in docks)

    def fold(self, folded: bool) -> None:
        """Hide them, or bring back those that this hid."""
        for widget in self._hidden:
            widget.show()
        self._hidden = WeakSet(part for part in self._parts() if folded and not part.isHidden())
        for widget in self._hidden:
            widget.hide()
            if isinstance(widget, QDockWidget):
                widget.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        kind = event.type()
        if isinstance(watched, QDockWidget):
            if kind == QEvent.Type.Show and not self._closing:
                self.shown.emit()
        elif kind == QEvent.Type.Close and get_settings().application.save_window_state:
            self._closing = True
            self.fold(False)  # Or the user's own napari would open without them.
            self._closing = False
        return False

    def _parts(self) -> list[QWidget]:
        window, left = self.parent(), Qt.DockWidgetArea.LeftDockWidgetArea
        docks = [d for d in window.findChildren(QDockWidget) if window.dockWidgetArea(d) == left]
        inner = window.centralWidget().findChildren(QWidget)
        sliders = [widget for widget in inner if type(widget).__name__ == "QtDims"]
        ours = [dock for dock in docks if dock.findChild(QWidget, "napari-pe")]
        return [part for part in (*docks, *sliders, window.statusBar()) if part not in ours]
