"""One lesion, and what the members made of it."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pe.consensus.fusion import Fusion, at_least
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.metrics import HIT_SHARE
from napari_pe.imaging.geometry import Shape


class Lesion:
    """Each figure is worked out when it is first asked for, so a long list costs little."""

    def __init__(self, voxels: Mask, fusion: Fusion):
        self.voxels, self._fusion = voxels, fusion

    @property
    def volume_mm3(self) -> float:
        """The volume of its voxels."""
        return len(self.voxels) * self._fusion.voxel_mm3

    @cached_property
    def points(self) -> NDArray[np.int64]:
        """The voxels' indices, as (voxel, 3)."""
        return self.voxels.points()

    @property
    def slices(self) -> tuple[int, int]:
        """The first and the last z."""
        return int(self.points[0, 0]), int(self.points[-1, 0])

    @cached_property
    def widest(self) -> NDArray[np.int64]:
        """The points of the largest axial section."""
        z = self.points[:, 0]
        return np.asarray(self.points[z == np.bincount(z).argmax()])

    @cached_property
    def centre(self) -> Shape:
        """The deepest voxel of the largest axial section, which may be bent or in pieces."""
        places = (self.widest - self.widest.min(axis=0) + 1)[:, 1:]
        section = np.zeros(places.max(axis=0) + 2, bool)
        section[tuple(places.T)] = True
        depth = ndimage.distance_transform_edt(section)[tuple(places.T)]
        apart = np.square(places - places.mean(axis=0)).sum(axis=1)
        z, y, x = self.widest[np.lexsort((apart, -depth))[0]].tolist()
        return z, y, x

    @cached_property
    def votes(self) -> int:
        """The most votes that any of its voxels has."""
        return int(self._own(self._fusion.counts).max())

    @cached_property
    def seen_by(self) -> tuple[str, ...]:
        """The voters whose own mask would count as a hit."""
        votes = self._fusion.votes
        bits = self._own(votes.bits)
        return tuple(
            member
            for member in self._fusion.members
            if np.count_nonzero(bits & votes.flags([member])) / len(bits) >= HIT_SHARE
        )

    @cached_property
    def highest_k(self) -> int | None:
        """The highest K at which the fused mask hits it, if any does."""
        covered = at_least(np.bincount(self._own(self._fusion.levels))) / len(self.voxels)
        return int(np.flatnonzero(covered >= HIT_SHARE)[-1]) or None

    def holds(self, voxel: Shape) -> bool:
        """Say whether a (z, y, x) voxel is one of its own."""
        return int(np.ravel_multi_index(voxel, self.voxels.shape)) in self.voxels

    def _own(self, values: NDArray[np.unsignedinteger]) -> NDArray[np.unsignedinteger]:
        return self.voxels.take(self._fusion.votes.voxels, values)
