"""Which members marked which voxels."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_pe.base.arrays import open_arrays, save_arrays
from napari_pe.consensus.flags import Flags
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.probabilities import STEPS, ProbabilityMap
from napari_pe.imaging.geometry import Shape

MAX_MEMBERS = 32
_FORMAT_VERSION = 2


@dataclass(frozen=True, eq=False)
class Votes:
    """One bit per member, in the order of `members`, for each voxel that any of them marked.

    `probabilities` has an entry for each member whose probabilities were kept. They are stored in
    a file of their own, so `save` and `load` leave them out.
    """

    members: tuple[str, ...]
    voxels: Mask
    bits: NDArray[np.uint32]
    probabilities: Mapping[str, ProbabilityMap] = field(default_factory=dict)
    screened: Flags | None = None
    """Where a screen sent the model's members, or None if they looked everywhere."""

    @classmethod
    def empty(cls, members: Sequence[str], shape: Shape) -> "Votes":
        """Return the votes of members that have marked nothing."""
        if len(members) > MAX_MEMBERS:
            raise ValueError(f"Expected at most {MAX_MEMBERS} members but got {len(members)}.")
        return cls(tuple(members), Mask.empty(shape), np.zeros(0, np.uint32))

    @classmethod
    def from_masks(cls, masks: Mapping[str, Mask]) -> "Votes":
        """Return the votes of these masks, by their members' names."""
        return cls.empty(list(masks), next(iter(masks.values())).shape).adding(masks.items())

    @classmethod
    def from_probabilities(
        cls, member: str, probabilities: NDArray[np.float32], threshold: float = 0.5
    ) -> "Votes":
        """Return the votes of one member, who marks whatever in a dense map is over `threshold`."""
        kept = ProbabilityMap.from_dense(probabilities, threshold)
        votes = cls.from_masks({member: Mask.from_dense(probabilities > threshold)})
        return votes.with_probabilities({member: kept} if kept else {})

    @classmethod
    def load(cls, path: Path) -> "Votes":
        """Read what `save` wrote."""
        with open_arrays(path, _FORMAT_VERSION, "these votes are missing or damaged") as saved:
            voxels = Mask(tuple(saved["shape"].tolist()), saved["indices"])
            screened = Flags.from_arrays(saved) if "tiles" in saved else None
            return cls(tuple(saved["members"].tolist()), voxels, saved["bits"], screened=screened)

    def save(self, path: Path) -> None:
        """Write the members, their masks and where they looked."""
        save_arrays(
            path,
            _FORMAT_VERSION,
            members=self.members,
            shape=self.voxels.shape,
            indices=self.voxels.indices,
            bits=self.bits,
            **(self.screened.arrays() if self.screened else {}),
        )

    def adding(self, marks: Iterable[tuple[str, Mask]]) -> "Votes":
        """Return these votes plus each (member, voxels). Adding a mark twice changes nothing."""
        indices, bits = [self.voxels.indices], [self.bits]
        for member, mask in marks:
            indices.append(mask.indices)
            bits.append(np.full(len(mask), self.flags([member]), np.uint32))
        joined = np.concatenate(indices)
        order = np.argsort(joined, kind="stable")
        firsts = np.flatnonzero(np.diff(joined[order], prepend=-1))
        merged = np.bitwise_or.reduceat(np.concatenate(bits)[order], firsts)
        return replace(self, voxels=Mask(self.voxels.shape, joined[order[firsts]]), bits=merged)

    def joined(self, others: Sequence["Votes"]) -> "Votes":
        """Return these votes followed by those of other members."""
        if not others:
            return self
        members = (*self.members, *(member for other in others for member in other.members))
        maps = {m: one for votes in (self, *others) for m, one in votes.probabilities.items()}
        marks = ((member, other.of(member)) for other in others for member in other.members)
        return replace(self, members=members, probabilities=maps).adding(marks)

    def among(self, members: Sequence[str]) -> "Votes":
        """Return the votes of these members, in this order. One that is new has marked nothing."""
        bits = np.zeros_like(self.bits)
        for i, member in enumerate(members):
            if member in self.members:
                bits |= (self.bits >> self.members.index(member) & 1) << i
        voxels = self.voxels.where(bits > 0)
        among = Votes(tuple(members), voxels, bits[bits > 0], screened=self.screened)
        return among.with_probabilities(self.probabilities)

    def with_probabilities(self, maps: Mapping[str, ProbabilityMap]) -> "Votes":
        """Return these votes with more members' probabilities. Any of a non-member are left out."""
        maps = {**self.probabilities, **maps}
        return replace(self, probabilities={m: maps[m] for m in self.members if m in maps})

    def threshold_steps(self, members: Sequence[str], outside: Collection[str] = ()) -> range:
        """Return the steps that these members' probabilities allow.

        That is only 0 if none has any, or if one lacks them that is not an `outside` voter.
        """
        lowest = [one.lowest for one in self.probabilities_of(members)]
        movable = all(member in self.probabilities or member in outside for member in members)
        return range(max(lowest), STEPS.stop) if lowest and movable else range(1)

    def probabilities_of(self, members: Iterable[str]) -> list[ProbabilityMap]:
        """Return the probabilities of those of these members that have any."""
        return [self.probabilities[member] for member in members if member in self.probabilities]

    def at_threshold(self, step: int) -> "Votes":
        """Return the votes at a step of the threshold. A member without probabilities stays."""
        if not self.probabilities:
            return self
        bits = self.bits & ~self.flags(self.probabilities)
        fixed = replace(self, voxels=self.voxels.where(bits > 0), bits=bits[bits > 0])
        return fixed.adding((m, one.marked(step)) for m, one in self.probabilities.items())

    def counts(self, members: Iterable[str]) -> NDArray[np.uint8]:
        """Return how many of `members` marked each of `voxels`."""
        return np.asarray(np.bitwise_count(self.bits & self.flags(members)))

    def of(self, member: str) -> Mask:
        """Return one member's own mask."""
        return self.voxels.where(self.counts([member]) > 0)

    def flags(self, members: Iterable[str]) -> np.uint32:
        """Return the bits that stand for these members in `bits`."""
        return np.uint32(sum(1 << self.members.index(member) for member in set(members)))
