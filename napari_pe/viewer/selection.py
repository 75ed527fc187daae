"""The selected lesion. It is a place, so it stays selected when the list is rebuilt."""

from collections.abc import Callable
from typing import get_args

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_pe.imaging.geometry import Shape
from napari_pe.review.lesions import Candidate
from napari_pe.review.marks import Level, Side, Verdict
from napari_pe.review.review import Review
from napari_pe.viewer.navigation import Navigation
from napari_pe.viewer.session import Session


class Selection(QObject):
    changed = Signal()

    def __init__(self, session: Session, navigation: Navigation):
        super().__init__()
        self._session, self._navigation = session, navigation
        self._place: Shape | None = None
        session.switched.connect(self._forget)

    @property
    def lesion(self) -> Candidate | None:
        if (review := self._session.review) is None or self._place is None:
            return None
        index = int(np.ravel_multi_index(self._place, review.record.shape))
        return next((row for row in review.lesions.rows if index in row.voxels), None)

    def select(self, lesion: Candidate) -> None:
        self._navigation.go_to(lesion.centre, centre=True)
        self.select_at(lesion.centre)

    def select_at(self, voxel: Shape) -> None:
        self._place = voxel
        self.changed.emit()

    def judge(self, verdict: Verdict) -> None:
        self._act(lambda review, lesion: review.judge(lesion, verdict))

    def set_side(self, side: Side) -> None:
        self._act(lambda review, lesion: review.set_side(lesion, side))

    def set_level(self, level: Level | None) -> None:
        self._act(lambda review, lesion: review.set_level(lesion, level))

    def next_side(self) -> None:
        sides = get_args(Side) * 2
        self._act(
            lambda review, lesion: review.set_side(lesion, sides[sides.index(lesion.side) + 1])
        )

    def next_level(self) -> None:
        levels = (None, *get_args(Level), None)
        self._act(
            lambda review, lesion: review.set_level(lesion, levels[levels.index(lesion.level) + 1])
        )

    def _act(self, action: Callable[[Review, Candidate], None]) -> None:
        if lesion := self.lesion:
            self._session.act(lambda review: action(review, lesion))
        elif self._session.review:
            self._session.fail("No lesion is selected. Press N for the next one.")

    def _forget(self) -> None:
        self._place = None
