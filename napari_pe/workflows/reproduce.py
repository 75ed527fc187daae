"""From nothing to the CIOF paper's tables."""

from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from napari_pe.base.errors import PEError
from napari_pe.base.workers import Reporter
from napari_pe.evaluation.summary import Evaluation
from napari_pe.segmentation.model import CARD
from napari_pe.workflows.evaluate import evaluate
from napari_pe.workflows.train import train

FUMPE = "andrewmvd/pulmonary-embolism-in-ct-images"
_CREDIT = "Trained on FUMPE: Masoudi et al., Scientific Data 5:180180 (2018), CC BY 4.0."


def reproduce(
    out: str | Path,
    *,
    cohort: str | Path | None = None,
    settings: Iterable[str] = (),
    device: str = "auto",
    report: Reporter = lambda stage, done, total: None,
) -> Evaluation:
    """Download FUMPE unless `cohort` is it, train the `paper` recipe, and evaluate. It resumes."""
    out, cohort = Path(out).expanduser(), cohort or _download()
    if not (out / "model" / CARD).exists():
        train(
            cohort,
            out / "model",
            recipe="paper",
            settings=settings,
            credit=_CREDIT,
            device=device,
            report=report,
        )
    return evaluate(
        cohort,
        out / "evaluation",
        model=out / "model",
        device=device,
        anyway=True,
        identified=True,
        report=report,
    )


def _download() -> Path:
    if not find_spec("kagglehub"):
        raise PEError(
            'kagglehub is not installed. In the project\'s folder: pip install ".[kaggle]"'
        )
    import kagglehub

    try:
        return Path(kagglehub.dataset_download(FUMPE))
    except Exception as error:  # kagglehub passes on whatever its HTTP library raises.
        raise PEError(
            f"FUMPE could not be downloaded ({type(error).__name__}). Get {FUMPE} from Kaggle, "
            "unpack it, and pass its folder as --cohort."
        ) from error
