"""The fused mask against the ground truth: four rates, and how they change with K."""

from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPixmap, QPolygonF
from qtpy.QtWidgets import QGridLayout, QLabel, QWidget

from napari_pe.consensus.metrics import Overlap
from napari_pe.segmentation.card_text import figure
from napari_pe.viewer import colours
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.parts import Section, text
from napari_pe.viewer.signals import observe

_RATES = {
    "dice": ("Dice", "Twice the overlap, over the sum of the mask and the truth"),
    "iou": ("IoU", "The overlap, over the union of the mask and the truth"),
    "fnr": ("FNR", "The share of the true clot that the mask misses"),
    "fpr": ("FPR", "The share of all other voxels that the mask marks"),
}
_GRID = QColor(128, 128, 128, 90)


class Plot(QWidget):
    """The rates against K. It is painted by hand, as a plotting library is too slow for a drag."""

    def __init__(self) -> None:
        super().__init__()
        self.title, self.k = "", 1
        self._overlaps: list[Overlap] = []
        self._curves: QPixmap | None = None
        self.setFixedHeight(112)
        self.setToolTip("The rates against K. FPR, dashed, is tiny, so it is scaled to its peak.")

    def plot(self, title: str, overlaps: list[Overlap]) -> None:
        """Show the overlaps for each K from 1."""
        self.title, self._overlaps, self._curves = title, overlaps, None
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self._overlaps:
            return
        if self._curves is None or self._curves.size() != self.size() * self.devicePixelRatioF():
            self._curves = self._draw_curves()
        painter = QPainter(self)
        painter.drawPixmap(0, 0, self._curves)
        painter.setPen(self.palette().windowText().color())
        painter.drawLine(self._point(self.k, 0), self._point(self.k, 1))
        painter.end()

    def _point(self, k: int, value: float) -> QPointF:
        along = (k - 1) / (len(self._overlaps) - 1) if len(self._overlaps) > 1 else 0.5
        return QPointF(16 + along * (self.width() - 26), 4 + (1 - value) * (self.height() - 24))

    def _draw_curves(self) -> QPixmap:
        pixels = QPixmap(self.size() * self.devicePixelRatioF())
        pixels.setDevicePixelRatio(self.devicePixelRatioF())
        pixels.fill(Qt.GlobalColor.transparent)
        painter, last = QPainter(pixels), len(self._overlaps)
        painter.setFont(self.font())
        painter.setPen(_GRID)
        for value in (0, 0.5, 1):
            painter.drawLine(self._point(1, value), self._point(last, value))
        painter.setPen(QColor(colours.FAINT))
        below = self.height() - 8
        for x, y, label in (
            (5, self._point(1, 1).y() + 3, "1"),
            (5, self._point(1, 0).y() - 3, "0"),
            (self._point(1, 0).x(), below, "1"),
            (self._point(last, 0).x(), below, str(last)),
            (self.width() / 2 + 3, below, self.title),
        ):
            painter.drawText(QRectF(x - 80, y - 9, 160, 18), Qt.AlignmentFlag.AlignCenter, label)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for rate, colour in colours.RATES.items():
            values = {k: getattr(overlap, rate) for k, overlap in enumerate(self._overlaps, 1)}
            values = {k: value for k, value in values.items() if value is not None}
            top = (max(values.values(), default=0) or 1) if rate == "fpr" else 1
            style = Qt.PenStyle.DashLine if rate == "fpr" else Qt.PenStyle.SolidLine
            painter.setPen(QPen(QColor(colour), 1.8, style))
            painter.drawPolyline(QPolygonF([self._point(k, v / top) for k, v in values.items()]))
        painter.end()
        return pixels


class TruthSection(Section):
    """The foot of the Masks tab, for a study with a truth."""

    def __init__(self, canvas: ViewerCanvas):
        super().__init__(canvas)
        session = canvas.session
        self.slice_label = QLabel()
        self.cells: dict[tuple[str, str], QLabel] = {}
        self.plots = {"slice": Plot(), "scan": Plot()}
        self._plotted_slice = -1
        grid = QGridLayout()
        grid.setVerticalSpacing(1)
        grid.addWidget(self.slice_label, 1, 0)
        grid.addWidget(QLabel("Whole scan"), 2, 0)
        for column, (rate, (name, tip)) in enumerate(_RATES.items(), 1):
            header = text(name, bold=True, tone=rate)
            header.setToolTip(tip)
            self.cells["slice", rate], self.cells["scan", rate] = text(), text()
            for row, label in enumerate(
                (header, self.cells["slice", rate], self.cells["scan", rate])
            ):
                label.setAlignment(Qt.AlignmentFlag.AlignRight)
                label.setFixedSize(68 if rate == "fpr" else 48, 17)
                grid.addWidget(label, row, column)
        self.column.addLayout(grid)
        self.add_row(*self.plots.values())
        observe(self._show_k, session.k_changed)
        observe(self._follow_slice, session.view.moved)

    def title(self) -> str:
        """Return its heading, or nothing unless there are both a truth and a vote."""
        if not (study := self.session.study) or study.truth is None or not study.voters:
            return ""
        volume = len(study.truth) * study.scan.geometry.voxel_mm3 / 1000
        return f"Against the ground truth of {volume:.2f} mL"

    def refresh(self) -> None:
        self._plot("scan", None)
        self._plotted_slice = -1
        self._follow_slice()

    def _follow_slice(self) -> None:
        study, z = self.session.study, self.session.view.cursor[0]
        if self.isVisible() and study and z != self._plotted_slice:
            self._plotted_slice = z
            self.slice_label.setText(f"Image {study.scan.image_number(z)}")
            self._plot("slice", z)
            self._show_k()

    def _plot(self, scope: str, z: int | None) -> None:
        if (study := self.session.study) and study.scores:
            overlaps = [study.scores.overlap(k + 1, z) for k in range(len(study.voters))]
            self.plots[scope].plot(f"{scope}, by K", overlaps)

    def _show_k(self) -> None:
        if not (self.isVisible() and (study := self.session.study) and study.scores):
            return
        for scope, z in (("slice", self.session.view.cursor[0]), ("scan", None)):
            overlap = study.scores.overlap(study.k, z)
            for rate in ("dice", "iou", "fnr"):
                self.cells[scope, rate].setText(figure(getattr(overlap, rate)))
            self.cells[scope, "fpr"].setText("-" if overlap.fpr is None else f"{overlap.fpr:.4%}")
            self.plots[scope].k = study.k
            self.plots[scope].update()
