"""Reading label maps of the lungs and the pulmonary vessels, with or without their scans."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_pe.base.errors import FileError
from napari_pe.base.files import existing
from napari_pe.imaging.geometry import Geometry
from napari_pe.imaging.scan import Scan
from napari_pe.io.itk import resample
from napari_pe.io.masks.placement import check_same_scan
from napari_pe.io.volume_files import read_volume, volume_suffix

_LEGEND = "1 lung, 2 pulmonary artery, 3 pulmonary vein"


def vessel_maps_in(folder: str | Path) -> list[Path]:
    """Return the volume files of a folder, refusing one that has none."""
    paths = [p for p in sorted(existing(folder).glob("[!.]*")) if volume_suffix(p)]
    if not paths:
        raise FileError(folder, f"expected a folder of label maps ({_LEGEND}), but found none.")
    return paths


def read_vessel_map(path: Path) -> tuple[NDArray[np.uint8], Geometry]:
    """Return a map's labels and their grid, in the patient frame."""
    values, grid, _ = read_volume(existing(path))
    labels = np.nan_to_num(values).clip(0, 4).astype(np.uint8)
    counts = np.bincount(labels[::2, ::2, ::2].ravel(), minlength=4)
    if labels.max() > 3 or (labels != values).any() or not counts[1:].all():
        raise FileError(path, f"not a vessel map. Expected the labels {_LEGEND}, and no others.")
    if counts[1] < counts[2:].max():
        raise FileError(path, f"its label 1 is smaller than another. Expected {_LEGEND}.")
    return np.ascontiguousarray(grid.reorient(labels)), grid.reoriented()


def read_vessel_map_onto(path: Path, scan: Scan) -> NDArray[np.uint8]:
    """Return a scan's own vessel map on `scan.geometry`."""
    labels, grid = read_vessel_map(path)
    check_same_scan(path, grid, scan)
    return np.asarray(resample(labels, grid, scan.geometry), np.uint8)
