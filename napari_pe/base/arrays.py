"""Files of named arrays that carry a version."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from napari_pe.base.errors import InputError
from napari_pe.base.files import replacing


def save_arrays(path: Path, version: int, **arrays: Any) -> None:
    """Write a compressed `.npz` file whole, or else raise and leave the old one."""
    with replacing(path) as scratch:
        np.savez_compressed(scratch, format_version=version, **arrays)


@contextmanager
def open_arrays(path: Path, version: int, damaged: str) -> Iterator[Mapping[str, Any]]:
    """Yield the arrays that `save_arrays` wrote, in `version` or an earlier one.

    `damaged` is the refusal if reading them fails.
    """
    try:
        with path.open("rb") as file, np.load(file) as saved:
            if saved["format_version"] not in range(1, version + 1):
                raise InputError(f"{path}: written by a newer napari-pe. Upgrade to open it.")
            yield saved
    except InputError:
        raise
    except Exception as error:  # NumPy, zipfile and zlib each have their own.
        raise InputError(f"{path}: {damaged}.") from error
