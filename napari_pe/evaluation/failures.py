"""The missed and false lesions of a folder of results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_pe.base.errors import FileError, InputError
from napari_pe.base.files import existing
from napari_pe.consensus.failures import FailedLesion
from napari_pe.evaluation.saved import SavedResult
from napari_pe.review.failures import Failure, Traits
from napari_pe.storage.results import RESULT, Result, ResultFolder
from napari_pe.storage.reviews import Store
from napari_pe.storage.tags import SEPARATOR, ScanTags

if TYPE_CHECKING:
    import pandas as pd

_NUMBERS = "artery_mm", "hu", "lumen_hu", "hu_below_lumen", "probability", "flagged"
TRAIT_COLUMNS = ("level", *_NUMBERS, "tag")


@dataclass(frozen=True)
class CohortFailure:
    """A failure with its study. `folder` is the study's result, if it came from one."""

    failure: Failure
    study: str
    k: int
    in_training_set: bool
    folder: Path | None = None
    tags: tuple[str, ...] = ()
    image: int | None = None
    """The viewer's number for the slice of its centre, if that is known."""


def results_in(folder: Path) -> dict[Path, Result]:
    """Return the results that `predict` or `evaluate` wrote to a folder, the oldest first."""
    paths = [one.path / RESULT for one in ResultFolder.all_at(folder)]
    return {p.parent: Result.load(p) for p in sorted(paths, key=lambda p: p.stat().st_mtime_ns)}


def hunted_results(
    results: str | Path, passed_over: Callable[[FileError], None]
) -> dict[Path, Result]:
    """Return the newest result of each scan and mask, by its folder.

    A result of 0.1.0 kept neither its truth nor its scan's path. It is `passed_over`, or refused if
    there is no other.
    """
    every = results_in(results := existing(results))
    runs = {folder: ResultFolder(folder).provenance() for folder, r in every.items() if r.truth}
    by_scan = {(run.identity, run.mask): folder for folder, run in runs.items()}
    # Of two scans that lay at one path, the later has replaced the earlier.
    by_path = {(run.path or folder, run.series, run.mask): folder for folder, run in runs.items()}
    newest = {f: every[f] for f in sorted(set(by_scan.values()) & set(by_path.values()))}
    if not newest:
        raise InputError(f"{results}: holds no result of `predict` or `evaluate` with a truth.")
    usable = {folder: result for folder, result in newest.items() if result.failures is not None}
    for folder in (folder for folder in newest if folder not in usable):
        error = FileError(folder, "this result lists no lesions. Run `predict` on it again.")
        if not usable:
            raise error
        passed_over(error)
    return usable


def result_failures(saved: SavedResult, store: Store) -> list[CohortFailure]:
    """Return one result's failures with their tags."""
    tags, path = ScanTags(store, saved.identity), saved.folder.path

    def tags_of(failure: Failure) -> tuple[str, ...]:
        lesion = find_lesion(failure, saved.failed_lesions) if tags else None
        return tags.of(failure.kind, lesion.voxels) if lesion else ()

    facts = path.name, saved.k, saved.result.in_training_set, path
    return [
        CohortFailure(one, *facts, tags_of(one), saved.image_number(one.centre[0]))
        for one in saved.failures()
    ]


def find_lesion(failure: Failure, lesions: Sequence[FailedLesion]) -> FailedLesion | None:
    """Return the one of a scan's `lesions` that is of a failure's kind and holds its centre."""
    own = (lesion for lesion in lesions if lesion.kind == failure.kind)
    return next((lesion for lesion in own if lesion.holds(failure.centre)), None)


def trait_cells(traits: Traits, tags: Sequence[str]) -> dict[str, Any]:
    """Return a lesion's cells in TRAIT_COLUMNS."""
    numbers = {name: _rounded(getattr(traits, name)) for name in _NUMBERS}
    return {"level": traits.place, **numbers, "tag": SEPARATOR.join(tags)}


def failure_table(found: Sequence[CohortFailure]) -> "pd.DataFrame":
    """Return one row for each failure. `z`, `y` and `x` are its centre's array indices."""
    import pandas as pd

    columns = ["study", "kind", "volume_mm3", "stratum", "first_slice", "last_slice"]
    columns += ["z", "y", "x", "k", "highest_k", "seen_by", "in_training_set", "part", "covered"]
    rows = [
        (
            *(row.study, (f := row.failure).kind, round(f.volume_mm3, 1), f.stratum, *f.slices),
            *(*f.centre, row.k, f.highest_k, " ".join(f.seen_by), row.in_training_set),
            *(f.part, _rounded(f.covered), *trait_cells(f, row.tags).values(), row.image),
            f.screen_note or "",
        )
        for row in found
    ]
    types = {"highest_k": "Int64", "image": "Int64", "part": bool}
    types |= dict.fromkeys(_NUMBERS, float)
    return pd.DataFrame(rows, columns=[*columns, *TRAIT_COLUMNS, "image", "note"]).astype(types)


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 3)
