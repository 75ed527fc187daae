"""Where reviews are kept: a folder for each study's identity, and in it one for each reader."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import platformdirs
from filelock import FileLock

from napari_pe.anatomy.maps import Anatomy
from napari_pe.base.errors import ActionError, FileError, InputError
from napari_pe.base.files import VersionedFile
from napari_pe.consensus.probabilities import load_probabilities, save_probabilities
from napari_pe.consensus.votes import Votes
from napari_pe.review.numbering import Anchor
from napari_pe.review.outside import OutsideVote, VoterInfo
from napari_pe.review.readers import reader_key, same_reader
from napari_pe.review.record import ReviewRecord
from napari_pe.review.study import ModelInfo, Study

REVIEW, VIEW = "review.json", "view.json"
_NUMBERS, _READERS = "numbers.json", "readers"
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


class _VotesOrigin(VersionedFile):
    origin: ModelInfo


class _Numbers(VersionedFile):
    anchors: tuple[Anchor, ...]


class _Known(VersionedFile):
    identity: str


class Store:
    """The reviews folder. A study is named by its `identity`, and its votes serve all readers.

    0.2.0 kept one review and one view directly in the study's folder. They are read where they lie,
    and never written: that review is its owner's until they save a newer one in their own folder.
    """

    def __init__(self, root: str | Path | None = None):
        root = root or os.environ.get("NAPARI_PE_REVIEWS")
        default = platformdirs.user_data_path("napari-pe", appauthor=False) / "reviews"
        self.root = Path(root).expanduser().absolute() if root else default
        self._last_anatomy: tuple[Path, Anatomy] | None = None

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
                "model": study.model_info.identity,
                "ticked": study.ticked,
                "outside": tuple(vote.info for vote in study.outside.values()),
                "k": study.chosen_k,
                "threshold_step": study.chosen_step,
                "candidates": study.usual_candidates if whole else None,
            }
        if (view := before.model_copy(update=update)) != before:
            view.save(self._writable(self._own(scan.identity, reader) / VIEW))

    def restore_votes(
        self,
        study: Study,
        model: str,
        ticked: Iterable[str] | None = None,
        k: int | None = None,
        threshold_step: int = 0,
        outside: Iterable[VoterInfo] | None = None,
    ) -> bool:
        """Give a study the stored votes of the model with this identity. False if it has none.

        `outside` voters replace the study's. One whose marks are lost is refused by name, once the
        study has the rest.
        """
        identity = study.scan.identity
        if not (stored := self._votes(identity, model)):
            return False
        found = {info.name: self._outside_vote(identity, info) for info in outside or ()}
        voters = None if outside is None else filter(None, found.values())
        study.use_model(*stored, ticked, k, self.anatomy(identity, model), threshold_step, voters)
        if lost := [name for name, vote in found.items() if vote is None]:
            raise ActionError(
                f"The stored marks of the voter {lost[0]} are missing or damaged. Add it again."
            )
        return True

    def keep_votes(self, study: Study) -> None:
        """Store the outside voters' votes, and the finished members' with any stored already."""
        if study.scan.planted:
            return
        identity, votes = study.scan.identity, study.finished
        for vote in study.outside.values():
            self._keep_outside_vote(identity, vote)
        origin, stored = None, votes.among(())
        with suppress(InputError):  # Damaged votes are replaced.
            origin, stored = self._votes(identity, study.model_info.identity) or (None, stored)
        new = [member for member in votes.members if member not in stored.members]
        # Outside voters are restored with a model's votes, even if no member has run.
        unstored = study.outside and origin is None
        if new or unstored or votes.probabilities.keys() - stored.probabilities.keys():
            merged = stored.among([*stored.members, *new]).adding((m, votes.of(m)) for m in new)
            merged = merged.with_probabilities({**votes.probabilities, **stored.probabilities})
            if study.found_anatomy:
                self.keep_anatomy(identity, study.model_info.identity, study.found_anatomy)
            self.save_votes(identity, study.model_info, merged)

    def anatomy(self, identity: str, model: str) -> Anatomy | None:
        """Return what a model found in a study, with its tree built. A damaged one is as none.

        That takes a second, so the last one is remembered.
        """
        path, last = self._anatomy_path(identity, model), self._last_anatomy
        if last is None or last[0] != path or not path.exists():
            try:
                self._last_anatomy = last = path, Anatomy.load(path)
            except InputError:
                return None
            _ = last[1].tree
        return last[1]

    def keep_anatomy(self, identity: str, model: str, anatomy: Anatomy) -> None:
        """Store what a model found in a study, unless that is done."""
        path = self._anatomy_path(identity, model)
        if self._last_anatomy != (path, anatomy) or not path.exists():
            anatomy.save(self._writable(path))
            self._last_anatomy = path, anatomy

    def save_votes(self, identity: str, model: ModelInfo, votes: Votes) -> None:
        """Replace a model's stored votes. Each of their members has searched the whole scan."""
        path = self._writable(self.root / identity / f"votes-{model.identity}.npz")
        _VotesOrigin(origin=model).save(path.with_suffix(".json"))
        if votes.probabilities:
            save_probabilities(
                self._probabilities_path(identity, model.identity), votes.probabilities
            )
        else:
            self._probabilities_path(identity, model.identity).unlink(missing_ok=True)
        votes.save(path)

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

    def _anatomy_path(self, identity: str, model: str) -> Path:
        return self.root / identity / f"anatomy-{model}.npz"

    def _probabilities_path(self, identity: str, model: str) -> Path:
        return self.root / identity / f"probabilities-{model}.npz"

    def _preferences_path(self, reader: str) -> Path:
        return self.root / "preferences" / f"{reader_key(reader)}.json"

    def _load(self, path: Path, identity: str) -> ReviewRecord | None:
        record = ReviewRecord.load(path) if path.exists() else None
        if record and record.identity != identity:
            raise FileError(path, "this is the review of another study.")
        return record

    def _votes(self, identity: str, model: str) -> tuple[ModelInfo, Votes] | None:
        path = self.root / identity / f"votes-{model}.npz"
        if not path.exists():
            return None
        origin, votes = _VotesOrigin.load(path.with_suffix(".json")).origin, Votes.load(path)
        with suppress(InputError):  # Older votes have none, and the masks are whole without them.
            maps = load_probabilities(self._probabilities_path(identity, model))
            votes = votes.with_probabilities(maps)
        return origin, votes

    def _outside_paths(self, identity: str, voter: VoterInfo) -> tuple[Path, Path]:
        """They are named by a hash of the marks, so what a signature names is never replaced."""
        name = f"voter-{voter.identity}"
        return self.root / identity / f"{name}.npz", self._probabilities_path(identity, name)

    def _outside_vote(self, identity: str, voter: VoterInfo) -> OutsideVote | None:
        marks, probabilities = self._outside_paths(identity, voter)
        with suppress(InputError):
            maps = load_probabilities(probabilities) if probabilities.exists() else {}
            vote = OutsideVote.of(
                Votes.load(marks).with_probabilities(maps), voter.kind, voter.network
            )
            return vote if vote.info == voter else None
        return None

    def _keep_outside_vote(self, identity: str, vote: OutsideVote) -> None:
        if self._outside_vote(identity, vote.info) is None:
            marks, probabilities = map(self._writable, self._outside_paths(identity, vote.info))
            if vote.votes.probabilities:
                save_probabilities(probabilities, vote.votes.probabilities)
            vote.votes.save(marks)

    def _writable(self, path: Path) -> Path:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path
