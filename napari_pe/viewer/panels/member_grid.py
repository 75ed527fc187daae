"""Every member's own mask on the slice in view, side by side."""

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QGridLayout, QWidget

from napari_pe.review.pictures import Overlay, cut_mask, picture
from napari_pe.session.session import Session
from napari_pe.viewer import colours
from napari_pe.viewer.panels.parts import plain_tip
from napari_pe.viewer.panels.plane_view import PlaneView
from napari_pe.viewer.signals import observe

_COLUMNS, _SPAN_MM, _TILE = 5, 50.0, 64


class MemberGrid(QWidget):
    """One tile for each member, around the cursor."""

    def __init__(self, session: Session):
        super().__init__()
        self._session = session
        self.tiles: dict[str, PlaneView] = {}
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(2)
        self.setStyleSheet("QWidget { font-size: 10px; }")
        observe(self.refresh, session.view.moved, session.view.restyled)

    def refresh(self) -> None:
        """Draw the tiles again."""
        if not self.isVisible():
            return
        study, views = self._session.study, self._session.view
        members = [member for member, share in study.searched.items() if share] if study else []
        if members != list(self.tiles):
            self._lay_out(members)
        if study is None or not members:
            return
        (z, *centre), mm, votes = views.cursor, study.scan.geometry.spacing[1:], study.votes
        reach = np.ceil(_SPAN_MM / np.array(mm)).astype(int)
        low = np.maximum(centre - reach, 0)
        crop = tuple(map(slice, low, centre + reach))
        truth = (
            [Overlay(cut_mask(study.truth, None, 0, z)[crop], [colours.TRUTH], 1, outline=True)]
            if study.truth
            else []
        )
        here = votes.voxels.slice_numbers() == z
        for member, tile in self.tiles.items():
            own = votes.bits[here] & votes.flags([member]) > 0
            mask = Overlay(
                cut_mask(votes.voxels.where(here), own, 0, z)[crop], [colours.FUSED], 0.7
            )
            rgb = picture(study.scan.hu[z][crop], views.window, [mask, *truth])
            tile.show_picture(rgb, mm, centre - low, _SPAN_MM)

    def _lay_out(self, members: list[str]) -> None:
        for tile in self.tiles.values():
            tile.hide()
            tile.deleteLater()
        self.tiles = {member: PlaneView() for member in members}
        for i, (member, tile) in enumerate(self.tiles.items()):
            backbone, _, optimiser = member.partition("-")
            at = Qt.AlignmentFlag
            short = backbone.replace("InceptionResNet", "IncRes").replace("MobileNet", "Mobile")
            short = tile.fontMetrics().elidedText(short, Qt.TextElideMode.ElideRight, 80)
            tile.labels = {
                at.AlignTop | at.AlignLeft: short,
                at.AlignBottom | at.AlignLeft: optimiser,
            }
            tile.setFixedHeight(_TILE)
            tile.setToolTip(plain_tip(f"{member}: its own mask, and the truth's outline"))
            # Members of one backbone come in turn, and so share a column.
            self._grid.addWidget(tile, *divmod(i, -(-len(members) // _COLUMNS))[::-1])
