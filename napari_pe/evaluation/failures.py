"""The missed and false lesions of a folder of results."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from napari_pe.base.errors import InputError
from napari_pe.base.files import existing
from napari_pe.consensus.failures import Failure
from napari_pe.storage.results import RESULT, Result, ResultFolder

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class CohortFailure:
    """A failure with its study. `folder` is the study's result, if it came from one."""

    failure: Failure
    study: str
    k: int
    in_training_set: bool
    folder: Path | None = None


def cohort_failures(results: str | Path) -> list[CohortFailure]:
    """List the failures of the newest result of each scan and mask, the smallest miss first."""
    results = existing(results)
    patterns = (RESULT, f"[!.]*/{RESULT}", f"studies/[!.]*/{RESULT}")
    paths = [path for pattern in patterns for path in results.glob(pattern)]
    every = {p.parent: Result.load(p) for p in sorted(paths, key=lambda p: p.stat().st_mtime_ns)}
    runs = {folder: ResultFolder(folder).provenance() for folder, r in every.items() if r.truth}
    by_scan = {(run.identity, run.mask): folder for folder, run in runs.items()}
    # Of two scans that lay at one path, the later has replaced the earlier.
    by_path = {(run.path or folder, run.series, run.mask): folder for folder, run in runs.items()}
    loaded = {f: every[f] for f in sorted(set(by_scan.values()) & set(by_path.values()))}
    if not loaded:
        raise InputError(f"{results}: holds no result of `predict` or `evaluate` with a truth.")
    found = [
        CohortFailure(failure, folder.name, result.k, result.in_training_set, folder)
        for folder, result in loaded.items()
        for failure in ResultFolder(folder).failures()
    ]
    return sorted(found, key=lambda row: row.failure.rank)


def failure_table(found: Sequence[CohortFailure]) -> "pd.DataFrame":
    """Return one row for each failure. `z`, `y` and `x` are its centre's array indices."""
    import pandas as pd

    columns = ["study", "kind", "volume_mm3", "stratum", "first_slice", "last_slice"]
    columns += ["z", "y", "x", "k", "highest_k", "seen_by", "in_training_set"]
    rows = [
        (
            *(row.study, (f := row.failure).kind, round(f.volume_mm3, 1), f.stratum, *f.slices),
            *(*f.centre, row.k, f.highest_k, " ".join(f.seen_by), row.in_training_set),
        )
        for row in found
    ]
    return pd.DataFrame(rows, columns=columns).astype({"highest_k": "Int64"})
