"""The two planes that the main view does not show, linked to it by the crosshair."""

import numpy as np
from qtpy.QtCore import QEvent, QLineF, QPointF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPen, QWheelEvent
from qtpy.QtWidgets import QHBoxLayout

from napari_pe.review.pictures import PLANES, WINDOWS, cut, edge_letters, picture, tinted
from napari_pe.session.view import MIP_MM
from napari_pe.viewer import colours
from napari_pe.viewer.canvas.annotations import GAP_MM
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.keys import Keys
from napari_pe.viewer.panels.parts import Section, observe, text
from napari_pe.viewer.panels.plane_view import PlaneView

_ZOOMED_MM = 150.0
_AT = Qt.AlignmentFlag
_EDGES = (
    _AT.AlignTop | _AT.AlignHCenter,
    _AT.AlignBottom | _AT.AlignHCenter,
    _AT.AlignLeft | _AT.AlignVCenter,
    _AT.AlignRight | _AT.AlignVCenter,
)


class SideView(PlaneView):
    """The first or the second, by `which`, of the planes that the main view does not show."""

    def __init__(self, canvas: ViewerCanvas, which: int):
        super().__init__()
        self._canvas, self._session, self._which = canvas, canvas.session, which
        self._view = canvas.session.view
        self._index: int | None = None
        self._grey = np.zeros((0, 0, 3), np.uint8)
        self._grey_of: tuple[object, ...] = ()
        self.setMinimumSize(180, 140)
        self.setMouseTracking(True)
        self.setToolTip("Click to move the crosshair, and scroll to page")

    @property
    def axis(self) -> int:
        """The axis that this view cuts across."""
        return [axis for axis in range(3) if axis != self._view.axis][self._which]

    def follow(self) -> None:
        """Move the crosshair, and change the plane only if the cursor has left it."""
        if self._view.cursor[self.axis] != self._index:
            self.redraw()
        self.update()

    def redraw(self) -> None:
        """Draw the plane and its overlays again."""
        study, layers, views = self._session.study, self._canvas.layers, self._view
        if study is None or layers is None:
            self.show_picture(None)
            return
        axis, spacing = self.axis, study.scan.geometry.spacing
        self._index = index = views.cursor[axis]
        down, across = (other for other in range(3) if other != axis)
        self.labels = dict(zip(_EDGES, edge_letters(down, across), strict=True))
        self.labels[_AT.AlignTop | _AT.AlignLeft] = PLANES[axis] + " MIP" * views.mip
        reach = round(views.mip * MIP_MM / 2 / spacing[axis])
        if (wanted := (study.scan.identity, axis, index, reach, *views.window)) != self._grey_of:
            self._grey = picture(cut(study.scan.hu, axis, index, reach), views.window)
            self._grey_of = wanted
        self.show_picture(
            tinted(self._grey, layers.on_plane(axis, index)),
            np.delete(spacing, axis).tolist(),
            np.delete(views.focus, axis).tolist() if views.focus else None,
            _ZOOMED_MM if views.focus else None,
            flipped=axis != 0,
        )

    def paint_over(self, painter: QPainter) -> None:
        """Draw the crosshair."""
        study, layers = self._session.study, self._canvas.layers
        if study is None or layers is None or self._view.overlays_hidden:
            return
        row, column = np.delete(self._view.cursor, self.axis)
        down, across = GAP_MM / np.delete(study.scan.geometry.spacing, self.axis)
        painter.setOpacity(0.6)
        painter.setPen(QPen(QColor(colours.CROSSHAIR), 0))
        far = max(study.scan.hu.shape)
        for way in (-1, 1):
            painter.drawLine(QLineF(column + way * across, row, column + way * far, row))
            painter.drawLine(QLineF(column, row + way * down, column, row + way * far))
        painter.setOpacity(1)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        voxel = None
        if (place := self.place_at(QPointF(event.pos()))) and self._index is not None:
            z, y, x = np.insert(place, self.axis, self._index).tolist()
            voxel = z, y, x
            if event.buttons() & Qt.MouseButton.LeftButton:
                self._view.go_to(voxel)
        self._view.point_at(voxel)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._view.step(int(np.sign(event.angleDelta().y())), self.axis)

    def leaveEvent(self, event: QEvent) -> None:
        self._view.point_at(None)


class ViewsSection(Section):
    """The side views, under the buttons for the window and the projection."""

    def __init__(self, canvas: ViewerCanvas, keys: Keys):
        super().__init__(canvas)
        self.views = [SideView(canvas, 0), SideView(canvas, 1)]
        self.readout = text()
        self.readout.setToolTip("The value under the mouse")
        self.column.addLayout(windows := QHBoxLayout())
        for name in WINDOWS:
            windows.addWidget(keys.button(f"window.{name.lower()}"), len(name) + 4)
        self.add_row(*(keys.button(f"view.{n}") for n in ("overlays", "mip", "3d", "plane", "fit")))
        for view in self.views:
            self.column.addWidget(view, 1)
            observe(view.follow, self.session.view.moved)
        self.add_row(self.readout, keys.button("keys.show"), stretch=0)
        state = self.session.view
        observe(self._show_value, state.pointed, state.moved)
        observe(self.update_if_shown, state.restyled, self.session.k_changed, canvas.layers_changed)

    def refresh(self) -> None:
        for view in self.views:
            view.redraw()
        self._show_value()

    def _show_value(self) -> None:
        study, view = self.session.study, self.session.view
        where, voxel = "Mouse" if view.pointer else "Crosshair", view.pointer or view.cursor
        self.readout.setText(
            f"{where}: {study.scan.hu[voxel]} HU, slice {voxel[0]}" if study else ""
        )
