"""Background work. Its results reach the session on the session's own thread, or not at all."""

import logging
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import TypeVar

from napari_pe.base.errors import PEError

T = TypeVar("T")


class BackgroundTasks:
    """Every request that is under way, and the queue through which their results come back.

    `executor` makes the pool of so many threads that a task runs on.
    """

    def __init__(self, executor: Callable[[int], Executor] = ThreadPoolExecutor):
        self.on_result: Callable[[], None] = lambda: None
        """Called from any thread for each queued result. It should have `deliver_next` called."""
        self._executor = executor
        self._tasks: list[BackgroundTask] = []
        self._results: SimpleQueue[Callable[[], None]] = SimpleQueue()

    @property
    def busy(self) -> bool:
        """Whether any request is under way."""
        return any(task.busy for task in self._tasks)

    def new(
        self,
        on_error: Callable[[Exception], None],
        on_busy_changed: Callable[[], None],
        *,
        threads: int = 1,
    ) -> "BackgroundTask":
        """Return a task for one kind of request.

        With several `threads`, a request need not wait for the cancelled one to return.
        """
        self._tasks.append(
            BackgroundTask(self._executor(threads), self.post, on_error, on_busy_changed)
        )
        return self._tasks[-1]

    def deliver_next(self, wait_seconds: float = 0) -> None:
        """Hand the oldest queued result to the session, if there is one."""
        deliver = None
        with suppress(Empty):
            deliver = self._results.get(timeout=wait_seconds)
        if deliver:
            deliver()

    def wait(self, seconds: float = float("inf")) -> None:
        """Deliver results until no request is under way. This is for scripts and the console."""
        deadline = time.monotonic() + seconds
        while self.busy:
            if time.monotonic() > deadline:
                raise TimeoutError(f"Background work took more than {seconds:g} s.")
            self.deliver_next(0.1)

    def close(self) -> None:
        """Drop every request, and tell nobody: the views may be gone."""
        self.on_result = lambda: None
        for task in self._tasks:
            task.close()

    def post(self, deliver: Callable[[], None]) -> None:
        """Have something called on the session's thread. Any thread may ask."""
        self._results.put(deliver)
        self.on_result()


class BackgroundTask:
    """One kind of request, such as opening a study. Only the newest request's results arrive."""

    def __init__(
        self,
        executor: Executor,
        post: Callable[[Callable[[], None]], None],
        on_error: Callable[[Exception], None],
        on_busy_changed: Callable[[], None],
    ):
        self.busy = False
        self._executor, self._post = executor, post
        self._on_error, self._on_busy_changed = on_error, on_busy_changed
        self._request = self._latest_result = 0

    def start(self, job: Callable[[], T], receive: Callable[[T], None]) -> None:
        """Cancel the request under way, run `job` in the background, and `receive` its result."""
        self.stream(lambda: [job()], receive)

    def stream(
        self,
        job: Callable[[], Iterable[T]],
        receive: Callable[[T], None],
        *,
        latest_only: bool = False,
    ) -> None:
        """Like `start`, for a job that yields its results.

        With `latest_only`, a result is skipped if the next is there before it has been received.
        """
        self._request += 1
        self._executor.submit(self._work, self._request, job, receive, latest_only)
        self._set_busy(True)

    def cancel(self) -> None:
        """Drop the request under way. Its job stops at its next result."""
        self._request += 1
        self._set_busy(False)

    def close(self) -> None:
        """Cancel for good, without calling back."""
        self._request, self.busy = self._request + 1, False
        self._executor.shutdown(wait=False, cancel_futures=True)

    def _work(
        self,
        request: int,
        job: Callable[[], Iterable[T]],
        receive: Callable[[T], None],
        latest_only: bool,
    ) -> None:
        def post(call: Callable[[], None]) -> None:
            self._post(lambda: call() if request == self._request else None)

        def hand_over(count: int, result: T) -> None:
            if count == self._latest_result or not latest_only:
                receive(result)

        if request != self._request:
            return
        try:
            for count, result in enumerate(job()):
                if request != self._request:
                    return
                self._latest_result = count
                post(partial(hand_over, count, result))
        except Exception as error:
            if request == self._request and not isinstance(error, PEError | OSError):
                logging.getLogger(__name__).exception("Background work failed")
            post(partial(self._on_error, error))
        post(partial(self._set_busy, False))

    def _set_busy(self, busy: bool) -> None:
        if busy != self.busy:
            self.busy = busy
            self._on_busy_changed()
