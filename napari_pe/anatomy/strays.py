"""Clearing what the network found in the wrong place: bowel gas, the aorta, the neck's vessels."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pe.anatomy.maps import ARTERY, CLOT, LUNG, VEIN, Labels
from napari_pe.consensus.mask import Mask

_FAINT = 8
"""Probabilities below this, of 255, are set to zero. The maps then compress to a tenth."""
_SMALLEST_LUNG_SHARE = 0.08
_IN_LUNG_SHARE = 0.3


def clear_strays(maps: Labels) -> None:
    """Keep the lungs, and the vessels that join their tree or lie in lung, where thin ones break.

    `maps` are an `Anatomy`'s, and are changed in place.
    """
    maps *= maps >= _FAINT
    lung, clot = maps[LUNG - 1], maps[CLOT - 1]
    pieces, count = ndimage.label(lung[::2, ::2, ::2] > 127)
    sizes = np.bincount(pieces.ravel(), minlength=count + 1)
    sizes[0] = 0
    lungs = ((sizes >= _SMALLEST_LUNG_SHARE * sizes.max()) & (sizes > 0))[pieces]
    lung *= _doubled(ndimage.maximum_filter(lungs, 3), lung.shape)
    in_lung = _doubled(ndimage.uniform_filter(lungs.astype(np.float32), 5) > 0.3, lung.shape)
    for vessel in (maps[ARTERY - 1], maps[VEIN - 1]):
        marked = Mask.from_dense(vessel > 127)
        if not len(marked):
            continue
        piece = marked.components()
        sizes = np.bincount(piece)
        kept = np.bincount(piece, in_lung.reshape(-1)[marked.indices]) > _IN_LUNG_SHARE * sizes
        kept[sizes.argmax()] = True
        near = np.zeros(lungs.shape, bool)
        near[tuple(marked.where(kept[piece]).points().T // 2)] = True
        vessel *= in_lung | _doubled(ndimage.maximum_filter(near, 3), lung.shape)
        vessel.reshape(-1)[marked.where(~kept[piece]).indices] = 0
    np.minimum(clot, maps[ARTERY - 1], out=clot)


def _doubled(halved: NDArray[np.bool_], shape: tuple[int, ...]) -> NDArray[np.bool_]:
    for axis, size in enumerate(shape):
        halved = halved.take(np.arange(size) // 2, axis)
    return halved
