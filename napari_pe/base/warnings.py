"""Silencing a library's warnings in one thread.

`warnings.catch_warnings` swaps a list that all threads share. When two threads overlap in it, the
last to leave puts back the other's list, and every warning then stays off for good.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_muted = ContextVar("muted", default=False)


class _WhileMuted(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _muted.get()


class _AnyWhileMuted(Warning, metaclass=_WhileMuted):
    """As a filter's category, it matches every warning in a muted thread, and none elsewhere."""


@contextmanager
def muted_warnings() -> Iterator[None]:
    """Ignore the warnings that this thread raises in the block."""
    if not warnings.filters or warnings.filters[0][2] is not _AnyWhileMuted:
        warnings.simplefilter("ignore", _AnyWhileMuted)
    token = _muted.set(True)
    try:
        yield
    finally:
        _muted.reset(token)
