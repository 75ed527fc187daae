"""Clearing what the network found in the wrong place: bowel gas, the aorta, the neck's vessels."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pe.anatomy.maps import ARTERY, CELL_MM, CLOT, LUNG, VEIN, Labels, tree_of
from napari_pe.consensus.mask import Mask
from napari_pe.imaging.nearest import PointIndex

_FAINT = 8
"""Probabilities below this, of 255, are set to zero. The maps then compress to a tenth."""
_SMALLEST_LUNG_SHARE = 0.08
_IN_LUNG_SHARE = 0.3
_BRANCH_SHARE, _CENTRAL_SHARE = 0.01, 0.3
_BULGE_MM = 3.0
_TRUNK_DROP_MM = 30.0
"""The pulmonary valve lies no further than this below the fork."""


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
    _trim_central(maps)
    np.minimum(clot, maps[ARTERY - 1], out=clot)


def _trim_central(maps: Labels) -> None:
    """Cut off what has grown from the central arteries into the right ventricle or the aorta."""
    artery = maps[ARTERY - 1]
    tree = tree_of(artery > 127, maps[LUNG - 1] > 127, np.zeros(3))
    if tree is None or tree.share[0] <= _BRANCH_SHARE:
        return
    cells = np.argwhere(artery > 127)
    points = cells * CELL_MM
    node = tree.nearest(points)
    central = tree.share[tree.nearest_upstream(tree.share > _BRANCH_SHARE)[node]] > _CENTRAL_SHARE
    cells, points, node = cells[central], points[central], node[central]
    large = np.flatnonzero(tree.share > _BRANCH_SHARE)
    apart, nearest = PointIndex(tree.points[large]).query(points)
    bulging = apart > 1.25 * tree.radius[large[nearest]] + _BULGE_MM
    # A branch that supplies little lung may be a blocked one, so thin ones and clot are spared.
    bulging &= (maps[CLOT - 1][tuple(cells.T)] < 64) & (tree.radius[node] > _BULGE_MM)
    below_valve = points[:, 0] < tree.points[tree.trunk[-1], 0] - _TRUNK_DROP_MM
    below_valve &= np.isin(large[nearest], tree.trunk)
    cut = np.zeros(artery.shape, bool)
    cut[tuple(cells[bulging | below_valve].T)] = True
    if cut.any():
        artery *= ~(cut | (ndimage.maximum_filter(cut, 5) & (artery <= 127)))


def _doubled(halved: NDArray[np.bool_], shape: tuple[int, ...]) -> NDArray[np.bool_]:
    for axis, size in enumerate(shape):
        halved = halved.take(np.arange(size) // 2, axis)
    return halved
