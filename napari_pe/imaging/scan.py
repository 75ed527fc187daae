"""A CT volume in the patient frame."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_pe.imaging.fingerprint import Fingerprint, fingerprint_of, resemble
from napari_pe.imaging.geometry import Geometry, Slices
from napari_pe.imaging.notes import Note
from napari_pe.imaging.thorax import Thorax, find_thorax

AIR_HU = -1024


def short_identity(identity: str) -> str:
    """Return the start of a scan's identity, which names its study in anonymous exports."""
    return identity[:12]


@dataclass(frozen=True, eq=False)
class Scan:
    """Hounsfield units as (z, y, x) on `geometry`, which is in the patient frame.

    `source` is the grid of the file, on which results are written. `reading_notes` say what
    reading did to the data, or what a reader should know of it.
    """

    hu: NDArray[np.int16]
    geometry: Geometry
    source: Geometry
    name: str
    path: Path | None = None
    reading_notes: tuple[Note, ...] = ()
    synthetic: bool = False
    unsuitable: Note | None = None
    """Why the models must not run on this scan, if reading found a reason."""
    files: tuple[Path, ...] = ()
    """For a DICOM series, its files in the order of their names."""
    file_order: tuple[int, ...] | None = None
    """Which of `slices` each of `files` is, where they correspond one to one."""
    acquired: Slices | None = None
    """For a DICOM series that is tilted or unevenly spaced, its slices, which `source` is not."""
    headers: tuple[bytes, ...] = field(default=(), repr=False)
    """For a DICOM series, each file up to its pixels, so that exports outlive the files."""
    series: str | None = None
    """Which of the series at `path` was asked for."""
    image_numbers: tuple[int, ...] = ()
    """The scanner's number for each of `slices`, if its files give each a different one."""
    planted: bool = False
    """Whether it is a copy with a made-up clot, which takes no review and is never stored."""

    @property
    def notes(self) -> tuple[str, ...]:
        """`reading_notes` in words."""
        return tuple(map(str, self.reading_notes))

    @property
    def slices(self) -> Slices:
        """Where the slices of the scan's own files lie."""
        return self.acquired or Slices.of(self.source)

    def with_planted_clot(self, hu: NDArray[np.int16]) -> "Scan":
        """Return a synthetic copy with other voxels, and no tie to this scan's files or headers."""
        untied = replace(self, path=None, files=(), file_order=None, headers=(), series=None)
        copy = replace(untied, hu=hu, name=f"{self.name}-planted", synthetic=True, planted=True)
        vars(copy)["thorax"] = self.thorax  # The members must search the same box in both.
        return copy

    def image_number(self, z: int) -> int:
        """Return what people call a slice of `hu`: the scanner's number, or else z + 1."""
        if not self.image_numbers:
            return z + 1
        _, height, width = self.geometry.shape
        middle = self.geometry.to_patient((z, (height - 1) / 2, (width - 1) / 2))
        return self.image_numbers[self.slices.nearest(self.slices.grid.to_indices(middle)[0])]

    def image_range(self, first: int, last: int) -> str:
        """Return the images from one slice of `hu` to another, as in "12-15" or "12"."""
        return "-".join(map(str, sorted({self.image_number(first), self.image_number(last)})))

    @cached_property
    def thorax(self) -> Thorax | None:
        """Where the chest is, or None if the scan has no lungs."""
        return find_thorax(self.hu, self.geometry.spacing)

    @cached_property
    def identity(self) -> str:
        """A hash of the voxels and geometry. UIDs and folder names are too often placeholders."""
        digest = hashlib.sha256(np.ascontiguousarray(self.hu).data)
        digest.update(np.array(self.hu.shape, "<i8").tobytes())
        digest.update(np.rint(self.geometry.affine * 100).astype("<i8").tobytes())
        return digest.hexdigest()[:32]

    @cached_property
    def fingerprint(self) -> Fingerprint:
        """A few numbers by which a lossy, resampled or cropped copy is known as this scan."""
        return fingerprint_of(self.hu, self.geometry.spacing)

    def resembles(self, fingerprint: Fingerprint) -> bool:
        """Say whether `fingerprint` is that of this scan, or of a copy of it."""
        return resemble(fingerprint, self.fingerprint)
