"""Growing a clot in 3D from one click, within the artery."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pe.anatomy.maps import Anatomy
from napari_pe.base.errors import ActionError
from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Box, Shape, Triple

_FIRST_REACH_MM, _FURTHEST_MM = 20.0, 160.0
"""The box starts small, and each side that the clot touches moves twice as far from the click."""
_TRUSTED_IN_ARTERY_MM, _TRUSTED_ELSEWHERE_MM = 7.0, 16.0
"""The click says that an artery is here, which the anatomy may have missed for being blocked."""
_NOISE_MM, _BULK_MM = 0.6, 1.0
_LOWEST_HU, _USUAL_CLOT_HU, _USUAL_LUMEN_HU, _ABOVE_CLICK_HU = -30.0, 50.0, 300.0, 50.0
_SHARE_TO_LUMEN, _BRIGHTEST_CLICK_SHARE = 0.25, 0.65
_NEAR_BULK, _FAR_BULK, _BULK_PER_MM = 0.6, 0.8, 0.01
"""Far from the click a voxel must lie deeper in the defect, so that no thin bridge leads away."""


def grow_clot(hu: NDArray[np.int16], spacing: Triple, seed: Shape, anatomy: Anatomy | None) -> Mask:
    """Return the filling defect around a voxel: what is darker than the lumen, inside the artery.

    Where no artery was found there is no wall to stop at, so it goes about a centimetre.
    """
    reach = np.full((2, 3), _FIRST_REACH_MM)
    while True:
        box = _box_around(seed, reach, spacing, hu.shape)
        corner = np.array([side.start for side in box])
        clot = _grow_in(hu, spacing, box, tuple(seed - corner), anatomy)
        touched = np.array([[clot.take(end, axis).any() for axis in range(3)] for end in (0, -1)])
        if not (touched := touched & (reach < _FURTHEST_MM)).any():
            break
        reach[touched] *= 2
    depth, height, width = hu.shape
    indices = np.ravel_multi_index(tuple((np.argwhere(clot) + corner).T), hu.shape)
    return Mask((depth, height, width), np.asarray(indices))


def _grow_in(
    hu: NDArray[np.int16], spacing: Triple, box: Box, seed: tuple[int, ...], anatomy: Anatomy | None
) -> NDArray[np.bool_]:
    smooth = ndimage.gaussian_filter(hu[box].astype(np.float32), _NOISE_MM / np.array(spacing))
    contrast = max((anatomy and anatomy.trunk_hu) or _USUAL_LUMEN_HU, 150) - _USUAL_CLOT_HU
    if not _LOWEST_HU < smooth[seed] < _USUAL_CLOT_HU + _BRIGHTEST_CLICK_SHARE * contrast:
        raise ActionError(
            f"That place has {smooth[seed]:.0f} HU, so it is no filling defect. Click in the clot."
        )
    highest = max(_USUAL_CLOT_HU + _SHARE_TO_LUMEN * contrast, smooth[seed] + _ABOVE_CLICK_HU)
    axes = zip(smooth.shape, seed, spacing, strict=True)
    offsets = np.ix_(*((np.arange(size, dtype=np.float32) - at) * mm for size, at, mm in axes))
    apart = np.sqrt(sum(map(np.square, offsets)))
    inside, trusted = np.zeros_like(smooth), _TRUSTED_ELSEWHERE_MM
    if anatomy:
        lattice = tuple(np.arange(side.start, side.stop) for side in box)
        artery = anatomy.on_voxels("artery", lattice)
        inside = np.minimum(artery / 0.4, 1)
        trusted = _TRUSTED_IN_ARTERY_MM if artery[seed] > 0.5 else trusted
    inside = np.maximum(inside, np.clip(2 - 2 * apart / trusted, 0, 1))
    dark = inside * ((smooth > _LOWEST_HU) & (smooth < highest))
    bulk = ndimage.gaussian_filter(dark, _BULK_MM / np.array(spacing), truncate=2.5)
    least = min(_NEAR_BULK, 0.9 * bulk[seed])
    labels = ndimage.label(bulk > np.minimum(least + _BULK_PER_MM * apart, _FAR_BULK))[0]
    core = labels == labels[seed]
    return np.asarray(ndimage.binary_dilation(core, iterations=2, mask=bulk > least / 2))


def _box_around(
    voxel: Shape, mm: NDArray[np.float64], spacing: Triple, shape: tuple[int, ...]
) -> Box:
    """`mm` is how far it reaches down each axis, and then up each."""
    down, up = np.ceil(mm / np.array(spacing)).astype(int)
    z, y, x = map(slice, np.maximum(voxel - down, 0), np.minimum(voxel + up + 1, shape))
    return z, y, x
