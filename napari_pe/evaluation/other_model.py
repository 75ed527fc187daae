"""Another model's results, to be scored on the same lesions as the one under evaluation."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from napari_pe.base.errors import FileError
from napari_pe.base.files import existing
from napari_pe.consensus.probabilities import moved_threshold
from napari_pe.evaluation.failures import results_in
from napari_pe.evaluation.saved import SavedResult
from napari_pe.evaluation.scoring import MethodScore, score_at
from napari_pe.pipeline.measurements import vote_of_result
from napari_pe.review.model_info import ANOTHER_TOOL, UNKNOWN_DATA
from napari_pe.storage.results import Result, ResultFolder


@dataclass(frozen=True)
class OtherModel:
    """The newest result of each scan in a folder that `predict` or `evaluate` wrote.

    Its votes are scored against this evaluation's truths, so it needs none of its own.
    """

    folder: Path
    results: dict[str, tuple[Path, Result]]
    """By the scan's identity."""

    @classmethod
    def load(cls, folder: str | Path) -> "OtherModel":
        """Read the results in a folder, which must have some."""
        folder = existing(folder)
        if not (found := results_in(folder)):
            raise FileError(folder, "holds no result of `predict` or `evaluate`.")
        return cls(folder, {one.study["identity"]: (path, one) for path, one in found.items()})

    def on(self, identities: Collection[str]) -> "OtherModel":
        """Keep the results of these scans. There must be some, all made in the same way."""
        kept = {scan: one for scan, one in self.results.items() if scan in identities}
        if not kept:
            raise FileError(self.folder, "has no result of any scan of this cohort.")
        if len({_way(result) for _, result in kept.values()}) > 1:
            raise FileError(
                self.folder, "holds results of several models or settings. Run one on all scans."
            )
        return OtherModel(self.folder, kept)

    def describe(self, *, identified: bool) -> str:
        """Say what the model is. Another tool is named by its folder, which may name a patient."""
        _, result = next(iter(self.results.values()))
        name, data = result.model["name"], result.model["trained_on"]
        if data == UNKNOWN_DATA:
            tool = f"the masks in {name}" if identified else ANOTHER_TOOL
            return f"{tool}, whose training set is not known"
        vote = f"K = {result.k} of {len(result.members)}{moved_threshold(result.threshold_step)}"
        outside = ", ".join(voter.name for voter in result.outside_voters)
        joined = f", with outside voters whose training set is not known ({outside})"
        return f"{name} at {vote}, trained on {data}{joined if outside else ''}"

    def knows(self, identity: str) -> bool:
        """Say whether it was trained on a scan."""
        return identity in self.results and self.results[identity][1].in_training_set

    def score(self, ours: SavedResult) -> MethodScore | None:
        """Score its mask of our result's scan against our truth, if it has one of that scan."""
        if ours.identity not in self.results:
            return None
        path, result = self.results[ours.identity]
        theirs = SavedResult(ResultFolder(path), result=result)
        theirs.truth = ours.truth
        return score_at(theirs.scores, theirs.k, ours.spacing)


def _way(result: Result) -> object:
    """Imported masks have an identity for each scan, so they go by their folder's name."""
    ignored = "identity" if result.model["trained_on"] == UNKNOWN_DATA else "model"
    return vote_of_result(result).model_copy(update={ignored: ""})
