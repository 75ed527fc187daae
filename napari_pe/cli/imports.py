"""A quicker start and end for a command, and shorter pauses in the viewer."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Keep the garbage collector off the modules that are imported in the block.

    They live until the program ends, and looking through them takes a third of the time of
    importing and unloading them. In a program that has already been at work, nothing is changed.
    """
    if "numpy" in sys.modules or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
