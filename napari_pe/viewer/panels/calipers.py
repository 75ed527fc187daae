"""The list of calipers."""

from napari_pe.review.record import Caliper
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.dialogs import CaliperDialog
from napari_pe.viewer.panels.parts import Section, say, text
from napari_pe.viewer.panels.rows import Column, RowTable

_MOST_ROWS = 4


class CalipersSection(Section):
    """The foot of the Read tab. It takes no room while there are none."""

    def __init__(self, canvas: ViewerCanvas):
        super().__init__(canvas)
        self._calipers = self.session.calipers
        self.ratio = text(bold=True)
        columns = (
            Column("Caliper", 0, "Its name", self._name),
            Column("mm", 62, "Its length", lambda row: row.mm, "{:.1f} mm"),
            Column("Name", 58, "Name it, or keep a proposed one", self._verb, click=self._rename),
            Column("Delete", 52, "Delete it", self._delete_verb, click=self._delete),
        )
        self.table = RowTable(columns, "Click a caliper to go there. Drag its ends in the view")
        self.table.horizontalHeader().hide()
        self.column.addWidget(self.table)
        self.column.addWidget(self.ratio)
        self.table.picked.connect(self._calipers.go_to)

    def refresh(self) -> None:
        review, rows = self.session.review, self._calipers.listed
        ratio = review.record.rv_lv_ratio if review else None
        say(self.ratio, f"RV/LV {ratio:.2f}" if ratio else "")
        self.table.show_rows(rows, None)
        self.table.fit_rows(_MOST_ROWS)

    def _name(self, row: Caliper) -> str:
        return (row.name or "Distance") + " (proposed)" * (row is self._calipers.proposed)

    def _verb(self, row: Caliper) -> str:
        return "Keep" if row is self._calipers.proposed else "Name…"

    def _delete_verb(self, row: Caliper) -> str:
        return "" if row is self._calipers.proposed else "Delete"

    def _rename(self, row: Caliper) -> None:
        if row is self._calipers.proposed:
            self._calipers.keep_proposed()
        else:
            CaliperDialog(self, self.session, row).open()

    def _delete(self, row: Caliper) -> None:
        if row is not self._calipers.proposed:
            self.session.act(lambda review: review.remove_caliper(row))
