"""A reader's actions on a study. Each is on the disk before it shows, or else is refused."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from psygnal import Signal

from napari_pe.anatomy.measures import Side
from napari_pe.anatomy.tree import Level
from napari_pe.base.errors import ActionError, InputError
from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Triple
from napari_pe.review.cautions import cautions
from napari_pe.review.cutting import crossed, cut_in_two
from napari_pe.review.figures import anatomy_figures
from napari_pe.review.journal import Journal, ReviewStore
from napari_pe.review.lesions import (
    Candidate,
    FrozenLesions,
    Lesions,
    LiveLesions,
    from_the_head,
    unreviewed_rows,
)
from napari_pe.review.marks import TRIMMED, Aspect, Marks, Verdict
from napari_pe.review.numbering import Anchor, Numbering
from napari_pe.review.own_k import at_next_k
from napari_pe.review.proposed import location_by_midline
from napari_pe.review.readers import reader_name
from napari_pe.review.record import (
    MAX_CAPTION,
    MAX_NAME,
    REPORT_WORDING,
    AnatomyFigures,
    Caliper,
    Conclusion,
    FindingValues,
    FirstImpression,
    Impression,
    KeyImage,
    ReviewRecord,
    Signature,
)
from napari_pe.review.signing import Obstacle, UnreviewedCandidates, find_obstacle
from napari_pe.review.study import Blinding, Study
from napari_pe.review.wording import draft_impression

MAX_NOTE = 20_000
MAX_KEY_IMAGES = 24
T = TypeVar("T")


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
        self._lesions: dict[int, Lesions] = {}
        self._figures: tuple[Lesions, AnatomyFigures | None] | None = None
        self._journal = Journal(study, store, self.reader, owner or self.reader)
        self._load_numbering()
        self._marked = bool(self.record.marks)
        self._journal.lesions_changed.connect(self._fix_numbers)
        self._journal.reloaded.connect(self._load_numbering)
        self._journal.lesions_changed.connect(self._forget_lesions)
        self._journal.attempted.connect(self._announce)
        study.fusion_changed.connect(self._forget_lesions, priority=1)

    @property
    def record(self) -> ReviewRecord:
        """Everything that the reader has said, as it was last read from the disk or written."""
        return self._journal.record

    @property
    def marks(self) -> Marks:
        """The record's verdicts, sides, levels and strokes, by voxel."""
        return self._journal.marks

    @property
    def problem(self) -> InputError | None:
        """Why the stored review could not be read. Nothing is written over it."""
        return self._journal.problem

    @property
    def overtaken(self) -> bool:
        """Whether the last action found changes from another window."""
        return self._journal.overtaken

    @property
    def is_own(self) -> bool:
        """Whether `reader` owns the review, and so may change it."""
        return self._journal.is_own

    @property
    def lesions(self) -> Lesions:
        """The list at the study's K. Under full blinding it has only what the reader painted."""
        if self.study.k not in self._lesions:
            self._lesions[self.study.k] = self._list_lesions()
        return self._lesions[self.study.k]

    @property
    def anatomy_figures(self) -> AnatomyFigures | None:
        """The trunk's figures and the share of the tree beyond clot: as signed, or else of now."""
        if signed := self.record.signed:
            return signed.anatomy
        lesions = self.lesions  # The figures are slow, and are asked for at each key that is typed.
        if self._figures is None or self._figures[0] is not lesions:
            self._figures = lesions, anatomy_figures(self.study, lesions.having("accepted"))
        return self._figures[1]

    @property
    def cautions(self) -> list[str]:
        """What a reader must know of the scan and the model: as signed, or else of now."""
        frozen = self.record.signed.cautions if self.record.signed else None
        return cautions(self.study) if frozen is None else list(frozen)

    @property
    def draft_impression(self) -> str:
        """The impression that the conclusion, the verdicts and the calipers give."""
        return draft_impression(self.record, self.lesions, self.anatomy_figures)

    @property
    def impression(self) -> str:
        """The report's impression: as signed, or else the reader's own, or else the draft."""
        signed, own = self.record.signed, self.record.impression
        if signed and signed.impression is not None:
            return signed.impression
        return own.text if own else self.draft_impression

    @property
    def impression_outdated(self) -> bool:
        """Whether the findings have changed since the reader last edited the impression."""
        own = self.record.impression
        return bool(own and not self.record.signed and own.draft != self.draft_impression)

    @property
    def shows_signed_vote(self) -> bool:
        """Whether the review is signed, and the study has the very vote that it names."""
        signed, study = self.record.signed, self.study
        if signed is None or (signed.members, signed.outside) != (
            study.voters,
            study.outside_voters,
        ):
            return False
        shown = study.model_info.search_identity, study.k, study.speck_mm3, study.threshold_step
        named = signed.model_identity, signed.k, signed.speck_mm3, signed.threshold_step
        return not signed.members or shown == named

    def show_signed_vote(self) -> None:
        """Give the study the model, the voters, the K and the threshold that were signed."""
        signed, study = self.record.signed, self.study
        if signed is None:
            return
        study.speck_mm3 = signed.speck_mm3
        if not signed.members:
            study.tick(())
            return
        self.store.restore_votes(
            study,
            signed.model_identity,
            signed.members,
            signed.k,
            signed.threshold_step,
            signed.outside,
        )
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
        review._journal.take(self.record)
        review.show_signed_vote()
        return review

    def snapshot(self) -> "Review":
        """Return a copy for another thread to read, which later actions leave as it is."""
        frozen, _ = copy.copy(self), self.lesions.rows  # New numbers are given on this thread.
        frozen.study, frozen._lesions = copy.copy(self.study), dict(self._lesions)
        frozen._journal = copy.copy(self._journal)
        return frozen

    def judge(self, lesions: Candidate | Sequence[Candidate], verdict: Verdict) -> None:
        """Give one or several lesions a verdict, or with "unreviewed" take theirs back."""
        rows = [lesions] if isinstance(lesions, Candidate) else lesions
        if verdict == "unreviewed" and any(row.drawn and row.verdict != verdict for row in rows):
            raise ActionError("This lesion has painted parts. Reject it, or erase them.")
        if rows := [row for row in rows if row.verdict != verdict]:
            indices = np.sort(np.concatenate([row.voxels.indices for row in rows]))
            which = _where(rows[0]) if len(rows) == 1 else f"{len(rows)} lesions"
            self._mark(
                f"{verdict}: {which}", Mask(self.record.shape, indices), {"verdict": verdict}
            )

    def split(self, start: Triple, end: Triple, normal: Triple) -> tuple[Mask, Mask]:
        """Cut the lesion under a stroke into two without verdicts, and return them.

        The stroke is in patient space, in a view across `normal`.
        """
        grid = self.study.scan.geometry
        under = {row: crossed(row.voxels, grid, start, end) for row in self.lesions.rows}
        if not any(under.values()):
            raise ActionError("Drag across a lesion, where it is to be cut.")
        lesion = max(under, key=under.__getitem__)
        side = cut_in_two(lesion.voxels, grid, start, end, normal)
        if side.all() or not side.any():
            raise ActionError("That stroke runs along the lesion's edge. Drag across it.")
        one, other = lesion.voxels.where(side), lesion.voxels.where(~side)
        self._journal.write(
            f"split: {_where(lesion)}",
            lambda: {"marks": self.marks.holding(one).holding(other).runs()},
        )
        return one, other

    def step_own_k(self, lesion: Candidate, way: int) -> None:
        """Redraw one lesion at the next K that changes it: a lower one with -1, a higher with 1.

        It keeps its verdict and its painted parts, and takes no voxel that has been judged, cut
        off or erased.
        """
        k, voxels = at_next_k(lesion, self.study.fusion, self.marks, way)

        def change() -> dict[str, Any]:
            marks = self.marks.setting(lesion.voxels, {"verdict": TRIMMED})
            if lesion.verdict == "unreviewed":
                return {"marks": marks.holding(voxels).runs()}
            return {"marks": marks.setting(voxels, {"verdict": lesion.verdict}).runs()}

        self._journal.write(f"own K = {k}: {_where(lesion)}", change)

    def set_side(self, lesion: Candidate, side: Side | None) -> None:
        """Say which side a lesion is on. None returns to the proposed one."""
        self._mark(f"side {side or 'unset'}: {_where(lesion)}", lesion.voxels, {"side": side})

    def set_level(self, lesion: Candidate, level: Level | None) -> None:
        """Say how far out in the arterial tree a lesion is. None returns to the proposed level."""
        self._mark(f"level {level or 'unset'}: {_where(lesion)}", lesion.voxels, {"level": level})

    def paint(self, voxels: Mask) -> None:
        """Mark voxels as clot. They count as accepted."""
        _ = self.lesions.rows  # Else a stroke could take the number of a lesion that K has hidden.
        self._mark(f"painted {len(voxels)} voxels", voxels, {"verdict": "accepted", "drawn": True})

    def add_clot(self, voxels: Mask) -> None:
        """Paint a clot that was grown from a click. What the reader has ruled out stays so."""
        if not len(free := voxels.where(~voxels.inside(self.marks.having("rejected", "erased")))):
            raise ActionError("You have rejected or erased that. Use the brush to paint over it.")
        self.paint(free)

    def erase(self, voxels: Mask) -> None:
        """Erase only what is listed, so that a wide stroke hides no candidate of a lower K."""
        listed = voxels.where(voxels.inside(self.lesions.labels[0]))
        if len(listed):
            self._mark(
                f"erased {len(listed)} voxels", listed, {"verdict": "erased", "drawn": False}
            )

    def measure(self, caliper: Caliper) -> None:
        """Add a caliper. A ventricle, the trunk and the aorta have one, which this replaces."""

        def change() -> dict[str, Any]:
            kept = (
                c for c in self.record.calipers if c.kind != caliper.kind or c.kind == "distance"
            )
            return {"calipers": (*kept, caliper)}

        self._journal.write(f"measured {caliper.label}", change)

    def move_caliper(self, caliper: Caliper, start: Triple, end: Triple) -> None:
        """Give one of the record's calipers new ends, in patient space."""
        moved = Caliper(kind=caliper.kind, text=caliper.text, start=start, end=end)
        self._swap(f"moved {caliper.label} to {moved.label}", "calipers", caliper, moved)

    def rename_caliper(self, caliper: Caliper, name: str) -> None:
        """Name a caliper. One that had that ventricle's or vessel's name is left without any."""
        _check_length("caliper's name", name, MAX_NAME)
        named = caliper.named(name)

        def change() -> dict[str, Any]:
            place = _place(self.record.calipers, caliper)
            calipers = [
                c.named("") if c.kind == named.kind != "distance" else c
                for c in self.record.calipers
            ]
            return {"calipers": (*calipers[:place], named, *calipers[place + 1 :])}

        self._journal.write(f"renamed {caliper.label} to {named.label}", change)

    def remove_caliper(self, caliper: Caliper) -> None:
        """Remove one of the record's calipers."""
        self._swap(f"removed {caliper.label}", "calipers", caliper)

    def remove_last_caliper(self) -> None:
        """Remove the newest caliper."""
        self._journal.write("removed a caliper", lambda: {"calipers": self.record.calipers[:-1]})

    def add_key_image(self, image: KeyImage) -> None:
        """Put a view in the report. Until one is chosen, it shows the main accepted lesions."""
        if not all(0 <= at < n for at, n in zip(image.centre, self.record.shape, strict=True)):
            raise ActionError(f"A key image's centre, {image.centre}, must lie in the scan.")

        def change() -> dict[str, Any]:
            if image in (chosen := self.record.key_images):
                return {}
            if len(chosen) >= MAX_KEY_IMAGES:
                raise ActionError(f"A report takes {MAX_KEY_IMAGES} key images. Remove one first.")
            return {"key_images": (*chosen, image)}

        self._journal.write("chose a key image", change)

    def caption_key_image(self, image: KeyImage, caption: str) -> None:
        """Give one of the record's key images the reader's own caption."""
        _check_length("caption", caption, MAX_CAPTION)
        captioned = image.model_copy(update={"caption": caption.strip()})
        self._swap("captioned a key image", "key_images", image, captioned)

    def remove_key_image(self, image: KeyImage) -> None:
        """Take one of the record's key images out of the report."""
        self._swap("removed a key image", "key_images", image)

    def write_impression(self, text: str | None) -> None:
        """Word the impression. None, no words, or the draft's own go back to the draft."""
        _check_length("impression", text or "", MAX_NOTE)
        seen, draft = self.record.impression, self.draft_impression
        if text is None or text.strip() in ("", draft):
            self._journal.write("went back to the drafted impression", lambda: {"impression": None})
            return

        def change() -> dict[str, Any]:
            stored = self.record.impression  # If another window has changed it, both are kept.
            both = f"{stored.text}\n{text}" if stored and stored != seen else text
            return {"impression": Impression(text=both, draft=draft)}

        self._journal.write("edited the impression", change, typing=True)

    def conclude(self, conclusion: Conclusion) -> None:
        """Set the conclusion. Under full blinding it is also the first impression, for good."""
        update: dict[str, Any] = {"conclusion": conclusion}
        if first := self.study.blinding is Blinding.FULL:
            blind = not self.store.revealed(self.record.identity, self.record.reader)
            update["first_impression"] = FirstImpression(conclusion=conclusion, blind=blind)
        self._journal.write(
            f"{'first impression' if first else 'conclusion'}: {conclusion}",
            lambda: {"conclusion": conclusion} if self.record.first_impression else update,
        )

    def write_note(self, note: str) -> None:
        """Replace the note. If another window has changed it meanwhile, both texts are kept."""
        _check_length("note", note, MAX_NOTE)
        seen = self.record.note
        self._journal.write(
            "edited the note",
            lambda: {"note": note if self.record.note == seen else f"{self.record.note}\n{note}"},
            typing=True,
        )

    def set_findings(self, findings: FindingValues, *, checked: bool) -> None:
        """Change these of the form's fields, and say whether the reader has checked the form."""
        self._journal.write(
            "edited the findings",
            lambda: {"findings": self.record.findings | findings, "findings_checked": checked},
            typing=True,
        )

    def obstacle_to_signing(self, form: FindingValues | None = None) -> Obstacle | None:
        """Return why the review cannot be signed. `form` has findings that only a view holds."""
        findings = (form or {}) | self.record.findings
        obstacle = find_obstacle(self.record, self.marks, self.study, findings)
        return obstacle or (Obstacle.IMPRESSION_OUTDATED if self.impression_outdated else None)

    def sign(self, *, despite_unreviewed: bool = False) -> None:
        """Freeze the lesion list, the anatomy's figures and the impression, and lock the review.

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
            signature = dict(self._journal.event("signed")) | vote
            signature |= {"anatomy": self.anatomy_figures, "impression": self.impression}
            signature |= {"lesions": self.lesions.frozen(), "cautions": self.cautions}
            return {"signed": Signature.model_validate(signature | {"wording": REPORT_WORDING})}

        self._journal.write("signed", change)

    def withdraw_signature(self) -> None:
        """Unlock the review."""
        self._journal.write("withdrew the signature", lambda: {"signed": None}, when_signed=True)

    def undo(self) -> None:
        """Take back the last verdict, stroke, caliper, key image or change of the impression."""
        self._journal.undo()

    def redo(self) -> None:
        """Undo the last `undo`."""
        self._journal.redo()

    def _list_lesions(self) -> Lesions:
        study, marks, signed = self.study, self.marks, self.record.signed
        if study.blinding is Blinding.FULL:
            marks = marks.where(marks.of("drawn") > 0)
        elif signed and (self.shows_signed_vote or not study.voters):
            if signed.lesions is None:
                return LiveLesions(study, marks, Numbering(), location_by_midline, from_the_head)
            return FrozenLesions(study, marks, signed.lesions)
        if not self.record.marks:
            return LiveLesions(study, marks, Numbering())
        if self._numbering.unused:  # 0.2.0 stored no numbers, and counted from the head.
            _ = LiveLesions(study, marks, self._numbering, order=from_the_head).rows
        return LiveLesions(study, marks, self._numbering)

    def _fix_numbers(self) -> None:
        """At the first verdict or stroke, tie the numbers that the list had to their lesions."""
        was_marked, self._marked = self._marked, bool(self.record.marks)
        if self._marked and not was_marked and not self.overtaken:
            self._numbering = Numbering((), self._save_anchors)
            unreviewed_rows(self.study, self._numbering)

    def _load_numbering(self) -> None:
        anchors = self.store.anchors(self.record.identity, self.record.reader)
        self._numbering = Numbering(anchors, self._save_anchors)

    def _save_anchors(self, anchors: Sequence[Anchor]) -> None:
        if self.is_own and not self.study.scan.planted:
            with suppress(OSError):  # Looking needs no writable disk, and an action will say so.
                self.store.save_anchors(self.record.identity, self.record.reader, anchors)

    def _mark(self, action: str, voxels: Mask, values: dict[Aspect, Any]) -> None:
        self._journal.write(action, lambda: {"marks": self.marks.setting(voxels, values).runs()})

    def _swap(self, action: str, field: str, old: T, *new: T) -> None:
        """Replace or remove one item of a field that holds several."""

        def change() -> dict[str, Any]:
            place = _place(items := getattr(self.record, field), old)
            return {field: (*items[:place], *new, *items[place + 1 :])}

        self._journal.write(action, change)

    def _announce(self) -> None:
        self.changed.emit()

    def _forget_lesions(self) -> None:
        self._lesions = {}


def _place(items: Sequence[T], item: T) -> int:
    if item not in items:
        raise ActionError("That has been changed or removed meanwhile. Choose it again.")
    return items.index(item)


def _check_length(what: str, text: str, limit: int) -> None:
    if len(text) > limit:
        raise ActionError(f"The {what} is over the limit of {limit:,} characters.")


def _where(lesion: Candidate) -> str:
    return f"{lesion.volume_mm3:.0f} mm3 at voxel {lesion.centre}"
