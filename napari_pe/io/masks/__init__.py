"""Reading a mask onto its scan: from a volume file, DICOM, FUMPE's `.mat`, or an array."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pe.base.errors import FileError
from napari_pe.base.files import existing
from napari_pe.imaging.scan import Scan
from napari_pe.io.dicom.attributes import damage_named, is_dicom, read_header
from napari_pe.io.dicom.headers import MASK_MODALITIES
from napari_pe.io.dicom.pixels import decode
from napari_pe.io.dicom.series import find_series
from napari_pe.io.dicom.stack import place
from napari_pe.io.frame import from_slices
from napari_pe.io.limits import describe_shape
from napari_pe.io.masks.clot import Labels, clot_in
from napari_pe.io.masks.dicom import read_dicom_labels
from napari_pe.io.masks.fumpe import read_fumpe
from napari_pe.io.masks.placement import moved_onto, onto_scan
from napari_pe.io.masks.values import as_grades, as_labels, merged
from napari_pe.io.volume_files import read_volume, volume_suffix

REVIEWED_LEGEND = "napari-pe review: 1 accepted, 2 unsure, 3 unreviewed candidate"
"""The description of an exported review, of which only the accepted voxels are read."""
_SLICER_HEADER_BYTES = 2**16


def read_mask(
    path: str | Path, scan: Scan, labels: int | Collection[int] | None = None
) -> NDArray[np.bool_]:
    """Read a mask of clot as (z, y, x) on `scan.geometry`.

    Where a file marks other things too, `labels` are the label values or segment numbers that are
    clot. Without them, the refusal lists what there is.
    """
    return _read(existing(path), scan, [labels] if isinstance(labels, int) else labels)[0]


def read_graded(
    source: Path | NDArray[Any], scan: Scan, labels: Collection[int] | None = None
) -> tuple[NDArray[np.bool_], NDArray[np.float32] | None]:
    """Read a mask file, or an array like `scan.hu`, with its probabilities if it holds any.

    They run from 0 to 1, and are over a half exactly where the mask is.
    """
    if isinstance(source, Path):
        clot, grades = _read(existing(source), scan, labels, graded=True)
    else:
        clot = mask_from_array(source, scan, labels)
        grades = None if labels else as_grades(source, clot)
    if grades is None:
        return clot, None
    grades = np.where(clot, grades.clip(128, 255), grades.clip(0, 127))
    return clot, np.divide(grades, 255, dtype=np.float32)


def _read(
    path: Path, scan: Scan, wanted: Collection[int] | None, *, graded: bool = False
) -> tuple[NDArray[np.bool_], NDArray[np.uint8] | None]:
    if path.suffix.lower() == ".mat":
        found = Labels(from_slices(as_labels(path, read_fumpe(path, scan), wanted), scan.slices))
    elif volume_suffix(path):
        found = _read_volume(path, scan, wanted, graded=graded)
    elif _is_dicom_mask(path):
        found = read_dicom_labels(path, scan, wanted)
    else:
        frames = find_series(path)
        stack = place(path, frames)
        values = as_labels(path, decode(path, frames, stack), wanted)
        found = Labels(onto_scan(path, values, stack.grid, scan))
    # A voter's label is absent wherever it found no clot.
    if not graded and (
        absent := set(wanted or ()) - {*found.names, *np.unique(found.values[found.values > 0])}
    ):
        raise FileError(path, f"it has no label {min(absent)}.")
    return clot_in(path, found, scan, chosen=wanted is not None), found.grades


def mask_from_array(
    values: NDArray[Any], scan: Scan, labels: Collection[int] | None = None
) -> NDArray[np.bool_]:
    """Read an array like `scan.hu` by the same rules as a file."""
    name = Path("The array")
    if values.shape != scan.hu.shape:
        raise FileError(
            name,
            f"expected a mask of shape {describe_shape(scan.hu.shape)} "
            f"but got {describe_shape(values.shape)}.",
        )
    return clot_in(name, Labels(as_labels(name, values, labels)), scan, chosen=labels is not None)


def is_mask_format(path: Path) -> bool:
    """Say whether a file is of a kind that holds masks and never scans."""
    if path.suffix.lower() == ".mat":
        return True
    if path.suffix.lower() == ".nrrd" and path.is_file():
        with path.open("rb") as file:
            return b"\nSegment0_ID:=" in file.read(_SLICER_HEADER_BYTES)
    return _is_dicom_mask(path)


def _is_dicom_mask(path: Path) -> bool:
    if not (path.is_file() and is_dicom(path)):
        return False
    with damage_named(path):
        return read_header(path, ["Modality"])[0].get("Modality") in MASK_MODALITIES


def _read_volume(path: Path, scan: Scan, wanted: Collection[int] | None, *, graded: bool) -> Labels:
    values, grid, header = read_volume(path, layered=True)
    segments = dict(enumerate(header.segments, 1))
    if header.description == REVIEWED_LEGEND and wanted is None:
        wanted = [1]
    if segments and grid.shape == (1, 1, 1) and not values.any():
        # Slicer saves a segmentation in which nothing was drawn as one voxel, anywhere.
        return Labels(np.zeros(scan.hu.shape, np.uint8), dict.fromkeys(segments, ""))
    if segments:
        layers = values.reshape(*grid.shape, -1)
        if not all(0 <= segment.layer < layers.shape[3] for segment in segments.values()):
            raise FileError(path, "its header lists a segment in a layer that it does not have.")
        voxels = {n: np.flatnonzero(layers[..., s.layer] == s.value) for n, s in segments.items()}
        if sum(map(len, voxels.values())) != np.count_nonzero(layers):
            raise FileError(path, "its voxels are not those of the segments that its header lists.")
        labels = merged(grid.shape, {n: voxels[n] for n in voxels if wanted is None or n in wanted})
    elif values.ndim > 3:
        raise FileError(
            path,
            f"it has {values.shape[3]} values in each voxel, and does not say which is clot. "
            "Save the clot's alone.",
        )
    else:
        labels = as_labels(path, values, wanted)
    placed = onto_scan(path, labels, grid, scan, drawn_on_it=bool(segments))
    grades = as_grades(values, labels) if graded and not segments and wanted is None else None
    return Labels(
        placed,
        {number: segment.name for number, segment in segments.items()},
        None if grades is None else moved_onto(grades, grid, scan),
    )
