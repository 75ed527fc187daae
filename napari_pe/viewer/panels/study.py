"""The lines around the tabs: which scan is open, what just happened, and who reads."""

from qtpy.QtCore import Qt

from napari_pe.io.dicom.tags import read_tags
from napari_pe.review.study import Study
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.keys import Keys
from napari_pe.viewer.panels.parts import Section, say, set_tone, text
from napari_pe.viewer.signals import observe

_HINTS = {
    "brush": "Drag to paint with a ball of {mm} mm. {smaller} and {larger} resize it.",
    "eraser": "Drag to erase with a ball of {mm} mm. {smaller} and {larger} resize it.",
    "grow": "Click in a missed clot, and it is grown within its artery.",
    "plant": "Click in the middle of a pulmonary artery.",
    "split": "Drag across a lesion, where it is to be cut in two.",
    "distance": "Drag from one end to the other.",
    "RV": "Drag across the right ventricle, at its widest.",
    "LV": "Drag across the left ventricle, at its widest.",
    "trunk": "Drag across the pulmonary trunk, just before its fork.",
    "aorta": "Drag across the ascending aorta.",
}


class StudySection(Section):
    """The banner: the patient, and the scan's cautions."""

    def __init__(self, canvas: ViewerCanvas):
        super().__init__(canvas)
        self.title, self.details = text(bold=True), text(tone="faint")
        self.cautions = text(tone="caution")
        self.column.setSpacing(1)
        for label in (self.title, self.details, self.cautions):
            self.column.addWidget(label)

    def refresh(self) -> None:
        review = self.session.review
        title, details = "No scan is open", "Drop a CT angiogram on this panel, or press Open."
        if review:
            title, details = self._describe(review.study)
        if self.session.opening.task.busy:
            details = "Opening another study…" if review else "Opening…"
        say(self.title, title)
        say(self.details, details)
        say(self.cautions, " ".join(review.cautions) if review else "")

    def _describe(self, study: Study) -> tuple[str, str]:
        session, tags = self.session, read_tags(study.scan)
        (depth, height, width), (z, y, x) = study.scan.hu.shape, study.scan.geometry.spacing
        size = f"{depth} slices, {round(z, 2):g} mm apart"
        self.details.setToolTip(f"{width} x {height} pixels of {x:.2f} x {y:.2f} mm")
        files = {"Ground truth": session.truth_file} if session.truth_file else {}
        files |= {f"Mask {number}": mask.path for number, mask in enumerate(session.masks, 1)}
        if session.anonymous:
            return "Patient hidden", size
        parts = [tags.examination, size, *(f"{a}: {path.name}" for a, path in files.items())]
        title = "  ·  ".join(filter(None, (tags.patient, study.scan.name)))
        return title, ". ".join(filter(None, parts))


class MessagesSection(Section):
    """Under the tabs: the last error or notice, and how to use the tool in hand."""

    def __init__(self, canvas: ViewerCanvas, keys: Keys):
        super().__init__(canvas)
        self._keys, session = keys, self.session
        self.error, self.notice, self.hint = text(tone="error"), text(), text(tone="caution")
        for label in (self.error, self.notice, self.hint):
            self.column.addWidget(label)
        causes = session.k_changed, session.findings.changed, session.hunt.changed
        observe(self.refresh, session.changed, session.tools.changed, *causes)

    def refresh(self) -> None:
        session, spelt = self.session, self._keys.spelt
        sizes = {name: spelt(f"brush.{name}") for name in ("smaller", "larger")}
        hint = _HINTS.get(session.tools.tool, "").format(mm=session.tools.brush_mm, **sizes)
        say(self.error, session.error)
        say(self.notice, session.notice)
        say(self.hint, hint and f"{hint} {spelt('note.leave')} puts it down.")


class FooterSection(Section):
    """The reader and their modes, which are in view on every tab."""

    def __init__(self, canvas: ViewerCanvas, keys: Keys):
        super().__init__(canvas)
        self.reader = keys.button("reader.change")
        notice = text("Research software,\nnot a medical device.", tone="faint")
        notice.setStyleSheet("font-size: 10px;")
        modes = "reader.blind", "patient.hide", "view.napari", "keys.show"
        self.add_row(notice, self.reader, *map(keys.icon_button, modes), stretch=0, spacing=2)

    def refresh(self) -> None:
        label = f"Reader: {self.session.reader}"
        label = self.fontMetrics().elidedText(label, Qt.TextElideMode.ElideRight, 124)
        self.reader.setText(label.replace("&", "&&"))
        set_tone(self.reader, "caution" * self.session.reader_is_login)
