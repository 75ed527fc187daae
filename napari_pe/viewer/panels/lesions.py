"""The lesion list, the verdicts, and the tools that correct and measure."""

from typing import get_args

from napari_pe.review.lesions import Candidate
from napari_pe.review.marks import Level, Side
from napari_pe.review.pictures import VERDICT_COLOURS
from napari_pe.viewer.desk import Desk
from napari_pe.viewer.panels.keys import Keys
from napari_pe.viewer.panels.parts import Picker, Section, lines, seen_by, text
from napari_pe.viewer.panels.rows import Column, RowTable

_COLUMNS = (
    Column("#", 30, "Counted from the head down", lambda row: row.number, "{}"),
    Column(
        "Verdict",
        0,
        "A + marks what the vote adds to a lesion that has a verdict",
        lambda row: row.verdict + " +" * row.adjoins,
        colour=lambda row: VERDICT_COLOURS[row.verdict],
    ),
    Column("Side", 44, "The patient's side; both for a saddle", lambda row: row.side),
    Column("Slices", 66, "From 0 at the feet", lambda row: row.slices, "{}-{}"),
    Column("mL", 48, "Volume", lambda row: row.volume_mm3 / 1000, "{:.2f}"),
    Column("mm", 42, "The longest diameter, in 3D", lambda row: row.diameter_mm, "{:.0f}"),
    Column("HU", 42, "The mean HU", lambda row: row.mean_hu, "{:.0f}"),
    Column("Votes", 54, "The most votes that any of its voxels has", lambda row: row.votes, "{}"),
)


class LesionsSection(Section):
    def __init__(self, desk: Desk, keys: Keys):
        super().__init__(desk)
        self.finding, self.summary, self.measured = text(bold=True), text(), text()
        self.details = lines(text(tone="faint"), 3)
        self.table = RowTable(_COLUMNS, "Select a lesion to centre every view on it")
        self.side = Picker("The lesion's side (S)", {f"Side: {s}": s for s in get_args(Side)})
        levels = {f"Level: {level or 'not set'}": level for level in (None, *get_args(Level))}
        self.level = Picker("The lesion's level (L)", levels)

        self.add_row(self.finding, keys.button("K - 1"), keys.button("K + 1"), stretch=0)
        self.column.addWidget(self.summary)
        self.column.addWidget(self.table, 1)
        self.column.addWidget(self.details)
        self.add_row(*map(keys.button, ("Previous", "Next", "Accept", "Reject", "Unsure", "Clear")))
        self.add_row(self.side, self.level)
        self.add_row(*map(keys.button, ("Brush", "Eraser", "Smaller", "Larger", "Undo", "Redo")))
        self.add_row(*map(keys.button, ("Caliper", "RV", "LV", "Remove")))
        self.column.addWidget(self.measured)
        self.table.picked.connect(desk.selection.select)
        self.side.picked.connect(desk.selection.set_side)
        self.level.picked.connect(desk.selection.set_level)
        for signal in (self.session.k_changed, desk.selection.changed, desk.tools.changed):
            signal.connect(self.update_if_shown)

    def refresh(self) -> None:
        review, lesion, tools = self.session.review, self.desk.selection.lesion, self.desk.tools
        self.setEnabled(review is not None)
        self.finding.setText(self._headline())
        self.summary.setText(review.lesions.summary() if review else "")
        self.table.show_rows(review.lesions.rows if review else [], lesion)
        self.details.setText(self._describe(lesion))
        for picker, value in (
            (self.side, lesion and lesion.side),
            (self.level, lesion and lesion.level),
        ):
            picker.setEnabled(lesion is not None)
            picker.show_value(value)
        hints = {
            "brush": f"Drag to paint, {tools.brush_mm} mm wide.",
            "eraser": f"Drag to erase, {tools.brush_mm} mm wide.",
            "distance": "Drag from one end to the other.",
            "RV": "Drag across the right ventricle, at its widest.",
            "LV": "Drag across the left ventricle, at its widest.",
        }
        self.measured.setText(hints.get(tools.tool, review.record.measurements if review else ""))

    def _headline(self) -> str:
        session, study = self.session, self.session.study
        if study is None:
            return "Open a scan to read it."
        if study.blinded:
            return "Blind: read the scan, then give a first impression below."
        if not study.voters:
            return "Searching…" if session.running.busy else "Press F5 to run the members."
        share = study.share_searched
        return study.finding() + (f", in {int(100 * share)}% of the scan" if share < 1 else "")

    def _describe(self, lesion: Candidate | None) -> str:
        if lesion is None or self.session.study is None:
            return "Press N to select a lesion." if self.table.rows else ""
        drawn = "Painted in part or whole. " if lesion.drawn else ""
        return drawn + seen_by(lesion.seen_by, self.session.study.voters)
