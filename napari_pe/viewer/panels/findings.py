"""The study's findings, and the tabular ensemble's score of them."""

from pathlib import Path

from qtpy.QtWidgets import QCheckBox, QFileDialog

from napari_pe.base.files import TABLE_SUFFIXES
from napari_pe.pipeline.findings import Explanation, share_of_slices
from napari_pe.review.study import Blinding
from napari_pe.tabular.card import TabularCard, leak_notice
from napari_pe.tabular.learners import LEARNERS
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.form import Form, digits_for, percent
from napari_pe.viewer.panels.model_menu import model_menu
from napari_pe.viewer.panels.parts import Section, button, lines, say, text
from napari_pe.viewer.signals import observe


class FindingsSection(Section):
    """The Findings tab. The answer keeps its height, so that the form under it stays still."""

    def __init__(self, canvas: ViewerCanvas):
        super().__init__(canvas)
        session = canvas.session
        self.findings = findings = session.findings
        self.model, self.source = text(tone="faint"), text(tone="faint")
        self.error, self.leaks = text(tone="error"), text(tone="caution")
        self.score, self.seen, self.mask_share = text(bold=True), text(), text(bold=True)
        self.learners = text(tone="faint")
        for small in (self.learners, self.source, self.leaks, self.model):
            small.setStyleSheet("font-size: 11px;")
        self.column.setSpacing(2)
        self.confirmed = QCheckBox("I have checked these findings on the scan")
        self.confirmed.setToolTip("Then the mask's own share of slices is shown, to compare")
        self.confirmed.clicked.connect(findings.confirm)
        self.form = Form((), "")

        chooser = model_menu(self, lambda: findings.model.card.text(), findings.load_model)
        self.column.addWidget(self.score)
        self.column.addWidget(lines(self.seen, 1))
        self.clear_button = button("Clear", "Empty the form", findings.clear)
        tip = "Fill the form from the row with this study's UID or name, in a CSV or xlsx file"
        self.table_button = button("Fill from a table…", tip, self._ask_table)
        self.column.addWidget(self.form)
        self.column.addWidget(self.learners)
        for widget in (self.error, self.confirmed, self.mask_share, self.source, self.leaks):
            self.column.addWidget(widget)
        self.add_row(self.table_button, self.clear_button, chooser)
        self.column.addWidget(self.model)
        observe(self.update_if_shown, findings.changed)
        observe(self._forget_typing, findings.replaced)
        observe(self._show_mask_share, session.k_changed)

    def refresh(self) -> None:
        findings, card = self.findings, self.findings.model.card
        if self.form.schema is not card.fields:
            self.form = self.replace(self.form, Form(card.fields, _total_name(card)))
            self.form.edited.connect(findings.edit)
        self.model.setText(
            f"{card.name}, trained on {card.studies:,} studies, gives the {card.meaning}."
        )
        blinded = self.session.blinding is Blinding.FULL
        self.setEnabled(not blinded)
        origins = zip(findings.measured, findings.proposed, strict=True)
        marks = ["†" if measured else "*" * proposed for measured, proposed in origins]
        self.form.show_form(findings.form, findings.explanation, marks)
        for widget in (*(one.native for one in self.form.inputs), self.clear_button):
            widget.setEnabled(self.editable or not self.session.review)
        self.table_button.setText("Close the table" if findings.table else "Fill from a table…")
        self._show_score(findings.explanation)
        if findings.unit_fault:
            self.score.setText("No estimate")
        if blinded:
            self.score.setText("Hidden until you give a first impression")
        self.confirmed.setVisible(card.is_slice_share)
        self.confirmed.setEnabled(bool(findings.explanation and self.session.study))
        self.confirmed.setChecked(findings.confirmed)
        unread = (f" Not a clear number, so taken as missing: {n}." for n in self.form.unreadable())
        far = findings.unit_fault and f" {findings.unit_fault}."
        problem = self.session.explain(findings.problem) if findings.problem else ""
        say(self.error, "".join((problem, *unread, far)).strip())
        source = "Looking this study up…" if findings.filling.busy else findings.source
        remarks = [source, "† " * any(findings.measured) + findings.measuring_remark]
        if findings.proposed != findings.measured:
            remarks.append("* Proposed by your review, and not checked yet.")
        say(self.source, "\n".join(filter(None, remarks)))
        say(self.leaks, leak_notice(card.fields, card.kept_leaks))
        self._show_mask_share()

    def _forget_typing(self) -> None:
        self.form.forget_typing()

    def _show_score(self, explanation: Explanation | None) -> None:
        card, seen = self.findings.model.card, ""
        if explanation is None:
            busy = self.findings.scoring.busy or self.findings.measuring.behind
            headline, shares = (
                "Estimating…" if busy else "Fill in a field to get an estimate",
                ["-"] * len(LEARNERS),
            )
        else:
            scores = (explanation.score, *explanation.learners)
            own, *shares = (f"{percent(s, digits=digits_for(explanation))}%" for s in scores)
            headline = (
                _expectation(explanation.score) if card.is_slice_share else f"Estimated: {own}"
            )
            if explanation.seen:
                seen = "Of {:,} such studies, 9 in 10 had it on {} to {}%.".format(
                    *explanation.seen
                )
            elif card.is_slice_share:
                seen = "Training had too few such studies to give a range."
        self.score.setText(headline)
        self.learners.setText(", ".join(map(" ".join, zip(LEARNERS, shares, strict=True))))
        self.seen.setText(seen)
        self.seen.setVisible(card.is_slice_share)

    def _show_mask_share(self) -> None:
        review, line = self.session.review, ""
        if review and self.findings.confirmed and self.isVisible():
            if (share := share_of_slices(review)) is None:
                line = "Run the members to compare this with the lesions."
            else:
                line = f"The lesions that you have not rejected are on {share:.0%} of slices."
        say(self.mask_share, line)

    def _ask_table(self) -> None:
        if self.findings.table:
            self.findings.open_table(None)
            return
        kinds = f"Tables ({' '.join('*' + suffix for suffix in TABLE_SUFFIXES)});;All files (*)"
        if path := QFileDialog.getOpenFileName(self, "Open a table of findings", "", kinds)[0]:
            self.findings.open_table(Path(path))


def _expectation(share: float) -> str:
    about = f"about {share:.0%}" if share >= 0.01 else "under 1%"
    return f"Expect clot on {about} of slices"


def _total_name(card: TabularCard) -> str:
    return "Slices expected to show clot" if card.is_slice_share else "Estimate"
