"""One viewer's study, review, model and worker."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import QObject, Signal

from napari_pe.base.errors import PEError, explain
from napari_pe.base.workers import Workers, outcome
from napari_pe.consensus.fusion import SPECK_MM3
from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Shape
from napari_pe.io.dicom.series import SeveralSeries
from napari_pe.pipeline.opening import OpenedStudy, open_truth
from napari_pe.pipeline.prediction import Prediction, model_info_of
from napari_pe.review.review import Review
from napari_pe.review.study import Study
from napari_pe.segmentation.model import Model
from napari_pe.segmentation.runtimes import wake
from napari_pe.segmentation.runtimes.devices import Device
from napari_pe.segmentation.search import Progress, Search
from napari_pe.storage.reviews import Store
from napari_pe.viewer.canvas.layers import StudyLayers, ct_layer_data, opened_in
from napari_pe.viewer.lane import Lane
from napari_pe.workflows.reviewing import keep_votes, restore_votes


class Session(QObject):
    """A study is open for as long as its CT layer is in the viewer, and only one at a time."""

    changed = Signal()
    """Anything but K changed."""
    k_changed = Signal()
    switched = Signal()
    """Another study is open, or none."""
    series_needed = Signal(object)
    """Carries the `SeveralSeries` that opening ran into."""

    def __init__(
        self,
        viewer: napari.Viewer,
        model: Model,
        device: str = "auto",
        store: Store | None = None,
        reader: str | None = None,
    ):
        super().__init__()
        self.viewer, self.model, self.store, self.reader = viewer, model, store or Store(), reader
        self.review: Review | None = None
        self.layers: StudyLayers | None = None
        self.device: Device | None = None
        self.progress: Progress | None = None
        self.error = ""
        self.blind = self.anonymous = False
        self.reading, self.running, self._waking = Lane(), Lane(), Lane()
        self._wanted_device = device
        self._workers = Workers()
        self._search: Search | None = None
        self._kept: object = None
        self._browsing = False
        for lane in (self.reading, self.running, self._waking):
            lane.busy_changed.connect(self.changed)
            lane.failed.connect(self.fail)
        viewer.layers.events.inserted.connect(self._on_inserted, position="last")
        viewer.layers.events.removed.connect(self._on_removed, position="last")
        self._waking.start(lambda: [self._wake()], self._on_device)

    @property
    def study(self) -> Study | None:
        return self.review.study if self.review else None

    def close(self) -> None:
        for lane in (self.reading, self.running, self._waking):
            lane.close()
        self._workers.close()

    def open(
        self, source: Callable[[], OpenedStudy | Mask], *, then: Callable[[], object] = lambda: None
    ) -> None:
        """Read a study, or the open one's truth, in the background. A failure changes nothing."""
        study = self.study

        def read() -> Iterator[OpenedStudy | Mask | SeveralSeries]:
            try:
                opened = source()
            except SeveralSeries as several:
                yield several
                return
            if isinstance(opened, OpenedStudy):
                _ = opened.scan.identity, opened.scan.fingerprint, opened.scan.thorax
            yield opened

        def show(opened: OpenedStudy | Mask | SeveralSeries) -> None:
            if isinstance(opened, SeveralSeries):
                self.series_needed.emit(opened)
                return
            if isinstance(opened, OpenedStudy):
                data, settings = ct_layer_data(opened)
                self.viewer.add_image(data, **settings)
            elif study:
                study.set_truth(opened)
            then()

        self.error = ""
        self.reading.start(read, show)

    def open_truth(self, path: Path) -> None:
        if self.study:
            self.open(partial(open_truth, path, self.study.scan))

    def adopt(self, layer: Any) -> None:
        """Make a layer's scan the open study, if it is one of ours."""
        if (opened := opened_in(layer)) is None:
            return
        self._close_study()
        shown, origin = opened.saved_vote, model_info_of(self.model, opened.scan)
        speck_mm3 = shown.speck_mm3 if shown else SPECK_MM3
        study = Study(opened.scan, origin, truth=opened.truth, speck_mm3=speck_mm3)
        self.review = review = Review(study, self.store, self.reader)
        self._browsing = shown is not None
        self._veil()
        if shown:
            study.use_model(shown.origin, shown.votes, shown.ticked, shown.k)
        else:
            self.attempt(
                partial(restore_votes, study, self.store, origin, or_last=True), quiet=True
            )
        self.layers = StudyLayers(self.viewer, layer, review, self.changed.emit)
        self.layers.name_ct(anonymous=self.anonymous)
        study.fusion_changed.connect(self._on_fusion)
        study.k_changed.connect(self._on_k)
        review.changed.connect(self._on_review)
        self.switched.emit()
        self._on_fusion()

    def act(self, action: Callable[[Review], object]) -> bool:
        """Do something to the review, and say whether it was saved."""
        if self.review is None:
            return False
        self.error = ""
        return self.attempt(partial(action, self.review))

    def attempt(self, action: Callable[[], object], *, quiet: bool = False) -> bool:
        """Show an action's failure. With `quiet`, leave that to the refresh that follows."""
        try:
            action()
        except (PEError, OSError) as error:
            self.error = ("Not saved. " if isinstance(error, OSError) else "") + explain(error)
            if not quiet:
                self.changed.emit()
            return False
        return True

    def fail(self, message: str) -> None:
        self.error = message
        self.changed.emit()

    def set_blind(self, blind: bool) -> None:
        self.blind = blind
        self._veil()
        self.changed.emit()

    def set_anonymous(self, anonymous: bool) -> None:
        self.anonymous = anonymous
        if self.layers:
            self.layers.name_ct(anonymous=anonymous)
        self.changed.emit()

    def load_model(self, folder: Path | None) -> None:
        """Change the model. The study then shows that model's stored votes, if it has any."""
        try:
            self.model = Model.load(folder)
        except PEError as error:
            self.fail(str(error))
            return
        self._use_own_model()
        self.changed.emit()

    @property
    def foreign_votes(self) -> bool:
        """Whether the study shows the votes of another model than the one that would run."""
        return self.study is not None and self.study.model_info.identity != self.model.identity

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
        elif waiting - before and any(study.searched.values()) and not self.foreign_votes:
            self.run()

    def show(self, layer: str, visible: bool) -> None:
        if self.layers:
            self.layers.show(layer, visible)

    def run(self, *, anyway: bool = False) -> None:
        """Run the ticked members on what they have not searched, starting at the slice in view."""
        if self.foreign_votes:
            self._use_own_model()
        if (study := self.study) is None or not study.waiting:
            return
        anyway = anyway or bool(study.finished.members)
        try:
            self._search = self._search or Search.of(study.scan, self.model, study.finished, anyway)
        except PEError as error:
            self.fail(str(error))
            return

        def receive(progress: Progress) -> None:
            self.progress = progress
            study.set_votes(progress.votes, progress.searched)

        self.error, self.progress = "", None
        job = partial(self.steps, self._search, study.waiting, self.slice_in_view)
        self.running.start(job, receive, newest_only=True)

    def run_if_new(self) -> None:
        if not self.foreign_votes:
            self.run()

    def steps(self, search: Search, members: tuple[str, ...], near: int = 0) -> Iterator[Progress]:
        """Run a search on this session's worker. Call it in a lane."""
        yield from search.run(members, self._workers.submit, self._wake(), near=near)

    def save(self, out: Path) -> Path | None:
        """Write the result at the current K, as `predict` does."""
        saved: list[Path] = []
        if self.study and self.device:
            prediction = Prediction(self.study, self.device.label)
            self.attempt(lambda: saved.append(prediction.save(out)))
        return next(iter(saved), None)

    @property
    def voxel_in_view(self) -> Shape:
        """The voxel that the viewer's position lies on."""
        if self.study is None or self.viewer.dims.ndim < 3:
            return 0, 0, 0
        return self.study.scan.geometry.nearest(self.viewer.dims.point[-3:])

    @property
    def slice_in_view(self) -> int:
        return self.voxel_in_view[0]

    def _wake(self) -> Device:
        members = self.model.card.member_names
        return outcome(self._workers.submit(wake, self._wanted_device, self.model, members))

    def _on_device(self, device: Device) -> None:
        self.device = device

    def _on_inserted(self, event: Any) -> None:
        self.adopt(event.value)

    def _on_removed(self, event: Any) -> None:
        if self.layers and event.value is self.layers.ct:
            self._close_study()
            self.changed.emit()

    def _on_fusion(self) -> None:
        self._keep()
        self.changed.emit()

    def _on_k(self) -> None:
        if self._keep():
            self.k_changed.emit()
        else:
            self.changed.emit()

    def _on_review(self) -> None:
        self._browsing = False
        self._veil()
        self._on_fusion()

    def _veil(self) -> None:
        if review := self.review:
            review.study.veil(self.blind and not review.record.has_first_impression)

    def _keep(self) -> bool:
        return self.attempt(self._store_view, quiet=True)

    def _store_view(self) -> None:
        """A cohort's result that is only looked at does not replace the reader's own view."""
        if study := self.study:
            state = study.model_info.identity, study.ticked, study.waiting
            if state != self._kept and not self._browsing:
                keep_votes(study, self.store)
                self._kept = state
            self.store.save_view(study, shown=True, votes=not self._browsing)

    def _use_own_model(self) -> None:
        self._forget_search()
        if study := self.study:
            origin, self._browsing = model_info_of(self.model, study.scan), False
            if not self.attempt(partial(restore_votes, study, self.store, origin), quiet=True):
                study.use_model(origin)

    def _close_study(self) -> None:
        layers, self.layers, self.review = self.layers, None, None
        self._forget_search()
        if layers:
            self.switched.emit()
            layers.remove()

    def _forget_search(self) -> None:
        self._search, self.progress, self.error, self._kept = None, None, "", None
        self.running.cancel()
