"""One viewer's study, model and worker. It outlives the panel, so closing that loses nothing."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar

import napari
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QApplication

from napari_pe.base.errors import PEError, explain
from napari_pe.base.tables import SUFFIXES
from napari_pe.base.workers import Workers, outcome
from napari_pe.consensus.mask import Mask
from napari_pe.review.study import Study
from napari_pe.segmentation.model import Model
from napari_pe.segmentation.runtimes import wake
from napari_pe.segmentation.runtimes.devices import Device
from napari_pe.segmentation.search import Progress, Search
from napari_pe.viewer.findings import Findings
from napari_pe.viewer.lane import Lane
from napari_pe.viewer.layers import StudyLayers, ct_layer_data, opened_in
from napari_pe.viewer.orientation import Orientation
from napari_pe.workflows.opening import Opened, open_dropped, open_truth
from napari_pe.workflows.prediction import Prediction


class Session(QObject):
    """A study is open for as long as its CT layer is in the viewer, and only one at a time."""

    changed = Signal()
    """Anything but K changed."""
    k_changed = Signal()
    theme_changed = Signal()
    moved = Signal()
    """The viewer shows another slice."""

    _of_viewer: ClassVar[dict[int, "Session"]] = {}

    def __init__(self, viewer: napari.Viewer, model: Model, device: str = "auto"):
        super().__init__()
        self.viewer, self.model = viewer, model
        self.study: Study | None = None
        self.layers: StudyLayers | None = None
        self.device: Device | None = None
        self.progress: Progress | None = None
        self.error = ""
        self.reading, self.running, self._waking = Lane(), Lane(), Lane()
        self._wanted_device = device
        self._workers = Workers()
        self._search: Callable[[], Search] | None = None
        self._orientation = Orientation(viewer)
        for lane in (self.reading, self.running, self._waking):
            lane.busy_changed.connect(self.changed)
            lane.failed.connect(self._fail)

        self.findings = Findings()
        self._of_viewer[id(viewer)] = self
        QApplication.instance().aboutToQuit.connect(self.close)
        viewer.layers.events.inserted.connect(self._on_inserted, position="last")
        viewer.layers.events.removed.connect(self._on_removed, position="last")
        viewer.dims.events.point.connect(self._relay_move)
        viewer.events.theme.connect(self._relay_theme)
        for layer in list(viewer.layers):
            self._adopt(layer)
        self._waking.start(lambda: [self._wake()], self._on_device)

    @classmethod
    def of(cls, viewer: napari.Viewer) -> "Session":
        viewer = getattr(viewer, "__wrapped__", viewer)  # napari hands plugins a proxy.
        return cls._of_viewer.get(id(viewer)) or cls(viewer, Model.load())

    def close(self) -> None:
        if self._of_viewer.pop(id(self.viewer), None):
            for lane in (self.reading, self.running, self._waking):
                lane.close()
            self._workers.close()
            self.findings.close()

    def open(self, source: Callable[[], Opened | Mask], *, run: bool = False) -> None:
        """Read a study, or the open one's truth, in the background. A failure changes nothing."""
        study = self.study

        def show(opened: Opened | Mask) -> None:
            if isinstance(opened, Opened):
                data, settings = ct_layer_data(opened)
                self.viewer.add_image(data, **settings)
            elif study:
                study.set_truth(opened)
            if run:
                self.run()

        self.error = ""
        self.reading.start(lambda: [source()], show)

    def open_files(self, paths: list[Path]) -> None:
        """Open a scan, a scan with its mask, a mask of the open scan, or a table of findings."""
        for table in (tables := [path for path in paths if path.suffix.lower() in SUFFIXES]):
            self.findings.open_table(table)
        if images := [path for path in paths if path not in tables]:
            self.open(partial(open_dropped, images, self.study.scan if self.study else None))

    def open_truth(self, path: Path) -> None:
        if self.study:
            self.open(partial(open_truth, path, self.study.scan))

    def load_model(self, folder: Path | None) -> None:
        """Change the model. The old model's votes go with it."""
        try:
            self.model = Model.load(folder)
        except PEError as error:
            self._fail(str(error))
            return
        self._forget_search()
        if self.study:
            self.study.use_model(self.model.card.member_names, self.model.card.k_star)
        self.changed.emit()

    def tick(self, members: Iterable[str]) -> None:
        """Choose the voters. Once the scan has results, a newly ticked member runs by itself."""
        if (study := self.study) is None:
            return
        before = set(study.waiting)
        study.tick(members)
        waiting = set(study.waiting)
        if self.running.busy:
            if waiting != before:
                self.run()
        elif waiting - before and any(study.searched.values()):
            self.run()

    def show(self, layer: str, visible: bool) -> None:
        if self.layers:
            self.layers.show(layer, visible)

    def run(self) -> None:
        """Run the ticked members on what they have not searched, starting at the slice in view."""
        if (study := self.study) is None:
            return
        self._search = search = self._search or cache(partial(Search.of, study.scan, self.model))
        members, near = study.waiting, self.slice_in_view

        def job() -> Iterator[Progress]:
            yield from search().run(members, self._workers.submit, self._wake(), near=near)

        def receive(progress: Progress) -> None:
            self.progress = progress
            study.set_votes(progress.votes, progress.searched)

        self.error, self.progress = "", None
        self.running.start(job, receive)

    def save(self, out: Path) -> Path | None:
        """Write the result at the current K, as `predict` does."""
        if self.study is None or self.device is None:
            return None
        try:
            return Prediction(self.study, self.model, self.device.label).save(out)
        except (PEError, OSError) as error:
            self._fail(explain(error))
            return None

    @property
    def slice_in_view(self) -> int:
        """The z of the axial slice that the viewer's position lies on."""
        if self.study is None or self.viewer.dims.ndim < 3:
            return 0
        geometry = self.study.scan.geometry
        z = round((self.viewer.dims.point[-3] - geometry.origin[0]) / geometry.spacing[0])
        return int(min(max(z, 0), geometry.shape[0] - 1))

    def _wake(self) -> Device:
        return outcome(self._workers.submit(wake, self._wanted_device))

    def _on_device(self, device: Device) -> None:
        self.device = device

    def _on_inserted(self, event: Any) -> None:
        self._adopt(event.value)

    def _on_removed(self, event: Any) -> None:
        if self.layers and event.value is self.layers.ct:
            self._close_study()
            self.changed.emit()

    def _adopt(self, layer: Any) -> None:
        if (opened := opened_in(layer)) is None:
            return
        self._close_study()
        card = self.model.card
        self.study = Study(opened.scan, card.member_names, card.k_star, truth=opened.truth)
        self.layers = StudyLayers(self.viewer, layer, self.study, self.changed.emit)
        self.study.fusion_changed.connect(self._relay_fusion)
        self.study.k_changed.connect(self._relay_k)
        self._orientation.show(opened)
        self.findings.start(opened.scan)
        self.changed.emit()

    def _relay_fusion(self) -> None:
        self.changed.emit()

    def _relay_move(self) -> None:
        self.moved.emit()

    def _relay_theme(self) -> None:
        self.theme_changed.emit()

    def _relay_k(self) -> None:
        self.k_changed.emit()

    def _close_study(self) -> None:
        layers, self.layers, self.study = self.layers, None, None
        self._forget_search()
        self._orientation.hide()
        if layers:
            self.findings.start(None)
            layers.remove()

    def _forget_search(self) -> None:
        self._search, self.progress, self.error = None, None, ""
        self.running.cancel()

    def _fail(self, message: str) -> None:
        self.error = message
        self.changed.emit()
