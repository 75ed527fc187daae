"""A pack: training cases as plain arrays, one folder each, cropped to the thorax."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pe.base.files import VersionedFile
from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Box, Triple
from napari_pe.imaging.scan import Scan
from napari_pe.segmentation.search import searchable_box

_ABOUT = "case.json"
_MAPPED_ARRAYS = 32


class About(VersionedFile):
    name: str
    identity: str
    spacing: Triple
    searched: tuple[tuple[int, int], tuple[int, int], tuple[int, int]]
    """Start and stop, per axis, of the part of the arrays that inference searches."""
    fingerprint: tuple[int, ...] = ()
    cropped: bool = True
    patient: str = ""
    """What one patient's scans share, or empty if nothing says whose scan it is."""
    stamp: str = ""
    """Of the files that it was read from."""


@dataclass(frozen=True)
class Case:
    """One scan and its truth, in the patient frame and mapped from disk."""

    folder: Path

    @classmethod
    def of(cls, scan: Scan, truth: Mask, folder: Path, *, crop: bool, **about: Any) -> "Case":
        """Crop a scan to its thorax, but keep any truth beyond that, where it counts as missed."""
        searched = searchable_box(scan, anyway=scan.thorax is not None and not scan.unsuitable)
        kept, inner = [], []
        places = np.unravel_index(truth.indices, truth.shape)
        for axis, where, size in zip(searched, places, truth.shape, strict=True):
            start, stop = where.min(initial=axis.start), where.max(initial=axis.stop - 1) + 1
            kept.append(slice(start, stop) if crop else slice(0, size))
            inner.append((int(axis.start - kept[-1].start), int(axis.stop - kept[-1].start)))
        facts = About(
            name=scan.name if scan.path is None else folder.name,
            identity=f"{scan.identity}-{truth.indices.sum()}",
            spacing=scan.geometry.spacing,
            searched=(inner[0], inner[1], inner[2]),
            fingerprint=scan.fingerprint,
            cropped=crop,
            **about,
        )
        return cls.write(folder, facts, scan.hu[tuple(kept)], np.asarray(truth)[tuple(kept)])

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

    @property
    def hu(self) -> NDArray[np.int16]:
        return _mapped(self.folder / "hu.npy", self.about.identity)

    @property
    def truth(self) -> NDArray[np.bool_]:
        return _mapped(self.folder / "truth.npy", self.about.identity)

    @cached_property
    def clot(self) -> Mask:
        return Mask.from_dense(self.truth)

    @property
    def searched(self) -> Box:
        z, y, x = (slice(*ends) for ends in self.about.searched)
        return z, y, x


def cases_in(pack: Path) -> list[Case]:
    return [Case(about.parent) for about in sorted(pack.glob(f"*/{_ABOUT}"))]


@lru_cache(_MAPPED_ARRAYS)
def _mapped(path: Path, identity: str) -> NDArray[Any]:
    """Only the last few stay mapped, so memory does not grow with the cohort."""
    return np.asarray(np.load(path, mmap_mode="r"))
