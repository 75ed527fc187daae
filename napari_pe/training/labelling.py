"""Model-labelled vessel maps, for real scans that came without one."""

import numpy as np
from scipy import ndimage

from napari_pe.anatomy.maps import Anatomy
from napari_pe.imaging.resampling import Floats
from napari_pe.segmentation.encoding import BLOOD_HU
from napari_pe.training.pack import Case

_FILLED_SHARE = 0.45
"""Blood with at least this share of the trunk's enhancement is open artery."""


def corrected(anatomy: Anatomy, hu: Floats, case: Case) -> Anatomy:
    """Mend what a network found in a case, by its truth and by `hu`, its scan on the same grid.

    The truth's clot is artery, and nothing else is clot. A vessel must join its tree, or else lie
    in the lung, where thin ones break up.
    """
    lung, artery, vein, clot = anatomy.maps / np.float32(255)
    truth = case.grid.coarsen(case.truth)
    dark = hu < BLOOD_HU + _FILLED_SHARE * ((anatomy.trunk_hu or BLOOD_HU) - BLOOD_HU)
    # Thin vessels are dark only because they share their cells with lung.
    solid = ndimage.minimum_filter(hu, 3) > -150
    artery = np.where(dark & solid & (ndimage.maximum_filter(clot, 3) > 0.3), 0, artery)
    artery, vein = np.maximum(artery, truth), vein * (1 - truth)
    in_lung = ndimage.uniform_filter(lung, 7) > 0.45
    for vessel in (artery, vein):
        pieces, count = ndimage.label(vessel > 0.4, np.ones((3, 3, 3)))
        sizes = np.bincount(pieces.ravel(), minlength=count + 2)
        kept = np.bincount(pieces[in_lung | (truth > 0.5)], minlength=count + 2) > 0.25 * sizes
        kept[0], kept[1 + sizes[1:].argmax()] = False, True
        vessel *= ndimage.maximum_filter(kept[pieces], 3) | in_lung
    lung = np.minimum(lung, 1 - np.minimum(artery + vein, 1))
    maps = np.rint(np.stack([lung, artery, vein, truth]) * 255).astype(np.uint8)
    return Anatomy.measured(anatomy.grid, maps, hu)
