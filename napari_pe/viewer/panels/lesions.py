"""The lesion list, the verdicts, and the tools that correct and measure."""

from typing import get_args

from napari_pe.review.lesions import Candidate
from napari_pe.review.marks import Level, Side
from napari_pe.review.pictures import VERDICT_COLOURS
from napari_pe.review.study import Blinding
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.keys import Keys
from napari_pe.viewer.panels.parts import Picker, Section, lines, observe, seen_by, text
from napari_pe.viewer.panels.rows import Column, RowTable

_COLUMNS = (
    Column("#", 30, "Its number, which never changes", lambda row: row.number, "{}"),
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
    """The top of the Read tab."""

    def __init__(self, canvas: ViewerCanvas, keys: Keys):
        super().__init__(canvas)
        self._keys, session = keys, self.session
        self.finding, self.summary, self.measured = text(bold=True), text(), text()
        self.details = lines(text(tone="faint"), 3)
        self.table = RowTable(_COLUMNS, "Select a lesion to centre every view on it")
        self.side = Picker("The lesion's side", {f"Side: {s}": s for s in get_args(Side)})
        levels = {f"Level: {level or 'not set'}": level for level in (None, *get_args(Level))}
        self.level = Picker("The lesion's level", levels)

        self.add_row(self.finding, keys.button("k.lower"), keys.button("k.raise"), stretch=0)
        self.column.addWidget(self.summary)
        self.column.addWidget(self.table, 1)
        self.column.addWidget(self.details)
        verdicts = "previous", "next", "accept", "reject", "unsure", "clear"
        self.add_row(*(keys.button(f"lesion.{name}") for name in verdicts))
        self.add_row(self.side, self.level)
        brushes = "tool.brush", "tool.eraser", "brush.smaller", "brush.larger"
        self.add_row(*map(keys.button, (*brushes, "edit.undo", "edit.redo")))
        self.add_row(*map(keys.button, ("tool.caliper", "tool.rv", "tool.lv", "caliper.remove")))
        self.column.addWidget(self.measured)
        self.table.picked.connect(session.selection.select)
        self.side.picked.connect(session.selection.set_side)
        self.level.picked.connect(session.selection.set_level)
        signals = session.k_changed, session.selection.changed, session.tools.changed
        observe(self.update_if_shown, *signals)

    def refresh(self) -> None:
        review, lesion, tools = (
            self.session.review,
            self.session.selection.lesion,
            self.session.tools,
        )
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
        if study.blinding is Blinding.FULL:
            return "Blind: read the scan, then give a first impression below."
        if not study.voters:
            hint = f"Press {self._keys.spelt('members.run')} to run the members."
            return "Searching…" if session.inference.task.busy else hint
        share = study.share_searched
        return study.finding() + (f", in {int(100 * share)}% of the scan" if share < 1 else "")

    def _describe(self, lesion: Candidate | None) -> str:
        if lesion is None or self.session.study is None:
            hint = f"Press {self._keys.spelt('lesion.next')} to select a lesion."
            return hint if self.table.model().rowCount() else ""
        drawn = "Painted in part or whole. " if lesion.drawn else ""
        return drawn + seen_by(lesion.seen_by, self.session.study.voters)
