"""Inputs and timing that the benchmarks share."""

import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from napari_pe import make_phantom
from napari_pe.imaging.geometry import Geometry
from napari_pe.imaging.itk import write_volume


def median_seconds(action: Callable[[int], object], repeats: int) -> float:
    """Time `action(i)`, after one call that is not counted."""
    times = []
    for i in range(repeats + 1):
        start = time.perf_counter()
        action(i)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def real_scans() -> list[Path]:
    data = os.environ.get("NAPARI_PE_DATA")
    return sorted(Path(data).glob("fumpe/CT_scans/*")) if data else []


def write_large_phantom(folder: Path, slices: int = 300) -> tuple[Path, Path]:
    """Write an unseen phantom of 512 x 512 pixels, nearly all thorax, and its truth."""
    phantom = make_phantom(100, spacing=(250 / slices, 340 / 512, 340 / 512))
    rows = ((0, 0), (63, 512 - 63 - phantom.truth.shape[1]), (0, 0))
    hu = np.pad(phantom.scan.hu, rows, constant_values=-1000)
    grid = Geometry.upright(hu.shape, phantom.scan.geometry.spacing)
    paths = folder / f"phantom-{slices}.nii", folder / "truth.nii"
    for path, array in zip(paths, (hu, np.pad(phantom.levels, rows)), strict=True):
        write_volume(path, array, grid)
    return paths
