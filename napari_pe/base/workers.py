"""Worker processes.

loky starts them fresh, without forking Qt and without importing the caller's script again, so a
user's five-line script needs no `__main__` guard.
"""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from multiprocessing.util import Finalize
from typing import Any, Self, TypeVar

import loky
import psutil

from napari_pe.base.errors import WorkerError

T = TypeVar("T")
Submit = Callable[..., Future[Any]]
"""Starts a function with its arguments in a worker, as `Workers.submit` does."""
Reporter = Callable[[str, float, float], None]
"""Called with a stage's name, how many of its jobs are done, with fractions, and their number."""
_IDLE_SECONDS = 900
"""After this long without work a process exits, which frees its memory and its GPU's."""
# loky would take a worker that has grown by 300 MB for a leak, and restart it without its model.
_ENVIRONMENT = {"LOKY_MAX_MEMORY_LEAK_SIZE": str(10**12)}


def usable_cores() -> int:
    """Return the number of physical cores that this process may use."""
    return int(loky.cpu_count(only_physical_cores=True))


class Workers:
    """Processes that start on first use, and start again after one has died or been closed."""

    def __init__(self, count: int = 1):
        self._count = count
        self._executor: loky.ProcessPoolExecutor | None = None
        self._lock = threading.Lock()

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        """Call a function in a worker. It and its arguments must be picklable."""
        with self._lock:
            if self._executor is not None:
                try:
                    return self._executor.submit(function, *arguments)  # type: ignore[no-any-return]
                except BrokenExecutor:
                    pass
            self._executor = loky.ProcessPoolExecutor(
                self._count,
                timeout=_IDLE_SECONDS,
                initializer=_follow_parent,
                initargs=(os.getpid(),),
                env=_ENVIRONMENT,
            )
            if multiprocessing.parent_process():
                # Such a process waits for its children before it ends, even for an idle one.
                Finalize(None, self.close, exitpriority=100)
            return self._executor.submit(function, *arguments)  # type: ignore[no-any-return]

    def close(self, *, kill: bool = True) -> None:
        """Stop the processes: now, whatever they are doing, or else once they are done."""
        with self._lock:
            executor, self._executor = self._executor, None
        if executor is not None:
            executor.shutdown(kill_workers=kill)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self.close(kill=error is not None)


def outcome(future: Future[T]) -> T:
    """Wait for a worker's result."""
    try:
        return future.result()
    except (BrokenExecutor, MemoryError) as error:
        raise WorkerError(
            "The worker process was killed or ran out of memory. Free some memory and run again."
        ) from error


def _follow_parent(pid: int) -> None:
    """Leave Ctrl+C to the parent, and exit if the parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = psutil.Process(pid)

    def watch() -> None:
        # A killed process counts as running until its own parent collects its exit status.
        with suppress(psutil.NoSuchProcess):
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
