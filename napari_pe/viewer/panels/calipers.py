"""The list of calipers."""

from napari_pe.review.record import Caliper
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.dialogs import CaliperDialog
from napari_pe.viewer.panels.parts import Section
from napari_pe.viewer.panels.rows import Column, RowTable

_MOST_ROWS = 5


class CalipersSection(Section):
    """The foot of the Read tab."""

    def __init__(self, canvas: ViewerCanvas):
        super().__init__(canvas)
        self._calipers = self.session.calipers
        columns = (
            Column("Caliper", 0, "Its name", self._name),
            Column("mm", 62, "Its length", lambda row: row.mm, "{:.1f} mm"),
            Column("Name", 58, "Name it, or keep a proposed one", self._verb, click=self._rename),
            Column("Delete", 52, "Delete it", self._delete_verb, click=self._delete),
        )
        self.table = RowTable(columns, "Click a caliper to go there. Drag its ends in the view")
        self.table.horizontalHeader().hide()
        self.column.addWidget(self.table)
        self.table.picked.connect(self._calipers.go_to)

    def title(self) -> str:
        """Return its heading, with the RV/LV ratio, or nothing while there is no caliper."""
        if not (review := self.session.review) or not self._calipers.listed:
            return ""
        count, ratio = len(review.record.calipers), review.record.rv_lv_ratio
        parts = [f"{count} measured"] * bool(count) + ["1 proposed"] * bool(self._calipers.proposed)
        return f"Calipers: {', '.join(parts)}" + (f"  ·  RV/LV {ratio:.2f}" if ratio else "")

    def refresh(self) -> None:
        self.table.show_rows(self._calipers.listed, None)
        self.table.show_links(self.editable)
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
