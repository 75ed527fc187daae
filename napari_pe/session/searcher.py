"""The session's worker process, and the searches that run on it."""

from collections.abc import Iterator, Sequence

from napari_pe.base.workers import Workers, outcome
from napari_pe.review.study import Study
from napari_pe.segmentation.model import Model
from napari_pe.segmentation.runtimes import wake
from napari_pe.segmentation.runtimes.devices import Device
from napari_pe.segmentation.search import Progress, Search


class Searcher:
    """Runs models on a `device`. Its methods are slow, so they belong in a task."""

    def __init__(self, device: str = "auto"):
        self._device, self._workers = device, Workers()

    def wake(self, model: Model) -> Device:
        """Start the worker and load a model's members, unless that is done. Return the device."""
        return outcome(self._workers.submit(wake, self._device, model, model.card.member_names))

    def plan(self, study: Study, model: Model, *, anyway: bool = False) -> Search:
        """Return a search that repeats neither the study's finished members nor its anatomy."""
        everywhere = study.model_info.unscreened
        return Search.of(study.scan, model, study.finished, anyway, study.found_anatomy, everywhere)

    def run(
        self, search: Search, model: Model, members: Sequence[str], near: int = 0
    ) -> Iterator[Progress]:
        """Search what `members` have not, outwards from slice `near`."""
        for progress in search.run(members, self._workers.submit, self.wake(model), near=near):
            _ = progress.anatomy and progress.anatomy.tree  # It is slow, and the lesions need it.
            yield progress

    def close(self) -> None:
        """Stop the worker, whatever it is doing."""
        self._workers.close()
