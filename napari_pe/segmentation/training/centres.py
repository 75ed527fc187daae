"""Choosing where in the training cases to cut patches."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from napari_pe.consensus.mask import Mask
from napari_pe.segmentation.training.disease import CONTRAST_HU
from napari_pe.segmentation.training.pack import Case
from napari_pe.segmentation.training.recipe import Recipe

_RANDOM_CENTRES = 100_000


class Centres:
    """Voxels on which to centre patches, drawn by weight."""

    def __init__(self) -> None:
        self._cases: list[Case] = []
        self._voxels: list[NDArray[np.int64]] = []
        self._cumulative: list[NDArray[np.floating]] = []

    def __bool__(self) -> bool:
        return bool(self._cases)

    def add(self, case: Case, voxels: NDArray[np.int64], weights: NDArray[np.floating]) -> None:
        if len(voxels):
            self._cases.append(case)
            self._voxels.append(voxels)
            self._cumulative.append(weights.cumsum())

    def add_by_section(self, case: Case, mask: Mask) -> None:
        """Add a mask so that small cross-sections are drawn nearly as often as large ones."""
        section = mask.components() * mask.shape[0] + mask.slice_numbers()
        _, inverse, sizes = np.unique(section, return_inverse=True, return_counts=True)
        self.add(case, mask.indices, sizes[inverse] ** -0.7)

    def draw(self, rng: np.random.Generator) -> tuple[Case, NDArray[np.int64]]:
        totals = np.array([cumulative[-1] for cumulative in self._cumulative])
        i = rng.choice(len(totals), p=totals / totals.sum())
        voxel = self._voxels[i][np.searchsorted(self._cumulative[i], rng.random() * totals[i])]
        return self._cases[i], np.array(np.unravel_index(voxel, self._cases[i].hu.shape))


class Source:
    """A set of cases, with their centres of each kind in the recipe's mix."""

    def __init__(self, cases: Sequence[Case], recipe: Recipe, rng: np.random.Generator):
        self.cases = cases
        self._mix: dict[str, float] = recipe.mix.model_dump()
        self.centres = {kind: Centres() for kind in self._mix}
        for case in cases:
            self.centres["clot"].add_by_section(case, case.clot)
            voxels = rng.integers(case.hu.size, size=_RANDOM_CENTRES // len(cases) + 1)
            hu = case.hu.reshape(-1)[voxels]
            self.centres["anywhere"].add(case, voxels, np.ones(len(voxels)))
            self.centres["contrast"].add(case, voxels, (hu > CONTRAST_HU) + 1e-6)

    def draw(self, rng: np.random.Generator) -> tuple[Case, NDArray[np.int64]]:
        shares = np.array([share * bool(self.centres[kind]) for kind, share in self._mix.items()])
        return self.centres[rng.choice(list(self._mix), p=shares / shares.sum())].draw(rng)
