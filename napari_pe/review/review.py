"""A reader's actions on a study. Each is on the disk before it shows, or else is refused."""

import copy
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from typing import Any, Protocol

from psygnal import Signal

from napari_pe.base.errors import ActionError, InputError
from napari_pe.consensus.mask import Mask
from napari_pe.review.lesions import Candidate, FrozenLesions, Lesions, LiveLesions
from napari_pe.review.marks import Aspect, Level, Marks, Side, Verdict
from napari_pe.review.numbering import Anchor, Numbering
from napari_pe.review.proposed import location_by_midline
from napari_pe.review.readers import reader_name, same_reader
from napari_pe.review.record import (
    Caliper,
    Conclusion,
    Event,
    FindingValues,
    Impression,
    ReviewRecord,
    Signature,
)
from napari_pe.review.signing import Obstacle, UnreviewedCandidates, find_obstacle
from napari_pe.review.study import Blinding, Study

MAX_NOTE = 20_000
_UNDOABLE = {"marks", "calipers"}
_UNDO_STEPS = 200
_EDITED_NOTE, _EDITED_FINDINGS = "edited the note", "edited the findings"
Change = Callable[[], dict[str, Any]]
"""Returns the new values of a record's fields, once the record is the one on the disk."""


class ReviewStore(Protocol):
    """What a review needs of the place where it is kept. `storage.reviews.Store` describes each."""

    def lock(self, identity: str) -> AbstractContextManager[object]: ...
    def review(self, identity: str, reader: str) -> ReviewRecord | None: ...
    def save_review(self, record: ReviewRecord) -> None: ...
    def anchors(self, identity: str, reader: str) -> Sequence[Anchor]: ...
    def save_anchors(self, identity: str, reader: str, anchors: Sequence[Anchor]) -> None: ...
    def revealed(self, identity: str, reader: str) -> bool: ...
    def keep_votes(self, study: Study) -> None: ...
    def restore_votes(
        self, study: Study, model: str, ticked: Iterable[str] | None, k: int | None
    ) -> bool: ...


class Review:
    """One reader's review of a study.

    `reader` is who acts, and by default it is their own review. With another `owner` it can only be
    read. An action applies to the record as it is on the disk, so two windows add to each other.
    """

    changed = Signal()

    def __init__(
        self,
        study: Study,
        store: ReviewStore,
        reader: str | None = None,
        *,
        owner: str | None = None,
    ):
        self.study, self.store, self.reader = study, store, reader_name(reader)
        self.problem: InputError | None = None
        """Why the stored review could not be read. Nothing is written over it."""
        self.overtaken = False
        """Whether the last action found changes from another window."""
        self._undo: list[dict[str, Any]] = []
        self._redo: list[dict[str, Any]] = []
        self._lesions: dict[int, Lesions] = {}
        scan, owner = study.scan, owner or self.reader
        self._take(ReviewRecord(identity=scan.identity, reader=owner, shape=scan.geometry.shape))
        try:
            self._take(store.review(scan.identity, owner) or self.record)
        except InputError as error:
            self.problem = error
        self._numbering = Numbering(store.anchors(scan.identity, owner), self._save_anchors)
        study.fusion_changed.connect(self._forget_lesions, priority=1)

    @property
    def is_own(self) -> bool:
        """Whether `reader` owns the review, and so may change it."""
        return same_reader(self.reader, self.record.reader)

    @property
    def lesions(self) -> Lesions:
        """The list at the study's K. Under full blinding it has only what the reader painted."""
        if self.study.k not in self._lesions:
            self._lesions[self.study.k] = self._list_lesions()
        return self._lesions[self.study.k]

    @property
    def shows_signed_vote(self) -> bool:
        """Whether the review is signed, and the study has the model, voters and K that it names."""
        signed, study = self.record.signed, self.study
        if signed is None or signed.members != study.voters:
            return False
        vote = study.model_info.identity, study.k, study.speck_mm3
        return not signed.members or vote == (signed.model_identity, signed.k, signed.speck_mm3)

    def show_signed_vote(self) -> None:
        """Give the study the model, the voters and the K that the review was signed with."""
        signed, study = self.record.signed, self.study
        if signed is None:
            return
        study.speck_mm3 = signed.speck_mm3
        if not signed.members:
            study.tick(())
            return
        self.store.restore_votes(study, signed.model_identity, signed.members, signed.k)
        if not self.shows_signed_vote:
            raise ActionError(
                "The votes that this review was signed with are gone. "
                "Run that model again, or withdraw the signature."
            )

    def as_signed(self) -> "Review":
        """Return a copy that shows the signed vote and lesions. A draft is returned as it is."""
        if self.record.signed is None:
            return self
        shown = self.study
        study = Study(shown.scan, shown.model_info, truth=shown.truth)
        review = Review(study, self.store, self.reader, owner=self.record.reader)
        review._take(self.record)
        review.show_signed_vote()
        return review

    def snapshot(self) -> "Review":
        """Return a copy for another thread to read, which later actions leave as it is."""
        frozen, _ = copy.copy(self), self.lesions.rows  # New numbers are given on this thread.
        frozen.study, frozen._lesions = copy.copy(self.study), dict(self._lesions)
        return frozen

    def judge(self, lesion: Candidate, verdict: Verdict) -> None:
        """Give a lesion a verdict, or with "unreviewed" take its verdict back."""
        if verdict == "unreviewed" and lesion.drawn:
            raise ActionError("This lesion has painted parts. Reject it, or erase them.")
        self._mark(f"{verdict}: {_where(lesion)}", lesion.voxels, {"verdict": verdict})

    def set_side(self, lesion: Candidate, side: Side | None) -> None:
        """Say which side a lesion is on. None returns to the proposed one."""
        self._mark(f"side {side or 'unset'}: {_where(lesion)}", lesion.voxels, {"side": side})

    def set_level(self, lesion: Candidate, level: Level | None) -> None:
        """Say how far out in the arterial tree a lesion is. None returns to the proposed level."""
        self._mark(f"level {level or 'unset'}: {_where(lesion)}", lesion.voxels, {"level": level})

    def paint(self, voxels: Mask) -> None:
        """Mark voxels as clot. They count as accepted."""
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
        """Remove the newest caliper."""
        self._act("removed a caliper", lambda: {"calipers": self.record.calipers[:-1]})

    def conclude(self, conclusion: Conclusion) -> None:
        """Set the conclusion. Under full blinding it is also the first impression, for good."""
        update: dict[str, Any] = {"conclusion": conclusion}
        if first := self.study.blinding is Blinding.FULL:
            blind = not self.store.revealed(self.record.identity, self.record.reader)
            update["first_impression"] = Impression(conclusion=conclusion, blind=blind)
        self._act(
            f"{'first impression' if first else 'conclusion'}: {conclusion}",
            lambda: {"conclusion": conclusion} if self.record.first_impression else update,
        )

    def write_note(self, note: str) -> None:
        """Replace the note. If another window has changed it meanwhile, both texts are kept."""
        if len(note) > MAX_NOTE:
            raise ActionError(f"The note is over the limit of {MAX_NOTE:,} characters.")
        seen = self.record.note
        self._act(
            _EDITED_NOTE,
            lambda: {"note": note if self.record.note == seen else f"{self.record.note}\n{note}"},
        )

    def set_findings(self, findings: FindingValues, *, checked: bool) -> None:
        """Change these of the form's fields, and say whether the reader has checked the form."""
        self._act(
            _EDITED_FINDINGS,
            lambda: {"findings": self.record.findings | findings, "findings_checked": checked},
        )

    def obstacle_to_signing(self, form: FindingValues | None = None) -> Obstacle | None:
        """Return why the review cannot be signed. `form` has findings that only a view holds."""
        findings = (form or {}) | self.record.findings
        return find_obstacle(self.record, self.marks, self.study, findings)

    def sign(self, *, despite_unreviewed: bool = False) -> None:
        """Freeze the lesion list and lock the review.

        Raises `UnreviewedCandidates` if there are any, unless `despite_unreviewed`.
        """

        def change() -> dict[str, Any]:
            if self.overtaken:
                raise ActionError("Another window has changed this review. Check it, then sign.")
            if obstacle := self.obstacle_to_signing():
                raise ActionError(obstacle.value)
            if (unreviewed := self.lesions.having("unreviewed")) and not despite_unreviewed:
                raise UnreviewedCandidates(len(unreviewed))
            self.store.keep_votes(self.study)
            vote = {"members": self.study.voters, "speck_mm3": self.study.speck_mm3}
            signature = dict(self._event("signed")) | vote | {"lesions": self.lesions.frozen()}
            return {"signed": Signature.model_validate(signature)}

        self._act("signed", change)

    def withdraw_signature(self) -> None:
        """Unlock the review."""
        self._act("withdrew the signature", lambda: {"signed": None}, when_signed=True)

    def undo(self) -> None:
        """Take back the last verdict, stroke or caliper."""
        self._step("undid", self._undo, self._redo)

    def redo(self) -> None:
        """Undo the last `undo`."""
        self._step("redid", self._redo, self._undo)

    def _list_lesions(self) -> Lesions:
        study, marks, signed = self.study, self.marks, self.record.signed
        if study.blinding is Blinding.FULL:
            marks = marks.where(marks.of("drawn") > 0)
        elif signed and (self.shows_signed_vote or not study.voters):
            if signed.lesions is None:
                return LiveLesions(study, marks, Numbering(), location_by_midline)
            return FrozenLesions(study, marks, signed.lesions)
        return LiveLesions(study, marks, self._numbering)

    def _save_anchors(self, anchors: Sequence[Anchor]) -> None:
        if self.is_own:
            with suppress(OSError):  # Looking needs no writable disk, and an action will say so.
                self.store.save_anchors(self.record.identity, self.record.reader, anchors)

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
        if not self.is_own:
            raise ActionError(f"This review is {self.record.reader}'s. Nobody else can change it.")
        try:
            with self.store.lock(self.record.identity):
                self._catch_up()
                if self.record.signed and not when_signed:
                    raise ActionError(Obstacle.SIGNED.value)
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
        stored = self.store.review(self.record.identity, self.record.reader) or self.record
        self.overtaken, self.problem = stored.checksum != self.record.checksum, None
        if self.overtaken:
            self._take(stored)
            anchors = self.store.anchors(stored.identity, stored.reader)
            self._numbering = Numbering(anchors, self._save_anchors)
            del self._undo[:], self._redo[:]

    def _history_before(self, action: str) -> tuple[Event, ...]:
        """Typing is one event, not one for each key."""
        history = self.record.history
        last = [(event.action, event.reader) for event in history[-1:]]
        typing = action in (_EDITED_NOTE, _EDITED_FINDINGS) and (action, self.reader) in last
        return history[:-1] if typing else history

    def _event(self, action: str) -> Event:
        study = self.study
        event = Event(action=action, reader=self.reader, time=datetime.now().astimezone())
        if not study.voters:
            return event
        model = {"model": study.model_info.name, "model_identity": study.model_info.identity}
        return event.model_copy(update=model | {"k": study.k, "voters": len(study.voters)})

    def _take(self, record: ReviewRecord) -> None:
        before: ReviewRecord | None = getattr(self, "record", None)
        if before is None or (record.marks, record.signed) != (before.marks, before.signed):
            self.marks = Marks.from_runs(record.shape, record.marks)
            self._forget_lesions()
        self.record: ReviewRecord = record

    def _forget_lesions(self) -> None:
        self._lesions = {}


def _where(lesion: Candidate) -> str:
    return f"{lesion.volume_mm3:.0f} mm3 at voxel {lesion.centre}"
