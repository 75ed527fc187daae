"""The reader's conclusion, note and signature, and the exports."""

from pathlib import Path
from typing import get_args

from qtpy.QtWidgets import QCheckBox, QFileDialog, QPlainTextEdit
from superqt.utils import signals_blocked

from napari_pe.review.record import Conclusion
from napari_pe.review.review import Review
from napari_pe.review.study import Blinding
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.keys import Keys
from napari_pe.viewer.panels.parts import Section, observe, say, text


class ConclusionSection(Section):
    """The foot of the Read tab."""

    def __init__(self, canvas: ViewerCanvas, keys: Keys):
        super().__init__(canvas)
        self._keys = keys
        self.heading, self.state = text(bold=True), text(tone="faint")
        self.note = QPlainTextEdit()
        self.note.setToolTip("It is saved as you type, and goes into the reports as it is")
        self.note.setTabChangesFocus(True)
        self.note.setFixedHeight(58)
        self.identified = QCheckBox("Name and ID")
        self.identified.setToolTip(
            "Name the patient in the reports and the DICOM files, as a PACS needs"
        )
        self.sign, self._export = keys.button("review.sign"), keys.button("review.export")
        self._withdraw = keys.button("review.withdraw")
        self._shown: tuple[Review | None, str] = (None, "")

        self.column.addWidget(self.heading)
        self.add_row(*(keys.button(f"conclude.{said}") for said in get_args(Conclusion)))
        self.column.addWidget(self.note)
        self.add_row(self.sign, self._withdraw, self._export, self.identified)
        self.column.addWidget(self.state)
        self.note.textChanged.connect(self._save_note)
        observe(self.update_if_shown, self.session.k_changed)

    def refresh(self) -> None:
        session, review, spelt = self.session, self.session.review, self._keys.spelt
        self.setEnabled(review is not None)
        # Text that could not be saved stays in the box.
        if (shown := (review, review.record.note if review else "")) != self._shown:
            self._shown = shown
            if self.note.toPlainText() != shown[1]:
                with signals_blocked(self.note):
                    self.note.setPlainText(shown[1])
        signed = review.record.signed if review else None
        blinded = session.blinding is Blinding.FULL
        self.heading.setText("First impression" if blinded else "Conclusion")
        self.note.setReadOnly(signed is not None)
        self.note.setPlaceholderText(
            f"Note ({spelt('note.type')} to type, {spelt('note.leave')} to leave)"
        )
        self.sign.setVisible(signed is None)
        self._withdraw.setVisible(signed is not None)
        self._export.setText("Writing…" if session.outputs.task.busy else "Export…")
        say(self.state, _state(review) if review else "")

    def export(self) -> None:
        """Ask for a folder, and export the review into it."""
        if self.session.check_input() and (
            out := QFileDialog.getExistingDirectory(self, "Export into")
        ):
            self.session.outputs.export_review(Path(out), identified=self.identified.isChecked())

    def _save_note(self) -> None:
        session, (review, saved) = self.session, self._shown
        if session.review is review and session.check_input():
            session.act(lambda review: review.write_note(self.note.toPlainText()))
        else:  # It was typed while another study was on the screen, or on its way.
            with signals_blocked(self.note):
                self.note.setPlainText(saved)


def _state(review: Review) -> str:
    record, impression = review.record, review.record.first_impression
    first = f"First impression: {impression.conclusion}. " if impression else ""
    if (signed := record.signed) is None:
        return f"{first}Every action is saved at once."
    state = f"{first}Signed by {signed.reader}, {signed.when}."
    if not review.shows_signed_vote and review.study.voters:
        vote = f"K = {signed.k} of {signed.voters}" if signed.members else "no vote"
        state += f"\nYou are looking at another vote. Exports keep the signed one: {vote}."
    return state
