"""The studies of a folder, with how far each is read."""

from napari_pe.viewer.desk import Desk
from napari_pe.viewer.panels.keys import Keys
from napari_pe.viewer.panels.parts import Section, text
from napari_pe.viewer.panels.rows import Column, RowTable
from napari_pe.viewer.worklist import Entry


class WorklistSection(Section):
    def __init__(self, desk: Desk, keys: Keys):
        super().__init__(desk)
        self.worklist = desk.worklist
        self.heading = text(bold=True)
        columns = (
            Column("#", 40, "Its place in the folder", lambda entry: entry.number, "{}"),
            Column("Study", 0, "Its folder or file", self._name),
            Column("Status", 160, "How far it is read", self._status),
            Column("Candidates", 92, "At K*, once the members have run", self._candidates, "{}"),
        )
        self.table = RowTable(columns, "Select a study to open it")
        self.column.addWidget(self.heading)
        self.column.addWidget(self.table, 1)
        self.add_row(keys.button("Previous study"), keys.button("Next study"))
        self.table.picked.connect(self.worklist.open)
        self.worklist.changed.connect(self.update_if_shown)

    def refresh(self) -> None:
        entries = self.worklist.entries
        signed = sum(entry.status.startswith("Signed") for entry in entries)
        hint = "Open a folder that holds several studies, and they are listed here."
        self.heading.setText(f"{signed} of {len(entries)} signed" if entries else hint)
        self.table.show_rows(entries, self.worklist.current)

    def _name(self, entry: Entry) -> str:
        return f"Study {entry.number}" if self.session.anonymous else entry.name

    def _status(self, entry: Entry) -> str:
        if entry.problem:
            return "Needs attention" + ("" if self.session.anonymous else f": {entry.problem}")
        preparing = entry is self.worklist.ahead and self.worklist.preparing.busy
        return "Preparing…" if preparing else entry.status

    def _candidates(self, entry: Entry) -> int | None:
        return None if self.session.blind and not entry.has_first_impression else entry.candidates
