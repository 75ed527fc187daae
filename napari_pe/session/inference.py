"""The model, running its members on the open study, and keeping their votes."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from napari_pe.imaging.suitability import why_unsuitable
from napari_pe.pipeline.prediction import model_info_of
from napari_pe.pipeline.reviewing import show_stored_votes
from napari_pe.segmentation.model import Model
from napari_pe.segmentation.runtimes.devices import Device
from napari_pe.segmentation.search import Progress, Search
from napari_pe.session.searcher import Searcher

if TYPE_CHECKING:
    from napari_pe.session.session import Session


class Inference:
    """`model` is the one that runs. The study may show the stored votes of another."""

    def __init__(self, session: "Session", model: Model, searcher: Searcher):
        self._session, self.model, self.searcher = session, model, searcher
        self.task = session.new_task()
        self.device: Device | None = None
        """What the members run on, once the worker is up."""
        self._waking, self._loading = session.new_task(), session.new_task()
        self.progress: Progress | None = None
        """The newest report of the search, if this session has searched the open study."""
        self.refused = False
        """Whether the reader has been told that the scan is unsuitable."""
        self.browsing = False
        """Whether a saved result is only being looked at, so must not replace the reader's view."""
        self._search: Callable[[], Search] | None = None
        self._kept: object = None
        session.study_changed.connect(self._reset)

    def warm_up(self) -> None:
        """Start the worker ahead of need."""
        self._find_device()

    @property
    def shows_other_model(self) -> bool:
        """Whether the study shows the votes of another model than the one that would run."""
        study = self._session.study
        own = self.model.identity, self.model.weights_identity
        return study is not None and study.model_info.identity not in own

    def load_model(self, folder: Path | None) -> None:
        """Change the model, with None to the shipped one. The study then shows its stored votes."""

        def use(model: Model) -> None:
            self.model = model
            self._show_own_model()
            self._session.opening.restart()

        def load() -> Model:
            model = Model.load(folder)
            if study:
                store.anatomy(study.scan.identity, model.identity)  # Then `use` need not wait.
            return model

        study, store = self._session.study, self._session.store
        self._session.dismiss()
        self._loading.start(load, use)

    def tick(self, members: Iterable[str]) -> None:
        """Choose the voters. Once the scan has votes, a newly ticked member runs by itself."""
        session, study = self._session, self._session.study
        if study is None:
            return
        before = set(study.waiting)
        session.dismiss()
        session.attempt(partial(study.tick, members))
        waiting = set(study.waiting)
        if self.task.busy:
            if not waiting:
                self.task.cancel()
            elif waiting != before:
                self.run()
        elif waiting - before and any(study.searched.values()):
            self.run_unless_other_model()

    def run(self, *, anyway: bool = False) -> None:
        """Run the ticked members on what they have not searched, from the cursor's slice outwards.

        A scan that is no chest CT angiogram is refused, unless `anyway`.
        """
        session = self._session
        if self.shows_other_model:
            self._show_own_model()
        if (study := session.study) is None or not study.waiting:
            return
        if self._search is None:
            if not (anyway or study.finished.members) and (reason := why_unsuitable(study.scan)):
                self.refused = True
                session.refuse(
                    f"The models need a chest CT angiogram, but {reason}. "
                    "To run them all the same, press Run anyway.",
                    lasts=lambda: self.refused,
                )
                return
            plan = partial(self.searcher.plan, copy.copy(study), self.model, anyway=True)
            self._search = cache(plan)
        search, model, members = self._search, self.model, study.waiting
        near, names = (
            session.view.cursor[0],
            (study.scan.identity, study.model_info.search_identity),
        )

        def steps() -> Iterator[Progress]:
            for progress in self.searcher.run(search(), model, members, near):
                if progress.anatomy and progress.share == 1 and not study.scan.planted:
                    with suppress(OSError):  # Keeping the votes will try again, and say why not.
                        session.store.keep_anatomy(*names, progress.anatomy)
                yield progress

        self.refused, self.progress = False, None
        self._find_device()
        self.task.stream(steps, self._receive, latest_only=True)

    def search_again(self) -> None:
        """Run the ticked members afresh, as votes that were stored without probabilities need."""
        if (study := self._session.study) and not self.shows_other_model:
            self._reset()
            study.use_model(
                study.model_info, None, study.ticked, study.chosen_k, study.found_anatomy
            )
            self.run(anyway=True)
        elif study:
            self._session.refuse("These votes are another model's. Load that model first.")

    def search_everywhere(self, everywhere: bool) -> None:
        """Choose whether this study's members run on more than the screen flags.

        Both kinds of votes are stored. Once the scan has either, the other is searched by itself.
        """
        session, study = self._session, self._session.study
        if study is None or self.shows_other_model or everywhere == study.model_info.unscreened:
            return
        begun = self.task.busy or bool(study.finished.members)
        session.dismiss()
        self._reset()
        self.browsing = False
        model_info = model_info_of(self.model, study.scan, everywhere=everywhere)
        ticked, k, step = study.ticked, study.chosen_k, study.chosen_step
        study.use_model(model_info, None, ticked, k, study.found_anatomy, step)
        stored = study, model_info.search_identity, ticked, k, step
        session.attempt(partial(session.store.restore_votes, *stored))
        if begun:
            self.run(anyway=True)

    def run_unless_other_model(self) -> None:
        """Run, unless that would replace the votes of another model."""
        if not self.shows_other_model:
            self.run()

    def run_or_cancel(self) -> None:
        """Cancel the search, which keeps what is done; or run, past a refusal that was shown."""
        self._session.dismiss()
        if self.task.busy:
            self.task.cancel()
        else:
            self.run(anyway=self.refused)

    def keep(self) -> None:
        """Store the finished members' votes, and how the reader sees the study."""
        self._session.attempt(self._store)

    def _store(self) -> None:
        session = self._session
        if study := session.study:
            outside = [vote.info for vote in study.outside.values()]
            state = study.model_info.search_identity, study.ticked, study.waiting, outside
            if state != self._kept and not self.browsing:
                session.store.keep_votes(study)
                self._kept = state
            session.store.save_view(study, session.reader, shown=True, votes=not self.browsing)

    def _receive(self, progress: Progress) -> None:
        self.progress = progress
        if study := self._session.study:
            study.set_votes(progress.votes, progress.searched, progress.anatomy)

    def _find_device(self) -> None:
        if self.device is None and not self._waking.busy:
            wake = partial(self.searcher.wake, self.model)
            self._waking.start(wake, partial(setattr, self, "device"))

    def _show_own_model(self) -> None:
        session = self._session
        self._reset()
        if review := session.review:
            self.browsing = False
            review.study.use_model(model_info_of(self.model, review.study.scan))
            session.attempt(partial(show_stored_votes, review, session.store, self.model))

    def _reset(self) -> None:
        opened = self._session.opened
        self.progress, self.refused, self._search, self._kept = None, False, None, None
        self.browsing = opened is not None and opened.saved_vote is not None
        self.task.cancel()
