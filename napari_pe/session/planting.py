"""Planting a clot with a click, which opens a synthetic copy of the study."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from napari_pe.base.errors import ActionError
from napari_pe.consensus.fusion import rescale_k
from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Shape
from napari_pe.pipeline.opening import OpenedStudy
from napari_pe.pipeline.planting import NO_ANATOMY, Detection, plant_one
from napari_pe.review.study import Blinding, Study
from napari_pe.segmentation.search import Progress, Search
from napari_pe.session.opening import OpenRequest

if TYPE_CHECKING:
    from napari_pe.session.session import Session

SIZES_MM3 = (25, 50, 100, 300, 1000, 3000)


@dataclass(eq=False)
class _Trial:
    """A real study, as it was when the clot was planted, and then its copy's identity and clot."""

    opened: OpenedStudy
    study: Study
    identity: str = ""
    clot: Mask | None = None


class Planting:
    """Each click plants one clot in a fresh copy of the real scan."""

    def __init__(self, session: "Session"):
        self._session = session
        self.mm3 = 100
        self._trial: _Trial | None = None
        self._request = -1
        session.study_changed.connect(self._forget_other_study)

    @property
    def busy(self) -> bool:
        """Whether a copy is being made and searched."""
        opening = self._session.opening
        return opening.task.busy and opening.requests == self._request

    @property
    def on_copy(self) -> bool:
        """Whether the open study is a copy with a planted clot."""
        return bool((study := self._session.study) and study.scan.planted)

    @property
    def clot(self) -> Mask | None:
        """The planted clot, which any blinding hides."""
        shown = self.on_copy and self._session.blinding is Blinding.NONE
        return self._trial.clot if self._trial and shown else None

    @property
    def detection(self) -> Detection | None:
        """How the vote on the screen does on the planted clot."""
        study, clot = self._session.study, self.clot
        anatomy = self._trial.study.found_anatomy if self._trial else None
        return Detection.of(clot, study.fusion, anatomy) if study and clot and anatomy else None

    @property
    def left_out(self) -> list[str]:
        """The real study's voters that do not search the copy: masks, and stored answers."""
        study, trial = self._session.study, self._trial
        if not (self.on_copy and study and trial):
            return []
        searching = {*study.votes.members, *self._session.voters.at_work}
        return [voter for voter in trial.study.voters if voter not in searching]

    def pick_up(self) -> None:
        """Take the tool in hand, or put it down. If no clot can be planted, say why."""
        session = self._session
        session.dismiss()
        if session.tools.tool == "plant" or session.attempt(self._real):
            session.tools.choose("plant")

    def plant(self, voxel: Shape) -> None:
        """Plant a clot of the chosen size at a voxel, and open that copy."""
        self._session.attempt(partial(self._plant, voxel))

    def leave(self) -> None:
        """Go back to the real scan."""
        if self.on_copy and (trial := self._trial):
            self._session.opening.open(OpenRequest(lambda: trial.opened, self._same_view()))

    def _plant(self, voxel: Shape) -> None:
        trial, inference, mm3 = self._real(), self._session.inference, self.mm3
        model, same_view = inference.model, self._same_view()

        def run(search: Search, members: Sequence[str]) -> Progress:
            *_, last = inference.searcher.run(search, model, members, voxel[0])
            return last

        def read() -> OpenedStudy:
            opened, trial.clot = plant_one(trial.study, model, run, voxel, mm3)
            trial.identity = opened.scan.identity
            return opened

        def show() -> None:
            assert trial.clot is not None
            self._trial, points = trial, trial.clot.points()
            same_view()
            nearest = np.square(points - points.mean(axis=0)).sum(axis=1).argmin()
            self._session.view.go_to(tuple(points[nearest].tolist()), centre=True)
            self._session.changed.emit()

        self._request = self._session.opening.requests + 1
        self._session.opening.open(OpenRequest(read, show))

    def _real(self) -> _Trial:
        """Return the real study to plant in, or refuse."""
        session, study = self._session, self._session.study
        if study is None or session.opened is None:
            raise ActionError("No scan is open.")
        if session.blind:
            raise ActionError("Planting shows the votes. Turn blind mode off first.")
        if session.inference.shows_other_model:
            raise ActionError("These votes are another model's. Load that model, or press Run.")
        if not session.inference.model.card.anatomy:
            raise ActionError(NO_ANATOMY)
        if self.on_copy and self._trial:
            real = copy.copy(self._trial.study)
            real.chosen_k = rescale_k(study.k, len(study.voters), len(real.voters))
            real.chosen_step = study.chosen_step
            return _Trial(self._trial.opened, real)
        if study.waiting or not set(study.voters) & set(study.finished.members):
            raise ActionError("Run the members to the end first, then plant a clot.")
        return _Trial(_voting_as(session.opened, study), copy.copy(study))

    def _same_view(self) -> partial[None]:
        """Return a function that makes the views show, on another study, what they show now."""
        view = self._session.view

        def restore(window: tuple[float, float], axis: int, cursor: Shape, zoomed: bool) -> None:
            view.set_window(window)
            view.set_axis(axis)
            view.go_to(cursor, centre=zoomed)

        return partial(restore, view.window, view.axis, view.cursor, view.focus is not None)

    def _forget_other_study(self) -> None:
        """Let go of the real scan, once another study than its copy is open."""
        study = self._session.study
        if study and self._trial and study.scan.identity != self._trial.identity:
            self._trial = None


def _voting_as(opened: OpenedStudy, study: Study) -> OpenedStudy:
    """A saved result would open again with its own vote, and not the one that is on the screen."""
    if opened.saved_vote is None:
        return opened
    vote = replace(
        opened.saved_vote,
        origin=study.model_info,
        votes=study.all_finished,
        ticked=study.ticked,
        k=study.k,
        anatomy=study.found_anatomy,
        threshold_step=study.threshold_step,
        outside=tuple(vote.info for vote in study.outside.values()),
    )
    return replace(opened, saved_vote=vote)
