"""A folder of studies to read in turn. The next is read and searched while this one is open."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from qtpy.QtCore import QObject, Signal

from napari_pe.base.errors import InputError, PEError, explain
from napari_pe.io.studies import StudyFiles
from napari_pe.pipeline.opening import OpenedStudy, open_study
from napari_pe.pipeline.prediction import model_info_of
from napari_pe.review.study import Study
from napari_pe.segmentation.model import Model
from napari_pe.segmentation.search import Search
from napari_pe.viewer.lane import Lane
from napari_pe.viewer.session import Session
from napari_pe.workflows.reviewing import keep_votes, restore_votes


@dataclass(eq=False)
class Entry:
    source: StudyFiles
    number: int
    name: str
    identity: str | None = None
    status: str = "New"
    candidates: int | None = None
    has_first_impression: bool = False
    problem: str = ""


class Worklist(QObject):
    changed = Signal()
    started = Signal()

    def __init__(self, session: Session):
        super().__init__()
        self._session = session
        self.entries: list[Entry] = []
        self.current: Entry | None = None
        self.ahead: Entry | None = None
        """The one that is being prepared, or has been."""
        self._read_ahead: tuple[Entry, str, OpenedStudy] | None = None
        self.preparing, self.surveying = Lane(), Lane()
        self.preparing.busy_changed.connect(self.changed)
        for lane in (self.preparing, self.surveying):
            lane.failed.connect(session.fail)
        session.changed.connect(self._follow)

    def close(self) -> None:
        self.preparing.close()
        self.surveying.close()

    def start(self, sources: list[StudyFiles]) -> None:
        """List the studies, and open the first that is not signed."""
        names = Counter(source.name for source in sources)
        self.entries = entries = [
            Entry(s, i, s.name if names[s.name] == 1 else f"{s.path.parent.name}/{s.name}")
            for i, s in enumerate(sources, 1)
        ]
        self.current = self.ahead = self._read_ahead = None

        def survey() -> Iterator[Entry]:
            for entry in entries:
                with suppress(PEError, OSError):  # Opening it will name the fault.
                    identity = self._session.store.identity_of(entry.source.stamp())
                    entry.identity = entry.identity or identity
                self._look_up(entry)
                yield entry

        def receive(entry: Entry) -> None:
            if not self.current and (not _is_done(entry) or entry is entries[-1]):
                self.open(entry)
            self.changed.emit()

        self.preparing.cancel()
        self.surveying.start(survey, receive)
        self.started.emit()

    def open(self, entry: Entry) -> None:
        self.current, self.ahead = entry, None
        self._session.open(partial(self._read, entry), then=self._session.run_if_new)
        self.preparing.cancel()

    def step(self, way: int) -> None:
        if entry := self._beyond(way):
            self.open(entry)
        elif self.entries:
            self._session.fail("No unsigned study is left." if way > 0 else "This is the first.")

    def _beyond(self, way: int) -> Entry | None:
        """Return the study before this one, or the next that is not signed."""
        here = self.current.number - 1 if self.current else -1
        if way < 0:
            return self.entries[here - 1] if here > 0 else None
        return next((entry for entry in self.entries[here + 1 :] if not _is_done(entry)), None)

    def _read(self, entry: Entry) -> OpenedStudy:
        try:
            stamp, ready = entry.source.stamp(), self._read_ahead
            fresh = ready is not None and ready[:2] == (entry, stamp)
            opened = ready[2] if ready and fresh else open_study(entry.source)
        except (PEError, OSError) as error:
            entry.problem = explain(error)
            raise
        entry.identity, entry.problem = opened.scan.identity, ""
        with suppress(OSError):
            self._session.store.remember(stamp, entry.identity)
        self._read_ahead = entry, stamp, opened
        return opened

    def _look_up(self, entry: Entry) -> None:
        if entry.identity is None:
            return
        store = self._session.store
        entry.candidates = store.view(entry.identity).candidates
        try:
            if record := store.review(entry.identity):
                entry.status, entry.has_first_impression = (
                    record.status,
                    record.has_first_impression,
                )
        except InputError as error:
            entry.problem = str(error)

    def _follow(self) -> None:
        session, review = self._session, self._session.review
        if not self.entries:
            return
        for entry in self.entries:
            if review and entry.identity == review.record.identity:
                entry.status, entry.has_first_impression = (
                    review.record.status,
                    review.record.has_first_impression,
                )
                entry.candidates = session.store.view(entry.identity).candidates
        if session.running.busy or session.reading.busy:
            if self.preparing.busy:
                self.ahead = None
                self.preparing.cancel()
        elif self.current and (ahead := self._beyond(1)) and ahead is not self.ahead:
            self.ahead = ahead
            self.preparing.start(partial(self._prepare, ahead, session.model), lambda _: None)
        self.changed.emit()

    def _prepare(self, entry: Entry, model: Model) -> Iterator[None]:
        store = self._session.store
        try:
            scan = self._read(entry).scan
            study = Study(scan, model_info_of(model, scan))
            restore_votes(study, store, study.model_info, or_last=True)
            if study.waiting and study.model_info.identity == model.identity:
                search = Search.of(scan, model, study.finished)
                for progress in self._session.steps(search, study.waiting):
                    if progress.share == 1:
                        study.set_votes(progress.votes, progress.searched)
                        keep_votes(study, store)
                        store.save_view(study, shown=False)
                    yield
        except (PEError, OSError) as error:
            entry.problem = explain(error)
        self._look_up(entry)


def _is_done(entry: Entry) -> bool:
    return entry.status.startswith("Signed")
