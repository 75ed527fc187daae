"""Choosing where in the training cases to cut patches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_pe.consensus.mask import Mask
from napari_pe.synthetic.blending import Planted
from napari_pe.training.disease import CONTRAST_HU
from napari_pe.training.pack import Case
from napari_pe.training.recipe import Recipe

_CENTRES = 100_000
"""So many of each kind are kept, however large the cohort is."""
_NOTICEABLE_HU = 40


class Centre(NamedTuple):
    """Where to cut a patch: near `voxel` (z, y, x) of a case, with something planted or not."""

    case: Case
    voxel: NDArray[np.int64]
    planted: Planted | None = None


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

    def add_by_section(
        self, case: int, mask: Mask, keep: int, weights: NDArray[np.floating] | float = 1
    ) -> None:
        """Add a mask so that small lesions and sections are drawn nearly as often as large ones."""
        lesion = mask.components()
        section = lesion * mask.shape[0] + mask.slice_numbers()
        sections, inverse, sizes = np.unique(section, return_inverse=True, return_counts=True)
        lengths = np.bincount(sections // mask.shape[0])
        self.add(
            case, mask.indices, weights * sizes[inverse] ** -0.7 / lengths[lesion] ** 0.5, keep
        )

    def weigh(self, first: int, old_share: float) -> None:
        """Give the parts before `first` this share of all the weight, and the others the rest."""
        old, new = self.parts[:first], self.parts[first:]
        self.parts = []
        for parts, share in ((old, old_share), (new, 1 - old_share)):
            whole = sum(total for _, _, total in parts)
            self.parts += [(case, voxels, share * total / whole) for case, voxels, total in parts]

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
        self._planted: dict[str, list[tuple[int, int]]] = {"planted": [], "look_alike": []}
        """Each made-up thing, by its case's number and its own."""
        self._centres = {kind: Centres() for kind in self._mix if kind not in self._planted}
        self.false_alarms = self._centres["false_alarm"]
        for i, case in enumerate(cases):
            keep = _CENTRES // len(cases) + 1
            self._centres["clot"].add_by_section(i, case.clot, keep)
            voxels = np.sort(rng.integers(case.hu.size, size=keep))
            self._centres["anywhere"].add(i, voxels, np.ones(keep), keep)
            if anatomy := case.anatomy:
                voxels = np.sort(rng.integers(case.hu.size, size=20 * keep))
                places = np.column_stack(np.unravel_index(voxels, case.hu.shape))
                weights = anatomy.at("artery", places * case.about.spacing)
            else:
                weights = (case.hu.reshape(-1)[voxels] > CONTRAST_HU).astype(float)
            self._centres["contrast"].add(i, voxels, weights, keep)
            for number, one in enumerate(case.planted):
                self._planted["planted" if one.voxels else "look_alike"].append((i, number))

    def add_false_alarms(self, case: Case, mask: Mask, probabilities: NDArray[np.floating]) -> None:
        """Let later patches be centred on what was wrongly marked in a case, the surest most."""
        self.false_alarms.add_by_section(self.cases.index(case), mask, 64, probabilities)

    def draw(self, rng: np.random.Generator) -> Centre:
        """Return a random centre."""
        stock = self._planted | {kind: centres.parts for kind, centres in self._centres.items()}
        shares = np.cumsum([share * bool(stock[kind]) for kind, share in self._mix.items()])
        kind = list(self._mix)[np.searchsorted(shares, rng.random() * shares[-1], "right")]
        if kind in self._centres:
            case, voxel = self._centres[kind].draw(rng)
            planted = None
        else:
            case, number = self._planted[kind][rng.integers(len(self._planted[kind]))]
            planted = self.cases[case].planted[number]
            shown = planted.voxels or planted.changed.where(
                abs(planted.difference) > _NOTICEABLE_HU
            )
            voxel = shown.indices[rng.integers(len(shown))]
        place = np.array(np.unravel_index(voxel, self.cases[case].hu.shape))
        return Centre(self.cases[case], place, planted)
