"""Choosing where in the training cases to cut patches."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from napari_pe.consensus.mask import Mask
from napari_pe.training.disease import CONTRAST_HU
from napari_pe.training.pack import Case
from napari_pe.training.recipe import Recipe

_CENTRES = 100_000
"""So many of each kind are kept, however large the cohort is."""


class Centres:
    """Voxels on which to centre patches, drawn by weight."""

    def __init__(self) -> None:
        self.parts: list[tuple[int, NDArray[np.int64], float]] = []
        """A case's number, voxels that are all as likely, and their weight together."""

    def add(
        self, case: int, voxels: NDArray[np.int64], weights: NDArray[np.floating], keep: int
    ) -> None:
        """Keep a sample of a case's voxels, spread evenly by their weights."""
        if total := float(weights.sum()):
            quantiles = (np.arange(keep) + 0.5) * total / keep
            self.parts.append((case, voxels[np.searchsorted(weights.cumsum(), quantiles)], total))

    def add_by_section(self, case: int, mask: Mask, keep: int) -> None:
        """Add a mask so that small lesions and sections are drawn nearly as often as large ones."""
        lesion = mask.components()
        section = lesion * mask.shape[0] + mask.slice_numbers()
        sections, inverse, sizes = np.unique(section, return_inverse=True, return_counts=True)
        lengths = np.bincount(sections // mask.shape[0])
        self.add(case, mask.indices, sizes[inverse] ** -0.7 * lengths[lesion] ** -0.5, keep)

    def draw(self, rng: np.random.Generator) -> tuple[int, int]:
        """Return a case's number and a flat index in it, drawn by weight."""
        totals = np.cumsum([total for _, _, total in self.parts])
        case, voxels, _ = self.parts[np.searchsorted(totals, rng.random() * totals[-1])]
        return case, int(voxels[rng.integers(len(voxels))])


class Pool:
    """A set of cases, with their centres of each kind in the recipe's mix."""

    def __init__(self, cases: Sequence[Case], recipe: Recipe, rng: np.random.Generator):
        self.cases = list(cases)
        self._mix: dict[str, float] = recipe.mix.model_dump()
        self.centres = {kind: Centres() for kind in self._mix}
        self.false_alarms = self.centres["false_alarm"]
        for i, case in enumerate(cases):
            keep = _CENTRES // len(cases) + 1
            self.centres["clot"].add_by_section(i, case.clot, keep)
            voxels = np.sort(rng.integers(case.hu.size, size=keep))
            self.centres["anywhere"].add(i, voxels, np.ones(keep), keep)
            if anatomy := case.anatomy:
                voxels = np.sort(rng.integers(case.hu.size, size=20 * keep))
                places = np.column_stack(np.unravel_index(voxels, case.hu.shape))
                weights = anatomy.at("artery", places * case.about.spacing)
            else:
                weights = (case.hu.reshape(-1)[voxels] > CONTRAST_HU).astype(float)
            self.centres["contrast"].add(i, voxels, weights, keep)

    def add_false_alarms(self, case: Case, mask: Mask) -> None:
        """Let later patches be centred on what was wrongly marked in a case."""
        self.false_alarms.add_by_section(self.cases.index(case), mask, 64)

    def draw(self, rng: np.random.Generator) -> tuple[Case, NDArray[np.int64]]:
        """Return a case and a patch's centre in it, as (z, y, x)."""
        shares = np.cumsum(
            [share * bool(self.centres[kind].parts) for kind, share in self._mix.items()]
        )
        kind = list(self._mix)[np.searchsorted(shares, rng.random() * shares[-1], "right")]
        case, voxel = self.centres[kind].draw(rng)
        return self.cases[case], np.array(np.unravel_index(voxel, self.cases[case].hu.shape))
