"""Running a model on a scan, in a worker process."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_pe.base.errors import InputError
from napari_pe.base.workers import Workers, outcome
from napari_pe.consensus.fusion import SPECK_MM3, check_k
from napari_pe.consensus.probabilities import check_step
from napari_pe.pipeline.opening import OpenedStudy
from napari_pe.pipeline.prediction import Prediction, model_info_of
from napari_pe.review.study import Study
from napari_pe.segmentation.model import Model
from napari_pe.segmentation.runtimes import wake
from napari_pe.segmentation.runtimes.devices import check_device
from napari_pe.segmentation.search import Progress, Search

# One worker serves every call, so that a loop over scans loads the model once.
_workers = Workers()
_searching = threading.Lock()


@dataclass(frozen=True)
class Predictor:
    """A model with the options to run it with, which are checked before any scan is read."""

    model: Model
    members: tuple[str, ...]
    k: int | None
    device: str
    speck_mm3: float
    anyway: bool
    threshold_step: int = 0

    @classmethod
    def of(
        cls,
        model: Model | str | Path | None = None,
        members: Iterable[str] | None = None,
        k: int | None = None,
        device: str = "auto",
        speck_mm3: float = SPECK_MM3,
        anyway: bool = False,
        *,
        threshold_step: int = 0,
    ) -> "Predictor":
        """Load the model if need be, and refuse options that it cannot be run with."""
        model = model if isinstance(model, Model) else Model.load(model)
        chosen = model.select(members)
        if k is not None:
            check_k(k, len(set(chosen) & set(model.card.member_names)) or 1)
        if not speck_mm3 >= 0:
            raise InputError(f"The speck volume must be 0 or more, not {speck_mm3}.")
        check_step(threshold_step)
        check_device(device)
        return cls(model, chosen, k, device, speck_mm3, anyway, threshold_step)

    def predict(
        self,
        read: Callable[[], OpenedStudy],
        progress: Callable[[Progress], None] | None = None,
        submit: Callable[..., Future[Any]] = _workers.submit,
    ) -> Prediction:
        """Run the members on the study that `read` returns.

        The worker starts while the scan is read. Threads may read at once, but take turns at
        inference.
        """
        waking = submit(wake, self.device, self.model, self.members)
        opened = read()
        search = Search.of(opened.scan, self.model, anyway=self.anyway)
        origin, ready = model_info_of(self.model, opened.scan), outcome(waking)
        ready.log_note()
        with _searching:
            for state in search.run(self.members, submit, ready):
                if progress:
                    progress(state)
        study = Study(opened.scan, origin, truth=opened.truth, speck_mm3=self.speck_mm3)
        votes = search.votes.among(self.members)
        study.use_model(origin, votes, self.members, self.k, search.anatomy)
        if self.threshold_step:
            study.choose_threshold(self.threshold_step)
        return Prediction(study, ready.label, search.seconds)
