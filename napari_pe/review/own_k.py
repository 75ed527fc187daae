"""Redrawing one lesion at a K of its own."""

import numpy as np

from napari_pe.base.errors import ActionError
from napari_pe.consensus.fusion import Fusion
from napari_pe.consensus.mask import Mask
from napari_pe.review.lesions import Candidate
from napari_pe.review.marks import HELD, Marks


def at_next_k(lesion: Candidate, fusion: Fusion, marks: Marks, way: int) -> tuple[int, Mask]:
    """Return the next K that changes a lesion, and its voxels there. `way` is -1 or 1."""
    own = lesion.voxels
    if lesion.own_k is None:
        raise ActionError("This lesion is not the vote's, so it has no K.")
    taken = marks.having("accepted", "unsure", "rejected", "erased", *HELD)
    taken = taken.where(~taken.inside(own))
    painted = own.where(own.take(marks.voxels, marks.of("drawn")) > 0)
    for k in range(lesion.own_k + way, len(fusion.members) + 1 if way > 0 else 0, way):
        free = (fused := fusion.fuse(k)).where(~fused.inside(taken))
        component = free.components()
        voxels = free.where(np.isin(component, component[free.inside(own)])).union(painted)
        if way > 0:
            voxels = voxels.where(voxels.inside(own))
        if len(voxels) not in (0, len(own)):
            return k, voxels
    made = "higher K leaves any of" if way > 0 else "lower K adds to"
    raise ActionError(f"No {made} this lesion.")
