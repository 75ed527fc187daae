"""Many studies in one go. Only this process writes to the output, whoever computes."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from napari_pe.base.errors import InputError, PEError, explain
from napari_pe.base.files import existing, replacing
from napari_pe.base.workers import Reporter
from napari_pe.io.studies import StudyFiles
from napari_pe.pipeline.executors import Keyed, run_here, run_on_cluster
from napari_pe.pipeline.jobs import CohortJob, Files, PredictionJob
from napari_pe.pipeline.predictor import Predictor
from napari_pe.segmentation.model import STARTER
from napari_pe.storage.results import ALWAYS, RESULT, RUN, Provenance, Result, own_folder, retire

SUMMARY = "summary.csv"
_FIGURES = ("candidates", "volume_ml", "k", "in_training_set", "unsuitable")
_AGAINST_TRUTH = ("dice", "true_lesions", "hit_lesions", "false_lesions")


@dataclass(frozen=True)
class Outcome:
    """A failed study has an `error`, and any other its result's `folder`."""

    source: StudyFiles
    status: Literal["done", "skipped", "failed", "earlier"]
    folder: Path | None = None
    error: str = ""

    def result(self) -> Result:
        assert self.folder is not None
        return Result.load(self.folder / RESULT)


def prediction_jobs(
    sources: Sequence[StudyFiles], predictor: Predictor, *, dicom_seg: bool = False
) -> list[CohortJob]:
    return [
        PredictionJob(s, predictor, dicom_seg, predictor.model.folder == STARTER) for s in sources
    ]


def run_cohort(
    jobs: Sequence[CohortJob],
    out: Path,
    scheduler: str | None,
    report: Reporter,
    finished: Callable[[Outcome], None],
) -> list[Outcome]:
    out.mkdir(parents=True, exist_ok=True)
    outcomes: dict[int, Outcome] = {}
    try:
        with FileLock(out / ".lock", timeout=0):
            summary = _own_summary(out)
            try:
                for place, outcome in _outcomes(jobs, out, scheduler, report):
                    outcomes[place] = outcome
                    finished(outcome)
            finally:
                _summarise([outcomes[place] for place in sorted(outcomes)], summary)
    except Timeout as error:
        raise InputError(f"{out}: another run is writing to this folder.") from error
    return [outcomes[place] for place in range(len(jobs))]


def _outcomes(
    jobs: Sequence[CohortJob], out: Path, scheduler: str | None, report: Reporter
) -> Iterator[tuple[int, Outcome]]:
    whole = {run.key: folder for folder, run in _whole_results(out)}
    todo: dict[int, Keyed] = {}
    for place, job in enumerate(jobs):
        try:
            existing(job.source.path)
            if (key := job.key()) in whole:
                yield place, Outcome(job.source, "skipped", whole[key])
            else:
                todo[place] = job, key
        except (PEError, OSError) as error:
            yield place, Outcome(job.source, "failed", error=explain(error))
    if not todo:
        return
    places, keyed, shares = list(todo), list(todo.values()), [0.0] * len(todo)

    def watch(i: int, share: float) -> None:
        shares[i] = share
        report("Searching", sum(shares), len(shares))

    watch(0, 0)
    for i, files in run_on_cluster(keyed, scheduler) if scheduler else run_here(keyed, watch):
        source = keyed[i][0].source
        try:
            outcome = Outcome(source, "done", _write(files(), out))
        except Exception as error:  # Whatever one study does, thousands more are waiting.
            outcome = Outcome(source, "failed", error=explain(error))
        watch(i, 1)
        yield places[i], outcome


def _whole_results(out: Path) -> Iterator[tuple[Path, Provenance]]:
    for path in sorted(out.glob(f"[!.]*/{RUN}")):
        with suppress(InputError):
            Result.load(path.with_name(RESULT))
            if all(path.with_name(name).is_file() for name in ALWAYS):
                yield path.parent, Provenance.load(path)


def _write(files: Files, out: Path) -> Path:
    study = json.loads(files[RESULT])["study"]
    folder = own_folder(out, study["name"], study["identity"])
    retire(folder)
    for name in sorted(files, key=lambda name: (name != RUN, name == RESULT)):
        with replacing(folder / name) as scratch:
            scratch.write_bytes(files[name])
    return folder


def _own_summary(out: Path) -> Path:
    path = out / SUMMARY
    if path.exists() and not path.read_bytes().startswith(b"study,status,error,scan,"):
        raise InputError(f"{path}: not written by napari-pe. Move it, or choose another folder.")
    return path


def _summarise(outcomes: list[Outcome], path: Path) -> None:
    """Results that earlier runs left in the folder are listed too."""
    import pandas as pd

    from napari_pe.base.tables import write_table

    listed = {outcome.folder for outcome in outcomes}
    earlier = [
        Outcome(StudyFiles(Path(run.path or "")), "earlier", folder)
        for folder, run in _whole_results(path.parent)
        if folder not in listed
    ]
    rows = []
    for outcome in (*outcomes, *earlier):
        row = [
            (outcome.folder or outcome.source).name,
            outcome.status,
            outcome.error,
            outcome.source.path,
        ]
        if outcome.folder:
            result = outcome.result()
            row += [
                result.study["identity"],
                result.model["name"],
                *(getattr(result, f) for f in _FIGURES),
            ]
            row += [(result.truth or {}).get(figure) for figure in _AGAINST_TRUTH]
        rows.append(row)
    columns = ["study", "status", "error", "scan", "identity", "model", *_FIGURES, *_AGAINST_TRUTH]
    write_table(
        pd.DataFrame([dict(zip(columns, row, strict=False)) for row in rows], columns=columns), path
    )
