"""The threshold slider and the heat maps, which fold out under K."""

from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent
from qtpy.QtWidgets import QLabel, QSlider, QWidget
from scipy.special import expit
from superqt.utils import signals_blocked

from napari_pe.consensus.probabilities import STEPS, shifted
from napari_pe.review.study import Blinding, Study
from napari_pe.session.threshold import HeatMap
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.canvas.overlays import heat_colours, heat_layer
from napari_pe.viewer.panels.parts import Picker, Section, button, lines, text
from napari_pe.viewer.signals import observe

_HEAT_MAPS = {
    "No heat map": None,
    "Mean probability": HeatMap("mean"),
    "Highest probability": HeatMap("highest"),
    "Disagreement": HeatMap("spread"),
}
_PICKER_WIDTH = 150


class HeatLegend(QWidget):
    """The heat map's colours, from 0 to its highest value."""

    def __init__(self) -> None:
        super().__init__()
        self.heat_map: HeatMap | None = None
        self.setFixedHeight(16)

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.heat_map is None:
            return
        painter, shades = QPainter(self), heat_colours(self.heat_map)
        width, whole = self.width() / len(shades), QRectF(self.rect()).adjusted(3, 0, -3, 0)
        for i, colour in enumerate(shades):
            painter.fillRect(QRectF(i * width, 0, width + 1, self.height()), QColor(colour))
        align = Qt.AlignmentFlag
        for share, side in ((0, align.AlignLeft), (0.5, align.AlignHCenter), (1, align.AlignRight)):
            behind = QColor(shades[int(share * (len(shades) - 1))])
            painter.setPen(QColor("black" if behind.greenF() > 0.6 else "white"))
            painter.drawText(whole, side | align.AlignVCenter, f"{share * self.heat_map.top:g}")
        painter.end()


class ThresholdSection(Section):
    """Out of sight until the button beside K opens it."""

    def __init__(self, canvas: ViewerCanvas):
        super().__init__(canvas)
        self._threshold = threshold = self.session.threshold
        self.slider = QSlider(Qt.Orientation.Horizontal, pageStep=1)
        self.slider.setToolTip("How sure a member must be to mark a voxel. Lower finds more.")
        self.slider.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.step = text()
        self.step.setFixedWidth(22)
        self.reset_button = button(
            "Reset", "Back to the model's own threshold", lambda: threshold.choose(0)
        )
        self.search_button = button(
            "Search again",
            "Run the members again, which keeps their probabilities",
            self.session.inference.search_again,
        )
        self.legend, self.remark = HeatLegend(), lines(text(tone="faint"), 2)
        self._members: tuple[str, ...] = ()
        self._low = self._brief = False
        self.picker = self._new_picker()
        self.column.setSpacing(2)
        row = QLabel("Threshold"), self.slider, self.step, self.reset_button, self.search_button
        self.add_row(*row, stretch=1)
        self.add_row(self.picker, self.legend, stretch=1)
        self.column.addWidget(self.remark)
        self.slider.valueChanged.connect(threshold.choose)
        observe(self._show_remark, self.session.view.pointed, self.session.view.moved)

    def refresh(self) -> None:
        study, shaded = self.session.study, self._threshold.shaded
        steps, step = (study.threshold_steps, study.threshold_step) if study else (range(1), 0)
        with signals_blocked(self.slider):
            self.slider.setRange(steps[0] if len(steps) > 1 else STEPS[0], STEPS[-1])
            self.slider.setValue(step)
        self.slider.setEnabled(len(steps) > 1)
        self.step.setText(f"{step:+}" if step else "0")
        lacking = bool(study and study.share_searched == 1 and len(steps) == 1)
        self.search_button.setVisible(lacking)
        self.reset_button.setVisible(not lacking)
        self.reset_button.setEnabled(step != 0)
        members = tuple(study.votes.probabilities) if study else ()
        if members != self._members:
            self._members = members
            self.picker = self.replace(self.picker, self._new_picker())
            self.picker.setHidden(self._brief)
        self.picker.setEnabled(bool(members))
        self.picker.show_value(shaded and shaded.heat_map)
        self.legend.heat_map = shaded.heat_map if shaded else None
        self.legend.update()
        self._show_remark()

    def fit(self, *, low: bool, brief: bool) -> None:
        """Keep the remark to one line in a `low` window, and if `brief` show only the slider."""
        self._low, self._brief = low, brief
        lines(self.remark, 1 if low else 2)
        for part in (self.picker, self.legend, self.remark):
            part.setHidden(brief)
        self.column.activate()

    def _new_picker(self) -> Picker:
        # The space keeps a voter's name apart from the entries above it.
        members = {f" {member}": HeatMap("mean", member) for member in self._members}
        picker = Picker("A heat map of all the voters, or of one member", _HEAT_MAPS | members)
        picker.setFixedWidth(_PICKER_WIDTH)
        picker.setMaxVisibleItems(picker.count())
        picker.view().setMinimumWidth(picker.view().sizeHintForColumn(0) + 24)
        picker.picked.connect(self._show_heat)
        return picker

    def _show_heat(self, heat_map: HeatMap | None) -> None:
        self._threshold.show_heat(heat_map)
        if heat_map and self.canvas.layers:
            self.canvas.layers.show(heat_layer(heat_map), True)

    def _show_remark(self) -> None:
        if not self.isVisible():
            return
        study, view, shaded = self.session.study, self.session.view, self._threshold.shaded
        about_heat = "Probabilities are raw outputs, not chances of PE."
        if shaded:
            value = self._threshold.value_at(view.pointer or view.cursor) or 0
            about_heat = f"Here {value:.2f}: " + (
                "the SD of the voters' raw outputs."
                if shaded.heat_map.figure == "spread"
                else "a raw output, not the chance of PE."
            )
        about_threshold = _about_threshold(study)
        both, one = f"{about_threshold}\n{about_heat}", about_heat if shaded else about_threshold
        self.remark.setText(one if self._low else both)
        self.remark.setToolTip(both)


def _about_threshold(study: Study | None) -> str:
    if study and study.blinding is Blinding.FULL:
        return "Blind: hidden until your first impression."
    if not study or study.share_searched < 1:
        return "It can be moved once every voter has finished."
    if len(study.threshold_steps) == 1:
        return "These votes have no probabilities."
    kept = [study.votes.probabilities.get(voter) for voter in study.voters]
    if fixed := kept.count(None):
        return f"Voters that have only a mask stay as they are: {fixed}."
    if len(own := {(one.seed, one.extend) for one in kept if one}) > 1:
        return "Each voter's own threshold moves by the same step."
    seed, extend = (expit(shifted(value, study.threshold_step)) for value in own.pop())
    peak = f" where it peaks over {seed:.3f}" if seed > extend else ""
    return f"A member marks over {extend:.2f}{peak}."
