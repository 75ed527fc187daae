"""Where a training run keeps what it needs to resume."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

CHECKPOINTS = ".checkpoints"


@contextmanager
def checkpoints(out: Path) -> Iterator[Path]:
    """Yield a folder that is removed only if the block succeeds."""
    (work := out / CHECKPOINTS).mkdir(parents=True, exist_ok=True)
    yield work
    shutil.rmtree(work)
