"""One result against its truth, as rows of the cohort's long tables."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pe.consensus.fusion import majority
from napari_pe.consensus.lesion import Lesion
from napari_pe.consensus.metrics import HIT_SHARE, STRATA, Scores, stratum_of
from napari_pe.evaluation.failures import trait_cells
from napari_pe.evaluation.saved import SavedResult
from napari_pe.imaging.geometry import Triple
from napari_pe.storage.tags import ScanTags

CIOF, MAJORITY, OTHER_MODEL = "CIOF", "Majority", "Other model"
GROUPS = ("unseen", "trained on", "synthetic")
Row = dict[str, Any]


@dataclass(frozen=True)
class MethodScore:
    """One way of making a mask, on one study."""

    figures: Row
    covered: NDArray[np.float64]
    """The share of each true lesion that it covers."""


def score_at(scores: Scores, k: int, spacing: Triple) -> MethodScore:
    """Score a vote at one K."""
    return MethodScore(_figures(scores, k, spacing), scores.covered(k))


@dataclass(frozen=True)
class StudyScores:
    """What one study adds to the cohort's tables."""

    methods: dict[str, MethodScore]
    """The fused masks, and then each member's own. The first is the main one."""
    seconds: dict[str, float]
    by_k: list[Row]
    lesions: list[Row]
    """The measures of each true lesion, and its tags if the main method misses it."""


def score_result(saved: SavedResult, tags: ScanTags) -> StudyScores:
    """Score a result against its truth."""
    voters, spacing, fused = saved.voters, saved.spacing, saved.scores
    by_k = [score_at(fused, k, spacing) for k in range(1, len(voters) + 1)]
    methods = {CIOF: by_k[saved.k - 1], MAJORITY: by_k[majority(len(voters)) - 1]}
    if len(voters) == 1:  # Its fused mask is its own only if no specks are dropped.
        methods = {CIOF if saved.result.speck_mm3 else voters[0]: by_k[0]}
    provenance = saved.folder.provenance()
    times, screen = provenance.seconds, provenance.model_info.screen if saved.screened else ()
    seconds = dict.fromkeys(methods, sum(times.get(one, math.nan) for one in (*screen, *voters)))
    for member in (member for member in saved.votes.members if member not in methods):
        methods[member] = score_at(saved.scores_alone(member), 1, spacing)
        seconds[member] = times.get(member, math.nan)
    lesions = [
        {"volume_mm3": traits.volume_mm3}
        # A tag within a lesion that is hit belongs to a missed part, and not to that lesion.
        | trait_cells(traits, tags.of("missed", voxels) if covered < HIT_SHARE else ())
        | {"image": saved.image_number(Lesion(voxels, fused.fusion).centre[0])}
        for traits, voxels, covered in zip(
            saved.true_lesions(),
            saved.truth.split(fused.true_components),
            by_k[saved.k - 1].covered,
            strict=True,
        )
    ]
    return StudyScores(methods, seconds, [one.figures for one in by_k], lesions)


def _figures(scores: Scores, k: int, spacing: Triple) -> Row:
    """The `slice_` figures and the shares are means over the slices that hold clot."""
    counts = scores.by_slice(k)
    hit, missed, false = counts[:, counts[0] + counts[1] > 0]
    clot, union, whole = hit + missed, hit + missed + false, scores.whole_scan(k, spacing)
    rates = {"iou": hit / union, "dice": 2 * hit / (hit + union)}
    clear = scores.slice_pixels - clot
    row: Row = {"k": k, **vars(whole.detection)}
    row |= {f"slice_{rate}": _mean(values) for rate, values in rates.items()}
    row |= {
        "slice_fnr": _mean(missed / clot),
        "slice_fpr": _mean(false[clear > 0] / clear[clear > 0]),
        "missed_share": _mean(missed / union),
        "false_share": _mean(false / union),
        "volume_dice": whole.dice,
        "volume_iou": whole.iou,
        "true_ml": whole.true_ml,
        "mask_ml": whole.mask_ml,
        "false_ml": whole.false_ml,
        "missed_ml": whole.missed_ml if len(clot) else None,
        "candidates": scores.fusion.candidates(k),
    }
    strata = stratum_of(clot, scores.slice_pixels)
    for i, stratum in enumerate(STRATA):
        row[f"{stratum}_slices"] = np.count_nonzero(strata == i)
        row |= {f"{stratum}_{rate}": _mean(values[strata == i]) for rate, values in rates.items()}
    return row


def _mean(values: NDArray[np.float64]) -> float | None:
    return float(values.mean()) if len(values) else None
