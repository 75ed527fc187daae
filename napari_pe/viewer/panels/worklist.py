"""The studies of a folder, with how far the reader is with each."""

from napari_pe.session.worklist import Entry
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.keys import Keys
from napari_pe.viewer.panels.parts import Section, say, text
from napari_pe.viewer.panels.rows import Column, RowTable
from napari_pe.viewer.signals import observe

_NAMED = 3
_TWO_LINES = 40
"""The longest name, in characters, that two lines of its column hold."""


class WorklistSection(Section):
    """The Worklist tab."""

    def __init__(self, canvas: ViewerCanvas, keys: Keys):
        super().__init__(canvas)
        self.worklist = worklist = self.session.worklist
        self.heading, self.passed_over = text(bold=True), text(tone="caution")
        columns = (
            Column("#", 30, "Its place in the folder", lambda entry: entry.number, "{}"),
            Column("Study", 0, "Its folder or file", self._name),
            Column("Status", 134, "How far you are with it", self._status),
            Column(
                "Listed",
                46,
                "The lesions listed when you signed. Until then, the candidates at the default K",
                worklist.candidates,
                "{}",
            ),
        )
        self.table = RowTable(columns, "Select a study to open it")
        self.column.addWidget(self.heading)
        self.column.addWidget(self.passed_over)
        self.column.addWidget(self.table, 1)
        self.series = keys.button("pacs.series")
        self.add_row(keys.button("worklist.previous"), keys.button("worklist.next"), self.series)
        self.table.picked.connect(worklist.open)
        observe(self.update_if_shown, worklist.changed)

    def refresh(self) -> None:
        entries = self.worklist.entries
        signed = sum(entry.state.signed for entry in entries)
        hint = "Open a folder that holds several studies, and they are listed here."
        count = f"{signed} of {len(entries)} signed by {self.session.reader}"
        self.heading.setText(count if entries else hint)
        say(self.passed_over, self._passed_over())
        self.series.setVisible(self.session.pacs.current is not None)
        longest = max((len(self._name(entry)) for entry in entries), default=0)
        self.table.wrap_rows(2 if longest <= _TWO_LINES else 4)
        self.table.show_rows(entries, self.worklist.current)

    def _passed_over(self) -> str:
        skipped = self.worklist.passed_over
        named = [] if self.session.anonymous else [str(what) for what in skipped[:_NAMED]]
        if rest := len(skipped) - len(named):
            named.append(f"Passed over: {rest} {'more' if named else 'whose names are hidden'}.")
        if self.session.pacs.has_more:
            named.append("The server has more matches than these. Narrow the search.")
        return "\n".join(named)

    def _name(self, entry: Entry) -> str:
        return f"Study {entry.number}" if self.session.anonymous else entry.name

    def _status(self, entry: Entry) -> str:
        if fetching := self.session.pacs.status(entry.files):
            return fetching
        if problem := entry.state.problem:
            return f"Needs attention: {self.session.explain(problem)}"
        preparing = entry is self.worklist.ahead and self.worklist.preparing.busy
        sent = self.session.sending.state(entry.state.identity)
        return "Preparing…" if preparing else ", ".join(filter(None, (entry.state.status, sent)))
