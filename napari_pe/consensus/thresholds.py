"""One vote at each step of the threshold."""

from collections.abc import Sequence

from napari_pe.consensus.fusion import Fusion
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.metrics import Scores
from napari_pe.consensus.votes import Votes


class VoteByThreshold:
    """Fuses and scores each step once. Another thread may do so ahead of need."""

    def __init__(
        self,
        votes: Votes,
        voters: Sequence[str],
        truth: Mask | None,
        voxel_mm3: float,
        speck_mm3: float,
    ):
        """`votes` are those at step 0."""
        self._votes, self._voters, self._truth = votes, voters, truth
        self._voxel_mm3, self._speck_mm3 = voxel_mm3, speck_mm3
        self._known: dict[int, tuple[Fusion, Scores | None]] = {}

    def at(self, step: int) -> tuple[Fusion, Scores | None]:
        """Return the fusion at a step, and its scores if there is a truth."""
        if step not in self._known:
            votes = self._votes.at_threshold(step) if step else self._votes
            fusion = Fusion(
                votes, self._voters, voxel_mm3=self._voxel_mm3, speck_mm3=self._speck_mm3
            )
            scores = None if self._truth is None else Scores(fusion, self._truth)
            self._known.setdefault(step, (fusion, scores))
        return self._known[step]
