"""From a scan to the members' vote."""

from collections.abc import Callable, Iterable
from pathlib import Path

from napari_pe.base.errors import InputError
from napari_pe.base.workers import Workers, outcome
from napari_pe.consensus.fusion import SPECK_MM3, check_k
from napari_pe.review.study import Study
from napari_pe.segmentation.model import Model
from napari_pe.segmentation.runtimes import wake
from napari_pe.segmentation.search import Progress, Search
from napari_pe.workflows.opening import ScanLike, TruthLike, open_scan
from napari_pe.workflows.prediction import Prediction, origin_of

# One worker serves every call, so that a loop over scans loads the model once.
_workers = Workers()


def predict(
    scan: ScanLike,
    *,
    model: Model | str | Path | None = None,
    members: Iterable[str] | None = None,
    k: int | None = None,
    truth: TruthLike = None,
    device: str = "auto",
    speck_mm3: float = SPECK_MM3,
    progress: Callable[[Progress], None] | None = None,
) -> Prediction:
    """Run a model's members on a scan, and fuse their masks.

    By default all of the starter's members run, on a GPU if there is one, and K is the model's K*.
    Components of at most `speck_mm3` are left out of the mask; 0 keeps them.
    """
    model = model if isinstance(model, Model) else Model.load(model)
    chosen = model.select(members)
    if k is not None:
        check_k(k, len(chosen))
    if not speck_mm3 >= 0:
        raise InputError(f"The speck volume must be 0 or more, not {speck_mm3}.")
    waking = _workers.submit(wake, device)
    opened = open_scan(scan, truth)
    search = Search.of(opened.scan, model)
    ready = outcome(waking)
    for state in search.run(chosen, _workers.submit, ready):
        if progress:
            progress(state)

    study = Study(
        opened.scan, origin_of(model, opened.scan), truth=opened.truth, speck_mm3=speck_mm3
    )
    study.tick(chosen)
    study.set_votes(state.votes, state.searched)
    study.choose_k(k)
    return Prediction(study, ready.label)
