"""What the votes on left-out patients say: K*, and the card's figures."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from napari_pe.consensus.fusion import SPECK_MM3, Fusion, majority
from napari_pe.consensus.metrics import Scores, best_k
from napari_pe.consensus.votes import Votes
from napari_pe.segmentation.card import Card, HeldOut
from napari_pe.training.k_star import Curve, choose_k
from napari_pe.training.pack import Case
from napari_pe.training.splits import by_patient


@dataclass(frozen=True)
class Validation:
    """Votes are read from their files one case at a time, so the cohort's size does not matter."""

    card: Card
    votes: Mapping[Case, Path]

    def on_folds(self) -> tuple[int, tuple[HeldOut, ...]]:
        """Return K*, and each case's figures at the K that the other patients would choose."""
        curves = {case: Curve.of(self._scores(case)) for case in self.votes}
        figures = []
        for case in curves:
            own = next(group for group in by_patient(list(curves)) if case in group)
            k = choose_k([curve for c, curve in curves.items() if c not in own], self._members)
            figures.append(self._figures(case, k))
        return choose_k(list(curves.values()), self._members), tuple(figures)

    def on_split(self, tested: list[Case]) -> tuple[int, tuple[HeldOut, ...]]:
        """Choose K* as the CIOF paper does, on the slices with clot of the training patients."""
        trained = [case for case in self.votes if case not in tested]
        curves = [self._scores(case).iou_by_k() for case in trained]
        k = best_k(curves) or majority(self._members)
        return k, tuple(self._figures(case, k) for case in tested)

    @property
    def _members(self) -> int:
        return len(self.card.members)

    def _figures(self, case: Case, k: int) -> HeldOut:
        score = self._scores(case).whole_scan(k, case.about.spacing)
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

    def _scores(self, case: Case, member: str | None = None) -> Scores:
        voters = [member] if member else self.card.member_names
        fusion = Fusion(
            Votes.load(self.votes[case]),
            voters,
            voxel_mm3=math.prod(case.about.spacing),
            speck_mm3=0 if member else SPECK_MM3,  # A member is scored on its own mask.
        )
        return Scores(fusion, case.clot)
