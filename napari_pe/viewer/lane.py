"""Background work whose results arrive on the GUI thread."""

import logging
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from qtpy.QtCore import QObject, Signal

from napari_pe.base.errors import PEError, explain

T = TypeVar("T")


class Lane(QObject):
    """Runs one job at a time. Jobs are numbered, and only the newest one's results arrive."""

    busy_changed = Signal()
    failed = Signal(str)
    _arrived = Signal(int, object)

    def __init__(self) -> None:
        super().__init__()
        self.busy = False
        self._newest, self._skipping = 0, False
        self._last: object = None
        self._thread = ThreadPoolExecutor(1)
        self._arrived.connect(self._deliver)

    def start(
        self,
        job: Callable[[], Iterable[T]],
        receive: Callable[[T], None],
        *,
        newest_only: bool = False,
    ) -> None:
        """Cancel the running job, then hand each thing that `job` yields to `receive`.

        With `newest_only`, a thing is skipped if the next is there before the GUI has taken it.
        """
        self._newest += 1
        self._skipping = newest_only
        self._thread.submit(self._work, self._newest, job, receive)
        self._set_busy(True)

    def cancel(self) -> None:
        self._newest += 1
        self._set_busy(False)

    def close(self) -> None:
        """Cancel without a signal: the widgets that listen may be gone."""
        self._newest += 1
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _work(
        self, number: int, job: Callable[[], Iterable[T]], receive: Callable[[T], None]
    ) -> None:
        if number != self._newest:
            return
        try:
            for item in job():
                if number != self._newest:
                    return
                self._last = item
                self._arrived.emit(number, partial(self._hand, receive, item))
        except Exception as error:
            if number == self._newest and not isinstance(error, PEError):
                logging.getLogger(__name__).exception("Background work failed")
            self._arrived.emit(number, partial(self.failed.emit, explain(error)))
        self._arrived.emit(number, partial(self._set_busy, False))

    def _hand(self, receive: Callable[[T], None], item: T) -> None:
        if item is self._last:
            self._last = None
        elif self._skipping:
            return
        receive(item)

    def _deliver(self, number: int, call: Callable[[], None]) -> None:
        if number == self._newest:
            call()

    def _set_busy(self, busy: bool) -> None:
        self.busy = busy
        self.busy_changed.emit()
