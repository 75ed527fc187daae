"""The lesion list and the verdicts."""

from typing import get_args

from qtpy.QtWidgets import QGridLayout, QWidget

from napari_pe.anatomy.measures import Side
from napari_pe.anatomy.tree import Level
from napari_pe.review.lesions import Candidate
from napari_pe.review.pictures import VERDICT_COLOURS
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.keys import Keys
from napari_pe.viewer.panels.parts import Picker, Section, lines, plain_tip, seen_by, text
from napari_pe.viewer.panels.rows import Column, RowTable
from napari_pe.viewer.signals import observe


class LesionsSection(Section):
    """The top of the Read tab."""

    def __init__(self, canvas: ViewerCanvas, keys: Keys):
        super().__init__(canvas)
        self._keys, session = keys, self.session
        self.details, self.own_k = lines(text(tone="faint"), 3), text(tone="faint")
        columns = (
            Column("#", 24, "Its number, which never changes", lambda row: row.number, "{}"),
            Column(
                *("Verdict", 99, "A + marks what the vote adds to a lesion that has a verdict"),
                lambda row: row.verdict + "+" * row.adjoins,
                colour=lambda row: VERDICT_COLOURS[row.verdict],
            ),
            Column("Side", 36, "The patient's side; both for a saddle", lambda row: row.side),
            Column("Level", 0, "The most proximal artery that it reaches", _level),
            Column("mL", 44, "Volume", lambda row: row.volume_mm3 / 1000, "{:.2f}"),
            Column("Im", 36, "The image of its largest section", self._image, "{}"),
            Column("Votes", 38, "The most that any of its voxels has", lambda r: r.votes, "{}"),
        )
        tip = "The most convincing come first. Ctrl or Shift and a click select several"
        self.table = RowTable(columns, tip, several=True)
        self.side = Picker("The lesion's side", {side: side for side in get_args(Side)})
        levels = {level: level for level in get_args(Level)}
        self.level = Picker("The lesion's level", levels | {"as proposed": "proposed"})
        self.side.setPlaceholderText("Side")
        self.level.setPlaceholderText("Level")
        self._own_k = [keys.button("lesion.k-lower"), keys.button("lesion.k-raise")]
        self._verdicts = [
            keys.button(f"lesion.{name}") for name in ("accept", "reject", "unsure", "clear")
        ]

        self.add_row(*self._verdicts)
        self.column.addWidget(self.table, 1)
        self.selected = QWidget()
        """What is under the list: the selected lesion's controls and details."""
        grid = QGridLayout(self.selected)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(4)
        grid.setColumnStretch(1, 1)
        for place, widget in enumerate((self.side, self.level, self.own_k, *self._own_k)):
            grid.addWidget(widget, 0, place)
        grid.addWidget(self.details, 1, 0, 1, -1)
        self.column.addWidget(self.selected)
        self.table.picked.connect(session.selection.select)
        self.table.picked_several.connect(lambda rows: session.selection.select(*rows))
        self.side.picked.connect(session.selection.set_side)
        self.level.picked.connect(
            lambda level: session.selection.set_level(None if level == "proposed" else level)
        )
        observe(self.update_if_shown, session.k_changed, session.selection.changed)
        observe(self._let_go, session.study_changed)

    def _let_go(self) -> None:
        """Out of sight, the rows of the last study would keep its whole scan in memory."""
        if not self.isVisible():
            self.table.show_rows([], None)

    def refresh(self) -> None:
        review, selection = self.session.review, self.session.selection
        lesion, chosen = selection.lesion, selection.lesions
        self.table.show_rows(review.lesions.rows if review else [], lesion, chosen)
        self.details.setText(details := self._describe(chosen))
        self.details.setToolTip(plain_tip(details))
        self.side.show_value(lesion and lesion.side)
        self.level.show_value(lesion and lesion.level)
        self.own_k.setText(f" Its own K: {(lesion and lesion.own_k) or '-'}")
        self.own_k.setWordWrap(False)
        for widget in (self.side, self.level, *self._own_k, *self._verdicts):
            widget.setEnabled(lesion is not None and self.editable)

    def _image(self, row: Candidate) -> int | None:
        return self.session.study.scan.image_number(row.centre[0]) if self.session.study else None

    def _describe(self, chosen: list[Candidate]) -> str:
        if (review := self.session.review) is None:
            return ""
        if not chosen:
            hint = f". Press {self._keys.spelt('lesion.next')} to select one."
            return review.lesions.summary() + hint if review.lesions.rows else ""
        if len(chosen) > 1:
            volume = sum(row.volume_mm3 for row in chosen) / 1000
            return f"{len(chosen)} lesions of {volume:.2f} mL in all. They take one verdict."
        (lesion,), study = chosen, review.study
        return (
            f"Lesion #{lesion.number}: Im {study.scan.image_range(*lesion.slices)}, "
            f"{lesion.diameter_mm:.0f} mm long, {lesion.mean_hu:.0f} HU. "
            + "Outside the arteries found. " * (lesion.in_artery is False)
            + "Added by you. " * lesion.drawn
            + seen_by(lesion.seen_by, study.voters)
        )


def _level(row: Candidate) -> str | None:
    return row.level or ("not in artery" if row.in_artery is False else None)
