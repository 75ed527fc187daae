"""Above the tabs: which scan is open, and opening another. Below them: who reads."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog

from napari_pe.io.dicom.tags import read_tags
from napari_pe.io.volume_files import FORMATS
from napari_pe.pipeline.opening import open_sample
from napari_pe.review.cautions import cautions
from napari_pe.review.study import Study
from napari_pe.session.opening import OpenRequest
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.keys import Keys
from napari_pe.viewer.panels.parts import Section, button, observe, say, text

_VOLUMES = " ".join(f"*{suffix}" for suffix in (".dcm", ".zip", *FORMATS))


class StudySection(Section):
    """The banner: the patient, the scan's cautions, and the last error or notice."""

    def __init__(self, canvas: ViewerCanvas, keys: Keys):
        super().__init__(canvas)
        self._opening = self.session.opening
        self.title, self.details = text(bold=True), text(tone="faint")
        self.cautions, self.error, self.notice = text(tone="caution"), text(tone="error"), text()
        self.truth_button = button("Truth…", "Open this scan's ground-truth mask", self._ask_truth)
        self.add_row(
            button(
                "Folder…", "Open a folder of DICOM files, or of several studies", self._ask_folder
            ),
            button(
                "File…",
                "Open NIfTI, NRRD, MHA, a zip, or one file of a DICOM series",
                self._ask_file,
            ),
            self.truth_button,
            button("Sample", "Open a synthetic scan with emboli", self._open_sample),
            keys.button("reader.blind"),
            keys.button("patient.hide"),
        )
        for label in (self.title, self.details, self.cautions, self.error, self.notice):
            self.column.addWidget(label)
        session = self.session
        causes = session.k_changed, session.findings.changed, session.hunt.changed
        observe(self._show_messages, *causes)

    def refresh(self) -> None:
        study = self.session.study
        title, details = "No scan is open", "Drop a CT angiogram on this panel, or try the sample."
        if study:
            title, details = self._describe(study)
        if self._opening.task.busy:
            details = "Opening another study…" if study else "Opening…"
        say(self.title, title)
        say(self.details, details)
        say(self.cautions, "\n".join(map(str, cautions(study))) if study else "")
        self.truth_button.setEnabled(study is not None)
        self._show_messages()

    def _show_messages(self) -> None:
        say(self.error, self.session.error)
        say(self.notice, self.session.notice)

    def _describe(self, study: Study) -> tuple[str, str]:
        session, tags = self.session, read_tags(study.scan)
        (depth, height, width), (z, y, x) = study.scan.hu.shape, study.scan.geometry.spacing
        lines = [f"{depth} slices of {width} x {height}, {x:.2f} x {y:.2f} x {z:.2f} mm"]
        files = {"Ground truth": session.truth_file} if session.truth_file else {}
        files |= {f"Mask {number}": mask.path for number, mask in enumerate(session.masks, 1)}
        if session.anonymous:
            return "Patient hidden", lines[0]
        lines = [tags.examination, *lines, *(f"{a}: {path.name}" for a, path in files.items())]
        title = "  ·  ".join(filter(None, (tags.patient, study.scan.name)))
        return title, "\n".join(filter(None, lines))

    def _open_sample(self) -> None:
        self._opening.open(OpenRequest(open_sample))

    def _ask_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Open a DICOM folder"):
            self._opening.open_files([Path(folder)])

    def _ask_file(self) -> None:
        self._ask("Open a scan", _VOLUMES, lambda path: self._opening.open_files([path]))

    def _ask_truth(self) -> None:
        self._ask("Open the ground truth", f"{_VOLUMES} *.mat", self._opening.open_truth)

    def _ask(self, title: str, patterns: str, then: Callable[[Path], None]) -> None:
        path, _ = QFileDialog.getOpenFileName(
            self, title, "", f"Images ({patterns});;All files (*)"
        )
        if path:
            then(Path(path))


class FooterSection(Section):
    """The reader's name, which is in view on every tab."""

    def __init__(self, canvas: ViewerCanvas, keys: Keys):
        super().__init__(canvas)
        self.reader = keys.button("reader.change")
        notice = text("Research software, not a medical device.", tone="faint")
        self.add_row(notice, self.reader, stretch=0)

    def refresh(self) -> None:
        label = f"Reader: {self.session.reader}"
        label = self.fontMetrics().elidedText(label, Qt.TextElideMode.ElideRight, 180)
        self.reader.setText(label.replace("&", "&&"))
