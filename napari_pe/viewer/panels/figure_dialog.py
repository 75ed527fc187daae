"""Asking what a figure for a paper should show, and where it goes."""

from pathlib import Path

import numpy as np
from magicgui.widgets import CheckBox, Container, Label, RadioButtons, SpinBox, Widget
from qtpy.QtWidgets import QCheckBox, QFileDialog, QGridLayout, QGroupBox, QWidget

from napari_pe.export.figure.place import Place, choose_place
from napari_pe.export.figure.request import (
    ONE_COLUMN_MM,
    PARTS,
    SUFFIXES,
    TWO_COLUMNS_MM,
    WIDTHS_MM,
    FigureRequest,
)
from napari_pe.review.study import Study
from napari_pe.session.session import Session
from napari_pe.viewer.panels.dialogs import FormDialog


class FigureDialog(FormDialog):
    """It starts on the lesion under the crosshair, if there is one."""

    def __init__(self, parent: QWidget, session: Session, study: Study):
        self._session, self._study = session, study
        cursor, usual = session.view.cursor, choose_place(study)
        here, number = (
            int(np.ravel_multi_index(cursor, study.scan.hu.shape)),
            study.scan.image_number,
        )
        on_lesion = here in study.fusion.fuse(study.k) or bool(study.truth and here in study.truth)
        failed = bool(study.failures and any(here in one.voxels for one in study.failures.lesions))
        places = {
            f"Image {number(cursor[0])}, close up at the crosshair": Place.at(
                cursor, "with a failure at the arrow" * failed, arrow=failed
            ),
            f"Image {number(cursor[0])}, with all of its marks": Place(cursor[0]),
            f"Image {number(usual.z)}, {usual.reason}": usual,
        }
        self._places = list(places.values())
        self.place = RadioButtons(choices=[(label, i) for i, label in enumerate(places)])
        self.place.value = 0 if on_lesion else 2
        self.parts = {part: CheckBox(text=label, value=True) for part, label in PARTS.items()}
        self.width_mm = SpinBox(value=round(TWO_COLUMNS_MM), min=WIDTHS_MM[0], max=WIDTHS_MM[1])
        self.width_mm.tooltip = (
            f"One column is about {ONE_COLUMN_MM:g} mm, and two {TWO_COLUMNS_MM:g}"
        )
        row: Container[Widget] = Container(
            widgets=[*self.parts.values(), Label(value="Width in mm"), self.width_mm],
            layout="horizontal",
            labels=False,
        )
        prompt = f"Draw the vote at K = {study.k} for a paper. The figure names no patient."
        super().__init__(parent, "Figure", prompt, [self.place, row], "Save as…", self._save)
        self.tiles = {voter: QCheckBox(voter.replace("&", "&&")) for voter in study.voters}
        self._tile_group = QGroupBox("Voters that get a tile")
        grid = QGridLayout(self._tile_group)
        for i, tile in enumerate(self.tiles.values()):
            tile.setChecked(True)
            grid.addWidget(tile, *divmod(i, 2 if len(self.tiles) <= 16 else 4))
        self.column.insertWidget(2, self._tile_group)
        for box in self.parts.values():
            box.changed.connect(self._allow)

    def _allow(self) -> None:
        self.accept_button.setEnabled(any(box.value for box in self.parts.values()))
        self.place.enabled = self.parts["montage"].value
        self._tile_group.setEnabled(self.parts["montage"].value)

    def _save(self) -> None:
        kinds = {f"{suffix[1:].upper()} (*{suffix})": suffix for suffix in SUFFIXES}
        parts = tuple(part for part, box in self.parts.items() if box.value)
        session, study = self._session, self._study
        place, width = self._places[self.place.value], self.width_mm.value
        tiles = tuple(voter for voter, tile in self.tiles.items() if tile.isChecked())
        name, kind = QFileDialog.getSaveFileName(
            self.parentWidget(), "Save the figure", "figure.pdf", ";;".join(kinds)
        )
        if not name or session.study is not study:
            return
        if (path := Path(name)).suffix.lower() not in SUFFIXES:
            path = Path(name + kinds.get(kind, SUFFIXES[0]))
            if path.exists():  # The file dialog asked about another name than this.
                session.refuse("That figure exists. Type its suffix too, to replace it.")
                return
        session.attempt(
            lambda: session.outputs.save_figure(place, FigureRequest(path, parts, width, tiles))
        )
