"""The main view: napari's canvas draws the layers, and a clear widget over it the annotations."""

from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import QEvent, QObject, Qt, QTimer
from qtpy.QtGui import QPainter

from napari_pe.session.planes import Plane, Vector
from napari_pe.viewer.canvas.gestures import Gestures
from napari_pe.viewer.canvas.image_view import ImageView

if TYPE_CHECKING:
    from napari_pe.viewer.canvas.canvas import ViewerCanvas


class MainView(ImageView):
    """Its plane, centre and scale are read off napari's camera, so they hold when that is moved."""

    lesion_span_mm = 190.0
    draws_letters = False
    """napari draws them, so that they are in its screenshots."""

    def __init__(self, canvas: "ViewerCanvas"):
        super().__init__(canvas, canvas.surface)
        self._viewer, self._camera = canvas.viewer, canvas.viewer.scene.camera
        self._painted: object = None
        self._last_seen: tuple[Vector, float] | None = None
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setAttribute(Qt.WidgetAttribute.WA_NoSystemBackground)
        self.setStyleSheet("background: transparent;")
        self.setGeometry(canvas.surface.rect())
        self._resized = QTimer(self, singleShot=True, interval=0)
        self._resized.timeout.connect(self.frame_unless_adjusted)
        Gestures(self, canvas.surface, lambda: canvas.has_input)
        canvas.surface.installEventFilter(self)
        canvas.surface.frameSwapped.connect(self._follow_camera)
        self.show()

    @property
    def plane(self) -> Plane | None:
        dims, study = self._viewer.dims, self.session.study
        axes = [axis - (dims.ndim - 3) for axis in dims.displayed]
        tiled = self._viewer.canvas.grid.enabled
        if study is None or self.canvas.layers is None or len(axes) != 2 or min(axes) < 0 or tiled:
            return None
        ways = self._camera.orientation2d
        down, right = np.eye(3)[axes] * [
            [1 - 2 * (ways[0] != "down")],
            [1 - 2 * (ways[1] != "right")],
        ]
        usual = self.session.view.plane(3 - sum(axes))
        return Plane(usual.origin, down, right, usual.thickness, usual.axis)

    @property
    def centre(self) -> Vector:  # type: ignore[override]
        centre = np.zeros(self._viewer.dims.ndim)
        centre[list(self._viewer.dims.displayed)] = self._camera.center[-2:]
        return centre[-3:]

    @property
    def scale(self) -> float:  # type: ignore[override]
        return float(self._camera.zoom)

    def look(self, centre: Vector, scale: float) -> None:
        dims = self._viewer.dims
        self._camera.zoom = scale
        self._camera.center = (0.0, *(centre[axis - (dims.ndim - 3)] for axis in dims.displayed))
        self._last_seen = self.centre, scale
        self.update()

    def look_as_before(self) -> None:
        """Return to the centre and the zoom of before 3D."""
        if self._last_seen and self.plane:
            self.look(*self._last_seen)

    def paint_image(self, painter: QPainter, plane: Plane | None) -> None:
        self._painted = self._camera_state()
        if plane:
            self._last_seen = self.centre, self.scale

    def eventFilter(self, surface: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self.setGeometry(self.canvas.surface.rect())
            self._resized.start()  # napari's camera has yet to hear of it.
        return False

    def _camera_state(self) -> object:
        camera, viewer = self._camera, self._viewer
        shown = viewer.dims.displayed, viewer.canvas.grid.enabled
        return camera.center, camera.zoom, camera.orientation, shown

    def _follow_camera(self) -> None:
        if self._painted != self._camera_state():
            self.update()
