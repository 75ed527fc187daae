"""The lesion list: what the reader has judged, and what the vote adds to that."""

from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist

from napari_pe.consensus.fusion import Fusion
from napari_pe.consensus.lesion import Lesion
from napari_pe.consensus.mask import Mask
from napari_pe.imaging.scan import Scan
from napari_pe.review.marks import VALUES, Aspect, Level, Marks, Side, Verdict, code

LABELS: dict[Verdict, int] = {"accepted": 1, "unsure": 2, "unreviewed": 3, "rejected": 4}
_FORK_LEFT_OF_MIDLINE_MM = 10.0
_SADDLE_REACH_MM = 10.0
_POINTS_WITHOUT_HULL = 200


class Candidate(Lesion):
    """A row of the list. `number` counts from the head down."""

    number = 0
    adjoins = False
    """Whether this is what the vote adds to a lesion that has a verdict."""

    def __init__(self, voxels: Mask, verdict: Verdict, fusion: Fusion, marks: Marks, scan: Scan):
        super().__init__(voxels, fusion)
        self.verdict, self._marks, self._scan = verdict, marks, scan

    @cached_property
    def side(self) -> Side:
        """The reader's, or else by where it lies against the usual place of the trunk's fork."""
        if said := self._said("side"):
            return cast(Side, said[0] if len(said) == 1 else "both")
        thorax, (_, _, width) = self._scan.thorax, self.voxels.shape
        midline = thorax.midline if thorax else (width - 1) / 2
        mm = (self.points[:, 2] - midline) * self._scan.geometry.spacing[2]
        mm -= _FORK_LEFT_OF_MIDLINE_MM
        if min(-mm.min(), mm.max()) > _SADDLE_REACH_MM:
            return "both"
        return "left" if mm.mean() > 0 else "right"

    @cached_property
    def level(self) -> Level | None:
        """The most central one that the reader gave any part of it."""
        return cast(Level | None, next(iter(self._said("level")), None))

    @cached_property
    def drawn(self) -> bool:
        return bool(self._said("drawn"))

    @cached_property
    def mean_hu(self) -> float:
        return float(self._scan.hu[tuple(self.points.T)].mean())

    @cached_property
    def diameter_mm(self) -> float:
        """The largest distance in 3D between two of its voxels' centres, plus one pixel."""
        steps = np.diff(self.voxels.indices, prepend=-2, append=-2) != 1
        ends = self.points[steps[1:] | steps[:-1]] * self._scan.geometry.spacing
        if len(ends) > _POINTS_WITHOUT_HULL:
            ends = ends[ConvexHull(ends, qhull_options="QJ").vertices]
        return float(pdist(ends).max(initial=0) + self._scan.geometry.spacing[2])

    def _said(self, aspect: Aspect) -> list[object]:
        codes = np.unique(self.voxels.take(self._marks.voxels, self._marks.of(aspect)))
        return [VALUES[aspect][i] for i in codes if i]


class Lesions:
    """A verdict freezes its voxels. Whatever a fused lesion has beyond them is a row of its own."""

    def __init__(self, fusion: Fusion, k: int, marks: Marks, scan: Scan):
        self._fusion, self._k, self._marks, self._scan = fusion, k, marks, scan

    @cached_property
    def rows(self) -> list[Candidate]:
        context = self._fusion, self._marks, self._scan
        open_voxels, component, touched = self._unreviewed
        rows = [Candidate(piece, "unreviewed", *context) for piece in open_voxels.split(component)]
        for row, adjoins in zip(rows, touched[np.unique(component)].tolist(), strict=True):
            row.adjoins = adjoins
        for verdict in ("accepted", "unsure", "rejected"):
            judged = self._marks.having(verdict)
            rows += [Candidate(piece, verdict, *context) for piece in judged.split()]
        rows.sort(key=lambda row: -row.voxels.indices[-1])
        for number, row in enumerate(rows, 1):
            row.number = number
        return rows

    def having(self, *verdicts: Verdict) -> list[Candidate]:
        return [row for row in self.rows if row.verdict in verdicts]

    @cached_property
    def labels(self) -> tuple[Mask, NDArray[np.uint8]]:
        """Every row's voxels, each with its verdict's value in LABELS."""
        voxels = self._unreviewed[0].union(self._marks.voxels)
        label_of = np.zeros(len(VALUES["verdict"]), np.uint8)
        label_of[[code("verdict", verdict) for verdict in LABELS]] = list(LABELS.values())
        labels = label_of[voxels.take(self._marks.voxels, self._marks.of("verdict"))]
        labels[(labels == LABELS["unreviewed"]) & ~voxels.inside(self._unreviewed[0])] = 0
        return voxels.where(labels > 0), labels[labels > 0]

    def summary(self) -> str:
        parts = []
        for verdict in LABELS:
            if rows := self.having(verdict):
                volume = f" ({sum(row.volume_mm3 for row in rows) / 1000:.2f} mL)"
                parts.append(f"{len(rows)} {verdict}{volume if verdict == 'accepted' else ''}")
        return ", ".join(parts)

    @cached_property
    def _unreviewed(self) -> tuple[Mask, NDArray[np.int64], NDArray[np.bool_]]:
        """The fused voxels with no verdict, their components, and which components have one."""
        fusion, marks = self._fusion, self._marks
        fused, component = fusion.fuse(self._k), fusion.components(self._k)
        verdicts = fused.take(marks.voxels, marks.of("verdict"))
        if not (kept := verdicts != code("verdict", "erased")).all():
            fused, verdicts = fused.where(kept), verdicts[kept]
            component = fused.components()
        left = verdicts == code("verdict", "unreviewed")
        sizes = np.bincount(component, left)
        left &= (sizes * fusion.voxel_mm3 > fusion.speck_mm3)[component]
        return fused.where(left), component[left], sizes < np.bincount(component)
