"""NIfTI-1 and NIfTI-2 through nibabel, so that voxels lie where Python's other tools put them."""

import gzip
import logging
import math
import os
import zlib
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.spatialimages import HeaderDataError
from nibabel.volumeutils import array_from_file
from numpy.typing import NDArray

from napari_pe.base.errors import FileError
from napari_pe.base.files import write_file
from napari_pe.base.warnings import muted_warnings
from napari_pe.imaging.geometry import Geometry
from napari_pe.imaging.notes import Note, NoteKind
from napari_pe.io.limits import (
    DAMAGED,
    UNPLACED,
    check_grid,
    check_length,
    check_size,
    describe_shape,
)
from napari_pe.io.volume import Volume, VolumeHeader

_FROM_RAS = np.array([[0, 0, 1], [0, -1, 0], [-1, 0, 0]])
"""From NIfTI's (right, front, head) to our (head, back, left)."""
_MM_BY_UNIT_CODE = {1: 1000.0, 3: 0.001}
_USUAL_VOXEL_MM = 0.05, 50.0
_SCANNER_SPACE = 1
_silent = logging.Logger("nibabel's repairs", logging.CRITICAL + 1)


def read_nifti(path: Path) -> Volume:
    """Read the named file alone, gzipped or not. Its sform places it, or else its qform."""
    with path.open("rb") as file, muted_warnings():
        compressed = file.read(2) == b"\x1f\x8b"
        file.seek(0)
        stream = gzip.GzipFile(fileobj=file) if compressed else file
        try:
            header = _header(stream.read(nibabel.Nifti2Header.sizeof_hdr))
            shape, kind = _shape(path, header), header.get_data_dtype()
            start = max(header.get_data_offset(), header.single_vox_offset)
            length = start + math.prod(shape) * kind.itemsize
            check_length(path, length, path.stat().st_size, compressed=compressed)
            grid, notes = _grid(path, header, shape[2::-1])
            values = array_from_file(shape, kind, stream, start, mmap=False).T
            stream.seek(0, os.SEEK_END)  # There, gzip checks the checksum.
            slope, intercept = header.get_slope_inter()
        except (
            *(HeaderDataError, ValueError, KeyError, OverflowError),
            *(EOFError, OSError, zlib.error),
        ) as error:
            raise FileError(path, DAMAGED) from error
        values = values.astype(kind.newbyteorder("="), copy=False)
        if slope is not None and (slope, intercept) != (1, 0):
            values = values.astype(np.float32) * np.float32(slope) + np.float32(intercept)
    description = header["descrip"].item().decode("latin-1")
    layered = values if values.ndim == 3 else np.moveaxis(values, 0, -1)
    return Volume(layered, grid, VolumeHeader(description, notes=notes))


def _header(start: bytes) -> Any:
    for kind in (nibabel.Nifti2Header, nibabel.Nifti1Header):
        if kind.may_contain_header(start):
            header = kind(start[: kind.sizeof_hdr], check=False)
            header.check_fix(_silent, error_level=40)
            return header
    raise HeaderDataError


def _shape(path: Path, header: Any) -> tuple[int, ...]:
    """Return (x, y, z) or (x, y, z, layer). Further axes of length 1 are left out."""
    shape = header.get_data_shape()
    further = [length for length in shape[3:] if length != 1]
    if len(shape) < 3 or len(further) > 1 or header.get_data_dtype().kind not in "iuf":
        raise FileError(
            path, f"expected one 3D volume of plain numbers, but found {describe_shape(shape)}."
        )
    check_size(path, shape[::-1])
    return *shape[:3], *further


def _grid(path: Path, header: Any, shape: tuple[int, ...]) -> tuple[Geometry, tuple[Note, ...]]:
    if not (header["sform_code"] or header["qform_code"]):
        raise FileError(path, UNPLACED)
    affine = header.get_best_affine()
    # Some writers name a unit that they did not use, so one counts only if it gives usual voxels.
    mm = _MM_BY_UNIT_CODE.get(int(header["xyzt_units"]) % 8, 1.0)
    if not _USUAL_VOXEL_MM[0] < mm * np.abs(affine[:3, :3]).max() < _USUAL_VOXEL_MM[1]:
        mm = 1.0

    def placed_by(form: NDArray[np.float64]) -> Geometry:
        ours = mm * _FROM_RAS @ form[:3]
        return Geometry.from_axes(shape, ours[:, 2::-1], ours[:, 3])

    grid = placed_by(affine)
    check_grid(path, grid)
    agree = np.allclose(mm * header["pixdim"][3:0:-1], grid.spacing, rtol=0.01) or grid.is_sheared
    if header["sform_code"] and header["qform_code"]:
        try:
            other = placed_by(header.get_qform())
        except ValueError:  # Its quaternion is no rotation.
            return grid, (Note(NoteKind.FORMS_DIFFER),)
        across = np.argmax(np.abs(grid.axes[2]) / grid.spacing)
        if other.axes[2, across] * np.sign(grid.axes[2, across]) < -0.5 * other.spacing[across]:
            raise FileError(
                path,
                "its sform and its qform disagree on left and right, so either side could be "
                "meant. Convert it again from DICOM.",
            )
        # A quaternion in single precision is off by a good part of a voxel across a scan.
        near = np.abs(grid.corners() - other.corners()).max() < min(grid.spacing)
        agree = agree and (grid.is_sheared or near)
    return grid, () if agree else (Note(NoteKind.FORMS_DIFFER),)


def write_nifti(
    path: Path, array: NDArray[Any], grid: Geometry, description: str = "", *, placed: bool = True
) -> None:
    """Write NIfTI-1. Unless `placed`, the header says that no affine places these voxels."""
    affine = np.eye(4)
    affine[:3] = _FROM_RAS.T @ grid.affine[:3, [2, 1, 0, 3]]
    image = nibabel.Nifti1Image(array.T, affine, dtype=array.dtype)
    image.set_sform(affine, _SCANNER_SPACE * placed)
    # A qform cannot hold shear, and a reader that trusted one would misplace every slice.
    image.set_qform(affine, _SCANNER_SPACE * (placed and not grid.is_sheared))
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = description
    content = image.to_bytes()
    compress = path.name.lower().endswith(".gz")
    write_file(path, gzip.compress(content, 2, mtime=0) if compress else content)
