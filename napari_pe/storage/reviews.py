"""Where reviews are kept: a folder for each study's identity, and in it one for each reader."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from filelock import FileLock

from napari_pe.base.errors import ActionError, FileError, InputError
from napari_pe.base.files import VersionedFile
from napari_pe.review.numbering import Anchor
from napari_pe.review.outside import VoterInfo
from napari_pe.review.readers import reader_key, same_reader
from napari_pe.review.record import Delivery, Event, ReviewRecord
from napari_pe.review.study import Study
from napari_pe.storage.votes import VoteStore

REVIEW, VIEW = "review.json", "view.json"
_NUMBERS, _SENT, _READERS = "numbers.json", "sent.json", "readers"
_LOCK_SECONDS = 5


class View(VersionedFile):
    """How a reader last saw a study. It is no judgement, so the last window to change it wins."""

    path: str | None = None
    series: str | None = None
    model: str = ""
    ticked: tuple[str, ...] = ()
    k: int | None = None
    threshold_step: int = 0
    outside: tuple[VoterInfo, ...] = ()
    candidates: int | None = None
    """At the default K, once the search is whole."""
    revealed: bool = False
    """Whether the reader has been shown its candidates or its truth."""


class Preferences(VersionedFile):
    """What the viewer remembers of a reader between launches."""

    blind: bool | None = None
    """Whether they read in blind mode, or None if they have never said."""
    keys: dict[str, str] = {}  # noqa: RUF012
    """The keys that they have rebound, by the command's ID."""


class _Numbers(VersionedFile):
    anchors: tuple[Anchor, ...]


class _Sent(VersionedFile):
    deliveries: tuple[Delivery, ...]


class _Known(VersionedFile):
    identity: str


class Store(VoteStore):
    """The reviews folder. A study is named by its `identity`, and its votes serve all readers.

    0.2.0 kept one review and one view directly in the study's folder. They are read where they lie,
    and never written: that review is its owner's until they save a newer one in their own folder.
    """

    def lock(self, identity: str) -> FileLock:
        """Return the lock under which a study's reviews are changed."""
        return FileLock(self._writable(self.root / identity / ".lock"), timeout=_LOCK_SECONDS)

    def identities(self) -> list[str]:
        """Return the studies that any reader has reviewed."""
        shared = [view.parent for view in self.root.glob(f"*/{VIEW}")]
        found = {folder.name for folder in shared if (folder / REVIEW).exists()}
        found |= {path.parents[2].name for path in self.root.glob(f"*/{_READERS}/*/{REVIEW}")}
        return sorted(found)

    def review(self, identity: str, reader: str) -> ReviewRecord | None:
        """Return a reader's review of a study, if they have begun one."""
        path = self._own(identity, reader) / REVIEW
        if record := self._load(path, identity):
            if not same_reader(record.reader, reader):
                raise FileError(path, "this is the review of another reader.")
            return record
        shared = self._load(self.root / identity / REVIEW, identity)
        return shared if shared and same_reader(shared.reader, reader) else None

    def reviews(
        self, identity: str, on_damage: Callable[[InputError], None] | None = None
    ) -> list[ReviewRecord]:
        """Return every reader's review of a study, in the order of their names.

        One that cannot be read is refused, unless `on_damage` takes the error.
        """
        folder = self.root / identity
        paths = [folder / REVIEW, *sorted(folder.glob(f"{_READERS}/*/{REVIEW}"))]
        newest: dict[str, ReviewRecord] = {}
        for path in paths:
            try:
                if record := self._load(path, identity):
                    newest[reader_key(record.reader)] = record
            except InputError as error:
                if on_damage is None:
                    raise
                newest.pop(path.parent.name, None)  # Their review of 0.2.0 is out of date.
                on_damage(error)
        return sorted(newest.values(), key=lambda record: record.reader.casefold())

    def save_review(self, record: ReviewRecord) -> None:
        """Write a review through to the disk."""
        path = self._own(record.identity, record.reader) / REVIEW
        record.save(self._writable(path), durable=True)

    def copy_draft(self, record: ReviewRecord, reader: str) -> None:
        """Give a review that was never signed to another name, with its numbers and its view."""
        identity, owner = record.identity, record.reader
        if record.signed or record.withdrawn:
            raise ActionError("A review that has been signed stays with its reader.")
        now = datetime.now().astimezone()
        event = Event(action=f"took along the unsigned work of {owner}", reader=reader, time=now)
        with self.lock(identity):
            if self.review(identity, reader):
                raise ActionError(f"{reader} has a review of this study already, which is kept.")
            view = self.view(identity, owner)
            view = view.model_copy(
                update={"revealed": view.revealed or self.revealed(identity, reader)}
            )
            view.save(self._writable(self._own(identity, reader) / VIEW))
            self.save_anchors(identity, reader, self.anchors(identity, owner))
            update = {"reader": reader, "history": (*record.history, event)}
            self.save_review(record.model_copy(update=update).sealed())

    def deliveries(self, record: ReviewRecord) -> tuple[Delivery, ...]:
        """Return where any of a review's signatures have been sent."""
        with suppress(InputError):
            return _Sent.load(self._own(record.identity, record.reader) / _SENT).deliveries
        return ()

    def note_delivery(self, record: ReviewRecord, delivery: Delivery) -> None:
        """Add to what `deliveries` returns."""
        if delivery not in (known := self.deliveries(record)):
            path = self._own(record.identity, record.reader) / _SENT
            _Sent(deliveries=(*known, delivery)).save(self._writable(path))

    def anchors(self, identity: str, reader: str) -> Sequence[Anchor]:
        """Return the voxels that a reader's lesion numbers are tied to."""
        with suppress(InputError):
            return _Numbers.load(self._own(identity, reader) / _NUMBERS).anchors
        return ()

    def save_anchors(self, identity: str, reader: str, anchors: Sequence[Anchor]) -> None:
        """Replace what `anchors` returns."""
        path = self._own(identity, reader) / _NUMBERS
        _Numbers(anchors=tuple(anchors)).save(self._writable(path))

    def view(self, identity: str, reader: str) -> View:
        """Return how a reader last saw a study. A damaged view is not worth a refusal."""
        with suppress(InputError):
            return View.load(self._own(identity, reader) / VIEW)
        with suppress(InputError):
            shared = self._load(self.root / identity / REVIEW, identity)
            if shared is None or any(same_reader(e.reader, reader) for e in shared.history):
                return View.load(self.root / identity / VIEW)
        return View()

    def revealed(self, identity: str, reader: str) -> bool:
        """Say whether a reader has ever been shown a study's candidates or its truth."""
        return self.view(identity, reader).revealed

    def save_view(self, study: Study, reader: str, *, shown: bool, votes: bool = True) -> None:
        """Note where the scan is, whether it was `shown`, and with `votes` its model and K."""
        if study.scan.planted:
            return
        scan, before = study.scan, self.view(study.scan.identity, reader)
        update: dict[str, object] = {
            "path": str(scan.path) if scan.path else None,
            "series": scan.series,
            "revealed": before.revealed or (shown and study.shows_answers),
        }
        if votes and (study.voters or study.outside or before.outside):
            whole = study.share_searched == 1
            update |= {
                "model": study.model_info.search_identity,
                "ticked": study.ticked,
                "outside": tuple(vote.info for vote in study.outside.values()),
                "k": study.chosen_k,
                "threshold_step": study.chosen_step,
                "candidates": study.usual_candidates if whole else None,
            }
        if (view := before.model_copy(update=update)) != before:
            view.save(self._writable(self._own(scan.identity, reader) / VIEW))

    def preferences(self, reader: str) -> Preferences:
        """Return what is remembered of a reader."""
        path = self._preferences_path(reader)
        return Preferences.load(path) if path.exists() else Preferences()

    def save_preferences(self, reader: str, preferences: Preferences) -> None:
        """Replace what `preferences` returns."""
        preferences.save(self._writable(self._preferences_path(reader)), durable=True)

    def identity_of(self, stamp: str) -> str | None:
        """Say which study some files were when they were last read, which spares reading them."""
        with suppress(InputError):
            return _Known.load(self.root / "known" / f"{stamp}.json").identity
        return None

    def remember(self, stamp: str, identity: str) -> None:
        """Note which study the files with this stamp are."""
        _Known(identity=identity).save(self._writable(self.root / "known" / f"{stamp}.json"))

    def _own(self, identity: str, reader: str) -> Path:
        return self.root / identity / _READERS / reader_key(reader)

    def _preferences_path(self, reader: str) -> Path:
        return self.root / "preferences" / f"{reader_key(reader)}.json"

    def _load(self, path: Path, identity: str) -> ReviewRecord | None:
        record = ReviewRecord.load(path) if path.exists() else None
        if record and record.identity != identity:
            raise FileError(path, "this is the review of another study.")
        return record
