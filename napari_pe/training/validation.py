"""What the votes on left-out patients say: K*, the thresholds, and the card's figures."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from napari_pe.consensus.fusion import SPECK_MM3, Fusion, majority
from napari_pe.consensus.metrics import Scores, best_k
from napari_pe.consensus.probabilities import load_probabilities, save_probabilities
from napari_pe.consensus.votes import Votes
from napari_pe.segmentation.card import Card, HeldOut
from napari_pe.training.operating_point import Counts, OperatingPoint, choose
from napari_pe.training.pack import Case
from napari_pe.training.splits import by_patient

_PROBABILITIES = ".probabilities.npz"


def save_votes(votes: Votes, path: Path) -> None:
    """Write a scan's votes, and beside them the probabilities that let the threshold move."""
    save_probabilities(path.with_suffix(_PROBABILITIES), votes.probabilities)
    votes.save(path)


def load_votes(path: Path) -> Votes:
    """Read what `save_votes` wrote."""
    return Votes.load(path).with_probabilities(load_probabilities(path.with_suffix(_PROBABILITIES)))


@dataclass(frozen=True)
class Validation:
    """Votes are read from their files one case at a time, so the cohort's size does not matter."""

    card: Card
    votes: Mapping[Case, Path]
    planted_votes: Mapping[Case, Path]
    """Of the left-out scans' copies with planted clots, each of which has its original's name."""

    def on_folds(self) -> tuple[OperatingPoint, tuple[HeldOut, ...]]:
        """Return the default point, and each case's figures at the one that the others give."""
        real, planted = (
            {case: self._counts(case, path) for case, path in votes.items()}
            for votes in (self.votes, self.planted_votes)
        )

        def without(own: list[Case]) -> OperatingPoint:
            names = {case.folder.name for case in own}
            others, copies = (
                [one for case, one in counts.items() if case.folder.name not in names]
                for counts in (real, planted)
            )
            return choose(others, copies, self._members)

        points = {case: without(own) for own in by_patient(list(real)) for case in own}
        return without([]), tuple(self._figures(case, points[case]) for case in real)

    def on_split(self, tested: list[Case]) -> tuple[OperatingPoint, tuple[HeldOut, ...]]:
        """Choose K* as the CIOF paper does, on the slices with clot of the training patients."""
        trained = [case for case in self.votes if case not in tested]
        curves = [self._scores(case).iou_by_k() for case in trained]
        point = OperatingPoint(best_k(curves) or majority(self._members))
        return point, tuple(self._figures(case, point) for case in tested)

    @property
    def _members(self) -> int:
        return len(self.card.members)

    def _counts(self, case: Case, votes: Path) -> Counts:
        voxel_mm3 = math.prod(case.about.spacing)
        return Counts.of(load_votes(votes), self.card.member_names, case.clot, voxel_mm3)

    def _figures(self, case: Case, point: OperatingPoint) -> HeldOut:
        k, step = point
        score = self._scores(case, step=step).whole_scan(k, case.about.spacing)
        return HeldOut(
            patient=case.about.name,
            k=k,
            clot_slice_dice=score.clot_slice_dice,
            volume_dice=score.dice,
            member_dice={m: self._scores(case, m).clot_slice_dice(1) for m in self.card.selectable},
            **vars(score.detection),
            **{
                name: getattr(score, name)
                for name in ("true_ml", "mask_ml", "false_ml", "missed_ml")
            },
        )

    def _scores(self, case: Case, member: str | None = None, step: int = 0) -> Scores:
        voters = [member] if member else self.card.member_names
        fusion = Fusion(
            load_votes(self.votes[case]).at_threshold(step),
            voters,
            voxel_mm3=math.prod(case.about.spacing),
            speck_mm3=0 if member else SPECK_MM3,  # A member is scored on its own mask.
        )
        return Scores(fusion, case.clot)
