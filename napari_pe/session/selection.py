"""The selected lesion, and the reader's verdicts on it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, get_args

import numpy as np
from psygnal import Signal

from napari_pe.imaging.geometry import Shape
from napari_pe.review.lesions import Candidate
from napari_pe.review.marks import Level, Side, Verdict
from napari_pe.review.review import Review

if TYPE_CHECKING:
    from napari_pe.session.session import Session


class Selection:
    """It is held as a voxel, so a lesion stays selected when the list is rebuilt."""

    changed = Signal()

    def __init__(self, session: "Session"):
        self._session = session
        self.reset()

    def reset(self) -> None:
        """Select nothing."""
        self._voxel: Shape | None = None

    @property
    def lesion(self) -> Candidate | None:
        """The row of the lesion list that is selected."""
        if (review := self._session.review) is None or self._voxel is None:
            return None
        index = int(np.ravel_multi_index(self._voxel, review.record.shape))
        return next((row for row in review.lesions.rows if index in row.voxels), None)

    def select(self, lesion: Candidate) -> None:
        """Select a lesion, and centre every view on it."""
        self._session.view.go_to(lesion.centre, centre=True)
        self.select_at(lesion.centre)

    def select_at(self, voxel: Shape) -> None:
        """Select whichever lesion holds a voxel."""
        self._voxel = voxel
        self._session.dismiss()
        self.changed.emit()

    def judge(self, verdict: Verdict) -> None:
        """Give the selected lesion a verdict."""
        self._act(lambda review, lesion: review.judge(lesion, verdict))

    def set_side(self, side: Side) -> None:
        """Say which side the selected lesion is on."""
        self._act(lambda review, lesion: review.set_side(lesion, side))

    def set_level(self, level: Level | None) -> None:
        """Say which level the selected lesion is at."""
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

    def _act(self, action: Callable[[Review, Candidate], None]) -> None:
        if not self._session.check_input():
            return
        if lesion := self.lesion:
            self._session.act(lambda review: action(review, lesion))
        else:
            self._session.refuse("No lesion is selected.", lasts=lambda: self.lesion is None)
