"""Which scan is open, and opening another."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtWidgets import QFileDialog

from napari_pe.viewer.panel.parts import Section, button, say, text
from napari_pe.viewer.session import Session
from napari_pe.workflows.opening import open_sample
from napari_pe.workflows.prediction import cautions

_VOLUMES = "*.dcm *.nii *.nii.gz *.nrrd *.nhdr *.mha *.mhd"


class StudySection(Section):
    def __init__(self, session: Session):
        super().__init__(session)
        self.title = text(bold=True)
        self.details = text(tone="faint")
        self.cautions = text(tone="caution")
        self.error = text(tone="error")
        self.truth_button = button("Truth…", "Open this scan's ground-truth mask", self._ask_truth)
        self.add_row(
            button("Folder…", "Open a folder of DICOM files", self._ask_folder),
            button(
                "File…",
                "Open a NIfTI, NRRD or MHA file, or one file of a DICOM series",
                self._ask_file,
            ),
            self.truth_button,
            button(
                "Sample", "Open a synthetic scan with emboli", lambda: session.open(open_sample)
            ),
        )
        for label in (self.error, self.title, self.details, self.cautions):
            self.column.addWidget(label)

    def refresh(self) -> None:
        session, study = self.session, self.session.study
        title, details = "No scan is open", "Drop a CT angiogram on this panel, or try the sample."
        if study:
            (depth, height, width), (z, y, x) = study.scan.hu.shape, study.scan.geometry.spacing
            title = study.scan.name
            details = f"{depth} slices of {width} x {height}, {x:.2f} x {y:.2f} x {z:.2f} mm"
        say(self.title, title)
        say(self.details, "Reading…" if session.reading.busy else details)
        say(self.cautions, "\n".join(cautions(study.scan, session.model)) if study else "")
        say(self.error, session.error)
        self.truth_button.setEnabled(study is not None)

    def _ask_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Open a DICOM folder"):
            self.session.open_files([Path(folder)])

    def _ask_file(self) -> None:
        self._ask("Open a scan", _VOLUMES, lambda path: self.session.open_files([path]))

    def _ask_truth(self) -> None:
        self._ask("Open the ground truth", f"{_VOLUMES} *.mat", self.session.open_truth)

    def _ask(self, title: str, patterns: str, then: Callable[[Path], None]) -> None:
        path, _ = QFileDialog.getOpenFileName(
            self, title, "", f"Images ({patterns});;All files (*)"
        )
        if path:
            then(Path(path))
