"""The lesion list: what the reader has judged, and what the vote adds to that."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist

from napari_pe.anatomy.measures import Side
from napari_pe.anatomy.ranking import convictions
from napari_pe.anatomy.tree import Level
from napari_pe.consensus.fusion import Fusion
from napari_pe.consensus.lesion import Lesion
from napari_pe.consensus.mask import Mask
from napari_pe.review.marks import (
    HELD,
    TRIMMED,
    VALUES,
    Aspect,
    Marks,
    Verdict,
    code,
    decode_runs,
    encode_runs,
)
from napari_pe.review.numbering import Numbering
from napari_pe.review.proposed import Location, Locator, proposed_location
from napari_pe.review.record import SignedLesion
from napari_pe.review.study import Study

LABELS: dict[Verdict, int] = {"accepted": 1, "unsure": 2, "unreviewed": 3, "rejected": 4}
"""Each verdict's value in the reviewed mask."""
_POINTS_WITHOUT_HULL = 200
_UNLISTED = (code("verdict", "erased"), code("verdict", TRIMMED))
_FROZEN = tuple(name for name in SignedLesion.model_fields if name != "runs")


class Candidate(Lesion):
    """A row of the lesion list."""

    number = 0
    """What the reader knows it by: its place in the list until their first verdict, then fixed."""
    adjoins = False
    """Whether this is what the vote adds to a lesion that has a verdict."""
    conviction = 0.0
    """From 0 to 1, by its size, its votes and whether it is in an artery. It is no probability."""

    def __init__(self, voxels: Mask, verdict: Verdict, owner: "Lesions"):
        super().__init__(voxels, owner.fusion)
        self.verdict, self._owner, self._scan = verdict, owner, owner.study.scan

    @cached_property
    def side(self) -> Side:
        """The patient's side: the reader's, or else the proposed one."""
        if said := self._said("side"):
            return cast(Side, said[0] if len(said) == 1 else "both")
        return self._proposed.side

    @cached_property
    def level(self) -> Level | None:
        """The most central one that the reader gave any part of it, or else the proposed one."""
        said = self._said("level")
        return cast(Level, said[0]) if said else self._proposed.level

    @cached_property
    def in_artery(self) -> bool | None:
        """Whether it lies in the arteries that the anatomy found, or None without those."""
        return self._proposed.in_artery

    @cached_property
    def drawn(self) -> bool:
        """Whether the reader painted any of it."""
        return bool(self._said("drawn"))

    @cached_property
    def own_k(self) -> int | None:
        """The highest K at which the vote has all of it that was not painted, if any K does."""
        marks = self._owner.marks
        voted = self.voxels.take(marks.voxels, marks.of("drawn")) == 0
        levels = self._own(self._fusion.levels)[voted]
        return int(levels.min()) or None if len(levels) else None

    @cached_property
    def mean_hu(self) -> float:
        """The mean attenuation of its voxels."""
        return float(self._scan.hu[tuple(self.points.T)].mean())

    @cached_property
    def diameter_mm(self) -> float:
        """The largest distance in 3D between two of its voxels' centres, plus one pixel."""
        steps = np.diff(self.voxels.indices, prepend=-2, append=-2) != 1
        ends = self.points[steps[1:] | steps[:-1]] * self._scan.geometry.spacing
        if len(ends) > _POINTS_WITHOUT_HULL:
            ends = ends[ConvexHull(ends, qhull_options="QJ").vertices]
        return float(pdist(ends).max(initial=0) + self._scan.geometry.spacing[2])

    @cached_property
    def _proposed(self) -> Location:
        return self._owner.locate(self, self._owner.study)

    def _said(self, aspect: Aspect) -> list[object]:
        marks = self._owner.marks
        codes = np.unique(self.voxels.take(marks.voxels, marks.of(aspect)))
        return [VALUES[aspect][i] for i in codes if i]


def list_order(row: Candidate) -> tuple[float, int]:
    """Return the key by which the list is sorted: the most convincing first, then from the head."""
    return -row.conviction, from_the_head(row)


def from_the_head(row: Candidate) -> int:
    """Return the key by which 0.2.0 sorted the list, and its signed reviews still are."""
    return -int(row.voxels.indices[-1])


class Lesions(ABC):
    """A lesion list. `locate` proposes the side and the level that the reader has not given."""

    def __init__(self, study: Study, marks: Marks, locate: Locator = proposed_location):
        self.study, self.marks, self.locate = study, marks, locate
        self.fusion: Fusion = study.fusion

    @cached_property
    def rows(self) -> list[Candidate]:
        """The lesions in the list's order. No two overlap."""
        return self._list()

    @cached_property
    def labels(self) -> tuple[Mask, NDArray[np.uint8]]:
        """Every row's voxels, each with its verdict's value in LABELS."""
        indices = np.concatenate([np.zeros(0, np.int64), *(r.voxels.indices for r in self.rows)])
        values = np.array([LABELS[row.verdict] for row in self.rows], np.uint8)
        order = np.argsort(indices, kind="stable")
        labels = values.repeat([len(row.voxels) for row in self.rows])
        return Mask(self.marks.voxels.shape, indices[order]), labels[order]

    def having(self, *verdicts: Verdict) -> list[Candidate]:
        """Return the rows with any of these verdicts."""
        return [row for row in self.rows if row.verdict in verdicts]

    def summary(self) -> str:
        """Count the rows by verdict, as in "1 accepted (4.80 mL), 2 rejected"."""
        parts = []
        for verdict in LABELS:
            if rows := self.having(verdict):
                volume = f" ({sum(row.volume_mm3 for row in rows) / 1000:.2f} mL)"
                parts.append(f"{len(rows)} {verdict}{volume if verdict == 'accepted' else ''}")
        return ", ".join(parts)

    def frozen(self) -> tuple[SignedLesion, ...]:
        """Return the rows as a signature stores them."""
        return tuple(
            SignedLesion(runs=encode_runs(row.voxels), **{f: getattr(row, f) for f in _FROZEN})
            for row in self.rows
        )

    @abstractmethod
    def _list(self) -> list[Candidate]: ...


class LiveLesions(Lesions):
    """The list at the study's K, worked out from the votes and the reader's marks.

    A verdict holds on to its voxels. Whatever a fused lesion has beyond them is a row of its own.
    """

    def __init__(
        self,
        study: Study,
        marks: Marks,
        numbering: Numbering,
        locate: Locator = proposed_location,
        order: Callable[[Candidate], Any] | None = None,
    ):
        super().__init__(study, marks, locate)
        self._k, self._numbering, self._order = study.k, numbering, order or list_order

    def _list(self) -> list[Candidate]:
        voxels, component, touched = self._unreviewed()
        rows = [Candidate(piece, "unreviewed", self) for piece in voxels.split(component)]
        for row, adjoins in zip(rows, touched[np.unique(component)].tolist(), strict=True):
            row.adjoins = adjoins
        for held in HELD:
            rows += [
                Candidate(part, "unreviewed", self) for part in self.marks.having(held).split()
            ]
        for verdict in ("accepted", "unsure", "rejected"):
            rows += [Candidate(part, verdict, self) for part in self.marks.having(verdict).split()]
        scores = convictions([row.voxels for row in rows], self.fusion, self.study.anatomy)
        for row, conviction in zip(rows, scores, strict=True):
            row.conviction = conviction
        rows.sort(key=self._order)
        numbers = self._numbering.number([row.voxels for row in rows], self._most_voted)
        for row, number in zip(rows, numbers, strict=True):
            row.number = number
        return rows

    def _most_voted(self, voxels: Mask) -> int:
        """Return the voxel of a lesion that stays in the fused mask up to the highest K."""
        levels = voxels.take(self.fusion.votes.voxels, self.fusion.levels)
        best = voxels.indices[levels == levels.max()]
        return int(best[len(best) // 2])

    def _unreviewed(self) -> tuple[Mask, NDArray[np.int64], NDArray[np.bool_]]:
        """The fused voxels with no verdict, their components, and which components have one."""
        fusion, marks = self.fusion, self.marks
        fused, component = fusion.fuse(self._k), fusion.components(self._k)
        verdicts = fused.take(marks.voxels, marks.of("verdict"))
        if not (kept := ~np.isin(verdicts, _UNLISTED)).all():
            fused, verdicts = fused.where(kept), verdicts[kept]
            component = fused.components()
        left = verdicts == code("verdict", "unreviewed")
        sizes = np.bincount(component, left)
        left &= (sizes * fusion.voxel_mm3 > fusion.speck_mm3)[component]
        return fused.where(left), component[left], sizes < np.bincount(component)


def unreviewed_rows(study: Study, numbering: Numbering | None = None) -> list[Candidate]:
    """Return the list that the vote alone gives, at the study's K."""
    no_marks = Marks.from_runs(study.scan.geometry.shape, ())
    return LiveLesions(study, no_marks, numbering or Numbering()).rows


class FrozenLesions(Lesions):
    """The list that a signature stores. Nothing in it is worked out again."""

    def __init__(self, study: Study, marks: Marks, signed: Sequence[SignedLesion]):
        super().__init__(study, marks)
        self._signed = signed

    def _list(self) -> list[Candidate]:
        rows = []
        for lesion in self._signed:
            row = Candidate(decode_runs(self.marks.voxels.shape, lesion.runs), lesion.verdict, self)
            for name in _FROZEN:
                setattr(row, name, getattr(lesion, name))
            rows.append(row)
        return rows
