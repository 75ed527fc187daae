"""The K slider, the vote map's legend, and what the vote found."""

from qtpy.QtCore import QRectF, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QResizeEvent
from qtpy.QtWidgets import QGridLayout, QHBoxLayout, QLabel, QSlider, QWidget
from superqt.utils import signals_blocked

from napari_pe.consensus.fusion import majority
from napari_pe.consensus.probabilities import moved_threshold
from napari_pe.review.study import Blinding, Study
from napari_pe.viewer import colours
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.parts import Section, button, icon_button, lines, set_tone, text
from napari_pe.viewer.panels.planting import PlantingSection
from napari_pe.viewer.panels.threshold import ThresholdSection
from napari_pe.viewer.signals import observe

_HANDLE = 16


class Legend(QWidget):
    """The slider's scale, which is also the vote map's legend: one coloured cell for each count."""

    picked = Signal(int)
    resized = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.voters, self.k_star = 0, 0
        self.setFixedHeight(16)
        self.setToolTip("The vote map's colours. Votes are agreement, not probability.")

    def paintEvent(self, event: QPaintEvent) -> None:
        painter = QPainter(self)
        for votes in range(1, self.voters + 1):
            width = self.width() / self.voters
            cell = QRectF((votes - 1) * width + 0.5, 0, width - 1, self.height())
            painter.fillRect(cell, QColor(colours.vote_colour(votes, self.voters)))
            painter.setPen(QColor("black" if votes > 0.55 * self.voters else "white"))
            label = f"{votes}{'*' * (votes == self.k_star)}"
            painter.drawText(cell, Qt.AlignmentFlag.AlignCenter, label)
        painter.end()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.resized.emit()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.picked.emit(1 + int(event.pos().x() * self.voters / self.width()))


class VoteSection(Section):
    """Above the tabs, so that K is in view whichever is open."""

    def __init__(self, canvas: ViewerCanvas):
        super().__init__(canvas)
        self.finding, self.remark = text(bold=True), lines(text(), 1)
        self.slider = QSlider(Qt.Orientation.Horizontal, pageStep=1)
        self.slider.setToolTip("K: how many members must mark a voxel. A lower K finds more.")
        self.slider.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.legend = Legend()
        self.k_star_button = button(
            "K*",
            "The K that was chosen on left-out patients. With other voters or another threshold, "
            "≈K* and Auto only ask the same share",
            lambda: self._choose(None),
        )
        self.majority_button = button(
            "Majority",
            "More than half of the voters",
            lambda: self._choose(majority(self.legend.voters)),
        )
        self.threshold = ThresholdSection(canvas)
        self.planting = PlantingSection(canvas)
        self._low = self._brief = False
        self.threshold.hide()
        self.planting.hide()
        self.threshold_button = icon_button("threshold", "Threshold, heat maps and planting")
        self.threshold_button.setCheckable(True)
        self.threshold_button.clicked.connect(self.session.threshold.open_controls)
        self._track, grid = QHBoxLayout(), QGridLayout()
        self._track.addWidget(self.slider)
        grid.setVerticalSpacing(0)
        grid.setColumnStretch(1, 1)
        grid.addWidget(QLabel("K"), 0, 0, 2, 1)
        grid.addLayout(self._track, 0, 1)
        grid.addWidget(self.legend, 1, 1)
        grid.addWidget(self.k_star_button, 0, 2, 2, 1)
        grid.addWidget(self.majority_button, 0, 3, 2, 1)
        grid.addWidget(self.threshold_button, 0, 4, 2, 1)
        grid.setHorizontalSpacing(4)
        self.column.setSpacing(2)
        self.column.addWidget(self.finding)
        self.column.addLayout(grid)
        self.column.addWidget(self.remark)
        self.column.addWidget(self.threshold)
        self.column.addWidget(self.planting)
        self.slider.valueChanged.connect(self._choose)
        self.legend.picked.connect(self.slider.setValue)
        self.legend.resized.connect(self._align_slider)
        observe(self._show_k, self.session.k_changed)

    def refresh(self) -> None:
        study = self.session.study
        voters = len(study.voters) if study else 0
        with signals_blocked(self.slider):
            self.slider.setRange(1, max(1, voters))
        self.legend.voters, self.legend.k_star = voters, (study and study.k_star) or 0
        self.legend.update()
        scaled = study and voters and study.k_star is None
        self.k_star_button.setText(
            "Auto" if study and study.outside_voters else "≈K*" if scaled else "K*"
        )
        for control in (self.slider, self.k_star_button, self.majority_button):
            control.setEnabled(voters > 0)
        # It keeps its room when empty, or the list would jump from under the mouse.
        self.remark.setText(_remark(study) if study and voters else "")
        set_tone(self.remark, "caution" if study and study.share_searched < 1 else "faint")
        self.threshold_button.setChecked(opened := self.session.threshold.controls_open)
        self.threshold.setVisible(opened)
        self.remark.setHidden(opened and self._low and bool(study and study.share_searched == 1))
        self.planting.setVisible((opened and not self._brief) or self.session.planting.on_copy)
        self._align_slider()
        self._show_k()

    def fit(self, *, low: bool, brief: bool) -> None:
        """Fold out fewer remarks in a `low` window, and if `brief` only the threshold's slider."""
        if (low, brief) != (self._low, self._brief):
            self._low, self._brief = low, brief
            self.threshold.fit(low=low, brief=brief)
            self.refresh()

    def _align_slider(self) -> None:
        """Indent the slider, so that its handle stops over the middle of each legend cell."""
        indent = max(0, round((self.legend.width() / max(2, self.legend.voters) - _HANDLE) / 2))
        self._track.setContentsMargins(indent, 0, indent, 0)

    def _show_k(self) -> None:
        study, finding = self.session.study, "No vote yet"
        if study and study.blinding is Blinding.FULL:
            finding = "Blind: the vote is hidden until your first impression"
        elif study and study.voters:
            # The step has its own line. Here it would wrap, and move its slider under the mouse.
            finding = study.finding().replace(moved_threshold(study.threshold_step), "")
        self.finding.setText(finding)
        with signals_blocked(self.slider):
            self.slider.setValue(study.k if study else 1)

    def _choose(self, k: int | None) -> None:
        self.session.choose_k(k)


def _remark(study: Study) -> str:
    if (share := study.share_searched) < 1:
        return f"Incomplete: only {int(100 * share)}% of the scan has every vote."
    hu = study.anatomy.trunk_hu if study.anatomy and study.anatomy.tree else None
    trunk = "" if hu is None else f"Pulmonary trunk {hu:.0f} HU. "
    return f"{trunk}Votes are not probabilities."
