"""A pack: training cases as plain arrays, one folder each, cropped to the thorax."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_pe.base.files import VersionedFile
from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Box, Triple

_ABOUT = "case.json"


class About(VersionedFile):
    name: str
    identity: str
    spacing: Triple
    searched: tuple[tuple[int, int], tuple[int, int], tuple[int, int]]
    """Start and stop, per axis, of the part of the arrays that inference searches."""
    fingerprint: tuple[int, ...] = ()


@dataclass(frozen=True)
class Case:
    """One scan and its truth, in the patient frame and mapped from disk."""

    folder: Path

    @classmethod
    def write(
        cls, folder: Path, about: About, hu: NDArray[np.int16], truth: NDArray[np.bool_]
    ) -> "Case":
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _ABOUT).unlink(missing_ok=True)
        np.save(folder / "hu.npy", hu)
        np.save(folder / "truth.npy", truth)
        about.save(folder / _ABOUT)
        return cls(folder)

    @property
    def exists(self) -> bool:
        return (self.folder / _ABOUT).is_file()

    @cached_property
    def about(self) -> About:
        return About.load(self.folder / _ABOUT)

    @cached_property
    def hu(self) -> NDArray[np.int16]:
        return np.asarray(np.load(self.folder / "hu.npy", mmap_mode="r"))

    @cached_property
    def truth(self) -> NDArray[np.bool_]:
        return np.asarray(np.load(self.folder / "truth.npy", mmap_mode="r"))

    @cached_property
    def clot(self) -> Mask:
        return Mask.from_dense(self.truth)

    @property
    def searched(self) -> Box:
        z, y, x = (slice(*ends) for ends in self.about.searched)
        return z, y, x


def cases_in(pack: Path) -> list[Case]:
    return [Case(about.parent) for about in sorted(pack.glob(f"*/{_ABOUT}"))]
