"""The one way in for a study: by drop, dialog, worklist, hunt, sample or command line."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_pe.base.errors import FileError, InputError
from napari_pe.base.files import TABLE_SUFFIXES
from napari_pe.consensus.mask import Mask
from napari_pe.io.cohorts import find_studies
from napari_pe.io.dicom.series import SeriesChoice, SeveralSeries
from napari_pe.io.masks.values import SeveralLabels
from napari_pe.io.studies import PassedOver, StudyFiles, joined_labels
from napari_pe.pipeline.opening import OpenedStudy, open_dropped, open_study, open_truth
from napari_pe.pipeline.reviewing import load_review
from napari_pe.pipeline.voters import holds_mask_of
from napari_pe.review.review import Review
from napari_pe.segmentation.voters.network import OutsideNetwork

if TYPE_CHECKING:
    from napari_pe.session.session import Session


@dataclass(frozen=True)
class StudyList:
    """A folder's studies, and whatever in it might have been one but was passed over."""

    studies: list[StudyFiles]
    passed_over: list[PassedOver]


@dataclass(frozen=True)
class VoterFolder:
    """A folder that holds a mask of the open study."""

    path: Path


Found = OpenedStudy | StudyList | VoterFolder | Path
"""What some files turn out to be: a study, a worklist, a folder of masks, or a lone mask."""


@dataclass(frozen=True, eq=False)
class MaskFile:
    """A mask that has been read onto the scan whose identity is `study`."""

    path: Path
    study: str
    voxels: Mask
    labels: tuple[int, ...] | None = None
    """Those that the user chose as clot."""

    @property
    def source(self) -> str:
        """Its path with its labels, as a voter is named."""
        return joined_labels(self.path, self.labels)


@dataclass(frozen=True)
class LabelQuestion:
    """Which of a mask's labels are clot. `answer` takes some keys of `choices`."""

    choices: Mapping[int, str]
    answer: Callable[[tuple[int, ...]], None]


@dataclass(frozen=True)
class SeriesQuestion:
    """Which series to open. `answer` takes the key of one of the `choices`."""

    choices: list[SeriesChoice]
    answer: Callable[[str], None]


@dataclass(frozen=True)
class OpenRequest:
    """How to read a study in the background, and what to do once it is open or has failed.

    `with_series` asks again for one series, if the study has several.
    """

    read: Callable[[], Found]
    then: Callable[[], object] = lambda: None
    failed: Callable[[Exception], None] = lambda error: None
    with_series: Callable[[str], None] | None = None


@dataclass(frozen=True, eq=False)
class _Loaded:
    opened: OpenedStudy
    review: Review
    lost_votes: list[InputError]


class Opening:
    """Reads on another thread. The newest request wins, and one that fails changes nothing."""

    series_needed = Signal(object)
    """Carries a `SeriesQuestion`."""
    labels_needed = Signal(object)
    """Carries a `LabelQuestion`."""
    mask_read = Signal(object)
    """Carries a `MaskFile`. It is used only once the user has said what it is: see `use_mask`."""

    def __init__(self, session: "Session"):
        self._session = session
        self.task = session.tasks.new(self._fail, session.changed.emit, threads=2)
        self.mask_task = session.new_task()
        self.requests = 0
        """How many requests there have been."""
        self._pending: OpenRequest | None = None
        self._interrupted: OpenRequest | None = None
        session.study_changed.connect(self.mask_task.cancel)

    def open(self, request: OpenRequest) -> None:
        """Read a study with its stored votes and the reader's review, then show it."""
        session = self._session
        model, store, reader = session.inference.model, session.store, session.reader

        def load() -> _Loaded | StudyList | VoterFolder | Path:
            found = request.read()
            if not isinstance(found, OpenedStudy):
                return found
            _ = found.scan.thorax  # It is slow, and every view needs it.
            lost: list[InputError] = []
            review = load_review(found, model, store, reader, on_lost_votes=lost.append)
            _ = review.study.anatomy and review.study.anatomy.tree
            return _Loaded(found, review, lost)

        self._interrupted, self._pending = self._pending, request
        self.requests += 1
        self.task.start(load, partial(self._arrive, request))
        session.dismiss()

    def open_study(self, files: StudyFiles, *, then: Callable[[], object] = lambda: None) -> None:
        """Open a scan whose truth and series may be named."""

        def with_series(key: str) -> None:
            self.open_study(replace(files, series=key), then=then)

        self.open(OpenRequest(partial(open_study, files), then, with_series=with_series))

    def open_files(self, paths: Sequence[Path], series: str | None = None) -> None:
        """Open a scan, perhaps with its truth; a mask; a voter; a table; or a worklist."""
        images = [path for path in paths if path.suffix.lower() not in TABLE_SUFFIXES]
        for table in (path for path in paths if path not in images):
            self._session.findings.open_table(table)
        networks = [one.path for one in map(OutsideNetwork.at, images) if one]
        for network in dict.fromkeys(networks):
            self._session.voters.name_needed.emit(network)
        images = [path for path in images if not OutsideNetwork.at(path)]
        shown = None if self.task.busy else self._session.study

        def read() -> Found:
            if shown and images[0].is_dir() and holds_mask_of(images[0], shown.scan):
                return VoterFolder(images[0])
            passed_over: list[PassedOver] = []
            studies = find_studies(images[0], passed_over.append) if len(images) == 1 else []
            if len(studies) > 1:
                return StudyList(studies, passed_over)
            return open_dropped([study.path for study in studies] or images, series)

        if images:
            self.open(OpenRequest(read, with_series=partial(self.open_files, images)))

    def open_truth(self, path: Path) -> None:
        """Make a mask file the open study's truth."""
        self._read_mask(path, partial(self._session.use_mask, as_truth=True))

    def restart(
        self, opened: OpenedStudy | None = None, *, then: Callable[[], object] = lambda: None
    ) -> None:
        """Begin the request under way again, as the reader or the model has changed.

        If there is none, open a study that has been read already, and `then` carry on.
        """
        if self._pending:
            self.open(self._pending)
        elif opened:
            self.open(OpenRequest(lambda: opened, then))

    def cancel(self) -> None:
        """Drop the request under way."""
        self._pending = None
        self.task.cancel()

    def _arrive(
        self, request: OpenRequest, found: _Loaded | StudyList | VoterFolder | Path
    ) -> None:
        session, self._pending = self._session, None
        if isinstance(found, _Loaded):
            session.show_study(found.opened, found.review)
            for error in found.lost_votes:
                session.report(error)
            request.then()
        elif isinstance(found, StudyList):
            session.worklist.start(found.studies, found.passed_over)
        elif isinstance(found, VoterFolder):
            session.voters.name_needed.emit(found.path)
        elif earlier := self._interrupted:
            # The mask is meant for the scan that was being read when it came.
            ask = partial(self._read_mask, found, self.mask_read.emit)
            self.open(replace(earlier, then=lambda: (earlier.then(), ask())))
        else:
            self._read_mask(found, self.mask_read.emit)

    def _read_mask(
        self, path: Path, receive: Callable[[MaskFile], None], labels: tuple[int, ...] | None = None
    ) -> None:
        if (study := self._session.study) is None:
            self._session.report(FileError(path, "this is a mask. Open its scan first."))
            return
        scan = study.scan

        def read() -> MaskFile | LabelQuestion:
            try:
                voxels = open_truth(joined_labels(path, labels), scan)
            except SeveralLabels as error:
                return LabelQuestion(error.choices, choose)
            return MaskFile(path, scan.identity, voxels, labels)

        def choose(chosen: tuple[int, ...]) -> None:
            if self._session.study is study:
                self._read_mask(path, receive, chosen)

        def arrive(found: MaskFile | LabelQuestion) -> None:
            if isinstance(found, MaskFile):
                receive(found)
            else:
                self.labels_needed.emit(found)

        self._session.dismiss()
        self.mask_task.start(read, arrive)

    def _fail(self, error: Exception) -> None:
        request, self._pending = self._pending, None
        if request and request.with_series and isinstance(error, SeveralSeries):
            self.series_needed.emit(SeriesQuestion(error.choices, request.with_series))
            return
        if request:
            request.failed(error)
        self._session.report(error)
