"""The menu that adds and removes outside voters, and its question."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from magicgui.widgets import LineEdit
from napari.layers import Labels
from numpy.typing import NDArray
from qtpy.QtWidgets import QFileDialog, QMenu, QPushButton, QWidget

from napari_pe.base.errors import ActionError
from napari_pe.imaging.geometry import Geometry
from napari_pe.imaging.scan import Scan
from napari_pe.pipeline.voters import VoterSource
from napari_pe.session.session import Session
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.dialogs import VOTER_NAME_TIP, FormDialog
from napari_pe.viewer.panels.parts import text

_FILES = (
    "Masks and networks "
    "(*.nii *.nii.gz *.nrrd *.nhdr *.mha *.mhd *.mat *.dcm *.onnx *.safetensors *.pt *.pth)"
)


class VoterDialog(FormDialog):
    """What a new voter is called. `source` returns the voter once the user has said."""

    def __init__(self, parent: QWidget, session: Session, source: Callable[[], VoterSource]):
        self.name = LineEdit(value=session.voters.unused_name(), tooltip=VOTER_NAME_TIP)
        review = session.review

        def add() -> None:
            if review is None or session.review is review:
                session.attempt(lambda: session.voters.add(self.name.value.strip(), source()))

        super().__init__(parent, "Add a voter", "Name the new voter.", [self.name], "Add", add)
        self.column.insertWidget(2, text(VOTER_NAME_TIP, tone="faint"))
        self.name.native.setFocus()
        self.name.native.selectAll()


class VotersButton(QPushButton):
    """Its menu is made as it opens, from the layers and the voters that there are then."""

    def __init__(self, canvas: ViewerCanvas):
        super().__init__("Voters")
        self._canvas, self._session = canvas, canvas.session
        self.setToolTip("Add your own mask, folder of masks or network to the vote, or remove one")
        self.setMenu(QMenu(self))
        self.menu().aboutToShow.connect(self._fill)

    def _fill(self) -> None:
        menu, session, layers = self.menu(), self._session, self._canvas.layers
        menu.clear()
        menu.addAction("Add a mask or a network…", self._choose_file)
        menu.addAction("Add a folder of masks, or a network's…", self._choose_folder)
        if layers and (study := session.study):
            own = [x for x in self._canvas.viewer.layers if isinstance(x, Labels)]
            for number, layer in enumerate((x for x in own if not layers.owns(x)), 1):
                name = str(number) if session.anonymous else layer.name.replace("&", "&&")
                source = partial(_on_scan, layer, study.scan)
                menu.addAction(f"Add the layer {name}…", partial(self._ask_name, source))
        if session.voters.names:
            menu.addSeparator()
        for name in session.voters.names:
            menu.addAction(f"Remove {name}", partial(session.voters.remove, name))

    def _choose_file(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Add a voter", "", _FILES)[0]:
            self._session.voters.name_needed.emit(Path(path))

    def _choose_folder(self) -> None:
        if path := QFileDialog.getExistingDirectory(self, "Add a voter"):
            self._session.voters.name_needed.emit(Path(path))

    def _ask_name(self, source: Callable[[], VoterSource]) -> None:
        VoterDialog(self, self._session, source).open()


def _on_scan(layer: Labels, scan: Scan) -> NDArray[Any]:
    """Return a copy of a layer's labels, if napari shows each of them on a voxel of the scan."""
    if layer.ndim == 3 and not layer.multiscale:
        origin, *ends = (np.asarray(layer.data_to_world(at)) for at in np.eye(4, 3, -1))
        grid = Geometry.from_axes(layer.data.shape, np.subtract(ends, origin).T, origin)
        if grid.reoriented().matches(scan.geometry):
            return np.array(grid.reorient(np.asarray(layer.data)))
    raise ActionError(
        "That layer does not lie on the scan. It needs the CT layer's shape, scale and translate."
    )
