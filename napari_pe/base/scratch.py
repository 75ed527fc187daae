"""Private scratch folders that libraries written in C can open."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from napari_pe.base.errors import ActionError

_SHARED_FOLDERS = ("PUBLIC", "PROGRAMDATA")
"""The variables that name Windows' folders in which every user may write."""


@contextmanager
def ascii_scratch() -> Iterator[Path]:
    """Yield an empty folder whose path is ASCII, and delete it afterwards.

    On Windows, SimpleITK opens no other path, and the usual scratch folder lies under the user's
    name.
    """
    with _create() as scratch:
        yield Path(scratch)


def _create() -> "tempfile.TemporaryDirectory[str]":
    shared = [os.environ.get(name, "") for name in _SHARED_FOLDERS]
    for parent in (tempfile.gettempdir(), *shared, "/tmp"):
        if parent and parent.isascii():
            with suppress(OSError):
                return tempfile.TemporaryDirectory(prefix="napari-pe-", dir=parent)
    raise ActionError("No scratch folder can be made. Set TMPDIR to a folder with an ASCII path.")
