"""From many scans to a folder of results."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from napari_pe.base.workers import Reporter
from napari_pe.consensus.fusion import SPECK_MM3
from napari_pe.io.studies import PassedOver
from napari_pe.pipeline.cohort import run_cohort
from napari_pe.pipeline.jobs import PredictionJob
from napari_pe.pipeline.listing import studies_at
from napari_pe.pipeline.predictor import Predictor
from napari_pe.pipeline.summary import Outcome
from napari_pe.pipeline.voters import check_cohort
from napari_pe.segmentation.model import Model


def predict_cohort(
    scans: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    model: Model | str | Path | None = None,
    members: Iterable[str] | None = None,
    voters: Mapping[str, str | Path] | None = None,
    k: int | None = None,
    threshold_step: int = 0,
    truth: Path | None = None,
    series: str | None = None,
    device: str = "auto",
    speck_mm3: float = SPECK_MM3,
    anyway: bool = False,
    everywhere: bool = False,
    dicom_seg: bool = False,
    scheduler: str | None = None,
    report: Reporter = lambda stage, done, total: None,
    finished: Callable[[Outcome], None] = lambda outcome: None,
) -> list[Outcome]:
    """Predict every study under some paths, and write each one's result and `summary.csv`.

    A study that is finished for this model, these options and these files is skipped. One that
    fails is listed, and the rest carry on. `scheduler` is the address of a Dask cluster.
    `voters` join the vote under their names: folders with a mask for each study, or networks.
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
    paths = [scans] if isinstance(scans, str | Path) else scans
    unused: list[PassedOver] = []
    studies = studies_at(paths, truth=truth, series=series, passed_over=unused.append)
    check_cohort(predictor.voters, studies)
    jobs = [PredictionJob.of(study, predictor, dicom_seg=dicom_seg) for study in studies]
    return run_cohort(jobs, Path(out).expanduser(), scheduler, report, finished, unused)
