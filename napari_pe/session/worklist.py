"""A folder of studies to read in turn. The next is read and searched while this one is open."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_pe.base.errors import InputError, PEError
from napari_pe.io.studies import PassedOver, StudyFiles
from napari_pe.pipeline.opening import OpenedStudy, open_study
from napari_pe.pipeline.reviewing import load_review
from napari_pe.review.record import ReviewRecord
from napari_pe.review.study import Blinding
from napari_pe.segmentation.model import Model
from napari_pe.session.opening import OpenRequest

if TYPE_CHECKING:
    from napari_pe.session.session import Session

_FROM_PACS = "PACS"


@dataclass(frozen=True)
class ReadingState:
    """How far one reader is with one study."""

    identity: str | None = None
    status: str = "New"
    signed: bool = False
    blinding: Blinding = Blinding.FULL
    """What blind mode would hide."""
    candidates: int | None = None
    problem: Exception | None = None
    signed_lesions: int | None = None

    def with_record(self, record: ReviewRecord) -> "ReadingState":
        """Return this state with a review's progress."""
        signed, blinding = record.signed is not None, record.blinding(blind_mode=True)
        lesions = record.signed.lesions if record.signed else None
        count = None if lesions is None else len(lesions)
        return replace(
            self, status=record.status, signed=signed, blinding=blinding, signed_lesions=count
        )


@dataclass(eq=False)
class Entry:
    """A row of the worklist. `number` counts from 1."""

    files: StudyFiles
    number: int
    name: str
    state: ReadingState = ReadingState()


class Worklist:
    """The studies, each with the progress of the reader at work and of no other."""

    changed = Signal()
    started = Signal()

    def __init__(self, session: "Session"):
        self._session = session
        self.entries: list[Entry] = []
        self.passed_over: Sequence[PassedOver] = ()
        """What might have been a study, and is not listed. It may name patients."""
        self.ahead: Entry | None = None
        """The entry that is being prepared, or has been."""
        self.preparing = session.tasks.new(session.report, self.changed.emit)
        self._surveying = session.new_task()
        self._position: Entry | None = None
        self._read_ahead: tuple[StudyFiles, str, OpenedStudy] | None = None
        session.changed.connect(self._follow)

    @property
    def current(self) -> Entry | None:
        """The entry whose study is open."""
        if (review := self._session.review) is None:
            return None
        entries = filter(None, (self._position, *self.entries))
        return next((e for e in entries if e.state.identity == review.record.identity), None)

    def candidates(self, entry: Entry) -> int | None:
        """Count an entry's lesions as signed, or else at the default K unless they are hidden."""
        if entry.state.signed_lesions is not None:
            return entry.state.signed_lesions
        hidden = self._session.blind and entry.state.blinding is Blinding.FULL
        return None if hidden else entry.state.candidates

    def needs(self, files: StudyFiles) -> bool:
        """Say whether a study is the one to open, or the one to prepare."""
        return any(entry and entry.files == files for entry in (self._position, self.ahead))

    def start(self, studies: Sequence[StudyFiles], passed_over: Sequence[PassedOver] = ()) -> None:
        """List the studies, and open the first that the reader has not signed."""
        self.passed_over = passed_over
        names = Counter(study.name for study in studies)
        self.entries = [
            Entry(s, i, s.title or f"{s.path.parent.name}/" * (names[s.name] > 1) + s.name)
            for i, s in enumerate(studies, 1)
        ]
        self._position = self._read_ahead = None
        self._session.opening.cancel()
        self.survey()
        self.started.emit()

    def survey(self) -> None:
        """Look up how far the reader is with each study."""
        entries, reader, opening = self.entries, self._session.reader, self._session.opening
        requests = opening.requests
        known = {entry: entry.state.identity for entry in entries}

        def look_up() -> Iterator[tuple[Entry, ReadingState]]:
            for entry, identity in known.items():
                with suppress(PEError, OSError):  # Opening it will name the fault.
                    identity = identity or self._session.store.identity_of(entry.files.stamp())
                yield entry, self._stored_state(identity, reader)

        def receive(found: tuple[Entry, ReadingState]) -> None:
            entry, state = found
            if entry is not self.current and (state.identity or not entry.state.identity):
                entry.state = state
            unstarted = self._position is None and opening.requests == requests
            if unstarted and (not entry.state.signed or entry is entries[-1]):
                self.open(entry)
            self.changed.emit()

        for entry, identity in known.items():
            entry.state = ReadingState(identity)
        self._surveying.stream(look_up, receive)
        self._stop_preparing()

    def open(self, entry: Entry) -> None:
        """Open an entry's study, and run the members on it if they have not."""
        session = self._session

        def then() -> None:
            if session.review:
                entry.state = ReadingState(session.review.record.identity)
            session.inference.run_unless_other_model()
            self._follow()

        def failed(error: Exception) -> None:
            entry.state = replace(entry.state, problem=error)

        def with_series(key: str) -> None:
            entry.files = replace(entry.files, series=key)
            self.open(entry)

        self._position = entry
        read = partial(self._read, entry.files)
        session.opening.open(OpenRequest(read, then, failed, with_series))
        self._stop_preparing()

    def open_next(self) -> None:
        """Open the next study that is not signed. After the last, return to a skipped one."""
        here, entry = self._position, self._next_unsigned()
        if entry:
            self.open(entry)
            if here and entry.number < here.number:
                self._session.notify(f"Back to study {entry.number}, which is not signed yet.")
        elif here and not here.state.signed:
            self._session.refuse(f"Study {here.number} is the only one that is not signed.")
        elif self.entries:
            self._session.notify("Every study is signed.")

    def open_previous(self) -> None:
        """Open the study before this one, signed or not."""
        if self._position and self._position.number > 1:
            self.open(self.entries[self._position.number - 2])
        elif self.entries:
            self._session.refuse("This is the first study.")

    def _next_unsigned(self) -> Entry | None:
        after = self._position.number if self._position else 0
        in_turn = self.entries[after:] + self.entries[: max(after - 1, 0)]
        return next((entry for entry in in_turn if not entry.state.signed), None)

    def _follow(self) -> None:
        session, review, inference = self._session, self._session.review, self._session.inference
        if not self.entries:
            return
        for entry in self.entries:
            if review and entry.state.identity == review.record.identity:
                study, count = review.study, entry.state.candidates
                if study.share_searched == 1:
                    count = study.usual_candidates
                entry.state = replace(entry.state.with_record(review.record), candidates=count)
        if inference.task.busy or session.opening.task.busy or self._surveying.busy:
            if self.preparing.busy:
                self._stop_preparing()
        elif self._position and (ahead := self._next_unsigned()) and ahead is not self.ahead:
            self.ahead = ahead
            job = partial(self._prepare, ahead.files, inference.model, session.reader)
            self.preparing.stream(job, partial(setattr, ahead, "state"))
        self.changed.emit()

    def _stop_preparing(self) -> None:
        self.ahead = None
        self.preparing.cancel()

    # These run in the background.

    def _read(self, listed: StudyFiles) -> OpenedStudy:
        files = self._session.pacs.fetch(listed)
        stamp, ready = files.stamp(), self._read_ahead
        opened = ready[2] if ready and ready[:2] == (files, stamp) else open_study(files)
        if listed.title and opened.scan.name != _FROM_PACS:  # Its folder's name is a hash.
            opened = replace(opened, scan=replace(opened.scan, name=_FROM_PACS))
        with suppress(OSError):
            self._session.store.remember(
                stamp if files is listed else listed.stamp(), opened.scan.identity
            )
        self._read_ahead = files, stamp, opened
        return opened

    def _stored_state(self, identity: str | None, reader: str) -> ReadingState:
        if identity is None:
            return ReadingState()
        store = self._session.store
        state = ReadingState(identity, candidates=store.view(identity, reader).candidates)
        try:
            record = store.review(identity, reader)
        except InputError as error:
            return replace(state, problem=error)
        return state.with_record(record) if record else state

    def _prepare(self, files: StudyFiles, model: Model, reader: str) -> Iterator[ReadingState]:
        """Read and search a study. It yields after each slab, so that it can be cancelled."""
        store, searcher = self._session.store, self._session.inference.searcher
        state = ReadingState()
        try:
            study = load_review(self._read(files), model, store, reader).study
            yield (state := self._stored_state(study.scan.identity, reader))
            if study.waiting and study.model_info.identity == model.identity:
                search = searcher.plan(study, model)
                for progress in searcher.run(search, model, study.waiting):
                    if progress.share == 1:
                        study.set_votes(progress.votes, progress.searched, progress.anatomy)
                        store.keep_votes(study)
                    yield state
            store.save_view(study, reader, shown=False)
            yield self._stored_state(study.scan.identity, reader)
        except (PEError, OSError) as error:
            yield replace(state, problem=error)
