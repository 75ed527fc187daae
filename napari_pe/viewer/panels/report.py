"""The reader's part of the report: the impression, the note and the key images; and its way out."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtCore import QSize
from qtpy.QtWidgets import QApplication, QCheckBox, QFileDialog, QPlainTextEdit
from superqt.utils import signals_blocked

from napari_pe.review.pictures import PLANES
from napari_pe.review.record import KeyImage
from napari_pe.review.review import Review
from napari_pe.session.session import Session
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.dialogs import CaptionDialog, ExportDialog
from napari_pe.viewer.panels.keys import Keys
from napari_pe.viewer.panels.parts import Section, button, restyle, say, text
from napari_pe.viewer.panels.rows import Column, RowTable
from napari_pe.viewer.signals import observe

_MOST_ROWS = 3


class ReviewText(QPlainTextEdit):
    """One of the review's texts, which is saved at each key. What cannot be saved stays here."""

    def __init__(
        self,
        session: Session,
        tip: str,
        read: Callable[[Review], str],
        write: Callable[[Review, str], None],
    ):
        super().__init__()
        self._session, self._read, self._write = session, read, write
        self._shown: tuple[Review | None, str] = (None, "")
        self._saving = False
        self.setToolTip(tip)
        self.setTabChangesFocus(True)
        self.setMinimumHeight(44)
        self.textChanged.connect(self._save)

    def refresh(self) -> None:
        """Show the review's text if that has changed. A box that is being emptied stays empty."""
        review = self._session.review
        if (locked := review is None or review.record.signed is not None) != self.isReadOnly():
            self.setReadOnly(locked)
            restyle(self)
        if (shown := (review, self._read(review) if review else "")) != self._shown:
            self._shown, typed = shown, self.toPlainText()
            if typed != shown[1] and not (self._saving and typed.strip() in ("", shown[1])):
                self._put(shown[1])

    def sizeHint(self) -> QSize:
        return self.minimumSize()  # It takes what room is left, so that its page need not scroll.

    def minimumSizeHint(self) -> QSize:
        return self.minimumSize()

    def _save(self) -> None:
        session, (review, saved) = self._session, self._shown
        if session.review is review and session.check_input():
            self._saving = True
            session.act(lambda review: self._write(review, self.toPlainText()))
            self._saving = False
        else:  # It was typed while another study was on the screen, or on its way.
            self._put(saved)

    def _put(self, content: str) -> None:
        with signals_blocked(self):
            self.setPlainText(content)


class ReportSection(Section):
    """The Report tab."""

    def __init__(self, canvas: ViewerCanvas, keys: Keys):
        super().__init__(canvas)
        self._keys, session = keys, self.session
        self.impression = ReviewText(
            *(session, "It is drafted from your verdicts and calipers until you edit it"),
            *(lambda review: review.impression, Review.write_impression),
        )
        self.note = ReviewText(
            *(session, "It is saved as you type, and goes into the reports as it is"),
            *(lambda review: review.record.note, Review.write_note),
        )
        self.note.setMaximumHeight(90)
        self.heading, self.outdated = text(bold=True), text(tone="caution")
        self.figures, self.key_images_hint = text(tone="faint"), text(tone="faint")
        self.draft_button = button(
            *("Back to the draft", "Drop your wording. Undo brings it back"),
            lambda: session.act(lambda review: review.write_impression(None)),
        )
        columns = (
            Column("Key image", 0, "Its plane and caption", self._describe),
            Column("Caption", 68, "Caption it", lambda _: "Caption…", click=self._caption),
            Column("Delete", 52, "Take it out", lambda _: "Delete", click=self._delete),
        )
        self.table = RowTable(columns, "Click a key image to go there")
        self.table.horizontalHeader().hide()
        self.identified = QCheckBox("Name and ID")
        self.identified.setToolTip(
            "Name the patient in the text, the reports and the DICOM files, as a PACS needs"
        )
        self._export = keys.button("review.export")

        self.add_row(keys.button("report.copy"), self._export, self.identified)
        self.add_row(self.heading, self.draft_button, stretch=0)
        self.column.addWidget(self.impression, 3)
        for widget in (self.outdated, self.figures):
            self.column.addWidget(widget)
        self.column.addWidget(self.note, 1)
        self.column.addWidget(self.key_images_hint)
        self.column.addWidget(self.table)
        self.table.picked.connect(session.view.show_key_image)
        observe(self.update_if_shown, session.k_changed)
        observe(self._stop_naming, session.study_changed)

    def refresh(self) -> None:
        review, spelt = self.session.review, self._keys.spelt
        self.setEnabled(review is not None)
        self.impression.refresh()
        self.note.refresh()
        hint = f"Note ({spelt('note.type')} to type, {spelt('note.leave')} to leave)"
        self.note.setPlaceholderText(hint if self.editable else "No note")
        self.impression.setPlaceholderText(review.draft_impression if review else "")
        edited = bool(review and review.record.impression)
        signed = bool(review and review.record.signed)
        state = "as signed" if signed else "edited" if edited else "drafted"
        self.heading.setText(f"Impression, {state}")
        self.draft_button.setEnabled(edited and not signed)
        outdated = bool(review and review.impression_outdated)
        say(self.outdated, "The findings have changed since you wrote this." * outdated)
        say(self.figures, str(review.anatomy_figures or "") if review else "")
        images = list(review.record.key_images) if review else []
        self.key_images_hint.setText(
            f"Key images: {f'{len(images)} chosen' if images else 'the main accepted lesions'}. "
            + f"To add the main view, press {spelt('report.key-image')}." * (not signed)
        )
        self.table.show_rows(images, None)
        self.table.show_links(self.editable)
        self.table.fit_rows(_MOST_ROWS)
        self._export.setText("Writing…" if self.session.outputs.task.busy else "Export…")

    def add_key_image(self) -> None:
        """Put the main view's plane in the report, as far zoomed in as it is."""
        session, main = self.session, self.canvas.main_view
        if session.view.in_3d:
            session.refuse("A key image is a plane. Leave 3D first.")
            return
        zoomed = main.adjusted or session.view.focus is not None
        field_mm = round(min(main.width(), main.height()) / main.scale) if zoomed else None
        if session.act(lambda r: r.add_key_image(session.view.key_image(main.centre, field_mm))):
            session.notify("This view is a key image of the report.")

    def copy_text(self) -> None:
        """Put the report on the clipboard, as plain text."""
        self.session.outputs.report_as_text(
            QApplication.clipboard().setText, identified=self.identified.isChecked()
        )

    def export(self) -> None:
        """Ask whether to name the patient and for a folder, and export the review into it."""
        session, review = self.session, self.session.review

        def ask_folder(identified: bool) -> None:
            self.identified.setChecked(identified and session.review is review)
            if not (out := QFileDialog.getExistingDirectory(self, "Export into")):
                return
            if session.review is review:
                session.outputs.export_review(Path(out), identified=identified)
            else:
                session.refuse("Nothing was exported, because another study has been opened.")

        if session.check_input():
            ExportDialog(self, self.identified.isChecked(), ask_folder).open()

    def _stop_naming(self) -> None:
        self.identified.setChecked(False)

    def _describe(self, image: KeyImage) -> str:
        study = self.session.study
        number = f" Im {study.scan.image_number(image.centre[0])}" if study else ""
        where = PLANES[image.axis] + number * (not image.axis) + " MIP" * bool(image.slab_mm)
        return ": ".join(filter(None, (where, image.caption)))

    def _caption(self, image: KeyImage) -> None:
        CaptionDialog(self, self.session, image).open()

    def _delete(self, image: KeyImage) -> None:
        self.session.act(lambda review: review.remove_key_image(image))
