"""The open study's measurements, kept up with K for a tabular model that takes them."""

import copy
from collections.abc import Callable
from functools import partial

from napari_pe.consensus.fusion import Fusion
from napari_pe.pipeline.measurements import measure_study
from napari_pe.review.record import FindingValues
from napari_pe.review.study import Study
from napari_pe.session.tasks import BackgroundTask


class Measuring:
    """Finding each lesion's artery is too slow for a drag of K, so it runs in the background.

    While it is `behind`, `values` are those of the same study's last vote, or none.
    """

    def __init__(self, task: BackgroundTask, on_measured: Callable[[], None]):
        self.values: FindingValues = {}
        self.behind = False
        self._task, self._on_measured = task, on_measured
        self._study: Study | None = None
        self._vote: tuple[Fusion, int] | None = None

    def follow(self, study: Study | None) -> None:
        """Measure a study, unless that is done for its present vote and K."""
        vote = (study.fusion, study.k) if study and study.share_searched == 1 else None
        if study is self._study and vote == self._vote:
            return
        if study is not self._study or vote is None:
            self.values = {}
        self._study, self._vote, self.behind = study, vote, vote is not None
        if study and vote:
            self._task.start(partial(measure_study, copy.copy(study)), self._take)
        else:
            self._task.cancel()

    def _take(self, values: FindingValues) -> None:
        self.values, self.behind = values, False
        self._on_measured()
