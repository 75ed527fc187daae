"""Deciding whether all of a mask's labels are clot."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pe.base.errors import FileError
from napari_pe.imaging.labels import CLOT_NAME, FULLEST_MASK
from napari_pe.imaging.scan import Scan
from napari_pe.io.masks.values import SeveralLabels, neighbours

_ANATOMY = re.compile(
    r"artery|arteries|vein|vessel|trunk|aorta|heart|ventricle|atrium|lung|lobe|airway|trachea"
    r"|bronch|lymph|nodule|tumou?r|infarct|effusion|body|bone",
    re.I,
)
_LARGEST_CLOT_ML, _LARGEST_CLOT_SHARE = 100.0, 0.02
_OPEN_VESSEL_HU, _BRIGHTER_HU = 200.0, 120.0
_LUNG_HU, _SOFT_TISSUE_HU = -500.0, -100.0
_SMALLEST_JUDGED_ML = 2.0
"""Partial volume gives a smaller clot the HU of the vessel or the lung around it."""
_ENCLOSED_SHARE = 0.6
_LISTED = 12


@dataclass(frozen=True, eq=False)
class Labels:
    """Unsigned labels on a scan's `geometry`, with the names that their file gives them."""

    values: NDArray[Any]
    names: Mapping[int, str] = field(default_factory=dict)
    grades: NDArray[np.uint8] | None = None
    """The probabilities that they were cut from, from 0 to 255, if those were asked for."""


def clot_in(path: Path, labels: Labels, scan: Scan, *, chosen: bool = False) -> NDArray[np.bool_]:
    """Return every labelled voxel, or refuse a mask that marks more than clot.

    If the user has `chosen` the labels, only their size is checked.
    """
    clot = np.asarray(labels.values != 0)
    share = np.count_nonzero(clot) / clot.size
    if not chosen and share:
        _check_labels(path, labels, scan, np.flatnonzero(clot))
    if share > FULLEST_MASK:
        raise FileError(path, f"not a mask of clot. It marks {share:.0%} of the scan.")
    return clot


def _check_labels(path: Path, labels: Labels, scan: Scan, voxels: NDArray[np.intp]) -> None:
    numbers, label_of, sizes = np.unique(
        labels.values.take(voxels), return_inverse=True, return_counts=True
    )
    names = [labels.names.get(int(number), "") for number in numbers]
    if all(map(CLOT_NAME.search, names)):
        return
    ml = sizes * scan.geometry.voxel_mm3 / 1000
    # Only a word of ours is quoted, because a segment's name could be the patient's.
    words = [CLOT_NAME.search(name) or _ANATOMY.search(name) for name in names]
    if any(word and word.re is _ANATOMY for word in words):
        reason = "a name is not that of clot"
    elif len(numbers) == 1:
        return
    elif ml.max() > _LARGEST_CLOT_ML or sizes.max() > _LARGEST_CLOT_SHARE * labels.values.size:
        reason = "one is larger than a clot can be"
    elif _differ_in_hu(scan.hu.take(voxels), label_of, ml):
        reason = "one lies on open vessels or on lung"
    elif _enclosed(labels.values, voxels, label_of, sizes):
        reason = "one lies within another"
    else:
        return
    choices = {
        int(number): f"{number} ({f'{word[0].lower()}, ' if word else ''}{volume:.3g} mL)"
        for number, word, volume in zip(numbers, words, ml, strict=True)
    }
    listed = ", ".join(list(choices.values())[:_LISTED]) + ", …" * (len(choices) > _LISTED)
    raise SeveralLabels(path, f"{reason}. It has {listed}", choices)


def _differ_in_hu(hu: NDArray[np.int16], label_of: NDArray[np.intp], ml: NDArray[Any]) -> bool:
    """Say whether the largest label is far brighter, or far darker, than the rest together."""
    largest = label_of == ml.argmax()
    own, rest = np.median(hu[largest]), np.median(hu[~largest])
    bright = own > _OPEN_VESSEL_HU and own > rest + _BRIGHTER_HU
    return bool(
        ml.max() > _SMALLEST_JUDGED_ML and (bright or own < _LUNG_HU < _SOFT_TISSUE_HU < rest)
    )


def _enclosed(
    values: NDArray[Any], voxels: NDArray[np.intp], label_of: NDArray[np.intp], sizes: NDArray[Any]
) -> bool:
    """Say whether the largest label covers most of the others' surface, as a vessel's does."""
    inner = label_of != sizes.argmax()
    outer, own = values.take(voxels[~inner][0]), values.take(voxels[inner])
    beside = np.stack(list(neighbours(values, voxels[inner])))
    return bool((beside == outer).sum() > _ENCLOSED_SHARE * (beside != own).sum())
