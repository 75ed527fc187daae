"""A pack: training cases as plain arrays, one folder each, cropped to the thorax."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from napari_pe.anatomy.maps import Anatomy, Grid, Labels
from napari_pe.base.files import VersionedFile, replacing
from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Box, Triple
from napari_pe.imaging.scan import Scan
from napari_pe.segmentation.search import searchable_box
from napari_pe.synthetic.blending import Planted
from napari_pe.training.planted import load_planted

_ABOUT, _LABELS, _CONTRAST = "case.json", "labels.npy", "contrast.json"
VESSEL_MAPS = "vessel-maps"
_MAPPED_ARRAYS = 128


class About(VersionedFile):
    """`case.json`. `identity` changes with the scan and with its truth."""

    format_version: int = 2
    migrations: ClassVar = {1: dict}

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
    trunk_hu: float | None = None
    """Known for a scan with a vessel map."""


@dataclass(frozen=True)
class Case:
    """One scan and its truth, in the patient frame and mapped from disk.

    `found` is the folder with the anatomy that a network has found in it, once there is one.
    `planted_in` is the folder with the clots and look-alikes that were made for it.
    """

    folder: Path
    found: Path | None = None
    planted_in: Path | None = None

    @classmethod
    def of(
        cls,
        scan: Scan,
        truth: Mask,
        folder: Path,
        *,
        crop: bool,
        labels: Labels | None = None,
        **about: Any,
    ) -> "Case":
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
        box = tuple(kept)
        labels = None if labels is None else labels[box]
        return cls.write(folder, facts, scan.hu[box], np.asarray(truth)[box], labels)

    @classmethod
    def write(
        cls,
        folder: Path,
        about: About,
        hu: NDArray[np.int16],
        truth: NDArray[np.bool_],
        labels: Labels | None = None,
    ) -> "Case":
        """`labels` is a vessel map on the same grid, if one is known."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _ABOUT).unlink(missing_ok=True)
        _save(folder / "hu.npy", hu)
        _save(folder / "truth.npy", truth)
        (folder / _LABELS).unlink(missing_ok=True)
        if labels is not None:
            _save(folder / _LABELS, labels)
            trunk_hu = Anatomy.from_labels(np.where(truth, 0, labels), hu, about.spacing).trunk_hu
            about = about.model_copy(update={"trunk_hu": trunk_hu})
        about.save(folder / _ABOUT)
        return cls(folder)

    @property
    def exists(self) -> bool:
        """Whether it has been written whole."""
        return (self.folder / _ABOUT).is_file()

    @cached_property
    def about(self) -> About:
        """Its patient, spacing and other facts."""
        return About.load(self.folder / _ABOUT)

    @property
    def hu(self) -> NDArray[np.int16]:
        """Its voxels as (z, y, x), mapped from the disk."""
        return _mapped(self.folder / "hu.npy", self.about.identity)

    @property
    def truth(self) -> NDArray[np.bool_]:
        """Its clot, like `hu`."""
        return _mapped(self.folder / "truth.npy", self.about.identity)

    @property
    def planted(self) -> list[Planted]:
        """The clots and look-alikes that can be mixed into its patches."""
        return _planted(self.planted_in, self.about.identity) if self.planted_in else []

    @property
    def labels(self) -> Labels | None:
        """The vessel map that came with the scan: 1 lung, 2 pulmonary artery, 3 pulmonary vein."""
        path = self.folder / _LABELS
        return _mapped(path, self.about.identity) if path.exists() else None

    @property
    def vessel_labels(self) -> Labels:
        """The vessel map to train the anatomy on: its own, or else the model-labelled one."""
        if (own := self.labels) is not None:
            return own
        assert self.found is not None
        return _mapped(self.found / _LABELS, self.about.identity)

    @cached_property
    def trunk_hu(self) -> float | None:
        """The HU of the blood in the pulmonary trunk, if that is known."""
        return self._contrast.trunk_hu if self.found else self.about.trunk_hu

    @cached_property
    def grid(self) -> Grid:
        """The anatomy's coarse grid over `searched`."""
        depth, height, width = self.hu.shape
        return Grid(self.searched, self.about.spacing, (depth, height, width))

    @property
    def anatomy(self) -> Anatomy | None:
        """What the anatomy's network found in it, if that has run."""
        if self.found is None:
            return None
        maps = _mapped(self.found / "maps.npy", self.about.identity)
        return Anatomy(self.grid, maps, self._contrast.trunk_hu, self._contrast.vein_hu)

    @cached_property
    def _contrast(self) -> "_Contrast":
        assert self.found is not None
        return _Contrast.load(found_mark(self.found))

    @cached_property
    def clot(self) -> Mask:
        """`truth` as a sparse mask."""
        return Mask.from_dense(self.truth)

    @property
    def searched(self) -> Box:
        """The box of `hu` that the members search."""
        z, y, x = (slice(*ends) for ends in self.about.searched)
        return z, y, x


class _Contrast(VersionedFile):
    trunk_hu: float | None
    vein_hu: float | None


def save_found(anatomy: Anatomy, folder: Path, labels: Labels | None = None) -> None:
    """Save an anatomy uncompressed, so that a `Case` can map it from the disk."""
    _save(folder / "maps.npy", anatomy.maps)
    if labels is not None:
        _save(folder / _LABELS, labels)
    _Contrast(trunk_hu=anatomy.trunk_hu, vein_hu=anatomy.vein_hu).save(found_mark(folder))


def found_mark(folder: Path) -> Path:
    """Return the file that `save_found` writes last."""
    return folder / _CONTRAST


def case_mark(folder: Path) -> Path:
    """Return the file that `Case.write` writes last."""
    return folder / _ABOUT


def cases_in(pack: Path) -> list[Case]:
    """Return a pack's cases, by the names of their folders."""
    return [Case(about.parent) for about in sorted(pack.glob(f"*/{_ABOUT}"))]


def vessel_maps_of(pack: Path) -> list[Path]:
    """Return a pack's vessel maps without scans. Each file holds `labels` and their `spacing`."""
    return sorted((pack / VESSEL_MAPS).glob("[!.]*.npz"))


def _save(path: Path, array: NDArray[Any]) -> None:
    with replacing(path) as scratch:
        np.save(scratch, array)


@lru_cache(_MAPPED_ARRAYS)
def _planted(folder: Path, identity: str) -> list[Planted]:
    return load_planted(folder)


@lru_cache(_MAPPED_ARRAYS)
def _mapped(path: Path, identity: str) -> NDArray[Any]:
    """Only the last few stay mapped, so memory does not grow with the cohort."""
    return np.asarray(np.load(path, mmap_mode="r"))
