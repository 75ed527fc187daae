"""The K slider, the vote map's legend, and what the vote found."""

from pathlib import Path

from qtpy.QtCore import QRectF, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QResizeEvent
from qtpy.QtWidgets import QCheckBox, QFileDialog, QHBoxLayout, QSlider, QWidget
from superqt.utils import signals_blocked

from napari_pe.consensus.fusion import majority
from napari_pe.viewer import colours
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.canvas.overlays import ANATOMY, FUSED, TRUTH, VOTE_MAP
from napari_pe.viewer.panels.parts import Section, button, observe, swatch, text

_TOGGLES = {
    FUSED: (colours.FUSED, "The voxels that at least K members marked"),
    VOTE_MAP: (None, "How many members marked each voxel, in the colours under the slider"),
    TRUTH: (colours.TRUTH, "The outline of the ground truth"),
    ANATOMY: (colours.ANATOMY["artery"], "Lungs in green, arteries in blue and veins in red"),
}
_HANDLE = 16


class Legend(QWidget):
    """The slider's scale, which is also the vote map's legend: one coloured cell for each count."""

    picked = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.voters, self.k_star, self.mark = 0, 0, ""
        self.setFixedHeight(34)
        self.setToolTip("The vote map's colours. Votes are agreement, not probability.")

    def paintEvent(self, event: QPaintEvent) -> None:
        painter = QPainter(self)
        for votes in range(1, self.voters + 1):
            width = self.width() / self.voters
            cell = QRectF((votes - 1) * width + 0.5, 0, width - 1, 17)
            colour = QColor(colours.vote_colour(votes, self.voters))
            painter.fillRect(cell, colour)
            painter.setPen(QColor("black" if votes > 0.55 * self.voters else "white"))
            painter.drawText(cell, Qt.AlignmentFlag.AlignCenter, str(votes))
            if votes == self.k_star:
                painter.setPen(self.palette().windowText().color())
                below = cell.translated(0, 17).adjusted(-20, 0, 20, 0)
                painter.drawText(below, Qt.AlignmentFlag.AlignCenter, self.mark)
        painter.end()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.picked.emit(1 + int(event.pos().x() * self.voters / self.width()))


class VoteSection(Section):
    """The middle of the Masks tab."""

    def __init__(self, canvas: ViewerCanvas):
        super().__init__(canvas)
        session = canvas.session
        self.finding = text(bold=True)
        self.partial = text(tone="caution")
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setToolTip("K: how many members must mark a voxel. A lower K finds more.")
        self.slider.setPageStep(1)
        self.legend = Legend()
        self.k_star_button = button(
            "K*",
            "The K that was chosen on left-out patients; scaled when not all members vote",
            lambda: self._choose(None),
        )
        self.majority_button = button("Majority", "More than half of the voters", self._majority)
        self.save_button = button(
            "Save result…", "Save the mask, the vote map and the figures at this K", self._save
        )
        self.toggles = {key: self._toggle(key) for key in _TOGGLES}

        self._track = QHBoxLayout()
        self._track.addWidget(self.slider)
        self.column.addWidget(self.finding)
        self.column.addWidget(self.partial)
        self.column.addLayout(self._track)
        self.column.addWidget(self.legend)
        self.add_row(self.k_star_button, self.majority_button, self.save_button)
        self.add_row(*self.toggles.values())
        self.slider.valueChanged.connect(self._choose)
        self.legend.picked.connect(self.slider.setValue)
        observe(self._show_k, session.k_changed)
        observe(self.update_if_shown, canvas.layers_changed, session.view.restyled)

    def show_if_needed(self) -> None:
        """Take room only once there are votes."""
        study = self.session.study
        self.setVisible(bool(study and any(study.searched.values())))

    def refresh(self) -> None:
        study, layers = self.session.study, self.canvas.layers
        if study is None or layers is None:
            return
        voters, share = len(study.voters), study.share_searched
        with signals_blocked(self.slider):
            self.slider.setRange(1, max(1, voters))
        self.legend.voters, self.legend.k_star = voters, study.k_star
        self.legend.mark = "K*" if voters == len(study.model_info.members) else "≈K*"
        self.legend.update()
        self.k_star_button.setText(f"{self.legend.mark} = {study.k_star}")
        self.majority_button.setText(f"Majority = {majority(voters)}")
        for control in (self.slider, self.k_star_button, self.majority_button):
            control.setEnabled(voters > 0)
        self.save_button.setEnabled(share == 1)
        unfinished = f"Incomplete: only {int(100 * share)}% of the scan has every vote."
        # It keeps its room when empty, or the slider would jump from under the mouse.
        self.partial.setText(unfinished if voters and share < 1 else "")
        for key, toggle in self.toggles.items():
            toggle.setEnabled(layers.available(key))
            toggle.setChecked(layers.shown(key))
        self._align_slider()
        self._show_k()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._align_slider()

    def _align_slider(self) -> None:
        """Indent the slider, so that its handle stops over the middle of each legend cell."""
        indent = max(0, round((self.width() / max(2, self.legend.voters) - _HANDLE) / 2))
        self._track.setContentsMargins(indent, 0, indent, 0)

    def _show_k(self) -> None:
        if self.isVisible() and (study := self.session.study):
            with signals_blocked(self.slider):
                self.slider.setValue(study.k)
            self.finding.setText(study.finding())

    def _toggle(self, key: str) -> QCheckBox:
        colour, tip = _TOGGLES[key]
        toggle = QCheckBox(key)
        toggle.setToolTip(tip)
        if colour:
            toggle.setIcon(swatch(colour))
        toggle.clicked.connect(lambda visible: self._show_layer(key, visible))
        return toggle

    def _show_layer(self, key: str, visible: bool) -> None:
        if self.canvas.layers:
            self.canvas.layers.show(key, visible)

    def _choose(self, k: int | None) -> None:
        self.session.choose_k(k)

    def _majority(self) -> None:
        self._choose(majority(self.legend.voters))

    def _save(self) -> None:
        if out := QFileDialog.getExistingDirectory(self, "Choose the folder for results"):
            self.session.outputs.save_result(Path(out))
