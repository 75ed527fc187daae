"""Checking an install. No finding holds a path, so all of them can go into a bug report."""

import platform
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import metadata

import numpy as np
import psutil
from packaging.requirements import Requirement

from napari_pe.base.errors import ActionError, explain
from napari_pe.base.scratch import ascii_scratch
from napari_pe.base.software import NAME, VERSION
from napari_pe.base.workers import Workers, outcome, usable_cores
from napari_pe.imaging.geometry import Geometry
from napari_pe.io.volume_files import read_volume, write_volume
from napari_pe.segmentation.model import Model
from napari_pe.segmentation.runtimes import compare_with_reference, wake
from napari_pe.segmentation.runtimes.devices import LARGEST_GAP
from napari_pe.tabular.model import TabularModel

_VIEWER = ("napari", "PyQt6", "PyQt5", "PySide6")
_SCORE_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Check:
    """One part of an install, and what was found of it."""

    subject: str
    passed: bool
    finding: str


def diagnose(model: Model, device: str = "auto") -> Iterator[Check]:
    """Yield each check as it ends. One that fails does not stop the others."""
    with Workers() as workers:
        checks: dict[str, Callable[[], str]] = {
            "system": _system,
            "libraries": _libraries,
            "viewer": _viewer,
            "files": _files,
            "model": lambda: f"{model.card.name} ({model.identity})",
            "device": lambda: _device(workers, model, device),
            "agreement": lambda: _agreement(workers, model, device),
            "tables": _tabular_learners,
        }
        for subject, check in checks.items():
            try:
                yield Check(subject, True, check())
            except Exception as error:  # A broken install can fail in any way.
                yield Check(subject, False, _without_paths(explain(error)))


def _without_paths(text: str) -> str:
    return re.sub(r"""(?:[A-Za-z]:)?[\\/](?:[^\\/:'"\n]+[\\/])+""", "", text)


def _system() -> str:
    return (
        f"{NAME} {VERSION}, Python {platform.python_version()}, {platform.platform()}, "
        f"{usable_cores()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB"
    )


def _installed(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _libraries() -> str:
    every = map(Requirement, metadata.requires(NAME) or ())
    needed = {one: _installed(one.name) for one in every if not one.marker or one.marker.evaluate()}
    found = ", ".join(f"{one.name} {version}" for one, version in needed.items() if version)
    if unmet := [
        f"{one.name}{one.specifier}"
        for one, version in needed.items()
        if not (version and one.specifier.contains(version, prereleases=True))
    ]:
        raise ActionError(f"Install {', '.join(unmet)}. Found: {found}")
    return found


def _viewer() -> str:
    found = [f"{name} {version}" for name in _VIEWER if (version := _installed(name))]
    return ", ".join(found) or 'not installed; pip install ".[gui]" adds it'


def _files() -> str:
    voxels = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    with ascii_scratch() as scratch:
        for path in (scratch / "Größe 肺" / f"ct{suffix}" for suffix in (".nii.gz", ".nrrd")):
            write_volume(path, voxels, Geometry.upright(voxels.shape, (2, 1, 1)))
            if not np.array_equal(read_volume(path).values, voxels):
                raise ActionError("A volume does not read back as it was written.")
    return "volumes are written and read back under a name that is not ASCII"


def _device(workers: Workers, model: Model, wanted: str) -> str:
    device = outcome(workers.submit(wake, wanted, model, model.card.selectable))
    if device.note:
        raise ActionError(device.label)
    return device.label


def _agreement(workers: Workers, model: Model, wanted: str) -> str:
    gaps = outcome(workers.submit(compare_with_reference, wanted, model))
    worst = max(gaps, key=gaps.__getitem__)
    finding = (
        f"{len(gaps)} networks differ from plain PyTorch by at most {gaps[worst]:.2%} "
        f"({worst}); the limit is {LARGEST_GAP:.0%}"
    )
    if gaps[worst] > LARGEST_GAP:
        raise ActionError(finding)
    return finding


def _tabular_learners() -> str:
    """The shipped model stores what its learners answered when it was trained."""
    model = TabularModel.load()
    assert model.valid_forms is not None
    gap = np.abs(model.ask_learners(model.valid_forms) - model.score(model.valid_forms)).max()
    if gap > _SCORE_TOLERANCE:
        raise ActionError(f"The learners' scores are up to {gap:.2g} from the stored ones.")
    return "the four learners give the shipped model's stored scores"
