"""Many studies in one go. Only this process writes to the output, whoever computes."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from napari_pe.base.errors import InputError, PEError, explain
from napari_pe.base.files import existing, write_file
from napari_pe.base.workers import Reporter
from napari_pe.io.studies import PassedOver, StudyFiles
from napari_pe.pipeline.executors import KeyedJob, run_here, run_on_cluster
from napari_pe.pipeline.jobs import CohortJob, ResultFiles
from napari_pe.storage.results import RESULT, Result, ResultFolder
from napari_pe.storage.searches import note_search

SUMMARY = "summary.csv"
_REPLACED = "The scan at this path has been replaced since."
_FIGURES = ("candidates", "volume_ml", "k", "in_training_set", "unsuitable", "triage_score")
_AGAINST_TRUTH = ("dice", "true_lesions", "hit_lesions", "false_lesions", "false_ml", "missed_ml")


@dataclass(frozen=True)
class Outcome:
    """How one study of a cohort ended: with its result's `folder`, or else with an `error`.

    It has both if an outside voter was refused.
    """

    study: StudyFiles
    status: Literal["done", "skipped", "failed", "earlier", "passed over"]
    folder: Path | None = None
    error: str = ""

    @classmethod
    def of(cls, what: PassedOver) -> "Outcome":
        """Return the row of something that was not taken as a study. `error` is the reason."""
        return cls(StudyFiles(what.path), "passed over", error=what.reason)

    @classmethod
    def with_result(
        cls, study: StudyFiles, status: Literal["done", "skipped"], folder: Path
    ) -> "Outcome":
        """Return the row of a study whose result is in `folder`."""
        refusals = ResultFolder(folder).provenance().refused.values()
        return cls(study, status, folder, " ".join(refusals))

    def result(self) -> Result:
        """Read the result of a study that did not fail."""
        assert self.folder is not None
        return ResultFolder(self.folder).result()


def run_cohort(
    jobs: Sequence[CohortJob],
    out: Path,
    scheduler: str | None,
    report: Reporter,
    finished: Callable[[Outcome], None],
    passed_over: Sequence[PassedOver] = (),
) -> list[Outcome]:
    """Run the jobs that `out` has no result of, write their results and a summary there.

    `finished` hears of each study as it ends. The outcomes are returned in the jobs' order.
    What was `passed_over` is listed in the summary, and `finished` hears of it first.
    """
    out.mkdir(parents=True, exist_ok=True)
    outcomes: dict[int, Outcome] = {}
    unused = list(map(Outcome.of, passed_over))
    for outcome in unused:
        finished(outcome)
    try:
        with FileLock(out / ".lock", timeout=0):
            summary = _own_summary(out)
            try:
                for place, outcome in _outcomes(jobs, out, scheduler, report):
                    outcomes[place] = outcome
                    if outcome.folder:
                        note_search(ResultFolder(outcome.folder))
                    finished(outcome)
            finally:
                _summarise([*(outcomes[place] for place in sorted(outcomes)), *unused], summary)
    except Timeout as error:
        raise InputError(f"{out}: another run is writing to this folder.") from error
    return [outcomes[place] for place in range(len(jobs))]


def _outcomes(
    jobs: Sequence[CohortJob], out: Path, scheduler: str | None, report: Reporter
) -> Iterator[tuple[int, Outcome]]:
    whole = {folder.provenance().key: folder.path for folder in _whole_results(out)}
    todo: dict[int, KeyedJob] = {}
    taken: set[Path] = set()
    for place, job in enumerate(jobs):
        try:
            existing(job.study.path)
            if (key := job.key()) in whole and whole[key] not in taken:
                taken.add(whole[key])
                yield place, Outcome.with_result(job.study, "skipped", whole[key])
            else:
                todo[place] = job, key
        except (PEError, OSError) as error:
            yield place, Outcome(job.study, "failed", error=explain(error))
    if not todo:
        return
    places, keyed, shares = list(todo), list(todo.values()), [0.0] * len(todo)

    def watch(i: int, share: float) -> None:
        shares[i] = share
        report("Searching", sum(shares), len(shares))

    watch(0, 0)
    for i, files in run_on_cluster(keyed, scheduler) if scheduler else run_here(keyed, watch):
        study = keyed[i][0].study
        try:
            outcome = Outcome.with_result(study, "done", _write(files(), out, taken))
        except Exception as error:  # Whatever one study does, thousands more are waiting.
            outcome = Outcome(study, "failed", error=explain(error))
        watch(i, 1)
        yield places[i], outcome


def _whole_results(out: Path) -> list[ResultFolder]:
    return [folder for folder in ResultFolder.all_in(out) if folder.is_whole]


def _write(files: ResultFiles, out: Path, taken: set[Path]) -> Path:
    study = json.loads(files[RESULT])["study"]
    folder = ResultFolder.for_study(out, study["name"], study["identity"], taken)
    with folder.replacing() as scratch:
        for name, content in files.items():
            write_file(scratch / name, content)
    taken.add(folder.path)
    return folder.path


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
    current = {
        (o.study.path, o.study.series): o.result().study["identity"] for o in outcomes if o.folder
    }
    earlier = []
    for folder in _whole_results(path.parent):
        if folder.path not in listed:
            run = folder.provenance()
            study = StudyFiles(Path(run.path or ""), Path(run.mask) if run.mask else None)
            stale = current.get((study.path, run.series), run.identity) != run.identity
            earlier.append(Outcome(study, "earlier", folder.path, _REPLACED * stale))
    columns = ["study", "status", "error", "scan", "identity", "model", *_FIGURES, *_AGAINST_TRUTH]
    rows = []
    for outcome in (*outcomes, *earlier):
        row = [
            (outcome.folder or outcome.study).name,
            outcome.status,
            outcome.error,
            outcome.study.path,
        ]
        if outcome.folder:
            result = outcome.result()
            row += [
                result.study["identity"],
                result.model["name"],
                *(getattr(result, f) for f in _FIGURES),
            ]
            row += [(result.truth or {}).get(figure) for figure in _AGAINST_TRUTH]
        rows.append(dict(zip(columns, row, strict=False)) | {"mask": outcome.study.truth})
    write_table(pd.DataFrame(rows, columns=[*columns, "mask"]), path)
