"""The session's worker process, and the searches that run on it."""

from collections.abc import Iterator, Sequence

from napari_pe.base.workers import Workers, outcome
from napari_pe.consensus.votes import Votes
from napari_pe.imaging.scan import Scan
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

    def plan(self, scan: Scan, model: Model, finished: Votes, *, anyway: bool = False) -> Search:
        """Return a search in which the members of `finished` have nothing left to do."""
        return Search.of(scan, model, finished, anyway)

    def run(
        self, search: Search, model: Model, members: Sequence[str], near: int = 0
    ) -> Iterator[Progress]:
        """Search what `members` have not, outwards from slice `near`."""
        yield from search.run(members, self._workers.submit, self.wake(model), near=near)

    def close(self) -> None:
        """Stop the worker, whatever it is doing."""
        self._workers.close()
