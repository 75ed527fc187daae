"""A small view of one plane, in true proportions."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QImage, QPainter, QPaintEvent, QTransform
from qtpy.QtWidgets import QWidget


def to_image(rgb: NDArray[np.uint8]) -> QImage:
    """Return a copy of (row, column, RGB) that Qt can draw."""
    (rows, columns, _), kind = rgb.shape, QImage.Format.Format_RGB888
    return QImage(np.ascontiguousarray(rgb).data, columns, rows, 3 * columns, kind).copy()


class PlaneView(QWidget):
    """Places are (row, column) of the picture."""

    def __init__(self) -> None:
        super().__init__()
        self.labels: dict[Qt.AlignmentFlag, str] = {}
        self._image: QImage | None = None
        self._mm = self._centre = (1.0, 1.0)
        self._span_mm: float | None = None

    def show_picture(
        self,
        rgb: NDArray[np.uint8] | None,
        mm: Sequence[float] = (1, 1),
        centre: Sequence[float] | None = None,
        span_mm: float | None = None,
    ) -> None:
        """Show `span_mm` around `centre`, or without them the whole picture."""
        self._image = None
        if rgb is not None:
            rows, columns, _ = rgb.shape
            self._image = to_image(rgb)
            row, column = ((rows - 1) / 2, (columns - 1) / 2) if centre is None else centre
            self._mm, self._centre = (mm[0], mm[1]), (row, column)
            self._span_mm = span_mm
        self.update()

    def to_widget(self) -> QTransform:
        """Map (column, row), with a pixel's centre at whole numbers, to the widget."""
        assert self._image is not None
        down, across = self._mm
        wide, high = self._image.width() * across, self._image.height() * down
        scale = min(self.width() / (self._span_mm or wide), self.height() / (self._span_mm or high))
        return (
            QTransform()
            .translate(self.width() / 2, self.height() / 2)
            .scale(scale * across, scale * down)
            .translate(-self._centre[1], -self._centre[0])
        )

    def paintEvent(self, event: QPaintEvent) -> None:
        painter = QPainter(self)
        painter.fillRect(self.rect(), QColor("black"))
        if self._image is not None:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.setTransform(self.to_widget())
            painter.drawImage(QPointF(-0.5, -0.5), self._image)
            painter.resetTransform()
            painter.setPen(QColor("white"))
            for where, label in self.labels.items():
                box = painter.boundingRect(QRectF(self.rect().adjusted(2, 0, -2, 0)), where, label)
                painter.fillRect(box.adjusted(-2, 0, 2, 0), QColor(0, 0, 0, 190))
                painter.drawText(box, where, label)
        painter.end()
