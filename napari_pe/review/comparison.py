"""Where two readers' reads of one study disagree."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from napari_pe.review.lesions import LABELS, Candidate
from napari_pe.review.review import Review


@dataclass(frozen=True, eq=False)
class Disagreement:
    """What each reader said of one thing. A lesion is None for a reader who does not list it."""

    topic: Literal["conclusion", "RV/LV", "verdict", "side", "level"]
    mine: str
    theirs: str
    my_lesion: Candidate | None = None
    their_lesion: Candidate | None = None

    @property
    def lesion(self) -> Candidate | None:
        """The lesion to look at, unless this is about the whole study."""
        return self.my_lesion or self.their_lesion


def disagreements(mine: Review, theirs: Review) -> list[Disagreement]:
    """List how two reviews differ: in the conclusion, the RV/LV ratio's side of 1, and the lesions.

    Lesions are matched by overlap. One that neither reader accepts or is unsure of is left out.
    """
    found, (own, other) = [], (mine.record, theirs.record)
    if own.conclusion != other.conclusion:
        found.append(Disagreement("conclusion", own.conclusion or "-", other.conclusion or "-"))
    ratio, their_ratio = own.rv_lv_ratio, other.rv_lv_ratio
    if ratio and their_ratio and (ratio >= 1) != (their_ratio >= 1):
        found.append(Disagreement("RV/LV", f"{ratio:.2f}", f"{their_ratio:.2f}"))
    pairs: list[tuple[Candidate | None, Candidate | None]] = [
        (row, _counterpart(row, theirs)) for row in mine.lesions.having("accepted", "unsure")
    ]
    pairs += [(_counterpart(r, mine), r) for r in theirs.lesions.having("accepted", "unsure")]
    return found + [one for pair in dict.fromkeys(pairs) for one in _differences(*pair)]


def _counterpart(lesion: Candidate, other: Review) -> Candidate | None:
    """Return the other's overlapping lesion that is most taken for clot, and then overlaps most."""
    shared = {row: np.count_nonzero(lesion.voxels.inside(row.voxels)) for row in other.lesions.rows}
    touching = [row for row, voxels in shared.items() if voxels]
    return min(touching, key=lambda row: (LABELS[row.verdict], -shared[row]), default=None)


def _differences(mine: Candidate | None, theirs: Candidate | None) -> Iterator[Disagreement]:
    if mine is None or theirs is None or mine.verdict != theirs.verdict:
        own, other = (row.verdict if row else "not listed" for row in (mine, theirs))
        yield Disagreement("verdict", own, other, mine, theirs)
        return
    if mine.side != theirs.side:
        yield Disagreement("side", mine.side, theirs.side, mine, theirs)
    if mine.level and theirs.level and mine.level != theirs.level:
        yield Disagreement("level", mine.level, theirs.level, mine, theirs)
