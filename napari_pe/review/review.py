"""A reader's actions on a study. Each is on the disk before it shows, or else is refused."""

import copy
import getpass
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any, Protocol

from psygnal import Signal

from napari_pe.base.errors import InputError
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.votes import Votes
from napari_pe.review.lesions import Candidate, Lesions
from napari_pe.review.marks import Aspect, Level, Marks, Side, Verdict
from napari_pe.review.record import Caliper, Conclusion, Event, Impression, ReviewRecord, Signature
from napari_pe.review.study import ModelInfo, Study

MAX_NOTE = 20_000
_UNDOABLE = {"marks", "calipers"}
_UNDO_STEPS = 200
Change = Callable[[], dict[str, Any]]


class ReviewStore(Protocol):
    """What a review needs of the place where it is kept."""

    def lock(self, identity: str) -> AbstractContextManager[object]: ...
    def review(self, identity: str) -> ReviewRecord | None: ...
    def save_review(self, record: ReviewRecord) -> None: ...
    def revealed(self, identity: str) -> bool: ...
    def votes(self, identity: str, model: str) -> tuple[ModelInfo, Votes] | None: ...


class Review:
    """An action applies to the record as it is on the disk, so two windows add to each other."""

    changed = Signal()

    def __init__(self, study: Study, store: ReviewStore, reader: str | None = None):
        self.study, self.store = study, store
        self.reader = reader or getpass.getuser()
        self.problem = ""
        """Why the stored review could not be read. Nothing is written over it."""
        self.overtaken = False
        """Whether the last action found changes from another window."""
        self._undo: list[dict[str, Any]] = []
        self._redo: list[dict[str, Any]] = []
        self._lesions: dict[int, Lesions] = {}
        self._take(ReviewRecord(identity=study.scan.identity, shape=study.scan.geometry.shape))
        try:
            self._take(store.review(self.record.identity) or self.record)
        except InputError as error:
            self.problem = str(error)
        study.fusion_changed.connect(self._forget_lesions, priority=1)

    @property
    def lesions(self) -> Lesions:
        """At the study's K. While that is blinded, only what the reader drew."""
        study = self.study
        if study.k not in self._lesions:
            marks = self.marks.where(self.marks.of("drawn") > 0) if study.blinded else self.marks
            self._lesions[study.k] = Lesions(study.fusion, study.k, marks, study.scan)
        return self._lesions[study.k]

    def snapshot(self) -> "Review":
        """Return a copy for another thread to read, which later actions leave as it is."""
        frozen = copy.copy(self)
        frozen.study, frozen._lesions = copy.copy(self.study), dict(self._lesions)
        return frozen

    def as_signed(self) -> "Review":
        """Return the review with the model, the voters and the K that it was signed with."""
        signed, shown = self.record.signed, self.study
        if signed is None:
            return self
        study = Study(shown.scan, shown.model_info, truth=shown.truth, speck_mm3=signed.speck_mm3)
        if signed.members:
            study.use_model(*self._votes_of(signed), signed.members, signed.k)
        review = Review(study, self.store, self.reader)
        review._take(self.record)
        return review

    def judge(self, lesion: Candidate, verdict: Verdict) -> None:
        if verdict == "unreviewed" and lesion.drawn:
            raise InputError("This lesion has painted parts. Reject it, or erase them.")
        self._mark(f"{verdict}: {_where(lesion)}", lesion.voxels, {"verdict": verdict})

    def set_side(self, lesion: Candidate, side: Side | None) -> None:
        self._mark(f"side {side or 'unset'}: {_where(lesion)}", lesion.voxels, {"side": side})

    def set_level(self, lesion: Candidate, level: Level | None) -> None:
        self._mark(f"level {level or 'unset'}: {_where(lesion)}", lesion.voxels, {"level": level})

    def paint(self, voxels: Mask) -> None:
        self._mark(f"painted {len(voxels)} voxels", voxels, {"verdict": "accepted", "drawn": True})

    def erase(self, voxels: Mask) -> None:
        """Erase only what is listed, so that a wide stroke hides no candidate of a lower K."""
        listed = voxels.where(voxels.inside(self.lesions.labels[0]))
        if len(listed):
            self._mark(
                f"erased {len(listed)} voxels", listed, {"verdict": "erased", "drawn": False}
            )

    def measure(self, caliper: Caliper) -> None:
        """Add a caliper. A ventricle has one, so a new one replaces it."""

        def change() -> dict[str, Any]:
            kept = (
                c for c in self.record.calipers if c.kind != caliper.kind or c.kind == "distance"
            )
            return {"calipers": (*kept, caliper)}

        self._act(f"measured {caliper.label}", change)

    def remove_last_caliper(self) -> None:
        self._act("removed a caliper", lambda: {"calipers": self.record.calipers[:-1]})

    def conclude(self, conclusion: Conclusion) -> None:
        """While the study is blinded this is also the first impression, which is never changed."""
        update: dict[str, Any] = {"conclusion": conclusion}
        if first := self.study.blinded:
            blind = not self.store.revealed(self.record.identity)
            update["first_impression"] = Impression(conclusion=conclusion, blind=blind)
        self._act(
            f"{'first impression' if first else 'conclusion'}: {conclusion}",
            lambda: {"conclusion": conclusion} if self.record.first_impression else update,
        )

    def write_note(self, note: str) -> None:
        if len(note) > MAX_NOTE:
            raise InputError(f"The note is over the limit of {MAX_NOTE:,} characters.")
        seen = self.record.note
        self._act(
            "edited the note",
            lambda: {"note": note if self.record.note == seen else f"{self.record.note}\n{note}"},
        )

    def set_findings(self, findings: dict[str, float | str | None], *, checked: bool) -> None:
        """Change these of the form's fields."""
        self._act(
            "edited the findings",
            lambda: {"findings": self.record.findings | findings, "findings_checked": checked},
        )

    def sign(self) -> None:
        def change() -> dict[str, Any]:
            if self.overtaken:
                raise InputError("Another window has changed this review. Check it, then sign.")
            if self.record.conclusion is None:
                raise InputError("Choose a conclusion before signing.")
            if self.record.conclusion == "negative" and self.lesions.having("accepted"):
                raise InputError("A negative conclusion cannot be signed with accepted lesions.")
            if (study := self.study).voters and study.share_searched < 1:
                raise InputError("The search is not finished. Let it finish, then sign.")
            vote = {"members": study.voters, "speck_mm3": study.fusion.speck_mm3}
            return {"signed": Signature.model_validate(dict(self._event("signed")) | vote)}

        self._act("signed", change)

    def withdraw_signature(self) -> None:
        self._act("withdrew the signature", lambda: {"signed": None}, when_signed=True)

    def undo(self) -> None:
        self._step("undid", self._undo, self._redo)

    def redo(self) -> None:
        self._step("redid", self._redo, self._undo)

    def _votes_of(self, signed: Signature) -> tuple[ModelInfo, Votes]:
        """Return the signed members' votes: the study's if it shows them, or else the store's."""
        origin, votes, members = self.study.model_info, self.study.finished, set(signed.members)
        if origin.identity == signed.model_identity and members <= set(votes.members):
            return origin, votes
        stored = self.store.votes(self.record.identity, signed.model_identity)
        if stored and members <= set(stored[1].members):
            return stored
        raise InputError(
            f"The votes of {signed.model} that this review was signed with are gone. "
            "Run that model again, or withdraw the signature."
        )

    def _step(self, action: str, source: list[dict[str, Any]], sink: list[dict[str, Any]]) -> None:
        before = self.record
        if self._write(f"{action} a step", lambda: source[-1] if source else {}):
            sink.append({field: getattr(before, field) for field in source.pop()})

    def _mark(self, action: str, voxels: Mask, values: dict[Aspect, Any]) -> None:
        self._act(action, lambda: {"marks": self.marks.setting(voxels, values).runs()})

    def _act(self, action: str, change: Change, *, when_signed: bool = False) -> None:
        replaced = self._write(action, change, when_signed=when_signed)
        if _UNDOABLE & replaced.keys():
            self._undo.append(replaced)
            del self._undo[:-_UNDO_STEPS], self._redo[:]

    def _write(self, action: str, change: Change, *, when_signed: bool = False) -> dict[str, Any]:
        """Store a change, and return the values that it replaced."""
        try:
            with self.store.lock(self.record.identity):
                self._catch_up()
                if self.record.signed and not when_signed:
                    raise InputError("This review is signed. Withdraw the signature to change it.")
                update = {f: v for f, v in change().items() if v != getattr(self.record, f)}
                replaced = {field: getattr(self.record, field) for field in update}
                if update:
                    history = (*self._history_before(action), self._event(action))
                    record = self.record.model_copy(update=update | {"history": history}).sealed()
                    self.store.save_review(record)
                    self._take(record)
                return replaced
        finally:
            self.changed.emit()

    def _catch_up(self) -> None:
        stored = self.store.review(self.record.identity) or self.record
        self.overtaken, self.problem = stored.checksum != self.record.checksum, ""
        if self.overtaken:
            self._take(stored)
            del self._undo[:], self._redo[:]

    def _history_before(self, action: str) -> tuple[Event, ...]:
        """Typing is one event, not one for each key."""
        history = self.record.history
        last = [(event.action, event.reader) for event in history[-1:]]
        return (
            history[:-1]
            if action.startswith("edited") and (action, self.reader) in last
            else history
        )

    def _event(self, action: str) -> Event:
        study = self.study
        event = Event(action=action, reader=self.reader, time=datetime.now().astimezone())
        if not study.voters:
            return event
        model = {"model": study.model_info.name, "model_identity": study.model_info.identity}
        return event.model_copy(update=model | {"k": study.k, "voters": len(study.voters)})

    def _take(self, record: ReviewRecord) -> None:
        if not hasattr(self, "record") or record.marks != self.record.marks:
            self.marks = Marks.from_runs(record.shape, record.marks)
            self._forget_lesions()
        self.record: ReviewRecord = record

    def _forget_lesions(self) -> None:
        self._lesions = {}


def _where(lesion: Candidate) -> str:
    return f"{lesion.volume_mm3:.0f} mm3 at voxel {lesion.centre}"
