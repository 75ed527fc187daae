"""Inputs and timing that the benchmarks share."""

import os
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import psutil
import pydicom

from napari_pe import Scan, make_phantom
from napari_pe.imaging.geometry import Geometry
from napari_pe.io.volume_files import write_volume


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def median_seconds(action: Callable[[int], object], repeats: int) -> float:
    """Time `action(i)`, after one call that is not counted."""
    return statistics.median([seconds(lambda i=i: action(i)) for i in range(repeats + 1)][1:])


def row(what: str, on: str, ours: float, theirs: float, *, cost: bool = False) -> None:
    """Print how many times as fast we are, or with `cost` how many times as long we take."""
    ratio = f"{ours / theirs:.2f}x the time" if cost else f"{theirs / ours:.1f}x"
    times = (f"{t:.1f} s" if t >= 1 else f"{1000 * t:.1f} ms" for t in (ours, theirs))
    print(f"| {what} | {on} | {' | '.join(times)} | {ratio} |", flush=True)


def gigabytes(process: psutil.Process) -> float:
    return sum(p.memory_info().rss for p in (process, *process.children(recursive=True))) / 1e9


def real_scans() -> list[Path]:
    data = os.environ.get("NAPARI_PE_DATA")
    return sorted(Path(data).glob("fumpe/CT_scans/*")) if data else []


def real_scan(name: str) -> Path | None:
    """Return the folder of a FUMPE patient or of a contrast chest, if the real data is here."""
    data = os.environ.get("NAPARI_PE_DATA")
    return next(Path(data).glob(f"**/{name}/"), None) if data else None


def uncompressed(series: Path, folder: Path) -> Path:
    """Copy a DICOM series into `folder` as most users have theirs, without compression."""
    (plain := folder / series.name).mkdir()
    for path in series.iterdir():
        file = pydicom.dcmread(path)
        file.decompress()
        file.save_as(plain / path.name)
    return plain


@cache
def _phantom(side: int) -> tuple[np.ndarray, np.ndarray]:
    phantom = make_phantom(100, spacing=(1.25, 340 / side, 340 / side))
    spare = side - phantom.truth.shape[1]
    rows = ((0, 0), (spare // 2, spare - spare // 2), (0, 0))
    return np.pad(phantom.scan.hu, rows, constant_values=-1000), np.pad(phantom.truth, rows)


def large_phantom(slices: int, side: int = 512) -> tuple[Scan, np.ndarray]:
    """Return an unseen phantom of 1 mm slices that are nearly all thorax, and its truth.

    It is stretched to any length, so a long one costs as much per slice as a short one.
    """
    hu, truth = _phantom(side)
    taken = np.arange(slices) * len(hu) // slices
    grid = Geometry.upright((slices, side, side), (1, 340 / side, 340 / side))
    scan = Scan(hu[taken], grid, grid, f"{slices} x {side} x {side}")
    return replace(scan, synthetic=True), truth[taken]


def written(scan: Scan, folder: Path) -> Path:
    write_volume(path := folder / f"{scan.name}.nii", scan.hu, scan.geometry)
    return path
