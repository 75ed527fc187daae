"""The open study: a scan, its truth, the votes, and the reader's choice of voters and K."""

from collections.abc import Iterable, Mapping, Sequence

from psygnal import Signal

from napari_pe.consensus.fusion import SPECK_MM3, Fusion, check_k, rescale_k
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.metrics import Scores
from napari_pe.consensus.votes import Votes
from napari_pe.imaging.scan import Scan


class Study:
    """A member votes once it is ticked and has searched some of the scan.

    K follows K* until the reader chooses one.
    """

    fusion_changed = Signal()
    """The votes, the voters or the truth changed, and K may have."""
    k_changed = Signal()

    def __init__(
        self,
        scan: Scan,
        members: Sequence[str],
        k_star: int,
        *,
        truth: Mask | None = None,
        speck_mm3: float = SPECK_MM3,
    ):
        self.scan = scan
        self.truth = truth
        self._speck_mm3 = speck_mm3
        self.use_model(members, k_star)

    def use_model(self, members: Sequence[str], k_star: int) -> None:
        """Start again with no votes, and with all of these members ticked."""
        self.ticked = tuple(members)
        self._model_k_star = k_star
        self._chosen_k: int | None = None
        self.set_votes(Votes.empty(members, self.scan.geometry.shape), {})

    def set_votes(self, votes: Votes, searched: Mapping[str, float]) -> None:
        """Take the votes so far, and the share of its search that each member has done."""
        self.votes = votes
        self.searched = {member: searched.get(member, 0.0) for member in votes.members}
        self._fuse()

    def set_truth(self, truth: Mask | None) -> None:
        self.truth = truth
        self._fuse()

    def tick(self, members: Iterable[str]) -> None:
        wanted = set(members)
        self.ticked = tuple(member for member in self.votes.members if member in wanted)
        self._fuse()

    def choose_k(self, k: int | None) -> None:
        """Set K, or with None let it follow K* again."""
        if k is not None:
            check_k(k, len(self.voters))
        self._chosen_k = k
        self.k_changed.emit()

    @property
    def voters(self) -> tuple[str, ...]:
        return self.fusion.members

    @property
    def k_star(self) -> int:
        """The model's K*, scaled to the number of voters."""
        return rescale_k(self._model_k_star, len(self.votes.members), len(self.voters))

    @property
    def k(self) -> int:
        return max(1, min(self._chosen_k or self.k_star, len(self.voters)))

    @property
    def share_searched(self) -> float:
        """How much of the scan every voter has searched. Under 1, all figures are partial."""
        return min((self.searched[member] for member in self.voters), default=0.0)

    @property
    def waiting(self) -> tuple[str, ...]:
        """The ticked members that have not finished."""
        return tuple(member for member in self.ticked if self.searched[member] < 1)

    def finding(self) -> str:
        """Say what the vote found. It is never "no PE", which no model here can know."""
        count = self.fusion.candidates(self.k)
        at = f"at K = {self.k} of {len(self.voters)}"
        if not count:
            return f"No candidates {at}"
        volume = self.fusion.volume_ml(self.k)
        return f"{count} candidate{'' if count == 1 else 's'}, {volume:.2f} mL {at}"

    def _fuse(self) -> None:
        self.fusion = Fusion(
            self.votes,
            [member for member in self.ticked if self.searched[member] > 0],
            voxel_mm3=self.scan.geometry.voxel_mm3,
            speck_mm3=self._speck_mm3,
        )
        self.scores = None if self.truth is None else Scores(self.fusion, self.truth)
        self.fusion_changed.emit()
