"""Folding away napari's own controls, so that the images get their room."""

from weakref import WeakSet

from napari.settings import get_settings
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QDockWidget, QMainWindow, QWidget


class Chrome(QObject):
    """The layer list and controls, the slice slider and the status bar of a napari window."""

    def __init__(self, window: QMainWindow):
        super().__init__(window)
        self._hidden: WeakSet[QWidget] = WeakSet()  # A closed window must not be kept alive.
        window.installEventFilter(self)

    @property
    def folded(self) -> bool:
        """Whether they are hidden."""
        return bool(self._hidden)

    def fold(self, folded: bool) -> None:
        """Hide them, or bring back those that this hid."""
        for widget in self._hidden:
            widget.show()
        self._hidden = WeakSet(part for part in self._parts() if folded and not part.isHidden())
        for widget in self._hidden:
            widget.hide()

    def eventFilter(self, window: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Close and get_settings().application.save_window_state:
            self.fold(False)  # Or the user's own napari would open without them.
        return False

    def _parts(self) -> list[QWidget]:
        window, left = self.parent(), Qt.DockWidgetArea.LeftDockWidgetArea
        docks = [d for d in window.findChildren(QDockWidget) if window.dockWidgetArea(d) == left]
        inner = window.centralWidget().findChildren(QWidget)
        sliders = [widget for widget in inner if type(widget).__name__ == "QtDims"]
        ours = [dock for dock in docks if dock.findChild(QWidget, "napari-pe")]
        return [part for part in (*docks, *sliders, window.statusBar()) if part not in ours]
