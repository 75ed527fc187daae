"""The list of missed and false lesions, with the strip and the members' own masks."""

from pathlib import Path

from qtpy.QtWidgets import QCheckBox, QFileDialog, QLabel

from napari_pe.evaluation.failures import CohortFailure
from napari_pe.review.study import Blinding
from napari_pe.viewer import colours
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.keys import Keys
from napari_pe.viewer.panels.member_grid import MemberGrid
from napari_pe.viewer.panels.parts import Picker, Section, button, lines, plain_tip, seen_by, text
from napari_pe.viewer.panels.rows import Column, RowTable
from napari_pe.viewer.panels.strip import Strip
from napari_pe.viewer.signals import observe

_KINDS = {"Missed and false": None, "Missed": "missed", "False": "false"}
_SIZES = {
    "Any size": None,
    "Small: under 26 px": "small",
    "Medium: 26 to 262 px": "medium",
    "Large: over 262 px": "large",
}


class HuntSection(Section):
    """The Hunt tab."""

    def __init__(self, canvas: ViewerCanvas, keys: Keys):
        super().__init__(canvas)
        self._keys, self.hunt = keys, (hunt := self.session.hunt)
        self.heading, self.details = text(bold=True), lines(text(), 2)
        self.overlay = QCheckBox("Overlay:")
        self.overlay.setToolTip("Colour the scan by hit, missed and false voxels on this tab")
        self.overlay.setChecked(True)
        self.kind = Picker("Which failures to list and step through", _KINDS)
        self.stratum = Picker(
            "The paper's strata, by the largest axial section, for 512 x 512 slices", _SIZES
        )
        self.strip, self.grid = Strip(self.session), MemberGrid(self.session)
        columns = (
            Column(
                "Study",
                0,
                "The study",
                lambda row: "hidden" if self.session.anonymous else row.study,
            ),
            Column(
                "Kind",
                68,
                "Missed or false",
                lambda row: row.failure.kind,
                colour=lambda row: colours.ERRORS[row.failure.kind],
            ),
            Column("mm³", 46, "Volume", lambda row: row.failure.volume_mm3, "{:.0f}"),
            Column("Size", 56, "The paper's stratum", lambda row: row.failure.stratum),
            Column("Im", 34, "The image of its largest section", self._image, "{}"),
            Column(
                "Seen", 40, "How many members saw it", lambda row: len(row.failure.seen_by), "{}"
            ),
            Column(
                "To K", 38, "The highest K that has it", lambda row: row.failure.highest_k, "{}"
            ),
        )
        self.table = RowTable(columns, "Select a lesion to go there")
        self.scope = button(
            "List this study alone", "Close the cohort's results", lambda: hunt.open_cohort(None)
        )
        self.export_button = button("Export CSV…", "Save this list", self._export)

        self.column.addWidget(self.heading)
        legend = "&nbsp;&nbsp;".join(
            f'<font color="{c}">■</font> {k}' for k, c in colours.ERRORS.items()
        )
        self.add_row(self.overlay, QLabel(legend), self.export_button, stretch=1)
        self.column.addWidget(self.strip)
        self.add_row(self.kind, self.stratum)
        self.column.addWidget(self.table, 1)
        self.column.addWidget(self.details)
        self.add_row(
            *(
                keys.button(f"hunt.{n}")
                for n in ("previous", "next", "previous-slice", "next-slice")
            )
        )
        self.column.addWidget(self.grid)
        self.column.addWidget(self.scope)
        self.table.picked.connect(hunt.choose)
        self.kind.picked.connect(self._filter)
        self.stratum.picked.connect(self._filter)
        observe(self.update_if_shown, self.session.k_changed, hunt.changed)

    def refresh(self) -> None:
        hunt, rows, every = self.hunt, self.hunt.rows, self.hunt.unfiltered
        self.kind.show_value(hunt.kind)
        self.stratum.show_value(hunt.stratum)
        self.table.show_rows(rows, chosen := hunt.chosen_among(rows))
        self.heading.setText(self._headline(every))
        first = f"Press {self._keys.spelt('hunt.next')} for the first."
        hint = first if rows else "None passes the filters." * bool(every)
        self.details.setText(self._describe(chosen) if chosen else hint)
        self.details.setToolTip(plain_tip(self.details.text()))
        self.scope.setVisible(hunt.cohort is not None)
        self.export_button.setEnabled(bool(rows))
        self.strip.update()
        self.grid.refresh()

    def _headline(self, rows: list[CohortFailure]) -> str:
        study, missed = self.session.study, sum(row.failure.kind == "missed" for row in rows)
        counts = f"{missed} missed, {len(rows) - missed} false"
        hides_cohort = self.session.blind and self.hunt.cohort is not None
        if hides_cohort or self.session.blinding is not Blinding.NONE:
            return "Hidden in blind mode."
        if self.hunt.cohort is not None:
            shown = f". In view: K = {study.k}" if study and study.voters else ""
            return f"Cohort: {counts}{shown}"
        if study is None or study.truth is None:
            return "Open a scan with its truth, or a cohort's results."
        if not study.voters:
            return f"Press {self._keys.spelt('members.run')} to run the members."
        partial = ", so far" if study.share_searched < 1 else ""
        return f"{counts} at K = {study.k} of {len(study.voters)}{partial}"

    def _describe(self, row: CohortFailure) -> str:
        failure, study = row.failure, self.session.study
        if failure.kind == "false":
            reach = f"It stays up to K = {failure.highest_k}."
        else:
            reach = (
                f"K = {failure.highest_k} would catch it."
                if failure.highest_k
                else "No K would catch it."
            )
        return f"{reach} {seen_by(failure.seen_by, study.voters if study else ())}"

    def _filter(self) -> None:
        self.hunt.filter(self.kind.value, self.stratum.value)

    def _image(self, row: CohortFailure) -> int | None:
        """Only a scan that is open has its numbers."""
        study = self.session.study
        shown = study and self.hunt.is_of_open_study(row)
        return study.scan.image_number(row.failure.centre[0]) if study and shown else None

    def _export(self) -> None:
        if path := QFileDialog.getSaveFileName(
            self, "Save the list", "failures.csv", "CSV (*.csv)"
        )[0]:
            self.hunt.export(Path(path))
