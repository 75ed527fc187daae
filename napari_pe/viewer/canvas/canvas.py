"""A napari viewer that shows a session."""

from typing import Any, ClassVar

import napari
import numpy as np
import psygnal
from napari.layers import Image
from qtpy.QtCore import QObject, Qt, QTimer, Signal
from qtpy.QtWidgets import QApplication, QMainWindow, QOpenGLWidget

from napari_pe.session.session import Session
from napari_pe.viewer.canvas.chrome import Chrome
from napari_pe.viewer.canvas.first_frame import FirstFrame
from napari_pe.viewer.canvas.layers import StudyLayers
from napari_pe.viewer.canvas.main_view import MainView
from napari_pe.viewer.canvas.navigation import Navigation


class ViewerCanvas(QObject):
    """Keeps a viewer's layers and camera in step with a session. It outlives the dock panel."""

    layers_changed = psygnal.Signal()
    """The user showed or hid an overlay, or selected another layer."""
    theme_changed = psygnal.Signal()

    _result_queued = Signal()
    _of_viewer: ClassVar[dict[int, "ViewerCanvas"]] = {}

    def __init__(self, viewer: napari.Viewer, session: Session):
        super().__init__()
        self.viewer, self.session = viewer, session
        self.layers: StudyLayers | None = None
        self.surface = self.main_window.centralWidget().findChild(QOpenGLWidget)
        """The widget on which napari draws."""
        self.chrome, self.main_view = Chrome(self.main_window), MainView(self)
        self._navigation, self._first_frame = Navigation(self), FirstFrame(self)
        session.changed.connect(self._prepare_napari)
        session.tools.changed.connect(self._take_input_for_tool)
        self._of_viewer[id(viewer)] = self
        self._result_queued.connect(self._deliver, Qt.ConnectionType.QueuedConnection)
        session.tasks.on_result = self._result_queued.emit
        # Before any other observer, as the panels read the layers.
        session.study_changed.connect(self._show_study, priority=3)
        viewer.layers.events.removed.connect(self._on_removed, position="last")
        viewer.layers.selection.events.active.connect(self._on_selected)
        viewer.events.theme.connect(self._on_theme)
        QApplication.instance().aboutToQuit.connect(self.close)
        self.main_window.destroyed.connect(self.close)
        session.inference.warm_up()

    @classmethod
    def of(cls, viewer: napari.Viewer) -> "ViewerCanvas":
        """Return a viewer's canvas. If it has none, it gets one with a new session."""
        viewer = getattr(viewer, "__wrapped__", viewer)  # napari hands plugins a proxy.
        return cls._of_viewer.get(id(viewer)) or cls(viewer, Session())

    def close(self) -> None:
        """Close the session, and let go of the viewer."""
        if self._of_viewer.pop(id(self.viewer), None):
            self._first_frame.forget()
            if self.layers:
                self.layers.stop()
            self.session.close()

    @property
    def main_window(self) -> QMainWindow:
        """The viewer's Qt window."""
        return self.viewer.window.main_menu.window()

    @property
    def has_input(self) -> bool:
        """False while the user works on a layer of their own, whose keys and mouse then apply."""
        active = self.viewer.layers.selection.active
        return self.layers is None or active is None or self.layers.owns(active)

    def _deliver(self) -> None:
        self.session.tasks.deliver_next()

    def _prepare_napari(self) -> None:
        """napari loads its units for its first layer. Do that while the first scan is read."""
        if self.session.opening.task.busy:
            self.session.changed.disconnect(self._prepare_napari)
            QTimer.singleShot(0, lambda: Image(np.zeros((1, 1)), units=("mm", "mm")))

    def _show_study(self) -> None:
        layers, self.layers = self.layers, None
        if layers:
            layers.remove()
        if self.session.review:
            self.layers = StudyLayers(self.viewer, self.session, self.chrome, self._on_layers)
        self._navigation.start()
        self._first_frame.watch(replaced=layers is not None)

    def _on_layers(self) -> None:
        self.surface.update()
        self.layers_changed.emit()

    def _on_removed(self, event: Any) -> None:
        if self.layers and event.value is self.layers.ct:
            self.session.close_study()
        elif self.layers:
            self.layers.note_removal()
            self.main_window.update()

    def _take_input_for_tool(self) -> None:
        if self.layers and self.session.tools.tool != "aim" and not self.has_input:
            self.viewer.layers.selection.active = self.layers.ct

    def _on_selected(self) -> None:
        self.layers_changed.emit()

    def _on_theme(self) -> None:
        self.theme_changed.emit()
