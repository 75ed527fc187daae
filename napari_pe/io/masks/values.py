"""What a mask's numbers mean: labels, or probabilities from 0 to 1 or from 0 to 255."""

from collections.abc import Collection, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pe.base.errors import FileError
from napari_pe.imaging.geometry import Shape
from napari_pe.imaging.labels import FULLEST_MASK
from napari_pe.imaging.scan import AIR_HU

_HOW_TO_CHOOSE = (
    "Save the clot alone, or choose its label: as in FILE@1 after --truth or --voter, "
    "in a cohort table's column clot_labels, or with read_mask(labels=)."
)
_GRADED_SHARE = 0.4
"""In a map of probabilities, at least this share of neighbouring values differ."""
_SAMPLED_VOXELS = 200_000
_FEW_VALUES = 5


class SeveralLabels(FileError):
    """A mask marks more than clot. `choices` describes each of its labels, by its number."""

    def __init__(self, subject: str | PathLike[str], problem: str, choices: Mapping[int, str]):
        super().__init__(subject, f"its labels are not all clot: {problem}. {_HOW_TO_CHOOSE}")
        self.args, self.choices = (subject, problem, choices), choices


def looks_like_mask(hu: NDArray[np.int16]) -> bool:
    """Tell a mask that was read as a scan: it is never negative, and nearly empty or two-tone."""
    values = hu[hu > AIR_HU]  # Resampling fills the corners with air.
    if not values.size or values.min() < 0:
        return False
    sparse = np.count_nonzero(values > values.max() / 8) <= FULLEST_MASK * values.size
    return bool(sparse or np.count_nonzero(np.bincount(values)) <= _FEW_VALUES)


def as_labels(
    path: Path, values: NDArray[Any], wanted: Collection[int] | None = None
) -> NDArray[Any]:
    """Return unsigned labels with 0 as the background. A probability of a half or more is 1.

    With `wanted`, only those labels are kept.
    """
    if values.dtype.kind not in "biuf":
        raise FileError(path, "not a mask of clot. Its values are not plain numbers.")
    if values.dtype.kind == "b":
        values = values.view(np.uint8)
    elif values.dtype.kind == "f":
        values = np.nan_to_num(values)
    if wanted is not None:
        kept = np.where(np.isin(values, list(wanted)), values, 0)
        return kept.astype(np.min_scalar_type(max(wanted, default=0)))
    low, high = float(values.min()), float(values.max())
    refusal = f"not a mask of clot. Its values run from {low:g} to {high:g}"
    # Interpolation leaves a mask of 0 and 1 a little outside of that range.
    if low <= -0.5 or high >= 2**32:
        raise FileError(path, f"{refusal}.")
    if high < 1.5:
        return np.asarray(values >= 0.5).view(np.uint8)
    whole = values.dtype.kind != "f" or np.array_equal(values, np.rint(values))
    if whole and high == 255 and low == 0 and _few_others(values):
        raise SeveralLabels(
            path,
            "it has 255, which often means unlabelled, beside small numbers",
            {int(value): f"{value:g}" for value in np.unique(values[values > 0])},
        )
    if high < 256 and (high >= 128 or (whole and high < 50 and (low > 0 or _graded(values)))):
        return np.asarray(values >= 127.5).view(np.uint8)
    if not whole or (high < 256 and (low > 0 or _graded(values))):
        raise FileError(
            path, f"{refusal}. Expected labels, or probabilities from 0 to 1 or from 0 to 255."
        )
    return values.astype(np.min_scalar_type(int(high)), copy=False)


def as_grades(values: NDArray[Any], labels: NDArray[Any]) -> NDArray[np.uint8] | None:
    """Return the probabilities that `as_labels` cut into `labels`, from 0 to 255, if it did."""
    whole = values.dtype.kind != "f" or np.array_equal(values, np.rint(values))
    if whole and np.count_nonzero(values) == np.count_nonzero(labels):
        return None
    values = np.nan_to_num(values.astype(np.float32), copy=False)
    values *= 255 if values.max() < 1.5 else 1
    return np.asarray(np.rint(values.clip(0, 255, out=values), out=values), np.uint8)


def _few_others(values: NDArray[Any]) -> bool:
    """Say whether the values under 255 are patches of small labels."""
    others = np.where(values < 255, values, 0)
    return bool(0 < others.max() <= _FEW_VALUES and np.count_nonzero(others) < others.size / 10)


def _graded(values: NDArray[Any]) -> bool:
    """Tell values that change from voxel to voxel from labels, which come in patches."""
    marked = np.flatnonzero(values)[:_SAMPLED_VOXELS]
    own, pairs, differing = values.take(marked), 0, 0
    for beside in neighbours(values, marked):
        pairs += int(np.count_nonzero(beside))
        differing += int(np.count_nonzero((beside != 0) & (beside != own)))
    return len(np.unique(own)) >= _FEW_VALUES and differing > _GRADED_SHARE * pairs


def neighbours(values: NDArray[Any], voxels: NDArray[np.intp]) -> Iterator[NDArray[Any]]:
    """Yield the values beside some flat indices, for each of the six directions."""
    flat, (_, height, width) = values.ravel(), values.shape
    for step in (1, width, height * width):
        yield flat.take(voxels + step, mode="clip")
        yield flat.take(voxels - step, mode="clip")


def merged(shape: Shape, segments: Mapping[int, NDArray[np.intp]]) -> NDArray[Any]:
    """Paint each segment's flat indices with its number. Of two that overlap, the smaller shows."""
    labels = np.zeros(shape, np.min_scalar_type(max(segments, default=0)))
    for number in sorted(segments, key=lambda number: -len(segments[number])):
        labels.put(segments[number], number)
    return labels
