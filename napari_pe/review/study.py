"""The open study: a scan, its truth, the votes, and the reader's choice of voters and K."""

from collections.abc import Iterable, Mapping
from enum import Enum

from psygnal import Signal

from napari_pe.anatomy.maps import Anatomy
from napari_pe.anatomy.ranking import triage_score
from napari_pe.base.errors import ActionError
from napari_pe.consensus.failures import Failures
from napari_pe.consensus.flags import Flags
from napari_pe.consensus.fusion import SPECK_MM3, check_k, rescale_k
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.probabilities import (
    check_step,
    highest_probability,
    moved_threshold,
    nearest_step,
)
from napari_pe.consensus.thresholds import VoteByThreshold
from napari_pe.consensus.votes import MAX_MEMBERS, Votes
from napari_pe.imaging.scan import Scan
from napari_pe.imaging.suitability import why_unsuitable
from napari_pe.review.model_info import ModelInfo
from napari_pe.review.outside import OutsideVote, VoterInfo, check_voter_name


class Blinding(Enum):
    """What is hidden from the reader. Blind mode passes through these in order."""

    FULL = "full"
    """The votes, the anatomy, the truth and other readers' work: before the first impression."""
    REFERENCE = "reference"
    """The truth and other readers' work: from the first impression until the signature."""
    NONE = "none"


class Study:
    """A scan with its votes and its truth.

    A member votes once it is ticked and has searched some of the scan. `outside` voters follow
    the model's members in `votes`, and count as members in every other way. K follows `default_k`
    until the reader chooses one. What `blinding` hides is absent from `votes`, `fusion`, `anatomy`,
    `truth` and `scores`, so no view can show it.
    """

    fusion_changed = Signal()
    """The votes, the threshold, the voters, the anatomy or the truth changed, and K may have."""
    k_changed = Signal()
    _triage_score: float | None

    def __init__(
        self,
        scan: Scan,
        model_info: ModelInfo,
        *,
        truth: Mask | None = None,
        speck_mm3: float = SPECK_MM3,
    ):
        self.scan, self.blinding = scan, Blinding.NONE
        self._truth, self.speck_mm3 = truth, speck_mm3
        self.outside: Mapping[str, OutsideVote] = {}
        self.ticked: tuple[str, ...] = ()
        self.use_model(model_info)

    def use_model(
        self,
        model_info: ModelInfo,
        finished: Votes | None = None,
        ticked: Iterable[str] | None = None,
        k: int | None = None,
        anatomy: Anatomy | None = None,
        threshold_step: int = 0,
        outside: Iterable[OutsideVote] | None = None,
    ) -> None:
        """Start again, with no votes but the `finished` members', as they are at step 0.

        The outside voters stay, unless `outside` replaces them or the model needs their name.
        """
        if outside is not None:
            self.outside = {vote.info.name: vote for vote in outside}
            self.ticked = tuple(self.outside)
        kept = [name for name in self.outside if name not in model_info.selectable]
        kept = kept[: MAX_MEMBERS - len(model_info.selectable)]
        self.outside = {name: self.outside[name] for name in kept}
        self.model_info, self.chosen_k, self.chosen_step = model_info, k, threshold_step
        self.found_anatomy = anatomy
        """What the model found, blinded or not. Views use `anatomy`."""
        usual = (*model_info.members, *(name for name in kept if name in self.ticked))
        wanted = set(usual if ticked is None else ticked)
        self.ticked = tuple(name for name in (*model_info.selectable, *kept) if name in wanted)
        finished = finished or Votes.empty((), self.scan.geometry.shape)
        self.set_votes(finished.among(model_info.selectable), dict.fromkeys(finished.members, 1.0))

    def set_votes(
        self, votes: Votes, searched: Mapping[str, float], anatomy: Anatomy | None = None
    ) -> None:
        """Take the votes so far, the share that each member has searched, and any new anatomy."""
        self.found_anatomy = anatomy or self.found_anatomy
        self._votes, self._searched = votes, {m: searched.get(m, 0.0) for m in votes.members}
        self._fuse()

    def add_voter(self, vote: OutsideVote, *, tick: bool = True) -> None:
        """Take an outside voter's answer, in place of any that has its name."""
        name, members = vote.info.name, self.model_info.selectable
        others = [*members, *(other for other in self.outside if other != name)]
        check_voter_name(name, others)
        if len(others) == MAX_MEMBERS:
            raise ActionError(f"A vote has at most {MAX_MEMBERS} voters. Remove one first.")
        if vote.votes.voxels.shape != self.scan.geometry.shape:
            raise ActionError(f"The marks of the voter {name} do not lie on this scan.")
        self.outside = {**self.outside, name: vote}
        wanted = {*self.ticked, name} if tick else set(self.ticked)
        self.ticked = tuple(one for one in (*members, *self.outside) if one in wanted)
        self._fuse()

    def remove_voter(self, name: str) -> None:
        """Forget an outside voter."""
        self.outside = {other: vote for other, vote in self.outside.items() if other != name}
        self.ticked = tuple(m for m in self.ticked if m in (*self._searched, *self.outside))
        self._fuse()

    def set_truth(self, truth: Mask | None) -> None:
        """Score the vote against this mask from now on."""
        self._truth = truth
        self._fuse()

    def set_blinding(self, blinding: Blinding) -> None:
        """Hide, or show again, the votes and the truth."""
        if blinding is not self.blinding:
            self.blinding = blinding
            self._fuse()

    def tick(self, members: Iterable[str]) -> None:
        """Choose the members that vote, by their names."""
        wanted = {members} if isinstance(members, str) else set(members)
        if unknown := sorted(map(str, wanted - set(self.votes.members))):
            raise ActionError(
                f"No member is named {', '.join(unknown)}. "
                f"Choose from: {', '.join(self.votes.members)}."
            )
        self.ticked = tuple(member for member in self.votes.members if member in wanted)
        self._fuse()

    def choose_k(self, k: int | None) -> None:
        """Set K, or with None let it follow `default_k` again."""
        if k is not None:
            check_k(k, len(self.voters))
        self.chosen_k = k
        self.k_changed.emit()

    def choose_threshold(self, step: int) -> None:
        """Move every member's threshold by some steps from its own. A lower one marks more."""
        if step != 0 and len(self.threshold_steps) == 1:
            raise ActionError(
                "The threshold cannot be moved, as these votes have no probabilities."
            )
        check_step(step, self.threshold_steps)
        self.chosen_step = int(step)
        self._show_threshold()

    @property
    def threshold_step(self) -> int:
        """The step that `votes` are at: the chosen one, or the nearest that the voters allow."""
        return nearest_step(self.chosen_step, self.threshold_steps)

    def highest_probability(self, voxels: Mask) -> float | None:
        """Return the highest probability that any voter gives any of the voxels, if any has them.

        It is a network's output, and not calibrated. 0 means that it was too low to keep.
        """
        return highest_probability(self.votes.probabilities_of(self.voters), voxels)

    @property
    def voters(self) -> tuple[str, ...]:
        """The members whose votes are in the fused mask."""
        return self.fusion.members

    @property
    def outside_voters(self) -> tuple[VoterInfo, ...]:
        """Those of `voters` that are not the model's."""
        return tuple(self.outside[name].info for name in self.voters if name in self.outside)

    @property
    def screened(self) -> Flags | None:
        """Where a screen sent the voting members, once they have finished. None for everywhere."""
        members_vote = any(voter in self.model_info.members for voter in self.voters)
        return self.votes.screened if members_vote and self.share_searched == 1 else None

    @property
    def k_star(self) -> int | None:
        """The model's K*, if the voters and their thresholds are those that it was chosen for."""
        chosen_for = self.voters == self.model_info.members and not self.threshold_step
        return self.model_info.k_star if chosen_for else None

    @property
    def default_k(self) -> int:
        """The K that asks the same share of the voters as K* asks of the model's members."""
        return rescale_k(self.model_info.k_star, len(self.model_info.members), len(self.voters))

    @property
    def k(self) -> int:
        """How many of the voters must mark a voxel."""
        return max(1, min(self.chosen_k or self.default_k, len(self.voters)))

    @property
    def usual_candidates(self) -> int:
        """How many candidates there are at `default_k` and the members' own thresholds."""
        return self.by_threshold.at(0)[0].candidates(self.default_k)

    @property
    def share_searched(self) -> float:
        """How much of the scan every voter has searched. Under 1, all figures are partial."""
        return min((self.searched[member] for member in self.voters), default=0.0)

    @property
    def waiting(self) -> tuple[str, ...]:
        """The ticked members that have not finished."""
        return tuple(member for member in self.ticked if self._searched.get(member, 1) < 1)

    @property
    def finished(self) -> Votes:
        """The votes of the model's members that have searched it all, at step 0, even blinded."""
        return self._votes.among([m for m, share in self._searched.items() if share == 1])

    @property
    def all_finished(self) -> Votes:
        """`finished`, followed by the outside voters."""
        return self.finished.joined([vote.votes for vote in self.outside.values()])

    @property
    def shows_answers(self) -> bool:
        """Whether any votes or a truth can be seen."""
        return self.truth is not None or any(self.searched.values())

    @property
    def failures(self) -> Failures | None:
        """At the current K, where there are both a truth and a vote."""
        if self.scores is None or not self.voters:
            return None
        failures = Failures(self.scores, self.k, self.scan.geometry.spacing)
        return self._failures.setdefault(self.k, failures)

    @property
    def triage_score(self) -> float:
        """From 0 to 1, the conviction of the most convincing mark. It is no probability."""
        if self._triage_score is None:
            self._triage_score = triage_score(self.fusion, self.anatomy)
        return self._triage_score

    def finding(self) -> str:
        """Say what the vote found. It is never "no PE", which no model here can know."""
        if not self.voters:
            return "No member has voted"
        count = self.fusion.candidates(self.k)
        if self.share_searched < 1:
            so_far = f": {count} candidate{'' if count == 1 else 's'} so far" * bool(count)
            return f"Search unfinished, at {int(100 * self.share_searched)}%{so_far}"
        at = f"at K = {self.k} of {len(self.voters)}"
        if self.voters == self.model_info.screen:
            at = f"by the {self.voters[0].lower()} model alone"
        elif self.model_info.unscreened:
            at += ", everywhere"
        at += moved_threshold(self.threshold_step)
        if why_unsuitable(self.scan):
            at += ", on an unsuitable scan"
        if not count:
            return f"No candidates {at}"
        volume = self.fusion.volume_ml(self.k)
        return f"{count} candidate{'' if count == 1 else 's'}, {volume:.2f} mL {at}"

    def _fuse(self) -> None:
        self.votes = self._votes.joined([vote.votes for vote in self.outside.values()])
        self.searched = self._searched | dict.fromkeys(self.outside, 1.0)
        self.anatomy = None if self.blinding is Blinding.FULL else self.found_anatomy
        self.truth = self._truth if self.blinding is Blinding.NONE else None
        if self.blinding is Blinding.FULL:
            self.votes = Votes.empty(self.votes.members, self.scan.geometry.shape)
            self.searched = dict.fromkeys(self.searched, 0.0)
        ready = [member for member in self.ticked if self.searched[member] > 0]
        replaced = self.model_info.screen if set(ready) & set(self.model_info.members) else ()
        voters = [member for member in ready if member not in replaced]
        whole = all(self.searched[member] == 1 for member in voters)
        self.threshold_steps = self.votes.threshold_steps(voters if whole else (), self.outside)
        """The steps that `choose_threshold` takes. Only 0, until every voter has finished and
        each of the model's own has its probabilities."""
        self.by_threshold = VoteByThreshold(
            self.votes, voters, self.truth, self.scan.geometry.voxel_mm3, self.speck_mm3
        )
        self._show_threshold()

    def _show_threshold(self) -> None:
        self.fusion, self.scores = self.by_threshold.at(self.threshold_step)
        self.votes = self.fusion.votes
        self._failures: dict[int, Failures] = {}
        self._triage_score = None
        self.fusion_changed.emit()
