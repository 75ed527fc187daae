"""The reader's conclusion, note and signature, and the exports."""

from pathlib import Path

from qtpy.QtWidgets import QCheckBox, QFileDialog, QPlainTextEdit

from napari_pe.review.review import Review
from napari_pe.viewer.desk import Desk
from napari_pe.viewer.panels.keys import Keys
from napari_pe.viewer.panels.parts import Section, say, text


class ConclusionSection(Section):
    def __init__(self, desk: Desk, keys: Keys):
        super().__init__(desk)
        self.heading, self.state = text(bold=True), text(tone="faint")
        self.note = QPlainTextEdit()
        self.note.setPlaceholderText("Note (I to type, Esc to leave)")
        self.note.setToolTip("It is saved as you type, and goes into the reports as it is")
        self.note.setTabChangesFocus(True)
        self.note.setFixedHeight(58)
        self.identified = QCheckBox("Name and ID")
        self.identified.setToolTip("Put the patient's name and ID into the exported reports")
        self.sign, self._export = keys.button("Sign"), keys.button("Export…")
        self._withdraw = keys.button("Withdraw signature")
        self._shown: tuple[Review | None, str] = (None, "")

        self.column.addWidget(self.heading)
        self.add_row(*map(keys.button, ("Positive", "Negative", "Indeterminate")))
        self.column.addWidget(self.note)
        self.add_row(self.sign, self._withdraw, self._export, self.identified)
        self.column.addWidget(self.state)
        self.note.textChanged.connect(self._save_note)

    def refresh(self) -> None:
        review = self.session.review
        self.setEnabled(review is not None)
        # Text that could not be saved stays in the box.
        if (shown := (review, review.record.note if review else "")) != self._shown:
            self._shown = shown
            if self.note.toPlainText() != shown[1]:
                self.note.blockSignals(True)
                self.note.setPlainText(shown[1])
                self.note.blockSignals(False)
        signed = review.record.signed if review else None
        self.heading.setText(
            "First impression" if review and review.study.blinded else "Conclusion"
        )
        self.note.setReadOnly(signed is not None)
        self.sign.setVisible(signed is None)
        self._withdraw.setVisible(signed is not None)
        self._export.setText("Exporting…" if self.desk.exporting.busy else "Export…")
        say(self.state, _state(review) if review else "")

    def export(self) -> None:
        if self.session.review and (out := QFileDialog.getExistingDirectory(self, "Export into")):
            self.desk.export(Path(out), identified=self.identified.isChecked())

    def _save_note(self) -> None:
        if self.session.review is self._shown[0]:
            self.session.act(lambda review: review.write_note(self.note.toPlainText()))


def _state(review: Review) -> str:
    record = review.record
    first = (
        f"First impression: {record.first_impression.conclusion}. "
        if record.first_impression
        else ""
    )
    if signed := record.signed:
        vote = f"\nExports keep its vote: K = {signed.k} of {signed.voters}." * bool(signed.members)
        return f"{first}Signed by {signed.reader}, {signed.when}.{vote}"
    return f"{first}Reading as {review.reader}. Every action is saved at once."
