"""The reviewed lesions as a label map."""

from pathlib import Path

import numpy as np

from napari_pe.io.frame import to_source
from napari_pe.io.masks import REVIEWED_LEGEND
from napari_pe.io.volume_files import write_volume
from napari_pe.review.lesions import LABELS
from napari_pe.review.review import Review


def write_reviewed_mask(path: Path, review: Review) -> None:
    """Write NIfTI, NRRD or MetaImage, by the suffix. Rejected lesions are left out."""
    (voxels, labels), scan = review.lesions.labels, review.study.scan
    dense = voxels.paint(np.where(labels == LABELS["rejected"], np.uint8(0), labels))
    write_volume(path, to_source(dense, scan), scan.source, REVIEWED_LEGEND)
