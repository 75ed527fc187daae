"""The selected lesions, and the reader's verdicts on them."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, get_args

import numpy as np
from psygnal import Signal

from napari_pe.anatomy.measures import Side
from napari_pe.anatomy.tree import Level
from napari_pe.consensus.lesion import Lesion
from napari_pe.imaging.geometry import Shape
from napari_pe.review.artery_axes import ArteryAxes, artery_axes
from napari_pe.review.lesions import Candidate, Lesions
from napari_pe.review.marks import Verdict
from napari_pe.review.numbering import holders_of
from napari_pe.review.review import Review

if TYPE_CHECKING:
    from napari_pe.session.session import Session


class Selection:
    """It is held as voxels, so a lesion stays selected when the list is rebuilt."""

    changed = Signal()

    def __init__(self, session: "Session"):
        self._session = session
        self.reset()

    def reset(self) -> None:
        """Select nothing."""
        self._voxels: list[Shape] = []
        self._found: tuple[Lesions, list[Candidate]] | None = None
        self._failure: Lesion | None = None
        self._axes: tuple[Lesion, ArteryAxes] | None = None

    @property
    def lesions(self) -> list[Candidate]:
        """The rows of the lesion list that are selected, with the one in view last."""
        if (review := self._session.review) is None or not self._voxels:
            return []
        if self._found is None or self._found[0] is not review.lesions:
            rows = review.lesions.rows
            indices = np.ravel_multi_index(tuple(np.transpose(self._voxels)), review.record.shape)
            places = holders_of([row.voxels for row in rows], indices)[::-1].tolist()
            self._found = (
                review.lesions,
                [rows[at] for at in dict.fromkeys(places) if at >= 0][::-1],
            )
        return self._found[1]

    @property
    def lesion(self) -> Candidate | None:
        """The selected row that the views are centred on."""
        return chosen[-1] if (chosen := self.lesions) else None

    @property
    def viewed(self) -> Lesion | None:
        """What the artery views show: `lesion`, or a failure that was gone to since."""
        study = self._session.study
        return self._failure if self._failure and study and study.scores else self.lesion

    def view_failure(self, failure: Lesion | None) -> None:
        """Turn the artery views to one of the hunt's failures."""
        self._failure = failure
        self.changed.emit()

    @property
    def axes(self) -> ArteryAxes | None:
        """The course of the artery at `viewed`."""
        if (lesion := self.viewed) is None or (study := self._session.study) is None:
            return None
        if self._axes is None or self._axes[0] is not lesion:
            self._axes = lesion, artery_axes(lesion, study.scan.geometry.spacing, study.anatomy)
        return self._axes[1]

    def select(self, *lesions: Candidate) -> None:
        """Select these lesions and no others, and centre every view on the last."""
        if lesions:
            self._session.view.go_to(lesions[-1].centre, centre=True)
        self.select_at(*(lesion.centre for lesion in lesions))

    def select_at(self, *voxels: Shape) -> None:
        """Select whichever lesions hold these voxels."""
        self._voxels, self._found, self._failure = list(voxels), None, None
        self._session.dismiss()
        self.changed.emit()

    def next_unreviewed(self, order: Sequence[Candidate] = ()) -> Candidate | None:
        """Return the first row after the selected ones that has no verdict, going round once.

        `order` is the list as it is shown, if it has been sorted.
        """
        review, chosen = self._session.review, set(self.lesions)
        rows = list(order or (review.lesions.rows if review else ()))
        after = max((place + 1 for place, row in enumerate(rows) if row in chosen), default=0)
        waiting = (row for row in rows[after:] + rows[:after] if row.verdict == "unreviewed")
        return next((row for row in waiting if row not in chosen), None)

    def judge(self, verdict: Verdict, order: Sequence[Candidate] = ()) -> None:
        """Give the selected lesions a verdict, and move on to `next_unreviewed`."""
        chosen, following = self.lesions, self.next_unreviewed(order)
        saved = self._act(lambda review, _: review.judge(chosen, verdict))
        if saved and following and verdict != "unreviewed":
            self.select(following)

    def step_back(self, step: Callable[[Review], None]) -> None:
        """Undo or redo with `step`, and go to the lesion that it changed."""
        review = self._session.review
        before = set(map(_state, review.lesions.rows)) if review else set()
        if self._session.act(step) and review:
            changed = [row for row in review.lesions.rows if _state(row) not in before]
            if changed and self.lesion not in changed:
                self.select(changed[0])

    def set_side(self, side: Side) -> None:
        """Say which side the selected lesion is on."""
        self._act(lambda review, lesion: review.set_side(lesion, side))

    def set_level(self, level: Level | None) -> None:
        """Say which level the selected lesion is at. None returns to the proposed one."""
        self._act(lambda review, lesion: review.set_level(lesion, level))

    def next_side(self) -> None:
        """Give the selected lesion the next of the sides."""
        sides = get_args(Side) * 2
        self._act(
            lambda review, lesion: review.set_side(lesion, sides[sides.index(lesion.side) + 1])
        )

    def next_level(self) -> None:
        """Give the selected lesion the next level outwards, and after the last the first."""
        levels = (None, *get_args(Level) * 2)
        self._act(
            lambda review, lesion: review.set_level(lesion, levels[levels.index(lesion.level) + 1])
        )

    def step_own_k(self, way: int) -> None:
        """Redraw the selected lesion alone, at the next lower or higher K that changes it."""
        before = self.lesion
        if self._act(lambda review, lesion: review.step_own_k(lesion, way)) and before:
            review = self._session.review
            if review and self.lesion is None:  # The selected voxel was trimmed off.
                rows = review.lesions.rows
                self.select(*[row for row in rows if row.voxels.inside(before.voxels).any()][:1])

    def _act(self, action: Callable[[Review, Candidate], None]) -> bool:
        if not self._session.check_input():
            return False
        if lesion := self.lesion:
            return self._session.act(lambda review: action(review, lesion))
        self._session.refuse("No lesion is selected.", lasts=lambda: self.lesion is None)
        return False


def _state(row: Candidate) -> tuple[object, ...]:
    return int(row.voxels.indices[0]), len(row.voxels), row.verdict
