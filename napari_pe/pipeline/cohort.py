"""Many studies in one go. Only this process writes to the output, whoever computes."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from napari_pe.base.errors import InputError, PEError, explain
from napari_pe.base.files import existing, write_file
from napari_pe.base.workers import Reporter
from napari_pe.io.studies import PassedOver
from napari_pe.pipeline.executors import KeyedJob, run_here, run_on_cluster
from napari_pe.pipeline.jobs import CohortJob, ResultFiles
from napari_pe.pipeline.summary import Outcome, own_summary, write_summary
from napari_pe.storage.results import RESULT, ResultFolder
from napari_pe.storage.searches import note_search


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
            summary = own_summary(out)
            try:
                for place, outcome in _outcomes(jobs, out, scheduler, report):
                    outcomes[place] = outcome
                    if outcome.folder:
                        note_search(ResultFolder(outcome.folder))
                    finished(outcome)
            finally:
                write_summary([*(outcomes[place] for place in sorted(outcomes)), *unused], summary)
    except Timeout as error:
        raise InputError(f"{out}: another run is writing to this folder.") from error
    return [outcomes[place] for place in range(len(jobs))]


def _outcomes(
    jobs: Sequence[CohortJob], out: Path, scheduler: str | None, report: Reporter
) -> Iterator[tuple[int, Outcome]]:
    whole = {folder.provenance().key: folder.path for folder in ResultFolder.whole_in(out)}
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


def _write(files: ResultFiles, out: Path, taken: set[Path]) -> Path:
    study = json.loads(files[RESULT])["study"]
    folder = ResultFolder.for_study(out, study["name"], study["identity"], taken)
    with folder.replacing() as scratch:
        for name, content in files.items():
            write_file(scratch / name, content)
    taken.add(folder.path)
    return folder.path
