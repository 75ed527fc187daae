"""One result against its truth, as rows of three long tables."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_pe.consensus.fusion import Fusion, majority
from napari_pe.consensus.metrics import STRATA, Scores, mean, stratum_of
from napari_pe.imaging.geometry import Triple
from napari_pe.storage.results import ResultFolder

CIOF, MAJORITY = "CIOF", "Majority"
GROUPS = ("unseen", "trained on", "synthetic")
Row = dict[str, Any]


@dataclass(frozen=True)
class StudyRows:
    """What one study adds to each of the cohort's long tables."""

    methods: list[Row]
    """One for each member, the majority and CIOF."""
    by_k: list[Row]
    """One for each K."""
    lesions: list[Row]
    """One for each true lesion."""


def score_result(folder: ResultFolder, study: str, patient: str, *, trained_on: bool) -> StudyRows:
    """Score a result against its truth. `study` and `patient` are what the rows call it."""
    result, run = folder.result(), folder.provenance()
    votes, truth, spacing = folder.votes(), folder.truth(), result.study["spacing_mm"]
    group = "synthetic" if result.synthetic else GROUPS[trained_on]
    about = {"study": study, "patient": patient, "group": group}
    voxel_mm3, voters = math.prod(spacing), result.members

    def scores_of(members: tuple[str, ...]) -> Scores:
        return Scores(
            Fusion(votes, members, voxel_mm3=voxel_mm3, speck_mm3=result.speck_mm3), truth
        )

    fused, seconds = scores_of(voters), sum(run.seconds.get(m, math.nan) for m in voters)
    methods = [(CIOF, fused, result.k, seconds), (MAJORITY, fused, majority(len(voters)), seconds)]
    methods = methods if len(voters) > 1 else []
    methods += [(m, scores_of((m,)), 1, run.seconds.get(m, math.nan)) for m in votes.members]
    volumes = np.bincount(fused.true_components) * voxel_mm3
    return StudyRows(
        [
            about | {"method": name, "seconds": time} | _figures(scores, k, spacing)
            for name, scores, k, time in methods
        ],
        [about | _figures(fused, k, spacing) for k in range(1, len(voters) + 1)],
        [
            about | {"volume_mm3": v, "hit": hit}
            for v, hit in zip(volumes, fused.matches(result.k)[0], strict=True)
        ],
    )


def _figures(scores: Scores, k: int, spacing: Triple) -> Row:
    """The `slice_` figures and the shares are means over the slices that hold clot."""
    hit, missed, _ = scores.by_slice(k)
    slices = [scores.overlap(k, int(z)) for z in np.flatnonzero(hit + missed)]
    unions = [one.hit + one.missed + one.false for one in slices]
    whole = scores.whole_scan(k, spacing)
    row: Row = {"k": k, **vars(whole.detection)}
    row |= {
        f"slice_{rate}": mean([getattr(one, rate) for one in slices])
        for rate in ("iou", "dice", "fnr", "fpr")
    }
    for part in ("missed", "false"):
        row[f"{part}_share"] = mean(
            [getattr(o, part) / u for o, u in zip(slices, unions, strict=True)]
        )
    row |= {
        "volume_dice": whole.dice,
        "volume_iou": whole.iou,
        "true_ml": whole.true_ml,
        "mask_ml": whole.mask_ml,
        "false_ml": whole.false_ml,
        "missed_ml": whole.missed_ml if slices else None,
        "candidates": scores.fusion.candidates(k),
    }
    for i, stratum in enumerate(STRATA):
        own = [one for one in slices if stratum_of(one.hit + one.missed, scores.slice_pixels) == i]
        row[f"{stratum}_slices"] = len(own)
        row |= {
            f"{stratum}_{rate}": mean([getattr(one, rate) for one in own])
            for rate in ("iou", "dice")
        }
    return row
