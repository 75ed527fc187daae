"""The table of members: which vote, which show, and how far each agrees with the vote."""

from dataclasses import dataclass

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QGridLayout, QLabel, QWidget

from napari_pe.consensus.metrics import dice_of_members
from napari_pe.segmentation.card_text import figure
from napari_pe.session.session import Session
from napari_pe.viewer import colours
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.parts import swatch, text

_COLUMNS = {
    "Run and vote": "A ticked member runs and votes. Unticking one needs no new run.",
    "Show": "Show this member's own mask",
    "mL": "The volume of this member's own mask",
    "Agrees": "This member's Dice with the fused mask at the current K",
    "Dice": "This member's own mask against the ground truth",
}


@dataclass(frozen=True)
class MemberRow:
    """One member's controls and figures."""

    vote: QCheckBox
    show: QCheckBox
    volume: QLabel
    agreement: QLabel
    dice: QLabel


def listed(session: Session) -> tuple[str, ...]:
    """Return the members that should have a row."""
    return session.study.votes.members if session.study else session.inference.model.card.selectable


class MemberTable(QWidget):
    """A row for each member of the model whose votes are shown, and for each outside voter."""

    def __init__(self, canvas: ViewerCanvas):
        super().__init__()
        self._canvas, self._session = canvas, (session := canvas.session)
        self.rows = {
            member: MemberRow(QCheckBox(member), QCheckBox(), text(), text(), text())
            for member in listed(session)
        }
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(2)
        grid.setColumnStretch(0, 1)
        lines = [[text(title, tone="faint") for title in _COLUMNS]]
        lines += [list(vars(row).values()) for row in self.rows.values()]
        for i, line in enumerate(lines):
            for column, (widget, tip) in enumerate(zip(line, _COLUMNS.values(), strict=True)):
                widget.setToolTip(tip)
                grid.addWidget(widget, i, column)
            for label, width in zip(line[2:], (42, 54, 40), strict=True):
                label.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
                label.setFixedSize(width, 18)
        self._dice_column = [line[-1] for line in lines]
        for i, (member, row) in enumerate(self.rows.items()):
            row.show.setIcon(swatch(colours.member_colour(i)))
            row.vote.clicked.connect(self._tick)
            row.show.clicked.connect(lambda visible, member=member: self._show(member, visible))

    def refresh(self) -> None:
        """Show the ticks, the layers' visibility and the figures."""
        study, layers = self._session.study, self._canvas.layers
        for member, row in self.rows.items():
            row.vote.setEnabled(study is not None)
            row.vote.setChecked(
                member
                in (study.ticked if study else self._session.inference.model.card.member_names)
            )
            row.show.setEnabled(bool(layers and layers.available(member)))
            row.show.setChecked(bool(layers and layers.shown(member)))
            if study and (outside := study.outside.get(member)):
                row.vote.setToolTip(f"From outside the model: {outside.info}")
        dice = dice_of_members(study.votes, study.truth) if study and study.truth else {}
        for label in self._dice_column:
            label.setVisible(bool(dice))
        for member, row in self.rows.items():
            row.dice.setText(
                figure(dice[member]) if study and dice and study.searched[member] else ""
            )
        self.show_figures()

    def show_figures(self) -> None:
        """Show each member's volume, and its agreement at the current K."""
        study = self._session.study
        for member, row in self.rows.items():
            volume = agreement = ""
            if study and study.searched.get(member):
                volume = figure(study.fusion.member_ml(member))
                agreement = figure(study.fusion.agreement(member, study.k))
            row.volume.setText(volume)
            row.agreement.setText(agreement)

    def _show(self, member: str, visible: bool) -> None:
        if self._canvas.layers:
            self._canvas.layers.show(member, visible)

    def _tick(self) -> None:
        ticked = [member for member, row in self.rows.items() if row.vote.isChecked()]
        self._session.inference.tick(ticked)
