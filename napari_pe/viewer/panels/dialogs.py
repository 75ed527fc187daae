"""The questions that the panel asks, each as a magicgui form in a small window."""

import os
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import replace

from magicgui.widgets import CheckBox, ComboBox, Container, LineEdit, RadioButtons, Select, Widget
from qtpy import PYQT5
from qtpy.QtCore import Qt
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QFormLayout,
    QHBoxLayout,
    QPlainTextEdit,
    QVBoxLayout,
    QWidget,
)

from napari_pe.consensus.probabilities import moved_threshold
from napari_pe.imaging.scan import short_identity
from napari_pe.io.dicom.tags import read_tags
from napari_pe.review.record import CALIPER_NAMES, Caliper, KeyImage
from napari_pe.review.review import Review
from napari_pe.session.opening import LabelQuestion, MaskFile, SeriesQuestion
from napari_pe.session.sending import Sending
from napari_pe.session.session import Session
from napari_pe.session.signing import SignatureRequest, Signing
from napari_pe.viewer.panels.parts import text
from napari_pe.viewer.signals import observe

_LONGEST_IMPRESSION = 400
_ONLY_LOGIN = ", which is this computer's login. To sign with your name, cancel and press Reader."
VOTER_NAME_TIP = "Tables and reports will show this name, so it must not be the patient's."

if PYQT5:
    # PyQt5 5.15.13 loses the program's arguments, and on X11 crashes when a new window looks for
    # its name in them. Qt takes the name from this variable first.
    os.environ.setdefault("RESOURCE_NAME", "napari")


class FormDialog(QDialog):
    """A line of text over a form. `on_accept` is called if the user presses `verb`."""

    def __init__(
        self,
        parent: QWidget,
        title: str,
        prompt: str,
        widgets: Sequence[Widget],
        verb: str,
        on_accept: Callable[[], object],
    ):
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.form = Container(widgets=widgets, labels=False)
        self.form.margins = (0, 0, 0, 0)
        buttons = QDialogButtonBox()
        buttons.addButton("Cancel", QDialogButtonBox.ButtonRole.RejectRole).setAutoDefault(False)
        self.accept_button = buttons.addButton(verb, QDialogButtonBox.ButtonRole.AcceptRole)
        self.column = QVBoxLayout(self)
        self.column.setSpacing(12)
        for widget in (text(prompt, bold=True), self.form.native, buttons):
            self.column.addWidget(widget)
        self.accept_button.setDefault(True)
        self.setMinimumWidth(520)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self.accepted.connect(lambda: on_accept())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if not event.isAutoRepeat():  # The key that opened the window may still be down.
            super().keyPressEvent(event)


class SeriesDialog(FormDialog):
    """Which of a folder's series to open."""

    def __init__(self, parent: QWidget, question: SeriesQuestion, *, anonymous: bool):
        choices = [replace(c, description="") if anonymous else c for c in question.choices]
        self.series = ComboBox(
            choices=[(f"Series {choice}", choice.key) for choice in choices],
            value=max(choices, key=lambda choice: choice.slices).key,
            tooltip="Each series' number, description, slices and spacing",
        )
        prompt = "Choose the angiogram, with its thinnest slices."
        super().__init__(
            *(parent, "Choose a series", prompt, [self.series], "Open"),
            lambda: question.answer(self.series.value),
        )


class MaskDialog(FormDialog):
    """What a mask is that was opened without saying so."""

    def __init__(self, parent: QWidget, session: Session, mask: MaskFile):
        has_truth = session.study is not None and session.study.truth is not None
        truth = "The ground truth" + ", in place of the one that is loaded" * has_truth
        roles = {
            truth: "truth",
            "Another mask, only to look at": "look",
            "A voter, named:": "voter",
        }
        self.role = RadioButtons(choices=list(roles.items()))
        self.role.value = "look" if has_truth else "truth"
        self.name = LineEdit(value=session.voters.unused_name(), tooltip=VOTER_NAME_TIP)
        self.name.changed.connect(lambda: setattr(self.role, "value", "voter"))

        def use() -> None:
            if self.role.value != "voter":
                session.use_mask(mask, as_truth=self.role.value == "truth")
            elif session.study and session.study.scan.identity == mask.study:
                session.voters.add(self.name.value.strip(), mask.source)

        name = "this mask" if session.anonymous else mask.path.name
        widgets = [self.role, self.name]
        super().__init__(parent, "Open a mask", f"What is {name}?", widgets, "Open", use)


class LabelsDialog(FormDialog):
    """Which of a mask's labels are clot."""

    def __init__(self, parent: QWidget, question: LabelQuestion):
        self.labels = Select(
            choices=[(f"Label {words}", n) for n, words in question.choices.items()]
        )
        prompt = "This mask marks more than clot. Which labels are clot? Ctrl chooses several."
        super().__init__(
            *(parent, "Choose labels", prompt, [self.labels], "Open"),
            lambda: question.answer(tuple(self.labels.value)),
        )
        self.accept_button.setEnabled(False)
        self.labels.changed.connect(lambda chosen: self.accept_button.setEnabled(bool(chosen)))


class ReaderDialog(FormDialog):
    """Who reads from now on."""

    def __init__(self, parent: QWidget, session: Session):
        self.name = LineEdit(value=session.reader, tooltip="The name that signatures will carry")
        prompt = "Who is reading? Each reader has their own review of a study."
        self.take_along = CheckBox(
            text="The unsigned work on this study is mine: take it along",
            value=session.has_unnamed_work,
            tooltip=f"Otherwise it stays with {session.reader}, and you start afresh",
        )
        asked: list[Widget] = [self.take_along] if session.has_unnamed_work else []
        review = session.review
        super().__init__(
            *(parent, "Reader", prompt, [self.name, *asked], "Read as this"),
            lambda: session.set_reader(
                self.name.value, take_along=self.take_along.value and session.review is review
            ),
        )
        self.name.native.selectAll()


class CaliperDialog(FormDialog):
    """What a caliper measures."""

    def __init__(self, parent: QWidget, session: Session, caliper: Caliper):
        known = [(name, name) for name in CALIPER_NAMES.values()]
        self.known = RadioButtons(choices=[*known, ("Something else:", "")])
        self.known.value = CALIPER_NAMES.get(caliper.kind, "")
        self.name = LineEdit(value=caliper.text, tooltip="Your own name for it, or none")
        self.name.changed.connect(lambda: setattr(self.known, "value", ""))
        prompt = f"What is {caliper.mm:.1f} mm across?"
        rename = _on_same_review(
            session, lambda r: r.rename_caliper(caliper, self.known.value or self.name.value)
        )
        super().__init__(parent, "Caliper", prompt, [self.known, self.name], "Name it", rename)
        self.name.native.setFocus()


class CaptionDialog(FormDialog):
    """A key image's caption."""

    def __init__(self, parent: QWidget, session: Session, image: KeyImage):
        self.caption = LineEdit(value=image.caption, tooltip="It is printed under the picture")
        save = _on_same_review(session, lambda r: r.caption_key_image(image, self.caption.value))
        super().__init__(parent, "Key image", "What does it show?", [self.caption], "Save", save)


class ExportDialog(FormDialog):
    """Whether an export names the patient. `on_accept` is told, and asks for the folder."""

    def __init__(self, parent: QWidget, identified: bool, on_accept: Callable[[bool], None]):
        self.identified = CheckBox(
            value=identified,
            text="With the patient's name and ID, as a PACS needs (Space)",
            tooltip="Without it, no file names the patient",
        )
        prompt = "Export the report, the mask and the table of lesions."
        super().__init__(
            *(parent, "Export", prompt, [self.identified], "Choose a folder…"),
            lambda: on_accept(self.identified.value),
        )
        self.identified.native.setFocus()


def _on_same_review(session: Session, action: Callable[[Review], None]) -> Callable[[], object]:
    """Return a call that acts, unless another study has been opened meanwhile."""
    review = session.review
    return lambda: session.review is review and session.act(action)


class ConfirmationDialog(FormDialog):
    """It asks about a request that the session holds, and closes by itself if that lapses."""

    def stand_for(self, request: object, holder: Signing | Sending) -> None:
        """Cancel the request with this window, and close this window with the request."""
        self._held, self._holder = request, holder
        self.rejected.connect(self._cancel)
        observe(self._follow, holder.changed)

    def _cancel(self) -> None:
        if self._holder.pending is self._held:
            self._holder.cancel()

    def _follow(self) -> None:
        if self._holder.pending is not self._held and self.isVisible():
            self.reject()


class SignatureDialog(ConfirmationDialog):
    """Who and what is about to be signed. It closes by itself if any of that changes."""

    def __init__(self, parent: QWidget, session: Session, request: SignatureRequest):
        from napari_pe.export.report import text_to_sign  # Slow to import.

        self._signing, self._request = session.signing, request
        self.facts = _facts(session, request)
        count = request.unreviewed
        self.despite_unreviewed = CheckBox(
            text=f"Sign although {count} {'candidate has' if count == 1 else 'candidates have'} "
            "no verdict (Space)",
            tooltip="The exports will list them as unreviewed",
        )
        asked = [self.despite_unreviewed] if count else []
        super().__init__(parent, "Sign", "Sign this read?", asked, "Sign", self._confirm)
        self.report = QPlainTextEdit(text_to_sign(request.review), readOnly=True)
        self.report.setToolTip("The report's text, as you sign it")
        self.report.setMinimumSize(600, 200)
        self.column.insertLayout(1, sides := QHBoxLayout(), 1)
        sides.setSpacing(20)
        sides.addLayout(rows := QFormLayout(), 1)
        sides.addWidget(self.report, 2)
        self.resize(1060, min(860, parent.window().height() - 70))
        self.accept_button.setFocus()
        rows.setHorizontalSpacing(16)
        for name, value in self.facts.items():
            rows.addRow(
                text(name, tone="faint"), text(value, bold=name in ("Patient", "Conclusion"))
            )
        if count:
            self.despite_unreviewed.native.setFocus()
            self.accept_button.setEnabled(False)
            self.despite_unreviewed.changed.connect(self._allow)
        self.stand_for(request, session.signing)

    def _allow(self, ticked: bool) -> None:
        self.accept_button.setEnabled(ticked)

    def _confirm(self) -> None:
        self._signing.confirm(self._request, despite_unreviewed=self.despite_unreviewed.value)


def _facts(session: Session, request: SignatureRequest) -> dict[str, str]:
    study, record, entry = request.review.study, request.record, session.worklist.current
    tags, place = read_tags(study.scan), f"number {entry.number} of the worklist" if entry else ""
    named = (tags.patient, study.scan.name, tags.examination)
    about = (f"hidden; study {short_identity(record.identity)}",) if session.anonymous else named
    voted = f"{study.model_info.name}, at K = {study.k} of {len(study.voters)}"
    voted += moved_threshold(study.threshold_step)
    facts = {
        "Patient": "  ·  ".join(filter(None, (*about, place))),
        "Conclusion": (record.conclusion or "").capitalize(),
        "Lesions": request.lesions.summary() or "none listed",
        "Measured": record.measurements,
        "Impression": textwrap.shorten(
            request.review.impression, _LONGEST_IMPRESSION, placeholder="…"
        ),
        "Key images": textwrap.shorten(
            "; ".join(image.caption or "no caption" for image in record.key_images),
            _LONGEST_IMPRESSION,
            placeholder="…",
        ),
        "Vote": voted if study.voters else "none: no member is voting",
        "Outside voters": ", ".join(voter.name for voter in study.outside_voters),
        "Reader": request.review.reader + _ONLY_LOGIN * session.reader_is_login,
    }
    return {name: value for name, value in facts.items() if value}
