"""The list of missed and false lesions, with the strip and the members' own masks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from magicgui.widgets import LineEdit
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QCompleter, QFileDialog, QLabel, QStyledItemDelegate

from napari_pe.evaluation.failures import CohortFailure
from napari_pe.review.failures import Failure
from napari_pe.review.study import Blinding
from napari_pe.session.hunt import Filters
from napari_pe.storage.tags import SEPARATOR, why_not_tags
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.canvas.overlays import error_colours
from napari_pe.viewer.panels.dialogs import FormDialog
from napari_pe.viewer.panels.keys import Keys
from napari_pe.viewer.panels.member_grid import MemberGrid
from napari_pe.viewer.panels.parts import Picker, Section, button, plain_tip, say, seen_by, text
from napari_pe.viewer.panels.rows import Column, RowTable
from napari_pe.viewer.panels.strip import Strip
from napari_pe.viewer.signals import observe

_KINDS = {
    "Missed and false": (None, None),
    "Missed": ("missed", None),
    "False": ("false", None),
    "Missed whole": ("missed", False),
    "Missed parts": ("missed", True),
    "False whole": ("false", False),
    "False parts": ("false", True),
}
_SIZES = {"Any size": None, "Small": "small", "Medium": "medium", "Large": "large"}
_LEVELS = {"segmental": "segm.", "subsegmental": "subseg."}


class _TagPicker(Picker):
    """Its values are users' own texts, so one may read like another's label."""

    def __init__(self) -> None:
        super().__init__("List only the failures with one tag", {})
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)

    def offer(self, tags: list[str]) -> None:
        """List these tags, after the choices of any and of none."""
        if self._values != [None, "", *tags]:
            self._values = [None, "", *tags]
            self.clear()
            self.addItems(["Any tag", "No tag", *tags])


class _NameCell(QStyledItemDelegate):
    """Shortens a name in its middle, as a cohort's names mostly differ at their ends."""

    def initStyleOption(self, option: Any, index: Any) -> None:
        super().initStyleOption(option, index)
        option.textElideMode = Qt.TextElideMode.ElideMiddle


class HuntSection(Section):
    """The Hunt tab."""

    def __init__(self, canvas: ViewerCanvas, keys: Keys):
        super().__init__(canvas)
        self._keys, self.hunt = keys, (hunt := self.session.hunt)
        self.heading, self.details, self.legend = text(bold=True), text(), QLabel()
        self._low = False
        self.details.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.overlay = QCheckBox("Overlay:")
        self.overlay.setToolTip("Colour the scan by hit, missed and false voxels on this tab")
        self.overlay.setChecked(True)
        self.kind = Picker("Which failures to list and step through", _KINDS)
        self.stratum = Picker(
            "The paper's strata, by the largest axial section. Of 512 x 512 pixels, "
            "small is under 26 and large over 262",
            _SIZES,
        )
        self.tag = _TagPicker()
        self.strip, self.grid = Strip(self.session), MemberGrid(self.session)
        self._columns = self._make_columns()
        self.table = RowTable(list(self._columns), "Select a lesion to go there")
        self.table.setItemDelegateForColumn(0, _NameCell(self.table))
        self.scope = button(
            "Close", "Close the cohort, and list this study alone", lambda: hunt.open_cohort(None)
        )
        self.export_button = button("CSV…", "Save this list as a table", self._export)
        figure = button(
            "Figure…", "Draw the chosen failure for a paper", lambda: keys.run("figure.save")
        )
        self.tag_button = keys.button("hunt.tag")

        self.add_row(self.heading, self.scope, stretch=0)
        self.add_row(self.overlay, self.legend, self.export_button, figure, stretch=1)
        self.column.addWidget(self.strip)
        self.add_row(self.kind, self.stratum, self.tag, stretch=2)
        self.column.addWidget(self.table, 1)
        self.column.addWidget(self.details)
        steps = "previous", "next", "previous-slice", "next-slice"
        self.add_row(*(keys.button(f"hunt.{name}") for name in steps), self.tag_button)
        self.column.addWidget(self.grid)
        self.table.picked.connect(hunt.choose)
        for picker in (self.kind, self.stratum, self.tag):
            picker.picked.connect(self._filter)
        observe(self.update_if_shown, self.session.k_changed, hunt.changed)

    def refresh(self) -> None:
        hunt, every, filters = self.hunt, self.hunt.unfiltered, self.hunt.filters
        rows, tags = list(filter(filters.passes, every)), hunt.tags
        self.kind.show_value((filters.kind, filters.part))
        self.stratum.show_value(filters.stratum)
        self.tag.offer([*tags, filters.tag] if filters.tag and filters.tag not in tags else tags)
        self.tag.show_value(filters.tag)
        for i, of_cohort in enumerate(self._columns.values()):
            self.table.setColumnHidden(i, of_cohort not in (None, hunt.cohort is not None))
        self.table.show_rows(rows, chosen := hunt.chosen_among(rows))
        self.heading.setText(self._headline(every))
        spelt = self._keys.spelt
        first = f"Press {spelt('hunt.next')} for the first, and {spelt('hunt.tag')} to tag it."
        hint = first if rows else "None passes the filters." * bool(every)
        self.details.setText(self._describe(chosen) if chosen else hint)
        self.details.setToolTip(plain_tip(self.details.text()))
        kinds = error_colours(self.session).items()
        self.legend.setText(
            "&nbsp;&nbsp;".join(f'<font color="{c}">■</font> {k}' for k, c in kinds)
        )
        self.scope.setVisible(hunt.cohort is not None)
        self.export_button.setEnabled(bool(rows) and not hunt.outdated)
        self.tag_button.setEnabled(chosen is not None)
        self._share_room()
        self.strip.update()
        self.grid.refresh()

    def set_low(self, low: bool) -> None:
        """In a low window, give the list some of the pictures' room."""
        self.strip.setFixedHeight(30 if low else 48)
        self.grid.set_tile_height(44 if low else 64)
        self._low = low
        self._share_room()

    def _share_room(self) -> None:
        """In a low window, the controls that fold out under K take the pictures' room."""
        on_copy = self.session.planting.on_copy
        for pictures in (self.strip, self.grid):
            pictures.setHidden(self._low and (self.session.threshold.controls_open or on_copy))
        # A cohort's failures are not those of the copy.
        self.details.setHidden(self._low and on_copy and self.hunt.cohort is not None)

    def ask_tag(self) -> None:
        """Ask for the chosen failure's tag."""
        if (row := self.hunt.chosen_among(self.hunt.rows)) is None:
            self.session.refuse(f"Choose a failure first, with {self._keys.spelt('hunt.next')}.")
        else:
            self.session.attempt(lambda: self._tag_dialog(row).open())

    def _tag_dialog(self, row: CohortFailure) -> FormDialog:
        failure, tag = row.failure, self.hunt.tagger(row)
        field = LineEdit(value=SEPARATOR.join(row.tags), tooltip="Leave it empty for no tag")
        field.native.setCompleter(QCompleter(self.hunt.tags, field.native))
        field.native.setPlaceholderText("motion; lymph node")
        field.native.selectAll()
        what = f"{failure.kind} {'part' if failure.part else 'lesion'}"
        prompt = f"Tag this {what} of {failure.volume_mm3:.0f} mm³. Put ; between several tags."
        dialog = FormDialog(self, "Tag", prompt, [field], "Tag", lambda: tag(field.value))
        caution = "Tags go into exported tables as you type them, so name no patient."
        dialog.column.insertWidget(2, text(caution, tone="faint"))
        dialog.column.insertWidget(2, refusal := text(tone="error"))

        def check() -> None:
            say(refusal, reason := why_not_tags(field.value))
            dialog.accept_button.setEnabled(not reason)

        field.native.textChanged.connect(check)
        check()
        return dialog

    def _make_columns(self) -> Mapping[Column, bool | None]:
        """Return the columns: True for a cohort's list alone, and False for one study's."""

        def column(title: str, width: int, tip: str, name: str, form: str) -> Column:
            return Column(title, width, tip, lambda row: getattr(row.failure, name), form)

        def study(row: CohortFailure) -> str:
            return "hidden" if self.session.anonymous else row.study

        def level(row: CohortFailure) -> Any:
            return _LEVELS.get(place := row.failure.place or "-", place)

        kind = Column(
            *("Kind", 96, "A missed or false lesion, or a part of one"),
            lambda row: row.failure.kind + " part" * row.failure.part,
            colour=lambda row: error_colours(self.session)[row.failure.kind],
        )
        covered = "The share of the whole lesion that the other mask covers"
        return {
            Column("Study", 0, "The study", study): True,
            kind: None,
            column("mm³", 40, "Volume", "volume_mm3", "{:.0f}"): None,
            column("Cov.", 38, covered, "covered", "{:.0%}"): None,
            Column("Level", 56, "The most proximal artery that it reaches", level): None,
            Column("Im", 34, "The image of its centre", lambda row: row.image, "{}"): False,
            column("To K", 34, "The highest K that has it", "highest_k", "{}"): False,
            Column("Tag", 0, "Your own tags", lambda row: SEPARATOR.join(row.tags)): None,
        }

    def _headline(self, rows: list[CohortFailure]) -> str:
        hunt, study = self.hunt, self.session.study
        missed = sum(row.failure.kind == "missed" for row in rows)
        counts = f"{missed} missed, {len(rows) - missed} false"
        hides_cohort = self.session.blind and hunt.cohort is not None
        if hides_cohort or self.session.blinding is not Blinding.NONE:
            return "Hidden in blind mode."
        if hunt.cohort is not None:
            if hunt.outdated:
                return f"Cohort: updating, {len(hunt.outdated)} of {len(hunt.cohort)} to go"
            ks = {hunt.setting.k or result.k for result in hunt.cohort.values()}
            at = f"K = {ks.pop()}" if len(ks) == 1 else "their own K"
            scans = f"{len(hunt.cohort)} scan{'s' * (len(hunt.cohort) != 1)}"
            return f"{scans}: {counts} at {at}"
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
        elif failure.highest_k:
            reach = f"K = {failure.highest_k} would catch it."
        elif failure.seen_by:  # K = 1 would have it, but for the rule on specks.
            reach = "Piece too small for the fused mask."
        else:
            reach = "No K would catch it."
        voters = study.voters if study and self.hunt.is_of_open_study(row) else ()
        tags = f"Tag: {SEPARATOR.join(row.tags)}" * bool(row.tags)
        why = f"{reach} {seen_by(failure.seen_by, voters)}"
        if note := failure.screen_note:
            why = f"{note.capitalize()}. {why if failure.seen_by else ''}".rstrip()
        said = _measures(failure), why, tags
        return "\n".join(filter(None, said))

    def _filter(self) -> None:
        kind, part = self.kind.value
        self.hunt.filter(Filters(kind, part, self.stratum.value, self.tag.value))

    def _export(self) -> None:
        if path := QFileDialog.getSaveFileName(
            self, "Save the list", "failures.csv", "CSV (*.csv)"
        )[0]:
            self.hunt.export(Path(path))


def _measures(failure: Failure) -> str:
    """Word what is known, as in "Artery 5 mm · 60 HU, lumen 380 · Probability 0.31"."""
    known = []
    if failure.artery_mm is not None:
        known.append(f"Artery {failure.artery_mm:.0f} mm")
    if failure.hu is not None:
        lumen = "" if failure.lumen_hu is None else f", lumen {failure.lumen_hu:.0f}"
        known.append(f"{failure.hu:.0f} HU{lumen}")
    if failure.probability is not None:
        known.append(f"Top probability {failure.probability:.2f}")
    return " · ".join(known)
