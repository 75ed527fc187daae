"""K-of-M fusion (CIOF) of a chosen set of members, for every K at once."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from napari_pe.base.errors import InputError
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.votes import Votes

SPECK_MM3 = 10.0
"""Components of at most this volume stay in the vote map but, by default, not in the fused mask."""


def majority(voters: int) -> int:
    """Return the smallest K that is more than half of `voters`."""
    return voters // 2 + 1


def rescale_k(k: int, members: int, voters: int) -> int:
    """Return the K that asks the same share of `voters` as `k` asks of `members`."""
    return max(1, int(k * voters / members + 0.5))


def check_k(k: int, voters: int) -> None:
    """Refuse a K that so many voters cannot reach."""
    if not 1 <= k <= max(1, voters):
        raise InputError(f"K must be from 1 to {voters}, the number of voting members, not {k}.")


def at_least(histogram: NDArray[np.int64]) -> NDArray[np.int64]:
    """Turn counts of each level, on the last axis, into counts of that level or a higher one."""
    return histogram[..., ::-1].cumsum(axis=-1)[..., ::-1]


class Fusion:
    """The vote of `members`. After this is built, no K costs more than a look-up.

    `counts` and `levels` have one entry for each of `votes.voxels`. A voxel's level is the highest
    K at which it is in the fused mask: its count, unless it is part of a speck by then.
    """

    def __init__(
        self,
        votes: Votes,
        members: Sequence[str] | None = None,
        *,
        voxel_mm3: float,
        speck_mm3: float = SPECK_MM3,
    ):
        self.votes = votes
        self.members = votes.members if members is None else tuple(members)
        self.voxel_mm3 = voxel_mm3
        self.speck_mm3 = speck_mm3
        self.counts = votes.counts(self.members)
        self.levels = np.zeros_like(self.counts)
        self._candidates: dict[int, int] = {}
        self._components: dict[int, NDArray[np.int64]] = {}
        for k in range(1, len(self.members) + 1):
            reached = self.counts >= k
            component = votes.voxels.where(reached).components()
            large = np.bincount(component) * voxel_mm3 > speck_mm3
            self.levels[reached] += large[component]
            self._candidates[k] = int(large.sum())
            self._components[k] = (large.cumsum() - 1)[component[large[component]]]
        self._sizes = self.tally(np.ones(len(self.levels), bool))

    def fuse(self, k: int) -> Mask:
        """Return the voxels that at least `k` of the members marked, less the specks."""
        check_k(k, len(self.members))
        return self.votes.voxels.where(self.levels >= k)

    def components(self, k: int) -> NDArray[np.int64]:
        """Return `fuse(k).components()`, which is known already."""
        return self._components.get(k, np.zeros(0, np.int64))

    def vote_map(self) -> NDArray[np.uint8]:
        """Return the dense (z, y, x) count of votes."""
        return self.votes.voxels.paint(self.counts)

    def volume_ml(self, k: int) -> float:
        """Return the volume of the fused mask at a K."""
        return float(self._sizes[k] * self.voxel_mm3 / 1000)

    def candidates(self, k: int) -> int:
        """Return the number of separate lesions in the fused mask."""
        return self._candidates.get(k, 0)

    def agreement(self, member: str, k: int) -> float | None:
        """Return a member's Dice with the fused mask, or None where both are empty."""
        shared = self._shared[member]
        total = shared[0] + self._sizes[k]
        return float(2 * shared[k] / total) if total else None

    def member_ml(self, member: str) -> float:
        """Return the volume of one member's own mask."""
        return float(self._shared[member][0] * self.voxel_mm3 / 1000)

    def tally(self, chosen: NDArray[np.bool_]) -> NDArray[np.int64]:
        """Count, for each K from 0, the chosen ones of `votes.voxels` in the fused mask."""
        return at_least(np.bincount(self.levels[chosen], minlength=len(self.members) + 2))

    @cached_property
    def _shared(self) -> dict[str, NDArray[np.int64]]:
        return {name: self.tally(self.votes.counts([name]) > 0) for name in self.votes.members}
