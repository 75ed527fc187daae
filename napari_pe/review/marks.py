"""What the reader has said of places in a scan. It is held per voxel, so no model can move it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from napari_pe.anatomy.measures import Side
from napari_pe.anatomy.tree import Level
from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Shape

Verdict = Literal["unreviewed", "accepted", "unsure", "rejected", "erased"]
HELD = tuple(f"held {number}" for number in range(1, 7))
"""Voxels with no verdict that stay listed as the reader shaped them, whatever K is. Two lesions
that touch, as after a cut, are kept apart by taking different ones of these."""
TRIMMED = "trimmed"
"""Voxels that a lesion's own K leaves out. Unlike erased ones, they return if it is lowered."""
Aspect = Literal["verdict", "side", "level", "drawn"]
VALUES: dict[Aspect, tuple[str | bool | None, ...]] = {
    "verdict": (*get_args(Verdict), TRIMMED, *HELD),
    "side": (None, *get_args(Side)),
    "level": (None, *get_args(Level)),
    "drawn": (False, True),
}
"""A voxel's code is an index into each of these. They are stored, so only add at the ends."""
MarkRun = tuple[int, int, int, int, int, int]
"""A flat index, a length, and the codes of so many voxels from there."""


def code(aspect: Aspect, value: str | bool | None) -> int:
    """Return the number that stands for a value of an aspect."""
    return VALUES[aspect].index(value)


def encode_runs(voxels: Mask, codes: NDArray[np.uint8] | None = None) -> tuple[Any, ...]:
    """Return each run of consecutive voxels as (flat index, length), followed by its `codes`."""
    codes = np.zeros((len(voxels), 0), np.uint8) if codes is None else codes
    opens = np.diff(voxels.indices, prepend=-2) != 1
    opens[1:] |= (codes[1:] != codes[:-1]).any(axis=1)
    firsts = np.flatnonzero(opens)
    lengths = np.diff(firsts, append=len(voxels))
    table = np.column_stack([voxels.indices[firsts], lengths, codes[firsts]])
    return tuple(map(tuple, table.tolist()))


def decode_runs(shape: Shape, runs: Sequence[Sequence[int]]) -> Mask:
    """Return the voxels of runs that `encode_runs` made."""
    starts, lengths = np.array([run[:2] for run in runs], np.int64).reshape(-1, 2).T
    offsets = np.repeat(starts - lengths.cumsum() + lengths, lengths)
    return Mask(shape, offsets + np.arange(lengths.sum()))


@dataclass(frozen=True, eq=False)
class Marks:
    """The voxels that a reader has said something of. `codes` is (voxel, aspect)."""

    voxels: Mask
    codes: NDArray[np.uint8]

    @classmethod
    def from_runs(cls, shape: Shape, runs: tuple[MarkRun, ...]) -> "Marks":
        """Undo `runs`."""
        table = np.array(runs, np.int64).reshape(-1, 2 + len(VALUES))
        codes = table[:, 2:].astype(np.uint8).repeat(table[:, 1], axis=0)
        return cls(decode_runs(shape, runs), codes)

    def runs(self) -> tuple[MarkRun, ...]:
        """Return the marks as they are stored."""
        return encode_runs(self.voxels, self.codes)

    def of(self, aspect: Aspect) -> NDArray[np.uint8]:
        """Return each voxel's code for one aspect."""
        return self.codes[:, list(VALUES).index(aspect)]

    def where(self, keep: NDArray[np.bool_]) -> "Marks":
        """Return the marks of the voxels whose entry in `keep` is true."""
        return Marks(self.voxels.where(keep), self.codes[keep])

    def having(self, *verdicts: str) -> Mask:
        """Return the voxels with any of these verdicts."""
        codes = [code("verdict", verdict) for verdict in verdicts]
        return self.voxels.where(np.isin(self.of("verdict"), codes))

    def holding(self, voxels: Mask) -> "Marks":
        """Return these marks with some voxels as one lesion of their own, without a verdict."""
        points = voxels.points()
        low, high = points.min(axis=0) - 1, points.max(axis=0) + 1

        def neighbours(held: str) -> int:
            others = self.having(held)
            near = others.where(~others.inside(voxels)).points()
            return int(((near >= low) & (near <= high)).all(axis=1).sum())

        return self.setting(voxels, {"verdict": min(HELD, key=neighbours)})

    def setting(self, voxels: Mask, values: dict[Aspect, str | bool | None]) -> "Marks":
        """Return these marks with some aspects of some voxels changed."""
        union = self.voxels.union(voxels)
        changed, chosen = Marks(union, union.take(self.voxels, self.codes)), union.inside(voxels)
        for aspect, value in values.items():
            changed.of(aspect)[chosen] = code(aspect, value)
        return changed.where(np.asarray(changed.codes.any(axis=1)))
