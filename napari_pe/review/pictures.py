"""Planes of a scan as RGB pictures, in radiological convention. Needs no window."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pe.consensus.mask import Mask
from napari_pe.review.marks import Verdict

WINDOWS = {"PE": (100, 700), "Mediastinum": (40, 400), "Lung": (-600, 1500), "Bone": (400, 1800)}
"""Level and width, in HU."""
PLANES = ("Axial", "Coronal", "Sagittal")
"""By the axis that they cut across."""
_ENDS = ("FH", "AP", "RL")
"""The letters at the low and the high end of the axes z, y and x."""
VERDICT_COLOURS: dict[Verdict, str] = {
    "accepted": "#ff3df0",
    "unsure": "#f0e442",
    "unreviewed": "#ff8c00",
    "rejected": "#b03a48",
}


@dataclass(frozen=True, eq=False)
class Overlay:
    """`labels` has the plane's shape, and `colours` are for its values from 1."""

    labels: NDArray[Any]
    colours: Sequence[str]
    opacity: float = 0.45
    outline: bool = False


def edge_letters(down: int, across: int, flipped: tuple[bool, bool] | None = None) -> list[str]:
    """Return the letters at the top, bottom, left and right of a view of two axes.

    `flipped` says of each axis whether it runs backwards on the screen. By default the view is
    radiological: the head or the front at the top, and the patient's right on the left.
    """
    flips = flipped or (down == 0, False)
    pairs = zip((down, across), flips, strict=True)
    return [letter for axis, flip in pairs for letter in _ENDS[axis][:: -1 if flip else 1]]


def limits(window: str) -> tuple[float, float]:
    """Return the HU of black and of white in one of WINDOWS."""
    level, width = WINDOWS[window]
    return level - width / 2, level + width / 2


def cut(hu: NDArray[np.int16], axis: int, index: int, reach: int = 0) -> NDArray[np.int16]:
    """Return a plane, or with `reach` the maximum over so many more on each side."""
    planes = np.moveaxis(hu, axis, 0)[max(0, index - reach) : index + reach + 1]
    return np.asarray(planes.max(axis=0))


def cut_mask(voxels: Mask, labels: NDArray[Any] | None, axis: int, index: int) -> NDArray[np.uint8]:
    """Return a plane of sparse labels, which are all 1 if None."""
    depth, height, width = voxels.shape
    if axis == 0:
        chosen: Any = slice(
            *np.searchsorted(voxels.indices, np.array([index, index + 1]) * height * width)
        )
    else:
        chosen = (
            voxels.indices // width % height if axis == 1 else voxels.indices % width
        ) == index
    where = list(np.unravel_index(voxels.indices[chosen], voxels.shape))
    del where[axis]
    plane = np.zeros(np.delete([depth, height, width], axis), np.uint8)
    plane[tuple(where)] = 1 if labels is None else labels[chosen]
    return plane


def picture(
    plane: NDArray[np.int16], window: Sequence[float], overlays: Sequence[Overlay] = ()
) -> NDArray[np.uint8]:
    """Return (row, column, RGB). `window` is the HU of black and of white."""
    scaled = (plane - np.float32(window[0])) * np.float32(255 / max(window[1] - window[0], 1e-3))
    return tinted(np.dstack([np.clip(scaled, 0, 255).astype(np.uint8)] * 3), overlays)


def tinted(rgb: NDArray[np.uint8], overlays: Sequence[Overlay]) -> NDArray[np.uint8]:
    """Return a copy of a picture with overlays on it."""
    rgb = rgb.copy()
    for overlay in overlays:
        rows, columns = np.divmod(np.flatnonzero(overlay.labels > 0), rgb.shape[1])
        if overlay.outline:
            padded = np.pad(overlay.labels, 1)
            around = [padded[rows + y, columns + x] for y, x in ((0, 1), (2, 1), (1, 0), (1, 2))]
            edge = (np.array(around) != overlay.labels[rows, columns]).any(axis=0)
            rows, columns = rows[edge], columns[edge]
        palette = np.array([list(bytes.fromhex(colour[1:])) for colour in overlay.colours])
        tint = palette[overlay.labels[rows, columns] - 1]
        rgb[rows, columns] = rgb[rows, columns] * (1 - overlay.opacity) + tint * overlay.opacity
    return rgb
