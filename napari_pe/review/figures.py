"""What the anatomy says of a whole study."""

from collections.abc import Sequence

import numpy as np

from napari_pe.anatomy.contrast import contrast_phase
from napari_pe.anatomy.measures import measure_trunk, share_beyond
from napari_pe.review.lesions import Candidate
from napari_pe.review.record import AnatomyFigures
from napari_pe.review.study import Study


def anatomy_figures(study: Study, clots: Sequence[Candidate]) -> AnatomyFigures | None:
    """Measure the trunk, and the tree beyond these lesions. None without an anatomy."""
    if (anatomy := study.anatomy) is None:
        return None
    voxels = np.concatenate([np.zeros((0, 3)), *(row.points for row in clots)])
    trunk, phase = measure_trunk(anatomy), contrast_phase(anatomy)
    return AnatomyFigures(
        trunk_mm=trunk.diameter_mm if trunk else None,
        trunk_hu=anatomy.trunk_hu if phase else None,
        atrium_hu=anatomy.vein_hu if phase else None,
        phase=phase,
        share_beyond=share_beyond(anatomy, np.asarray(voxels * study.scan.geometry.spacing, float)),
    )
