"""All that belongs to one viewer. It outlives the panel, so closing that loses nothing."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

import napari
from napari.utils.notifications import show_info
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QApplication

from napari_pe.base.files import TABLE_SUFFIXES
from napari_pe.io.studies import StudyFiles, find_studies
from napari_pe.pipeline.opening import open_dropped
from napari_pe.segmentation.model import Model
from napari_pe.viewer.canvas.annotations import Annotations
from napari_pe.viewer.canvas.tools import Tools
from napari_pe.viewer.findings import Findings
from napari_pe.viewer.hunt import Hunt
from napari_pe.viewer.lane import Lane
from napari_pe.viewer.navigation import Navigation
from napari_pe.viewer.selection import Selection
from napari_pe.viewer.session import Session
from napari_pe.viewer.worklist import Worklist
from napari_pe.workflows.export_review import export_review


class Desk(QObject):
    theme_changed = Signal()

    _of_viewer: ClassVar[dict[int, "Desk"]] = {}

    def __init__(self, session: Session):
        super().__init__()
        self.session, viewer = session, session.viewer
        self.navigation = Navigation(session)
        self.selection = Selection(session, self.navigation)
        self.tools = Tools(session, self.navigation, self.selection)
        self.annotations = Annotations(session, self.navigation, self.tools)
        self.findings = Findings(session)
        self.hunt = Hunt(session, self.navigation)
        self.worklist = Worklist(session)
        self._dropped: list[Path] = []
        self.listing, self.exporting = Lane(), Lane()
        for lane in (self.listing, self.exporting):
            lane.failed.connect(session.fail)
            lane.busy_changed.connect(session.changed)
        self._of_viewer[id(viewer)] = self
        QApplication.instance().aboutToQuit.connect(self.close)
        viewer.events.theme.connect(self._relay_theme)
        viewer.layers.selection.events.active.connect(self._relay_focus)
        for layer in list(viewer.layers):
            session.adopt(layer)

    @classmethod
    def of(cls, viewer: napari.Viewer) -> "Desk":
        viewer = getattr(viewer, "__wrapped__", viewer)  # napari hands plugins a proxy.
        return cls._of_viewer.get(id(viewer)) or cls(Session(viewer, Model.load()))

    def close(self) -> None:
        if self._of_viewer.pop(id(self.session.viewer), None):
            parts = self.worklist, self.hunt, self.findings, self.listing, self.exporting
            for part in (*parts, self.session):
                part.close()

    def open_files(self, paths: list[Path]) -> None:
        """Open a scan, perhaps with its mask; a mask; a table of findings; or a worklist."""
        for table in (tables := [path for path in paths if path.suffix.lower() in TABLE_SUFFIXES]):
            self.findings.open_table(table)
        images, study = [path for path in paths if path not in tables], self.session.study

        def show(studies: list[StudyFiles]) -> None:
            if len(studies) > 1:
                self.worklist.start(studies)
            else:
                self._dropped = found = [source.path for source in studies] or images
                self.session.open(partial(open_dropped, found, study.scan if study else None))

        if len(images) == 1 and images[0].is_dir():
            self.listing.start(lambda: [find_studies(images[0])], show)
        elif images:
            self.listing.cancel()
            show([])

    def open_series(self, path: Path, series: str) -> None:
        entry = self.worklist.current
        if entry and entry.source.path == path:
            entry.source = replace(entry.source, series=series)
            self.worklist.open(entry)
        else:
            dropped = self._dropped if path in self._dropped else [path]
            self.session.open(partial(open_dropped, dropped, None, series))

    def export(self, out: Path, *, identified: bool) -> None:
        if (review := self.session.review) and not self.exporting.busy:
            job = partial(export_review, review.snapshot(), out, identified=identified)
            dicom = "" if review.study.scan.headers else " SEG and SR need a DICOM scan."
            self.exporting.start(
                lambda: [job()], lambda folder: show_info(f"Exported to {folder}.{dicom}")
            )

    def _relay_focus(self) -> None:
        self.tools.changed.emit()

    def _relay_theme(self) -> None:
        self.theme_changed.emit()
