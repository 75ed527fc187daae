"""The views beside the main one: the other two planes, and the artery at the selected lesion."""

import numpy as np
from qtpy.QtCore import QPointF, Qt, QTimer
from qtpy.QtGui import QColor, QImage, QPainter, QResizeEvent
from qtpy.QtWidgets import QGridLayout, QSizePolicy, QWidget

from napari_pe.review.pictures import picture, tinted
from napari_pe.session.planes import Plane
from napari_pe.viewer import colours
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.canvas.gestures import Gestures
from napari_pe.viewer.canvas.image_view import ImageView
from napari_pe.viewer.canvas.raster import Raster
from napari_pe.viewer.panels.plane_view import to_image
from napari_pe.viewer.signals import observe

_NARROWEST_SPAN_MM, _SPAN_IN_RADII = 36.0, 6
_NEAR_PLANE_MM, _MARGIN = 2.0, 1.2
_REST_MS = 150
_CELLS = {
    "large": ((0, 0, 1, 2), (1, 0, 1, 2), (2, 0, 1, 1), (2, 1, 1, 1)),
    "equal": ((0, 0, 3, 1), (0, 1, 3, 1), None, None),
    "single": (None,) * 4,
    "artery": (None, None, (0, 0, 1, 2), (1, 0, 1, 2)),
}
"""For each layout, the row, column, height and width of the two planes and the artery's two."""


class PaintedView(ImageView):
    """A view that draws the CT by itself, with the overlays that are visible in napari."""

    def __init__(self, canvas: ViewerCanvas):
        super().__init__(canvas)
        self.centre, self.scale = np.zeros(3), 1.0
        self._hu: tuple[object, np.ndarray] = (None, np.zeros((0, 0)))
        self._image: tuple[object, QImage] = (None, QImage())
        self.setMinimumSize(60, 60)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        Gestures(self, self)
        observe(self.frame, self.session.view.framed, self.session.study_changed)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.frame_unless_adjusted()

    def paint_image(self, painter: QPainter, plane: Plane | None) -> None:
        painter.fillRect(self.rect(), QColor("black"))
        study, layers, view = self.session.study, self.canvas.layers, self.session.view
        if plane is None or study is None or layers is None:
            return
        raster = self.raster(plane)
        if (key := (study.scan.identity, raster.key, view.slab_mm)) != self._hu[0]:
            self._hu = key, raster.hu(study.scan.hu, view.slab_mm)
        if (styled := (key, view.window, view.fill, layers.revision)) != self._image[0]:
            rgb = tinted(picture(self._hu[1], view.window), layers.fills(raster))
            self._image = styled, to_image(rgb)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.setTransform(self.transform(raster))
        painter.drawImage(QPointF(-0.5, -0.5), self._image[1])
        painter.restore()


class SideView(PaintedView):
    """The first or the second, by `which`, of the planes that the main view does not show."""

    def __init__(self, canvas: ViewerCanvas, which: int):
        super().__init__(canvas)
        self._which = which

    @property
    def plane(self) -> Plane | None:
        view = self.session.view
        axis = [axis for axis in range(3) if axis != view.axis][self._which]
        return view.plane(axis) if self.session.study else None


class ArteryView(PaintedView):
    """The plane through the crosshair that runs along the selected lesion's artery, or across it.

    Clot lies inside the lumen in both, where a lymph node lies beside it.
    """

    def __init__(self, canvas: ViewerCanvas, *, across: bool):
        super().__init__(canvas)
        self._across = across
        self._raster: Raster | None = None
        self._resting = QTimer(self, singleShot=True, interval=_REST_MS)
        self._resting.timeout.connect(self.redraw)
        observe(self.frame, self.session.selection.changed)

    def follow_cursor(self) -> None:
        """An oblique cut is slow, so while another view is paged this waits for that to rest."""
        if self.hovered or self.underMouse():
            self.update()
        else:
            self._resting.start()

    @property
    def plane(self) -> Plane | None:
        axes, study = self.session.selection.axes, self.session.study
        if axes is None or study is None:
            return None
        first = np.cross(axes.along, axes.outward) if self._across else axes.along
        # Of the two directions, the one nearer to the patient's right-left runs across the screen.
        down, right = sorted((first, axes.outward), key=lambda way: abs(way[2]))
        down = down * (np.sign(down @ (-1, 0.5, 0)) or 1)
        right = right * (np.sign(right @ (0, 0.1, 1)) or 1)
        ways = np.array([down, right], float)
        return Plane(self.session.view.place, ways[0], ways[1], min(study.scan.geometry.spacing))

    @property
    def title(self) -> str:
        axes, lesion = self.session.selection.axes, self.session.selection.lesion
        way, study, plane = "Across" if self._across else "Along", self.session.study, self.plane
        if plane and study and lesion:
            grid = study.scan.geometry
            away = abs((grid.to_patient(lesion.points) - plane.origin) @ plane.normal).min()
            if away > max(_NEAR_PLANE_MM, *grid.spacing):
                return "Off the lesion"
        return f"{way} the {'lesion' if axes and axes.radius_mm is None else 'artery'}"

    def frame(self) -> None:
        """Show the artery's width, and all of the lesion that lies on the plane."""
        selection, study, plane = self.session.selection, self.session.study, self.plane
        if not (plane and study and selection.viewed and selection.axes):
            return
        span = max(_NARROWEST_SPAN_MM, _SPAN_IN_RADII * (selection.axes.radius_mm or 0))
        offsets = study.scan.geometry.to_patient(selection.viewed.points) - plane.origin
        ways, size = np.array([plane.right, plane.down]), np.array([self.width(), self.height()])
        seen = offsets[abs(offsets @ plane.normal) <= _NEAR_PLANE_MM] @ ways.T
        low, high = seen.min(axis=0, initial=0), seen.max(axis=0, initial=0)
        scale = (size / np.maximum(span, _MARGIN * (high - low))).min()
        self.adjusted = False
        self.look(plane.origin + (low + high) / 2 @ ways, float(scale))

    def raster(self, plane: Plane) -> Raster:
        assert self.session.study is not None
        span = max(self.width(), self.height()) / self.scale
        raster = Raster.oblique(self.session.study.scan.geometry, plane, self.centre, span)
        last = self._raster  # It has worked out its voxels already.
        if last is None or (last.key, last.geometry) != (raster.key, raster.geometry):
            self._raster = last = raster
        return last

    def paint_image(self, painter: QPainter, plane: Plane | None) -> None:
        super().paint_image(painter, plane)
        if plane is None and self.session.study:
            painter.setPen(QColor(colours.FAINT))
            hint = f"{self.title}:\nselect a lesion"
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, hint)


class SideViews(QWidget):
    """Arranges them by the session's layout."""

    def __init__(self, canvas: ViewerCanvas):
        super().__init__()
        self._view = canvas.session.view
        self.planes = [SideView(canvas, 0), SideView(canvas, 1)]
        self.along, self.across = ArteryView(canvas, across=False), ArteryView(canvas, across=True)
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(2)
        for column in range(2):
            self._grid.setColumnStretch(column, 1)

    def arrange(self) -> None:
        """Show the views that the layout has, in their places."""
        views, layout = (*self.planes, self.along, self.across), self._view.layout
        for view, cell in zip(views, _CELLS[layout], strict=True):
            self._grid.removeWidget(view)
            self._grid.addWidget(view, *(cell or (0, 0)))
            view.setVisible(cell is not None)
        for row, stretch in enumerate((4, 4, 3 * (layout != "artery"))):
            self._grid.setRowStretch(row, stretch)
        self.setVisible(layout != "single")
