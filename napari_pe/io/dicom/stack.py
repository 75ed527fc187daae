"""Placing a series' slices in the patient. Only their positions count, never names or numbers."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from napari_pe.base.errors import FileError
from napari_pe.imaging.geometry import ROUNDED_COSINE, Geometry, Slices
from napari_pe.io.dicom.headers import Frame
from napari_pe.io.limits import check_grid, check_size

SAME_POSITION_MM = 0.01
ROUNDED_STEP_SHARE = 0.2
_GAP_STEPS = 1.5
_OFF_LINE_MM = 0.5
_FARTHEST_MM = 1e5


@dataclass(frozen=True, eq=False)
class Stack:
    """A series' slices in order along their normal.

    `slice_of` is each frame's slice, which duplicates share, and `levels` each slice's place in mm.
    `grid` is evenly spaced, so it has one plane for each slice only if `even`.
    """

    slice_of: NDArray[np.int64]
    levels: NDArray[np.float64]
    grid: Geometry
    even: bool

    @property
    def slices(self) -> Slices:
        """Where the slices lie on `grid`."""
        if self.even:
            return Slices.of(self.grid)
        share = (self.levels - self.levels[0]) / np.ptp(self.levels)
        return Slices(self.grid, share * (self.grid.shape[0] - 1))


def place(path: Path, frames: list[Frame]) -> Stack:
    """Order frames into a volume, refusing them if slices are missing or out of line."""
    for frame in frames:
        _check_placed(frame, frames[0])
    right, down = np.reshape(frames[0].orientation, (2, 3))
    right, down = right / np.linalg.norm(right), down / np.linalg.norm(down)
    if abs(right @ down) < ROUNDED_COSINE:
        down = down - (right @ down) * right
    normal = np.cross(right, down)
    positions = np.array([frame.position for frame in frames])

    order = np.argsort(positions @ normal, kind="stable")
    new = np.diff(positions[order] @ normal, prepend=-np.inf) > SAME_POSITION_MM
    positions = positions[order[new]]
    levels = positions @ normal
    if len(levels) < 2:
        raise FileError(path, "only one slice. A scan needs the whole series.")
    steps = np.diff(levels)
    _check_gaps(path, levels)
    along = (positions[-1] - positions[0]) / steps.sum()
    if np.abs(positions[0] + np.outer(levels - levels[0], along) - positions).max() > _OFF_LINE_MM:
        raise FileError(path, "the slices do not lie on one line, so they are not one volume.")
    if np.abs(along - normal).max() < ROUNDED_COSINE:
        along = normal

    drift = np.abs(levels - np.linspace(levels[0], levels[-1], len(levels))).max()
    even = bool(drift <= ROUNDED_STEP_SHARE * steps.mean())
    count = len(levels) if even else round(steps.sum() / np.percentile(steps, 25)) + 1
    shape = (count, *frames[0].series.size)
    check_size(path, shape)
    row_mm, column_mm = frames[0].pixel_spacing
    axes = np.column_stack([along * steps.sum() / (count - 1), down * row_mm, right * column_mm])
    grid = Geometry.from_axes(shape, axes[::-1], positions[0, ::-1])
    check_grid(path, grid)
    return Stack((new.cumsum() - 1)[np.argsort(order)], levels, grid, even)


def is_placed(frame: Frame) -> bool:
    """Say whether a frame's header gives its place, orientation and pixel size."""
    return not _unusable_tags(frame)


def _unusable_tags(frame: Frame) -> list[str]:
    usable = {
        "ImagePositionPatient": len(frame.position) == 3
        and all(abs(mm) < _FARTHEST_MM for mm in frame.position),
        "ImageOrientationPatient": _is_orientation(frame.orientation),
        "PixelSpacing": len(frame.pixel_spacing) == 2
        and all(0 < mm < _FARTHEST_MM for mm in frame.pixel_spacing),
    }
    return [tag for tag in usable if not usable[tag]]


@lru_cache(64)
def _is_orientation(cosines: tuple[float, ...]) -> bool:
    return (
        len(cosines) == 6
        and all(abs(cosine) < 2 for cosine in cosines)
        and bool(np.linalg.norm(np.cross(cosines[:3], cosines[3:])) > 0.5)
    )


def _check_placed(frame: Frame, first: Frame) -> None:
    if missing := _unusable_tags(frame):
        raise FileError(
            frame.path,
            f"the header has no usable {' or '.join(missing)}, so sides and "
            "millilitres would be guesses. Export the series again.",
        )
    apart = np.subtract(
        frame.orientation + frame.pixel_spacing, first.orientation + first.pixel_spacing
    )
    if np.abs(apart).max() > ROUNDED_COSINE:
        raise FileError(frame.path, "its orientation or pixel size differs from its series'.")


def _check_gaps(path: Path, levels: NDArray[np.float64]) -> None:
    """Refuse a long step among short ones. A run of long steps is a change of spacing."""
    steps = np.diff(levels)
    usual = median_filter(steps, 7, mode="mirror") if len(steps) > 3 else np.full(3, steps.min())
    gaps = np.flatnonzero(steps > _GAP_STEPS * usual[: len(steps)])
    if len(gaps):
        i = gaps[0]
        count = round(steps[i] / usual[i]) - 1
        raise FileError(
            path,
            f"{count} slice{' is' if count == 1 else 's are'} missing between "
            f"z = {levels[i]:.1f} and {levels[i + 1]:.1f} mm. Export the series again.",
        )
