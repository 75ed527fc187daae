"""Which scan is open, and opening another."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtWidgets import QFileDialog

from napari_pe.io.dicom.tags import read_tags
from napari_pe.io.volume_files import FORMATS
from napari_pe.pipeline.opening import open_sample
from napari_pe.review.cautions import cautions
from napari_pe.viewer.desk import Desk
from napari_pe.viewer.panels.keys import Keys
from napari_pe.viewer.panels.parts import Section, button, say, text

_VOLUMES = " ".join(f"*{suffix}" for suffix in (".dcm", ".zip", *FORMATS))


class StudySection(Section):
    def __init__(self, desk: Desk, keys: Keys):
        super().__init__(desk)
        session = desk.session
        self.title = text(bold=True)
        self.details = text(tone="faint")
        self.cautions = text(tone="caution")
        self.error = text(tone="error")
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
            button(
                "Sample", "Open a synthetic scan with emboli", lambda: session.open(open_sample)
            ),
            keys.button("Blind"),
            keys.button("Hide ID"),
        )
        for label in (self.title, self.details, self.cautions, self.error):
            self.column.addWidget(label)

    def refresh(self) -> None:
        session, study = self.session, self.session.study
        title, details = "No scan is open", "Drop a CT angiogram on this panel, or try the sample."
        if study:
            (depth, height, width), (z, y, x) = study.scan.hu.shape, study.scan.geometry.spacing
            tags = read_tags(study.scan)
            title = "  ·  ".join(filter(None, (tags.patient, study.scan.name)))
            details = f"{depth} slices of {width} x {height}, {x:.2f} x {y:.2f} x {z:.2f} mm"
            if session.anonymous:
                title = "Patient hidden"
            elif tags.examination:
                details = f"{tags.examination}\n{details}"
        say(self.title, title)
        say(self.details, "Reading…" if session.reading.busy or self.desk.listing.busy else details)
        say(self.cautions, "\n".join(cautions(study)) if study else "")
        review, error = session.review, session.error
        if review and review.overtaken and not error:
            error = "Another window changed this review too. Both sets of changes are kept."
        error = error or (review.problem if review else "")
        say(
            self.error,
            error.replace(study.scan.name, "This scan") if study and session.anonymous else error,
        )
        self.truth_button.setEnabled(study is not None)

    def _ask_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Open a DICOM folder"):
            self.desk.open_files([Path(folder)])

    def _ask_file(self) -> None:
        self._ask("Open a scan", _VOLUMES, lambda path: self.desk.open_files([path]))

    def _ask_truth(self) -> None:
        self._ask("Open the ground truth", f"{_VOLUMES} *.mat", self.session.open_truth)

    def _ask(self, title: str, patterns: str, then: Callable[[Path], None]) -> None:
        path, _ = QFileDialog.getOpenFileName(
            self, title, "", f"Images ({patterns});;All files (*)"
        )
        if path:
            then(Path(path))
