"""What every view of the scan shares: its place on the screen, its zoom, and its annotations."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray
from qtpy.QtCore import QPointF
from qtpy.QtGui import QPainter, QPaintEvent, QTransform
from qtpy.QtWidgets import QWidget

from napari_pe.review.pictures import PLANES
from napari_pe.session.planes import Plane, Vector
from napari_pe.viewer.canvas.annotations import paint_annotations
from napari_pe.viewer.canvas.outlines import Outline, outlines_of
from napari_pe.viewer.canvas.raster import Raster
from napari_pe.viewer.signals import observe

if TYPE_CHECKING:
    from napari_pe.viewer.canvas.canvas import ViewerCanvas

_PIXELS_PER_MM = (0.05, 80.0)


class ImageView(QWidget):
    """A subclass says which plane it shows, and draws the CT. Positions are in patient space."""

    lesion_span_mm = 130.0
    """What its shorter side shows when it is centred on a lesion."""
    draws_letters = True
    centre: Vector
    """The position in its middle, or any that lies straight behind that."""
    scale: float
    """Pixels for each mm."""

    def __init__(self, canvas: "ViewerCanvas", parent: QWidget | None = None):
        super().__init__(parent)
        self.canvas, self.session = canvas, (session := canvas.session)
        self.adjusted = False
        """Whether the reader has zoomed or panned since it was framed."""
        self.hovered = self._drawn_hovered = False
        self._outlines: tuple[object, list[Outline]] = (None, [])
        view, tools = session.view, session.tools
        observe(self.follow_cursor, view.moved)
        observe(self._follow_pointer, view.pointed)
        observe(self.redraw, view.restyled, canvas.layers_changed)
        observe(self.redraw, session.changed, session.k_changed, session.selection.changed)
        observe(self.redraw, tools.changed, tools.dragged, tools.brush_changed)

    @property
    def plane(self) -> Plane | None:
        """What it shows, or None while that is no plane."""
        raise NotImplementedError

    @property
    def title(self) -> str:
        """The name of what it shows."""
        return "" if (plane := self.plane) is None or plane.axis is None else PLANES[plane.axis]

    def look(self, centre: Vector, scale: float) -> None:
        """Set `centre` and `scale`."""
        self.centre, self.scale = centre, scale
        self.update()

    def raster(self, plane: Plane) -> Raster:
        """Return the pixels on which it samples the scan."""
        assert self.session.study is not None
        assert plane.axis is not None
        index = self.session.view.cursor[plane.axis]
        return Raster.of_slice(self.session.study.scan.geometry, plane.axis, index)

    def paint_image(self, painter: QPainter, plane: Plane | None) -> None:
        """Draw what lies under the annotations."""

    def redraw(self) -> None:
        """Paint again soon."""
        self.update()

    def follow_cursor(self) -> None:
        """Show that the cursor has moved."""
        self.update()

    def _follow_pointer(self) -> None:
        if self.hovered or self._drawn_hovered:  # Only the view under the mouse gives its HU.
            self.update()

    def frame(self) -> None:
        """Centre on the session's focus, or fit the thorax. A reader's closer zoom is kept."""
        if (plane := self.plane) is None or (study := self.session.study) is None:
            return
        if focus := self.session.view.focus:
            usual = min(self.width(), self.height()) / self.lesion_span_mm
            self.adjusted &= self.scale > usual
            self.look(study.scan.geometry.to_patient(focus), self.scale if self.adjusted else usual)
            return
        middle, size = self.session.view.chest()
        wide, high = abs(plane.right) @ size, abs(plane.down) @ size
        self.adjusted = False
        self.look(middle, 0.97 * min(self.width() / wide, self.height() / high))

    def frame_unless_adjusted(self) -> None:
        """Frame it again, as after a change of size."""
        if not self.adjusted:
            self.frame()

    def zoom(self, scale: float, about: QPointF) -> None:
        """Set the scale, keeping whatever is under a point of the widget there."""
        fixed, scale = self.to_patient(about), float(np.clip(scale, *_PIXELS_PER_MM))
        self.adjusted = True
        self.look(fixed + (self.centre - fixed) * self.scale / scale, scale)

    def pan(self, position: Vector, to: QPointF) -> None:
        """Bring a position under a point of the widget."""
        self.adjusted = True
        self.look(self.centre + position - self.to_patient(to), self.scale)

    def to_pixels(self, positions: ArrayLike) -> NDArray[np.float64]:
        """Return where positions (..., 3) are drawn, as (..., x and y)."""
        plane = self.plane
        assert plane is not None
        offsets = (np.asarray(positions) - self.centre) @ np.array([plane.right, plane.down]).T
        return np.asarray(offsets * self.scale + (self.width() / 2, self.height() / 2))

    def to_point(self, position: ArrayLike) -> QPointF:
        """Return where a position is drawn."""
        return QPointF(*self.to_pixels(position))

    def to_patient(self, point: QPointF) -> Vector:
        """Return the position on the plane under a point of the widget."""
        plane = self.plane
        assert plane is not None
        across, down = point.x() - self.width() / 2, point.y() - self.height() / 2
        return plane.project(self.centre + (across * plane.right + down * plane.down) / self.scale)

    def transform(self, raster: Raster) -> QTransform:
        """Map a raster's (column, row), with a pixel's centre at whole numbers, to the widget."""
        corner, column, row = self.to_pixels(
            [raster.corner, raster.corner + raster.column_step, raster.corner + raster.row_step]
        )
        return QTransform(*(column - corner), *(row - corner), *corner)

    def outlines(self, raster: Raster) -> list[Outline]:
        """Return the visible masks' outlines on a raster."""
        if (layers := self.canvas.layers) is None:
            return []
        if (key := (raster.key, layers.revision)) != self._outlines[0]:
            self._outlines = key, outlines_of(layers.visible_styles(), raster)
        return self._outlines[1]

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, plane = QPainter(self), self.plane
        self._drawn_hovered = self.hovered
        try:
            self.paint_image(painter, plane)
            if plane:
                paint_annotations(painter, self, plane)
        finally:
            painter.end()
