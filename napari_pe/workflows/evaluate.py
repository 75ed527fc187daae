"""From a labelled cohort to the CIOF paper's tables, and ours."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from napari_pe.base.archives import is_zip
from napari_pe.base.errors import InputError
from napari_pe.base.files import existing
from napari_pe.base.tables import write_table
from napari_pe.base.workers import Reporter
from napari_pe.evaluation import tables
from napari_pe.evaluation.report import HEADINGS, figure_text, write_report
from napari_pe.evaluation.scoring import GROUPS, score_result
from napari_pe.io.itk import FORMATS
from napari_pe.io.studies import StudyFiles
from napari_pe.pipeline.cohort import Outcome, prediction_jobs, run_cohort
from napari_pe.pipeline.jobs import CohortJob, MaskImportJob
from napari_pe.pipeline.opening import labelled_studies
from napari_pe.pipeline.predictor import Predictor
from napari_pe.segmentation.model import Model
from napari_pe.storage.results import RUN, Provenance


@dataclass(frozen=True, eq=False)
class Evaluation:
    """`tables` has each CSV file by its name. Each row's `group` says if the model had seen it."""

    tables: dict[str, pd.DataFrame]
    failed: list[Outcome]
    cautions: list[str]

    def text(self) -> str:
        overall, lines = self.tables["overall"], []
        for group in (group for group in GROUPS if group in set(overall["group"])):
            row = overall[overall["group"] == group].iloc[0]
            said = partial(figure_text, row, digits=2)
            lines += [
                f"{HEADINGS[group]} ({row['studies']})",
                f"  {row['method']}: Dice on slices with clot {said('slice_dice')}, share of "
                f"lesions hit {said('sensitivity')}, false lesions a scan {said('false_lesions')}",
            ]
        return "\n".join([*lines, *self.cautions])


def evaluate(
    cohort: str | Path,
    out: str | Path,
    *,
    model: Model | str | Path | None = None,
    masks: str | Path | None = None,
    k: int | None = None,
    device: str = "auto",
    anyway: bool = False,
    scheduler: str | None = None,
    report: Reporter = lambda stage, done, total: None,
    finished: Callable[[Outcome], None] = lambda outcome: None,
) -> Evaluation:
    """Score a model, or the folder `masks` from any tool. Write CSV files and `report.html`.

    Each study's result goes into `out/studies`, and is not computed again.
    """
    cohort, out = existing(cohort), Path(out).expanduser()
    if is_zip(cohort):
        raise InputError(f"{cohort}: unpack it first, so that its scans can be opened later.")
    sources, cautions = labelled_studies(cohort), []
    jobs: list[CohortJob]
    if masks is None:
        model = model if isinstance(model, Model) else Model.load(model)
        jobs = prediction_jobs(
            sources, Predictor.of(model, model.card.selectable, k, device, anyway=anyway)
        )
        subject = f"{model.card.name}, trained on {model.card.trained_on}"
    elif model or k:
        raise InputError("Score either a model or a folder of masks.")
    else:
        folder, names = existing(masks), [source.name for source in sources]
        if len(set(names)) < len(names):
            raise InputError(f"{cohort}: two studies have one name, so masks cannot be matched.")
        jobs = [MaskImportJob(s, partial(_mask_in, folder, s), folder.name) for s in sources]
        subject = f"the masks in {folder.name}"
        cautions.append("What this tool was trained on is not known, so all count as unseen.")
    outcomes = run_cohort(jobs, out / "studies", scheduler, report, finished)
    failed = [outcome for outcome in outcomes if not outcome.folder]
    if len(failed) == len(outcomes):
        raise InputError(f"{cohort}: no study could be scored.")
    found = _tables({o.folder: o.source for o in outcomes if o.folder}, report)
    if failed:
        cautions.append(f"{len(failed)} studies failed and are left out: see studies/summary.csv.")
    if "unseen" not in set(found["overall"]["group"]):
        cautions.append("No patient here is new to the model, so there is no headline figure.")
    for name, table in found.items():
        write_table(table, out / f"{name}.csv")
    write_report(out / "report.html", subject, found, cautions)
    return Evaluation(found, failed, cautions)


def _mask_in(folder: Path, source: StudyFiles) -> Path:
    names = dict.fromkeys((source.name, source.name.removesuffix("_0000")))
    stems = [stem for name in names for stem in (name, f"{name}/mask", f"{name}/seg")]
    files = (folder / f"{stem}{suffix}" for stem in stems for suffix in (*FORMATS, ".mat", ".dcm"))
    if (file := next((file for file in files if file.is_file()), None)) is None:
        raise InputError(f"{folder}: has no mask of {source.name}, such as {source.name}.nii.gz.")
    return file


def _tables(results: dict[Path, StudyFiles], report: Reporter) -> dict[str, pd.DataFrame]:
    """One scan of a patient in the training set makes all of that patient's scans trained on."""
    runs = {folder: Provenance.load(folder / RUN) for folder in results}
    patients = {f: source.patient or runs[f].patient or f.name for f, source in results.items()}
    known = {patients[folder] for folder, run in runs.items() if run.origin.knows_scan}
    scored = []
    for done, (folder, patient) in enumerate(patients.items(), 1):
        scored.append(score_result(folder, patient, trained_on=patient in known))
        report("Scoring", done, len(results))
    methods = pd.DataFrame(row for rows in scored for row in rows.methods)
    lesions = pd.DataFrame(
        [row for rows in scored for row in rows.lesions],
        columns=["study", "patient", "group", "volume_mm3", "hit"],
    )
    return {
        "overall": tables.overall(methods),
        "strata": tables.by_stratum(methods),
        "by-k": tables.by_k(pd.DataFrame(row for rows in scored for row in rows.by_k)),
        "detection-by-size": tables.by_size(lesions),
        "patient-level": tables.by_patient(methods[methods["method"] == methods["method"].iloc[0]]),
        "studies": methods,
        "lesions": lesions,
    }
