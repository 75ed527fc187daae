"""A saved result that has a truth, voted again and measured without its scan."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path

from napari_pe.anatomy.tree import ArterialTree
from napari_pe.consensus.failures import FailedLesion, Failures
from napari_pe.consensus.flags import Flags
from napari_pe.consensus.fusion import Fusion
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.metrics import Scores
from napari_pe.consensus.probabilities import highest_probability, nearest_step
from napari_pe.consensus.votes import Votes
from napari_pe.imaging.geometry import Triple
from napari_pe.review.failures import Failure, Measurer, Traits
from napari_pe.storage.results import ANATOMY_MAPS, Result, ResultFolder


@dataclass(frozen=True)
class VoteSetting:
    """How to vote in place of a result's own way. What is left unsaid stays each result's own."""

    k: int | None = None
    ticked: frozenset[str] = frozenset()
    """These vote wherever a result has their masks."""
    unticked: frozenset[str] = frozenset()
    threshold_step: int | None = None


AS_SAVED = VoteSetting()


class SavedResult:
    """Each file is read when it is first needed, and each figure is worked out once."""

    def __init__(
        self, folder: ResultFolder, setting: VoteSetting = AS_SAVED, result: Result | None = None
    ):
        self.folder, self._setting, self.result = folder, setting, result or folder.result()
        z, y, x = self.result.study["spacing_mm"]
        self.spacing: Triple = (z, y, x)
        self.identity: str = self.result.study["identity"]

    @cached_property
    def voters(self) -> tuple[str, ...]:
        """Those whose votes are fused."""
        own, setting = self.result.members, self._setting
        offered = own if setting.ticked <= set(own) else self._saved_votes.members
        wanted = (set(own) - setting.unticked) | setting.ticked
        return tuple(member for member in offered if member in wanted)

    @property
    def k(self) -> int:
        """How many of the voters must agree."""
        return max(1, min(self._setting.k or self.result.k, len(self.voters)))

    @cached_property
    def threshold_step(self) -> int:
        """The step that was asked for or, as in the open study, the nearest that is possible."""
        own, wanted = self.result.threshold_step, self._setting.threshold_step
        if wanted is None or wanted == own:
            return own
        outside = [voter.name for voter in self.folder.provenance().outside]
        return nearest_step(wanted, self._movable_votes.threshold_steps(self.voters, outside))

    @cached_property
    def votes(self) -> Votes:
        """Each member's mask, at `threshold_step`."""
        if self.threshold_step == self.result.threshold_step:
            return self._saved_votes
        return self._movable_votes.at_threshold(self.threshold_step)

    @cached_property
    def screened(self) -> Flags | None:
        """Where a screen sent the voting members, or None if they searched everywhere."""
        members = self.folder.provenance().model_info.members
        return self._saved_votes.screened if set(self.voters) & set(members) else None

    @cached_property
    def truth(self) -> Mask:
        """The mask that it is scored against."""
        return self.folder.truth()

    @cached_property
    def scores(self) -> Scores:
        """The voters' fused mask against the truth."""
        return self._scores_of(self.votes, self.voters, self.result.speck_mm3)

    def scores_alone(self, member: str) -> Scores:
        """Return one member's own mask against the truth, at K = 1 and with its specks."""
        return self._scores_of(self.votes.among([member]), (member,), 0)

    def image_number(self, z: int) -> int | None:
        """Return the viewer's number for a slice, or None if the result did not note those."""
        if (numbers := self._image_numbers) is None:
            return None
        return numbers[z] if numbers else z + 1

    @cached_property
    def failed_lesions(self) -> list[FailedLesion]:
        """The failures with their voxels."""
        return Failures(self.scores, self.k, self.spacing).lesions if self.voters else []

    def failures(self) -> tuple[Failure, ...]:
        """Return the measured failures. Those in `result.json` are taken if they still hold."""
        result = self.result
        saved_as = result.members, result.k, result.threshold_step
        same = (self.voters, self.k, self.threshold_step) == saved_as
        if same and result.truth_lesions is not None and result.failures is not None:
            return result.failures
        return tuple(self._measurer.failure(lesion) for lesion in self.failed_lesions)

    def true_lesions(self) -> tuple[Traits, ...]:
        """Return the measures of the truth's lesions, in the order of its components."""
        stored = self.result.truth_lesions
        return self._measurer.true_lesions(self.scores) if stored is None else stored

    @cached_property
    def _saved_votes(self) -> Votes:
        return self.folder.votes()

    @cached_property
    def _movable_votes(self) -> Votes:
        return self.folder.movable_votes()

    @cached_property
    def _image_numbers(self) -> tuple[int, ...] | None:
        return self.folder.provenance().image_numbers

    def _scores_of(self, votes: Votes, members: tuple[str, ...], speck_mm3: float) -> Scores:
        voxel_mm3 = math.prod(self.spacing)
        return Scores(Fusion(votes, members, voxel_mm3=voxel_mm3, speck_mm3=speck_mm3), self.truth)

    @cached_property
    def _measurer(self) -> Measurer:
        folder, hu, maps = self.folder, self.folder.hu(), self.folder.probabilities()
        tree, lumen_hu = None, None
        if self.result.anatomy:
            written = (folder.path / ANATOMY_MAPS).stat().st_mtime_ns
            tree, lumen_hu = _arteries(folder.path.absolute(), written)
        return Measurer(
            self.spacing,
            tree,
            lumen_hu,
            hu.median if hu else lambda voxels: None,
            partial(highest_probability, [maps[m] for m in self.voters if m in maps]),
            self.screened,
        )


@lru_cache(32)
def _arteries(folder: Path, written: int) -> tuple[ArterialTree | None, float | None]:
    """A tree takes longer to build than all else that a new K needs, and holds only a few MB."""
    anatomy = ResultFolder(folder).anatomy()
    return anatomy.tree, anatomy.trunk_hu
