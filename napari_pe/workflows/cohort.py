"""Many studies in one go. Only this process writes to the output, whoever computes."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from napari_pe.base.errors import InputError, PEError, explain
from napari_pe.base.files import existing, replacing
from napari_pe.base.workers import Reporter
from napari_pe.consensus.fusion import SPECK_MM3
from napari_pe.io.studies import Source
from napari_pe.segmentation.model import STARTER, Model
from napari_pe.workflows.cohort_jobs import Files, Job, Searching
from napari_pe.workflows.executors import Keyed, run_here, run_on_cluster
from napari_pe.workflows.opening import sources_of
from napari_pe.workflows.predict import Request
from napari_pe.workflows.prediction import ALWAYS, RESULT, RUN, Result, Run, own_folder, retire

SUMMARY = "summary.csv"
_FIGURES = ("candidates", "volume_ml", "k", "in_training_set", "unsuitable")
_AGAINST_TRUTH = ("dice", "true_lesions", "hit_lesions", "false_lesions")


@dataclass(frozen=True)
class Outcome:
    """A failed study has an `error`, and any other its result's `folder`."""

    source: Source
    status: Literal["done", "skipped", "failed", "earlier"]
    folder: Path | None = None
    error: str = ""

    def result(self) -> Result:
        assert self.folder is not None
        return Result.load(self.folder / RESULT)


def predict_cohort(
    scans: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    model: Model | str | Path | None = None,
    members: Iterable[str] | None = None,
    k: int | None = None,
    truth: Path | None = None,
    series: str | None = None,
    device: str = "auto",
    speck_mm3: float = SPECK_MM3,
    anyway: bool = False,
    dicom_seg: bool = False,
    scheduler: str | None = None,
    report: Reporter = lambda stage, done, total: None,
    finished: Callable[[Outcome], None] = lambda outcome: None,
) -> list[Outcome]:
    """Predict every study under some paths, and write each one's result and `summary.csv`.

    A study that is finished for this model, these options and these files is skipped. One that
    fails is listed, and the rest carry on. `scheduler` is the address of a Dask cluster.
    """
    request = Request.of(model, members, k, device, speck_mm3, anyway)
    paths = [scans] if isinstance(scans, str | Path) else scans
    jobs = searches(sources_of(paths, truth=truth, series=series), request, dicom_seg=dicom_seg)
    return run_cohort(jobs, Path(out).expanduser(), scheduler, report, finished)


def searches(sources: Sequence[Source], request: Request, *, dicom_seg: bool = False) -> list[Job]:
    return [Searching(s, request, dicom_seg, request.model.folder == STARTER) for s in sources]


def run_cohort(
    jobs: Sequence[Job],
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
    jobs: Sequence[Job], out: Path, scheduler: str | None, report: Reporter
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


def _whole_results(out: Path) -> Iterator[tuple[Path, Run]]:
    for path in sorted(out.glob(f"[!.]*/{RUN}")):
        with suppress(InputError):
            Result.load(path.with_name(RESULT))
            if all(path.with_name(name).is_file() for name in ALWAYS):
                yield path.parent, Run.load(path)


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
        Outcome(Source(Path(run.path or "")), "earlier", folder)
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
