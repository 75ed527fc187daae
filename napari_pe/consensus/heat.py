"""Several members' probabilities, voxel by voxel."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from napari_pe.consensus.mask import Mask
from napari_pe.consensus.probabilities import ProbabilityMap


class Heat:
    """Each array has an entry for each of `voxels`, which are those that any of the maps kept.

    A probability that was too low to keep counts as 0.
    """

    def __init__(self, maps: Sequence[ProbabilityMap]):
        self.voxels = reduce(Mask.union, (one.voxels for one in maps))
        total, squares = np.zeros((2, len(self.voxels)))
        self.highest = np.zeros(len(self.voxels), np.float32)
        for one in maps:
            places = self.voxels.indices.searchsorted(one.voxels.indices)
            values = one.bin_probabilities[one.bins]
            total[places] += values
            squares[places] += np.square(values, dtype=np.float64)
            self.highest[places] = np.maximum(self.highest[places], values)
        mean = total / len(maps)
        self.mean = mean.astype(np.float32)
        self.spread = np.sqrt(np.maximum(squares / len(maps) - mean**2, 0)).astype(np.float32)
        """The standard deviation: 0 where all agree, and 0.5 where half are sure of each answer."""
