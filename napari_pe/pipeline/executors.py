"""Where a cohort's jobs run: here, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, ThreadPoolExecutor, wait
from functools import partial
from importlib.util import find_spec
from itertools import islice
from threading import Event

from napari_pe.base.errors import PEError, WorkerError
from napari_pe.pipeline.jobs import CohortJob, ResultFiles
from napari_pe.segmentation.search import Progress

KeyedJob = tuple[CohortJob, str]
"""A job with its `key()`, which is worked out once."""
FinishedJobs = Iterator[tuple[int, Callable[[], ResultFiles]]]
"""A job's place, and what returns its files or raises its error. Each job comes once."""

_LOCAL_THREADS = 2
"""One study is read or written while another is searched."""


def run_here(jobs: Sequence[KeyedJob], watch: Callable[[int, float], None]) -> FinishedJobs:
    """Run jobs on this machine. `watch` hears of a job's place, and the share that is done."""
    abandoned = Event()

    def look(place: int, progress: Progress) -> None:
        if abandoned.is_set():
            raise PEError("Stopped.")
        watch(place, progress.share)

    with ThreadPoolExecutor(_LOCAL_THREADS) as pool:
        started = (
            (pool.submit(job.run, key, partial(look, i)), i) for i, (job, key) in enumerate(jobs)
        )
        running = dict(islice(started, _LOCAL_THREADS))
        try:
            while running:
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    running.update(islice(started, 1))
                    yield running.pop(future), future.result
        finally:
            abandoned.set()


def run_on_cluster(jobs: Sequence[KeyedJob], scheduler: str) -> FinishedJobs:
    """Run jobs through Dask, which retries those of a lost worker, but not for ever."""
    if not find_spec("distributed"):
        raise PEError('Dask is not installed. In the project\'s folder: pip install ".[cluster]"')
    import distributed

    def files(future: distributed.Future) -> ResultFiles:
        try:
            return dict(future.result())
        except distributed.KilledWorker as error:
            raise WorkerError("Each worker that took this study died.") from error
        except CancelledError as error:
            raise WorkerError("The scheduler was lost. Run the same command again.") from error
        finally:
            future.release()

    try:
        client = distributed.Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PEError(f"{scheduler}: no Dask scheduler answers there.") from error
    with client:
        places = {
            client.submit(job.run, key, remote=True, pure=False): i
            for i, (job, key) in enumerate(jobs)
        }
        for future in distributed.as_completed(places, loop=client.loop):
            yield places[future], partial(files, future)
