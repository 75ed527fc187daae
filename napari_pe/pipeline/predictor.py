"""Running a model on a scan, in a worker process."""

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from napari_pe.anatomy.maps import Anatomy
from napari_pe.base.errors import InputError
from napari_pe.base.workers import Submit, Workers, outcome
from napari_pe.consensus.fusion import SPECK_MM3, check_k
from napari_pe.consensus.probabilities import check_step
from napari_pe.consensus.votes import Votes
from napari_pe.imaging.scan import Scan
from napari_pe.io.studies import StudyFiles
from napari_pe.pipeline.opening import OpenedStudy, open_result
from napari_pe.pipeline.prediction import Prediction, model_info_of
from napari_pe.pipeline.voters import Voter, VoterRefused, VoterSource, named_voters
from napari_pe.review.study import Study
from napari_pe.segmentation.model import Model
from napari_pe.segmentation.runtimes import wake
from napari_pe.segmentation.runtimes.devices import Device, check_device
from napari_pe.segmentation.search import Progress, Search
from napari_pe.storage.results import ResultFolder

# One worker serves every call, so that a loop over scans loads the model once.
_workers = Workers()
_searching = threading.Lock()


@dataclass(frozen=True, eq=False)
class _Found:
    """What a model's search of a scan gave, at step 0, and each member's share of its time."""

    votes: Votes
    anatomy: Anatomy | None
    device: str
    seconds: dict[str, float]

    @classmethod
    def saved(cls, folder: ResultFolder, scan: Scan) -> "_Found":
        vote = open_result(folder.path, scan).saved_vote
        assert vote is not None
        return cls(vote.votes, vote.anatomy, folder.result().device, folder.provenance().seconds)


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
    voters: tuple[Voter, ...] = ()
    """From outside the model. They all vote, whichever `members` do."""
    everywhere: bool = False
    """Whether to run the members on more than the model's screen flags."""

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
        voters: Mapping[str, VoterSource] | None = None,
        everywhere: bool = False,
    ) -> "Predictor":
        """Load the model if need be, and refuse options that it cannot be run with."""
        model = model if isinstance(model, Model) else Model.load(model)
        outside = named_voters(voters, model.card.selectable)
        chosen = _own_members(model, members, outside)
        if k is not None:
            own = len(set(chosen) & set(model.card.member_names)) or len(chosen)
            check_k(k, own + len(outside))
        if not speck_mm3 >= 0:
            raise InputError(f"The speck volume must be 0 or more, not {speck_mm3}.")
        check_step(threshold_step)
        check_device(device)
        everywhere = everywhere and model.card.screening is not None
        return cls(model, chosen, k, device, speck_mm3, anyway, threshold_step, outside, everywhere)

    def predict(
        self,
        read: Callable[[], OpenedStudy],
        progress: Callable[[Progress], None] | None = None,
        submit: Submit = _workers.submit,
        files: StudyFiles | None = None,
        searched: ResultFolder | None = None,
    ) -> Prediction:
        """Run the members on the study that `read` returns.

        The worker starts while the scan is read. Threads may read at once, but take turns at
        inference. A folder of masks is searched for the name of `files`, or else of the scan.
        `searched` is a result of these members on this scan, whose votes spare the search.
        """
        needs_worker = searched is None or any(voter.is_network for voter in self.voters)
        waking = submit(wake, self.device, self.model, self.members) if needs_worker else None
        opened = read()
        if searched:
            found = _Found.saved(searched, opened.scan)
        else:
            assert waking is not None
            found = self._search(opened.scan, submit, waking, progress)
        model_info = model_info_of(self.model, opened.scan, everywhere=self.everywhere)
        study = Study(opened.scan, model_info, truth=opened.truth, speck_mm3=self.speck_mm3)
        votes = found.votes.among(self.members)
        study.use_model(model_info, votes, self.members, self.k, found.anatomy)
        own = {m: took for m, took in found.seconds.items() if m in model_info.selectable}
        theirs, refused = self._add_voters(study, submit, waking, files)
        if not study.voters:
            raise InputError(" ".join(refused.values()))
        if self.threshold_step:
            study.choose_threshold(self.threshold_step)
        return Prediction(study, found.device, own | theirs, refused)

    def _search(
        self,
        scan: Scan,
        submit: Submit,
        waking: Future[Device],
        progress: Callable[[Progress], None] | None,
    ) -> _Found:
        """While the worker is busy, this works out what the result is going to need."""
        search = Search.of(scan, self.model, anyway=self.anyway, everywhere=self.everywhere)
        device = outcome(waking)
        device.log_note()
        with _searching, ThreadPoolExecutor(1) as meanwhile:
            meanwhile.submit(getattr, scan, "fingerprint")
            for state in search.run(self.members, submit, device):
                if state.anatomy:
                    meanwhile.submit(getattr, state.anatomy, "tree")
                if progress:
                    progress(state)
        return _Found(search.votes, search.anatomy, device.label, search.seconds)

    def _add_voters(
        self, study: Study, submit: Submit, waking: Future[Device] | None, files: StudyFiles | None
    ) -> tuple[dict[str, float], dict[str, str]]:
        """Return each outside network's seconds, and why any voter was refused, both by name."""
        seconds, refused = {}, {}
        for voter in self.voters:
            try:
                with _searching if voter.is_network else nullcontext():
                    began = time.perf_counter()
                    device = outcome(waking).kind if waking and voter.is_network else "cpu"
                    study.add_voter(voter.vote(study.scan, submit, device, files))
                if voter.is_network:
                    seconds[voter.name] = time.perf_counter() - began
            except VoterRefused as error:
                refused[voter.name] = str(error)
        return seconds, refused


def _own_members(
    model: Model, names: Iterable[str] | None, outside: Iterable[Voter]
) -> tuple[str, ...]:
    """Naming only outside voters leaves out all of the model's members."""
    if names is None:
        return model.select(None)
    theirs = {voter.name.lower() for voter in outside}
    names = [names] if isinstance(names, str) else list(names)
    own = [name for name in names if name.lower() not in theirs]
    return () if names and not own else model.select(own)
