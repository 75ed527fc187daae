"""Lesion numbers that stay the same while K, the voters and the reader's edits change the list."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_pe.consensus.mask import Mask

Anchor = tuple[int, int]
"""A voxel's flat index, and the number of whichever lesion holds that voxel."""


class Numbering:
    """Ties each number to a voxel, its anchor.

    Anchors are only ever added, and the older wins, so a list that has been numbered once always
    gets the same numbers again. Lesions that merge take the oldest of their numbers. When one
    splits, the part with the anchor keeps it. `save` is called whenever anchors have been added.
    """

    def __init__(
        self,
        anchors: Sequence[Anchor] = (),
        save: Callable[[Sequence[Anchor]], None] | None = None,
    ):
        self._anchors, self._save = list(anchors), save
        self._previous: dict[int, Mask] = {}

    @property
    def unused(self) -> bool:
        """Whether no number has been given yet."""
        return not self._anchors

    def number(self, lesions: Sequence[Mask], anchor_of: Callable[[Mask], int]) -> list[int]:
        """Return the numbers of lesions that do not overlap. New ones count in this order.

        `anchor_of` chooses the voxel of a new lesion that is least likely to leave it.
        """
        numbers, taken = [0] * len(lesions), set()
        places = holders_of(lesions, [voxel for voxel, _ in self._anchors])
        for place, (_, number) in zip(places, self._anchors, strict=True):
            if place >= 0 and not numbers[place] and number not in taken:
                numbers[place] = number
                taken.add(number)
        if new := [place for place, number in enumerate(numbers) if not number]:
            listed = {n for place, (_, n) in zip(places, self._anchors, strict=True) if place >= 0}
            inherited = self._inherited([lesions[place] for place in new], listed)
            last = max((number for _, number in self._anchors), default=0)
            for i, place in enumerate(new):
                last += i not in inherited
                numbers[place] = inherited.get(i, last)
                self._anchors.append((anchor_of(lesions[place]), numbers[place]))
            if self._save:
                self._save(self._anchors)
        self._previous = dict(zip(numbers, lesions, strict=True))
        return numbers

    def _inherited(self, new: Sequence[Mask], listed: set[int]) -> dict[int, int]:
        """Pass on the numbers whose anchors have left the list, as by erasing or by another model.

        Each goes to the new lesion that has most of the voxels that it last stood for.
        """
        lost = {n: self._previous[n] for n in sorted(self._previous.keys() - listed)}
        if not lost:
            return {}
        holders = holders_of(new, np.concatenate([voxels.indices for voxels in lost.values()]))
        parts = np.split(holders, np.cumsum([len(voxels) for voxels in lost.values()]))
        inherited: dict[int, int] = {}
        for number, part in zip(lost, parts, strict=False):
            if (part >= 0).any():
                inherited.setdefault(int(np.bincount(part[part >= 0]).argmax()), number)
        return inherited


def holders_of(masks: Sequence[Mask], voxels: ArrayLike) -> NDArray[np.int64]:
    """Return, for each flat index, the place of the mask that holds it, or -1."""
    wanted = np.asarray(voxels, np.int64)
    if not masks:
        return np.full(len(wanted), -1)
    indices = np.concatenate([mask.indices for mask in masks])
    places = np.repeat(np.arange(len(masks)), [len(mask) for mask in masks])
    order = np.argsort(indices, kind="stable")
    found = order[np.minimum(np.searchsorted(indices[order], wanted), len(order) - 1)]
    return np.where(indices[found] == wanted, places[found], -1)
