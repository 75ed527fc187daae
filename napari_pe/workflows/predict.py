"""From a scan to the members' vote."""

import logging
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from napari_pe.consensus.fusion import SPECK_MM3
from napari_pe.pipeline.opening import ScanLike, TruthLike, open_scan
from napari_pe.pipeline.prediction import Prediction
from napari_pe.pipeline.predictor import Predictor
from napari_pe.pipeline.voters import VoterSource
from napari_pe.segmentation.model import Model
from napari_pe.segmentation.search import Progress


def predict(
    scan: ScanLike,
    *,
    model: Model | str | Path | None = None,
    members: Iterable[str] | None = None,
    voters: Mapping[str, VoterSource] | None = None,
    k: int | None = None,
    threshold_step: int = 0,
    truth: TruthLike = None,
    series: str | None = None,
    device: str = "auto",
    speck_mm3: float = SPECK_MM3,
    anyway: bool = False,
    everywhere: bool = False,
    progress: Callable[[Progress], None] | None = None,
) -> Prediction:
    """Run a model's members on a scan, and fuse their masks.

    By default all of the starter's members run, on a GPU if there is one, and K is the model's K*.
    `threshold_step`, from -6 to 6, moves every member's threshold; a lower one marks more.
    Components of at most `speck_mm3` are left out of the mask; 0 keeps them. A scan that is no
    chest CT angiogram is refused unless `anyway`, and its result is then marked.
    `everywhere` runs the members on the whole chest, and not only on what the screen flags.

    `voters` join the vote under their names: masks, probability maps, arrays like `scan.hu`, or
    networks. One that cannot vote is logged and listed in `refused`, and the others carry on.
    """
    predictor = Predictor.of(
        model,
        members,
        k,
        device,
        speck_mm3,
        anyway,
        threshold_step=threshold_step,
        voters=voters,
        everywhere=everywhere,
    )
    prediction = predictor.predict(lambda: open_scan(scan, truth, series=series), progress)
    for refusal in prediction.refused.values():
        logging.getLogger("napari_pe").warning("%s", refusal)
    return prediction
