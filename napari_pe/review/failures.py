"""What may explain a failure: its size, its artery, its density and the members' probability."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_pe.anatomy.measures import artery_width, locate_in
from napari_pe.anatomy.tree import ArterialTree, Level
from napari_pe.base.arrays import open_arrays, save_arrays
from napari_pe.base.files import Record
from napari_pe.consensus.failures import FailedLesion, Kind
from napari_pe.consensus.flags import Flags, why_unseen
from napari_pe.consensus.lesion import Lesion
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.metrics import Scores, Stratum
from napari_pe.imaging.geometry import Shape, Triple
from napari_pe.review.study import Study

_FORMAT_VERSION = 1


class Traits(Record):
    """The measures of a lesion or a part of one. None stands for what is not known."""

    volume_mm3: float
    in_artery: bool | None = None
    level: Level | None = None
    """That of the most proximal artery that it reaches."""
    artery_mm: float | None = None
    """The width of the artery at its centre."""
    hu: float | None = None
    """Its median."""
    lumen_hu: float | None = None
    """The blood's, in the pulmonary trunk."""
    probability: float | None = None
    """The highest that any voter gave any of its voxels. 0 is too low to have been kept."""
    flagged: float | None = None
    """The share of it that the screen flagged. None if the members searched everywhere."""

    @property
    def hu_below_lumen(self) -> float | None:
        """How much darker than the blood it is."""
        return None if self.hu is None or self.lumen_hu is None else self.lumen_hu - self.hu

    @property
    def place(self) -> str | None:
        """Its level, or "outside" if it lies outside the arteries that were found."""
        return "outside" if self.in_artery is False else self.level


class Failure(Traits):
    """A missed or false lesion, or part of one. `FailedLesion` describes the fields."""

    kind: Kind
    part: bool = False
    covered: float | None = None
    stratum: Stratum
    slices: tuple[int, int]
    centre: Shape
    seen_by: tuple[str, ...]
    highest_k: int | None

    @property
    def screen_note(self) -> str | None:
        """The words for a miss that was the screen's."""
        return why_unseen(self.flagged) if self.kind == "missed" else None

    @property
    def rank(self) -> tuple[bool, float]:
        """Misses come first, and the smallest first."""
        return self.kind != "missed", self.volume_mm3


@dataclass(frozen=True, eq=False)
class HuSample:
    """A scan's HU at some of its voxels, with which a result can do without its scan."""

    voxels: Mask
    values: NDArray[np.int16]

    @classmethod
    def of(cls, hu: NDArray[np.int16], voxels: Mask) -> "HuSample":
        """Take the values of these voxels from a scan's."""
        return cls(voxels, hu[np.unravel_index(voxels.indices, hu.shape)])

    @classmethod
    def load(cls, path: Path) -> "HuSample":
        """Read what `save` wrote."""
        with open_arrays(path, _FORMAT_VERSION, "these HU are missing or damaged") as saved:
            return cls(Mask.from_gaps(tuple(saved["shape"].tolist()), saved["gaps"]), saved["hu"])

    def save(self, path: Path) -> None:
        """Write the sample."""
        gaps = self.voxels.gaps()
        save_arrays(path, _FORMAT_VERSION, shape=self.voxels.shape, gaps=gaps, hu=self.values)

    def median(self, voxels: Mask) -> float | None:
        """Return the median HU of some voxels, or None unless the sample has them all."""
        known = voxels.inside(self.voxels).all()
        return float(np.median(voxels.take(self.voxels, self.values))) if known else None


@dataclass(frozen=True, eq=False)
class Measurer:
    """Measures the lesions of one scan, whether that is open or only its result is at hand."""

    spacing: Triple
    tree: ArterialTree | None
    lumen_hu: float | None
    median_hu: Callable[[Mask], float | None]
    highest_probability: Callable[[Mask], float | None]
    screened: Flags | None

    @classmethod
    def of(cls, study: Study) -> "Measurer":
        """Measure in an open study, as far as its blinding lets it be seen."""
        scan, anatomy = study.scan, study.anatomy
        return cls(
            scan.geometry.spacing,
            anatomy.tree if anatomy else None,
            anatomy.trunk_hu if anatomy else None,
            lambda voxels: float(np.median(HuSample.of(scan.hu, voxels).values)),
            study.highest_probability,
            study.screened,
        )

    def traits(self, lesion: Lesion) -> Traits:
        """Measure any lesion."""
        at = width = None
        if self.tree:
            at = locate_in(self.tree, lesion.points * self.spacing)
            centre = np.multiply(lesion.centre, self.spacing)
            width = artery_width(self.tree, centre) if at.in_artery else None
        return Traits(
            volume_mm3=lesion.volume_mm3,
            in_artery=at.in_artery if at else None,
            level=at.level if at else None,
            artery_mm=width,
            hu=self.median_hu(lesion.voxels),
            lumen_hu=self.lumen_hu,
            probability=self.highest_probability(lesion.voxels),
            flagged=self.screened.share_of(lesion.voxels) if self.screened else None,
        )

    def failure(self, lesion: FailedLesion) -> Failure:
        """Measure a failure, and return it as it is stored and listed."""
        own = Failure.model_fields.keys() - Traits.model_fields.keys()
        return Failure(**dict(self.traits(lesion)), **{name: getattr(lesion, name) for name in own})

    def true_lesions(self, scores: Scores) -> tuple[Traits, ...]:
        """Measure each of the truth's lesions, in the order of its components."""
        lesions = scores.truth.split(scores.true_components)
        return tuple(self.traits(Lesion(voxels, scores.fusion)) for voxels in lesions)
