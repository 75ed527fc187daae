"""What the reader has said of places in a scan. It is held per voxel, so no model can move it."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Shape

Verdict = Literal["unreviewed", "accepted", "unsure", "rejected", "erased"]
Side = Literal["right", "left", "both"]
Level = Literal["central", "lobar", "segmental", "subsegmental"]
Aspect = Literal["verdict", "side", "level", "drawn"]
VALUES: dict[Aspect, tuple[str | bool | None, ...]] = {
    "verdict": get_args(Verdict),
    "side": (None, *get_args(Side)),
    "level": (None, *get_args(Level)),
    "drawn": (False, True),
}
"""A voxel's code is an index into each of these. They are stored, so only add at the ends."""
MarkRun = tuple[int, int, int, int, int, int]
"""A flat index, a length, and the codes of so many voxels from there."""


def code(aspect: Aspect, value: str | bool | None) -> int:
    return VALUES[aspect].index(value)


@dataclass(frozen=True, eq=False)
class Marks:
    """`codes` is (voxel, aspect)."""

    voxels: Mask
    codes: NDArray[np.uint8]

    @classmethod
    def from_runs(cls, shape: Shape, runs: tuple[MarkRun, ...]) -> "Marks":
        table = np.array(runs, np.int64).reshape(-1, 2 + len(VALUES))
        starts, lengths = table[:, 0], table[:, 1]
        indices = np.repeat(starts - lengths.cumsum() + lengths, lengths) + np.arange(lengths.sum())
        return cls(Mask(shape, indices), table[:, 2:].astype(np.uint8).repeat(lengths, axis=0))

    def runs(self) -> tuple[MarkRun, ...]:
        opens = np.diff(self.voxels.indices, prepend=-2) != 1
        opens[1:] |= (self.codes[1:] != self.codes[:-1]).any(axis=1)
        firsts = np.flatnonzero(opens)
        lengths = np.diff(firsts, append=len(self.voxels))
        table = np.column_stack([self.voxels.indices[firsts], lengths, self.codes[firsts]])
        return tuple(map(tuple, table.tolist()))

    def of(self, aspect: Aspect) -> NDArray[np.uint8]:
        return self.codes[:, list(VALUES).index(aspect)]

    def where(self, keep: NDArray[np.bool_]) -> "Marks":
        return Marks(self.voxels.where(keep), self.codes[keep])

    def having(self, verdict: Verdict) -> Mask:
        return self.voxels.where(self.of("verdict") == code("verdict", verdict))

    def setting(self, voxels: Mask, values: dict[Aspect, str | bool | None]) -> "Marks":
        """Return these marks with some aspects of some voxels changed."""
        union = self.voxels.union(voxels)
        changed, chosen = Marks(union, union.take(self.voxels, self.codes)), union.inside(voxels)
        for aspect, value in values.items():
            changed.of(aspect)[chosen] = code(aspect, value)
        return changed.where(np.asarray(changed.codes.any(axis=1)))
