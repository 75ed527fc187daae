"""A strip along the scan, with each slice's clot, misses and false alarms."""

import numpy as np
from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent
from qtpy.QtWidgets import QWidget

from napari_pe.session.session import Session
from napari_pe.viewer import colours
from napari_pe.viewer.canvas.overlays import error_colours
from napari_pe.viewer.signals import observe


class Strip(QWidget):
    """Heights go by the square root of the pixels, so that a tiny clot shows beside a large one."""

    def __init__(self, session: Session):
        super().__init__()
        self._session = session
        self.setFixedHeight(48)
        self.setToolTip(
            "Above the line each slice's clot, hit and missed; below it the false pixels. "
            "Click to go there."
        )
        observe(self._redraw, session.view.moved)

    def _redraw(self) -> None:
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, study = QPainter(self), self._session.study
        painter.fillRect(self.rect(), QColor("black"))
        if study and study.scores:
            hit, missed, false = study.scores.by_slice(study.k)
            width, line = self.width() / len(hit), 0.6 * self.height()
            clot, false = np.sqrt(hit + missed), np.sqrt(false)
            scale = min(line / max(clot.max(), 1), (self.height() - line) / max(false.max(), 1))
            bars = {
                "missed": -clot,
                "hit": -clot * hit / np.maximum(hit + missed, 1),
                "false": false,
            }
            for kind, heights in bars.items():
                for z in np.flatnonzero(heights):
                    bar = QRectF(z * width, line, max(width, 1), heights[z] * scale)
                    painter.fillRect(bar.normalized(), QColor(error_colours(self._session)[kind]))
            painter.fillRect(QRectF(0, line, self.width(), 1), QColor(colours.FAINT))
            here = (self._session.view.cursor[0] + 0.5) * width
            painter.fillRect(QRectF(here - 0.5, 0, 1, self.height()), QColor("white"))
            painter.setPen(QColor(colours.FAINT))
            inside = self.rect().adjusted(3, 0, -3, 0)
            painter.drawText(inside, Qt.AlignmentFlag.AlignLeft, "Feet")
            painter.drawText(inside, Qt.AlignmentFlag.AlignRight, "Head")
        painter.end()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if study := self._session.study:
            view = self._session.view
            z = int((event.pos().x() + 0.5) * len(study.scan.hu) / self.width())
            view.step(z - view.cursor[0], 0)
