"""How convincing a candidate is, and a study's score for triage. Neither is a probability."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from napari_pe.anatomy.maps import Anatomy
from napari_pe.consensus.fusion import Fusion
from napari_pe.consensus.mask import Mask

_HALF_CONVINCED_MM3 = 30.0
_OUTSIDE_WEIGHT = 0.1
"""A blocked artery is what the anatomy misses most, so a mark outside the arteries still counts."""


def conviction(lesion: Mask, fusion: Fusion, anatomy: Anatomy | None) -> float:
    """Return 0 to 1: higher with more voxels on which more voters agree, within an artery."""
    return convictions([lesion], fusion, anatomy)[0]


def convictions(lesions: Sequence[Mask], fusion: Fusion, anatomy: Anatomy | None) -> list[float]:
    """Return each lesion's `conviction`. A long list costs little more than one lesion."""
    if not lesions:
        return []
    voxels = Mask(lesions[0].shape, np.concatenate([lesion.indices for lesion in lesions]))
    evidence = _evidence(voxels, voxels.take(fusion.votes.voxels, fusion.counts), fusion, anatomy)
    owners = np.repeat(np.arange(len(lesions)), [len(lesion) for lesion in lesions])
    return [_squashed(total) for total in np.bincount(owners, evidence, len(lesions)).tolist()]


def triage_score(fusion: Fusion, anatomy: Anatomy | None) -> float:
    """Return the highest conviction of anything that any voter marked. It does not depend on K."""
    if not fusion.members:
        return 0.0
    marked = fusion.fuse(1)
    evidence = _evidence(marked, fusion.counts[fusion.levels >= 1], fusion, anatomy)
    return _squashed(float(np.bincount(fusion.components(1), evidence).max(initial=0)))


def _evidence(
    voxels: Mask, votes: NDArray[np.uint8], fusion: Fusion, anatomy: Anatomy | None
) -> NDArray[np.float64]:
    """Return each voxel's volume, weighted steeply by agreement, and by lying in an artery."""
    weights = (votes / max(1, len(fusion.members))) ** 4 * fusion.voxel_mm3
    if anatomy and anatomy.tree:
        artery = anatomy.at("artery", voxels.points() * anatomy.grid.spacing)
        weights *= _OUTSIDE_WEIGHT + (1 - _OUTSIDE_WEIGHT) * artery
    return weights


def _squashed(evidence: float) -> float:
    return evidence / (evidence + _HALF_CONVINCED_MM3)
