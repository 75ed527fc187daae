"""Model-labelled vessel maps, for real scans that came without one."""

import numpy as np
from scipy import ndimage

from napari_pe.anatomy.maps import Anatomy
from napari_pe.anatomy.strays import clear_strays
from napari_pe.imaging.resampling import Floats
from napari_pe.segmentation.encoding import BLOOD_HU
from napari_pe.training.pack import Case

_FILLED_SHARE = 0.45
"""Blood with at least this share of the trunk's enhancement is open artery."""
_CAVA_SHARE, _USUAL_HU = 1.7, 300


def corrected(anatomy: Anatomy, hu: Floats, case: Case) -> Anatomy:
    """Mend what a network found in a case, by its truth and by `hu`, its scan on the same grid.

    The truth's clot is artery. Whatever else looked like clot is a node or a tumour, so is not;
    nor are collapsed lung and the vena cava.
    """
    lung, artery, vein, clot = anatomy.maps / np.float32(255)
    truth = case.grid.coarsen(case.truth)
    dark = hu < BLOOD_HU + _FILLED_SHARE * ((anatomy.trunk_hu or BLOOD_HU) - BLOOD_HU)
    # Thin vessels are dark only because they share their cells with lung.
    solid = ndimage.minimum_filter(hu, 3) > -300
    false = dark & (ndimage.maximum_filter(clot * solid, 3) > 0.3)
    false |= dark & (ndimage.minimum_filter(hu, 5) > -300)  # Collapsed lung, or the mediastinum.
    # Contrast is diluted on its way through the heart, so what is far brighter is the vena cava.
    false |= ndimage.maximum_filter(hu, 3) > _CAVA_SHARE * max(anatomy.trunk_hu or 0, _USUAL_HU)
    # A mask's outline is loose, so what lies right beside it may well be clot.
    false &= ndimage.maximum_filter(truth, 3) < 0.5
    artery, vein = np.maximum(np.where(false, 0, artery), truth), vein * (1 - truth)
    lung = np.minimum(lung, 1 - np.minimum(artery + vein, 1))
    maps = np.rint(np.stack([lung, artery, vein, truth]) * 255).astype(np.uint8)
    clear_strays(maps)
    return Anatomy.measured(anatomy.grid, maps, hu)
