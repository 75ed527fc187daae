"""What the votes on left-out patients say: K*, and the card's figures."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_pe.consensus.fusion import Fusion, majority
from napari_pe.consensus.metrics import Scores, best_k
from napari_pe.consensus.votes import Votes
from napari_pe.segmentation.card import Card, HeldOut
from napari_pe.training.pack import Case


@dataclass(frozen=True)
class Validation:
    """Votes are read from their files one case at a time, so the cohort's size does not matter."""

    card: Card
    votes: Mapping[Case, Path]

    def on_folds(self) -> tuple[int, tuple[HeldOut, ...]]:
        """Return K*, and each case's figures at the K that the other patients would choose."""
        curves = {case: self._scores(case).iou_by_k() for case in self.votes}

        def k_without(left_out: Case) -> int:
            same = (
                c
                for c in curves
                if c is left_out or (c.about.patient and c.about.patient == left_out.about.patient)
            )
            others = curves.keys() - set(same)
            return self._best([curve for case, curve in curves.items() if case in others])

        figures = tuple(self._figures(case, k_without(case)) for case in curves)
        return self._best(list(curves.values())), figures

    def on_split(self, tested: list[Case]) -> tuple[int, tuple[HeldOut, ...]]:
        """Choose K* as the CIOF paper does, on the slices with clot of the training patients."""
        trained = [case for case in self.votes if case not in tested]
        curves = [self._scores(case).iou_by_k(per_slice=True) for case in trained]
        k = best_k(curves) or self._majority
        return k, tuple(self._figures(case, k) for case in tested)

    @property
    def _majority(self) -> int:
        return majority(len(self.card.members))

    def _best(self, curves: list[np.ndarray | None]) -> int:
        return best_k(curves, towards=self._majority) or self._majority

    def _figures(self, case: Case, k: int) -> HeldOut:
        own, spacing = self._scores(case), case.about.spacing
        return HeldOut(
            true_ml=len(own.truth) * own.fusion.voxel_mm3 / 1000,
            marked_ml=own.fusion.volume_ml(k),
            false_ml=own.false_ml(k, spacing),
            missed_ml=own.missed_ml(k, spacing),
            patient=case.about.name,
            k=k,
            clot_slice_dice=own.clot_slice_dice(k),
            volume_dice=own.overlap(k).dice if len(own.truth) else None,
            member_dice={m: self._scores(case, m).clot_slice_dice(1) for m in self.card.selectable},
            **vars(own.detection(k)),
        )

    def _scores(self, case: Case, member: str | None = None) -> Scores:
        voters = [member] if member else self.card.member_names
        fusion = Fusion(
            Votes.load(self.votes[case]), voters, voxel_mm3=math.prod(case.about.spacing)
        )
        return Scores(fusion, case.clot)
