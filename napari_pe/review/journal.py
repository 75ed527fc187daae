"""Writing a reader's record: under a lock, with its history, and with undo."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any, Protocol

from psygnal import Signal

from napari_pe.base.errors import ActionError, InputError
from napari_pe.review.marks import Marks
from napari_pe.review.numbering import Anchor
from napari_pe.review.outside import VoterInfo
from napari_pe.review.readers import same_reader
from napari_pe.review.record import Delivery, Event, ReviewRecord
from napari_pe.review.signing import Obstacle
from napari_pe.review.study import Study

_UNDOABLE = {"marks", "calipers", "key_images", "impression"}
_UNDO_STEPS = 200
Fields = dict[str, Any]
Change = Callable[[], Fields]
"""Returns the new values of a record's fields, once the record is the one on the disk."""


class ReviewStore(Protocol):
    """What a review needs of the place where it is kept. `storage.reviews.Store` describes each."""

    def lock(self, identity: str) -> AbstractContextManager[object]: ...
    def review(self, identity: str, reader: str) -> ReviewRecord | None: ...
    def save_review(self, record: ReviewRecord) -> None: ...
    def anchors(self, identity: str, reader: str) -> Sequence[Anchor]: ...
    def save_anchors(self, identity: str, reader: str, anchors: Sequence[Anchor]) -> None: ...
    def note_delivery(self, record: ReviewRecord, delivery: Delivery) -> None: ...
    def revealed(self, identity: str, reader: str) -> bool: ...
    def keep_votes(self, study: Study) -> None: ...
    def restore_votes(
        self,
        study: Study,
        model: str,
        ticked: Iterable[str] | None,
        k: int | None,
        threshold_step: int,
        outside: Iterable[VoterInfo],
    ) -> bool: ...


class Journal:
    """The record of `owner`, which `reader` may change only if it is their own.

    A change applies to the record as it is on the disk, so two windows add to each other.
    """

    attempted = Signal()
    """A change was stored or refused."""
    reloaded = Signal()
    """Another window had changed the record, and that is now the one held."""
    lesions_changed = Signal()
    """The marks or the signature changed."""

    def __init__(self, study: Study, store: ReviewStore, reader: str, owner: str):
        self._study, self._store, self._reader = study, store, reader
        self._undo: list[Fields] = []
        self._redo: list[Fields] = []
        self.problem: InputError | None = None
        self.overtaken = False
        scan = study.scan
        self.record = ReviewRecord(identity=scan.identity, reader=owner, shape=scan.geometry.shape)
        self.marks = Marks.from_runs(self.record.shape, self.record.marks)
        try:
            self.take(store.review(scan.identity, owner) or self.record)
        except InputError as error:
            self.problem = error

    @property
    def is_own(self) -> bool:
        """Whether the reader is the owner."""
        return same_reader(self._reader, self.record.reader)

    def write(
        self, action: str, change: Change, *, typing: bool = False, when_signed: bool = False
    ) -> None:
        """Store a change, which the history calls `action`.

        With `typing`, the same action many times in a row is one event and one step of undo.
        """
        events = len(self.record.history)
        replaced = self._store_change(action, change, typing=typing, when_signed=when_signed)
        still_typing = self._undo and len(self.record.history) == events
        if _UNDOABLE & replaced.keys() and not still_typing:
            self._undo.append(replaced)
            del self._undo[:-_UNDO_STEPS], self._redo[:]

    def undo(self) -> None:
        """Take back the last change that can be undone."""
        self._step("undid", self._undo, self._redo)

    def redo(self) -> None:
        """Undo the last `undo`."""
        self._step("redid", self._redo, self._undo)

    def event(self, action: str) -> Event:
        """Return an entry of the history: who acts now, and with which vote on the screen."""
        study = self._study
        event = Event(action=action, reader=self._reader, time=datetime.now().astimezone())
        if not study.voters:
            return event
        model = {"model": study.model_info.name, "model_identity": study.model_info.search_identity}
        vote = {"k": study.k, "voters": len(study.voters), "threshold_step": study.threshold_step}
        return event.model_copy(update=model | vote | {"outside": study.outside_voters})

    def take(self, record: ReviewRecord) -> None:
        """Hold another version of the record, without storing it."""
        before, self.record = self.record, record
        if (record.marks, record.signed) != (before.marks, before.signed):
            self.marks = Marks.from_runs(record.shape, record.marks)
            self.lesions_changed.emit()

    def _step(self, action: str, source: list[Fields], sink: list[Fields]) -> None:
        before = self.record
        if self._store_change(f"{action} a step", lambda: source[-1] if source else {}):
            sink.append({field: getattr(before, field) for field in source.pop()})

    def _store_change(
        self, action: str, change: Change, *, typing: bool = False, when_signed: bool = False
    ) -> Fields:
        """Return the values that the change replaced."""
        if self._study.scan.planted:
            raise ActionError(Obstacle.PLANTED.value)
        if not self.is_own:
            raise ActionError(f"This review is {self.record.reader}'s. Nobody else can change it.")
        try:
            with self._store.lock(self.record.identity):
                self._catch_up()
                if self.record.signed and not when_signed:
                    raise ActionError(Obstacle.SIGNED.value)
                update = {f: v for f, v in change().items() if v != getattr(self.record, f)}
                replaced = {field: getattr(self.record, field) for field in update}
                if update:
                    history = self._history_with(self.event(action), typing=typing)
                    record = self.record.model_copy(update=update | {"history": history}).sealed()
                    self._store.save_review(record)
                    self.take(record)
                return replaced
        finally:
            self.attempted.emit()

    def _catch_up(self) -> None:
        stored = self._store.review(self.record.identity, self.record.reader) or self.record
        self.overtaken, self.problem = stored.checksum != self.record.checksum, None
        if self.overtaken:
            self.take(stored)
            self.reloaded.emit()
            del self._undo[:], self._redo[:]

    def _history_with(self, event: Event, *, typing: bool) -> tuple[Event, ...]:
        history = self.record.history
        last = [(one.action, one.reader) for one in history[-1:]]
        continued = typing and (event.action, event.reader) in last
        return (*(history[:-1] if continued else history), event)
