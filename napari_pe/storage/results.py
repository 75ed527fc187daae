"""A prediction as it is stored."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from napari_pe.base.errors import InputError
from napari_pe.base.files import VersionedFile
from napari_pe.consensus.failures import Failure
from napari_pe.review.study import ModelInfo

RESULT, RUN, MEMBERS, TRUTH, SEG = "result.json", "run.json", "members.npz", "truth.npz", "seg.dcm"
ALWAYS = ("mask.nii.gz", "votes.nii.gz", MEMBERS)


class Result(VersionedFile):
    """`result.json`; docs/formats.md describes the fields."""

    software: str
    study: dict[str, Any]
    model: dict[str, Any]
    device: str
    members: tuple[str, ...]
    k: int
    finding: str
    candidates: int
    volume_ml: float
    volume_ml_by_k: dict[int, float]
    agreement: dict[str, float | None]
    speck_mm3: float
    in_training_set: bool
    truth: dict[str, int | float | None] | None
    notes: tuple[str, ...]
    unsuitable: str | None = None
    failures: tuple[Failure, ...] | None = None


class Provenance(VersionedFile):
    """`run.json`: what is particular to one machine and one run, apart from the result."""

    identity: str
    origin: ModelInfo
    path: str | None
    series: str | None
    seconds: dict[str, float]
    """Each member's share of the search's time."""
    patient: str = ""
    """A hash of the patient's ID, by which two scans of one patient are known."""
    key: str = ""
    """A hash of a cohort job's inputs, by which it is known to be finished."""


def own_folder(out: Path, name: str, identity: str) -> Path:
    """Return `out/<name>`, or `out/<name>-<identity>` if that holds anything but this study's."""
    plain, unique = out / name, out / f"{name}-{identity[:8]}"
    if unique.exists():
        return unique
    with suppress(InputError):
        return plain if Provenance.load(plain / RUN).identity == identity else unique
    with suppress(InputError):
        return plain if Result.load(plain / RESULT).study.get("identity") == identity else unique
    return unique if plain.is_file() or any(plain.glob("[!.]*")) else plain


def retire(folder: Path) -> None:
    """Begin to replace a result. Its record comes back last, so it never describes other files."""
    for name in (RESULT, TRUTH, SEG):
        (folder / name).unlink(missing_ok=True)
