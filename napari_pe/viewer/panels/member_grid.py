"""Every member's own mask on the slice in view, side by side."""

from functools import partial

import numpy as np
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor, QHideEvent, QMouseEvent, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QGridLayout, QWidget

from napari_pe.review.pictures import Overlay, cut_mask, picture
from napari_pe.session.session import Session
from napari_pe.viewer import colours
from napari_pe.viewer.panels.parts import plain_tip
from napari_pe.viewer.panels.plane_view import PlaneView
from napari_pe.viewer.signals import observe

_COLUMNS, _MOST_COLUMNS, _SPAN_MM = 5, 7, 50.0


class Tile(PlaneView):
    """One member's picture, which has a frame while it is `chosen`."""

    clicked = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.chosen = False
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.clicked.emit()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.chosen:
            painter = QPainter(self)
            painter.setPen(QPen(QColor(colours.CALIPER), 4))
            painter.drawRect(self.rect())
            painter.end()


class MemberGrid(QWidget):
    """One tile for each member, around the cursor. A click shows that member in the large views."""

    def __init__(self, session: Session):
        super().__init__()
        self._session = session
        self.tiles: dict[str, Tile] = {}
        self._tile_height = 64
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
            tile.chosen = member == views.solo
            tile.show_picture(rgb, mm, centre - low, _SPAN_MM)

    def set_tile_height(self, pixels: int) -> None:
        """Make the tiles this high, now and from now on."""
        self._tile_height = pixels
        for tile in self.tiles.values():
            tile.setFixedHeight(pixels)

    def hideEvent(self, event: QHideEvent) -> None:
        self._session.view.set_solo(None)  # No tile would say why the vote is hidden.

    def _enlarge(self, member: str) -> None:
        session, again = self._session, self._session.view.solo == member
        session.dismiss()
        session.view.set_solo(None if again else member)
        session.notify("" if again else f"Showing {member} alone. Click its tile again to go back.")

    def _lay_out(self, members: list[str]) -> None:
        for tile in self.tiles.values():
            tile.hide()
            tile.deleteLater()
        self.tiles = {member: Tile() for member in members}
        outside = self._session.study.outside if self._session.study else ()
        rows = max(min(2, -(-len(members) // _COLUMNS)), -(-len(members) // _MOST_COLUMNS))
        for i, (member, tile) in enumerate(self.tiles.items()):
            backbone, _, optimiser = (
                (member, "", "") if member in outside else member.partition("-")
            )
            at = Qt.AlignmentFlag
            short = backbone.replace("InceptionResNet", "IncRes").replace("MobileNet", "Mobile")
            short = short.replace("ResNet", "Res") if len(members) > 2 * _COLUMNS else short
            short = tile.fontMetrics().elidedText(
                short, Qt.TextElideMode.ElideRight, 380 * rows // len(members)
            )
            tile.labels = {
                at.AlignTop | at.AlignLeft: short,
                at.AlignBottom | at.AlignLeft: optimiser,
            }
            tile.setFixedHeight(self._tile_height)
            tile.setToolTip(
                plain_tip(
                    f"{member}: its own mask, and the truth's outline. Click to see it large."
                )
            )
            tile.clicked.connect(partial(self._enlarge, member))
            # Members of one backbone come in turn, and so share a column.
            self._grid.addWidget(tile, *divmod(i, rows)[::-1])
