"""A CT volume in the patient frame."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_pe.imaging.geometry import Geometry
from napari_pe.imaging.notes import Note
from napari_pe.imaging.thorax import Thorax, find_thorax

AIR_HU = -1024
_FINGERPRINT_CELLS = 4
_FINGERPRINT_TOLERANCE_HU = 2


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
    """The slice of `source` that each of `files` is, where they correspond one to one."""
    headers: tuple[bytes, ...] = field(default=(), repr=False)
    """For a DICOM series, each file up to its pixels, so that exports outlive the files."""
    series: str | None = None
    """Which of the series at `path` was asked for."""

    @property
    def notes(self) -> tuple[str, ...]:
        """`reading_notes` in words."""
        return tuple(map(str, self.reading_notes))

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
    def fingerprint(self) -> tuple[int, ...]:
        """The mean HU of 64 blocks: it survives lossy copies, and no picture can be made of it."""
        cells = [self.hu[:, ::4, ::4]]
        for axis in range(3):
            cells = [c for cell in cells for c in np.array_split(cell, _FINGERPRINT_CELLS, axis)]
        return tuple(round(cell.mean()) if cell.size else 0 for cell in cells)

    def resembles(self, fingerprint: tuple[int, ...]) -> bool:
        """Say whether `fingerprint` is that of this scan, or of a slightly different copy."""
        return resemble(fingerprint, self.fingerprint)


def resemble(one: tuple[int, ...], other: tuple[int, ...]) -> bool:
    """Say whether two values of `Scan.fingerprint` are of one scan, or of near copies."""
    return 0 < len(one) == len(other) and bool(
        np.abs(np.subtract(one, other)).max() <= _FINGERPRINT_TOLERANCE_HU
    )
