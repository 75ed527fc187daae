"""Which of the vote's layers show, and saving the result."""

from pathlib import Path

from qtpy.QtWidgets import QCheckBox, QFileDialog, QGridLayout

from napari_pe.viewer import colours
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.canvas.overlays import ANATOMY, FUSED, TRUTH, VOTE_MAP
from napari_pe.viewer.panels.figure_dialog import FigureDialog
from napari_pe.viewer.panels.parts import Section, button, swatch
from napari_pe.viewer.signals import observe

_TOGGLES = {
    FUSED: (colours.FUSED, "The voxels that at least K members marked"),
    VOTE_MAP: (
        colours.vote_colour(1, 2),
        "How many members marked each voxel, in the colours under the slider",
    ),
    TRUTH: (colours.TRUTH, "The outline of the ground truth"),
    ANATOMY: (colours.ANATOMY["artery"], "Lungs in green, arteries in blue and veins in red"),
}


class MaskLayersSection(Section):
    """The top of the Masks tab."""

    def __init__(self, canvas: ViewerCanvas):
        super().__init__(canvas)
        self.toggles = {key: self._toggle(key) for key in _TOGGLES}
        self.save_button = button(
            "Save…", "Save the result at this K, as `predict` does", self._save
        )
        self.figure_button = button("Figure…", "Draw this vote for a paper", self.ask_figure)
        self.column.addLayout(grid := QGridLayout())
        for place, toggle in enumerate(self.toggles.values()):
            grid.addWidget(toggle, *divmod(place, 2))
        grid.addWidget(self.save_button, 0, 2)
        grid.addWidget(self.figure_button, 1, 2)
        grid.setSpacing(2)
        observe(self.update_if_shown, canvas.layers_changed, self.session.view.restyled)

    def refresh(self) -> None:
        study, layers = self.session.study, self.canvas.layers
        self.save_button.setEnabled(study is not None and study.share_searched == 1)
        self.figure_button.setEnabled(self.save_button.isEnabled())
        for key, toggle in self.toggles.items():
            toggle.setEnabled(bool(layers and layers.available(key)))
            toggle.setChecked(bool(layers and layers.shown(key)))

    def _toggle(self, key: str) -> QCheckBox:
        colour, tip = _TOGGLES[key]
        toggle = QCheckBox(key)
        toggle.setToolTip(tip)
        toggle.setIcon(swatch(colour))
        toggle.clicked.connect(lambda visible: self._show_layer(key, visible))
        return toggle

    def _show_layer(self, key: str, visible: bool) -> None:
        if self.canvas.layers:
            self.canvas.layers.show(key, visible)

    def ask_figure(self) -> None:
        """Ask what a figure of the vote should show."""
        if (study := self.session.study) and study.share_searched == 1:
            FigureDialog(self, self.session, study).open()
        else:
            self.session.refuse("A figure needs a vote that is finished, and not hidden.")

    def _save(self) -> None:
        if out := QFileDialog.getExistingDirectory(self, "Choose the folder for results"):
            self.session.outputs.save_result(Path(out))
