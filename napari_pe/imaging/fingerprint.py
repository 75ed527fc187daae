"""Knowing a scan again after it was compressed, resampled or cropped.

A fingerprint is a tuple of integers. The first 64 are the mean HU of 4 x 4 x 4 blocks, which is
all that 0.2.0 stored. The rest are landmarks: the middles of the scan's most marked bright and dark
blobs, each with one blurred HU. Two scans are one if a shift lays most of their landmarks on each
other. That is about 200 values for 50 million voxels, so no picture can be made from it.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pe.imaging.geometry import Triple
from napari_pe.imaging.nearest import PointIndex

Fingerprint = tuple[int, ...]

_CELLS = 4
_BLOCKS = _CELLS**3
_LANDMARKS = 160
_SAMPLE_MM, _GRID_MM, _BLURS_MM, _EDGE_MM = 1.5, 3.5, (5.0, 8.0), 12.0
_HU_RANGE = -1000, 1000
_WEAKEST_HU = 10
# A landmark's z, y and x in half mm, its HU and its contrast are the five digits of one integer.
_FIELDS, _SCALE, _ZERO = (8192, 4096, 4096, 2048, 2048), (2, 2, 2, 1, 1), (0, 0, 0, 1024, 1024)

_BLOCK_TOLERANCE_HU = 2
_NEAR_MM, _NEAR_HU, _NEAR_CONTRAST = 2.0, 30, 0.15
_FEWEST_MATCHES, _PAIRED_MM, _PAIRED_SHARE, _OFFSET_HU = 8, 3.0, 0.8, 5


def fingerprint_of(hu: NDArray[np.int16], spacing: Triple) -> Fingerprint:
    """Return the fingerprint of a volume in the patient frame."""
    cells = [hu[:, ::4, ::4]]
    for axis in range(3):
        cells = [part for cell in cells for part in np.array_split(cell, _CELLS, axis)]
    fields = np.rint(_landmarks(hu, np.array(spacing)) * _SCALE + _ZERO).astype(np.int64)
    packed = np.ravel_multi_index(tuple(fields.T), _FIELDS, mode="clip")
    return (*(round(cell.mean()) if cell.size else 0 for cell in cells), *packed.tolist())


def resemble(one: Fingerprint, other: Fingerprint) -> bool:
    """Say whether two fingerprints are of one scan. 0.2.0's know only a copy on the same grid."""
    if min(len(one), len(other)) < _BLOCKS:
        return False
    blocks = zip(one[:_BLOCKS], other[:_BLOCKS], strict=True)
    if all(abs(a - b) <= _BLOCK_TOLERANCE_HU for a, b in blocks):
        return True
    # A crop's landmarks are not all among the whole scan's, so the larger scan's are looked for.
    smaller, larger = sorted((_unpacked(one[_BLOCKS:]), _unpacked(other[_BLOCKS:])), key=_reach)
    return _coincide(larger, smaller)


def _landmarks(hu: NDArray[np.int16], spacing: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return (z, y, x in mm, HU, contrast) at the extremes of a difference of Gaussians."""
    stride = np.maximum(1, _SAMPLE_MM // spacing).astype(int)
    run = np.maximum(1, _GRID_MM // (stride * spacing)).astype(int)
    coarse, step = hu[:: stride[0], :: stride[1], :: stride[2]], stride * spacing * run
    count = np.array(coarse.shape) // run
    if (count * step <= 2 * _EDGE_MM).any():
        return np.zeros((0, 5))
    boxes = np.zeros(count, np.float32)
    for start in np.ndindex(*run):
        part = coarse[tuple(map(slice, start, count * run, run))]
        boxes += part.clip(*_HU_RANGE) / np.float32(run.prod())
    # The boxes have blurred it already, and by more where they are larger.
    fine, wide = (
        ndimage.gaussian_filter(boxes, np.sqrt((mm**2 - step**2 / 12).clip(0)) / step, truncate=3)
        for mm in _BLURS_MM
    )
    contrast = fine - wide
    strength = np.abs(contrast)
    peaks = np.argwhere(
        (strength == ndimage.maximum_filter(strength, 3)) & (strength > _WEAKEST_HU)
    )
    margin = np.ceil(_EDGE_MM / step)
    peaks = peaks[((peaks >= margin) & (peaks < count - margin)).all(axis=1)]
    offsets, sharpness = _fitted(strength, peaks, step)
    # A peak along a ridge, such as a rib, would slide with any change, so the sharpest are kept.
    kept = np.argsort(-sharpness, kind="stable")[: min(_LANDMARKS, np.count_nonzero(sharpness))]
    places = (peaks + offsets)[kept]
    values = (ndimage.map_coordinates(v, places.T, order=1) for v in (fine, contrast))
    return np.column_stack([places * step, *values])


def _fitted(
    strength: NDArray[np.float32], peaks: NDArray[np.intp], step: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Fit a quadric to each peak. Return its top's offset in voxels, and its least curvature."""

    def at(shift: NDArray[np.int64]) -> NDArray[np.float64]:
        return np.asarray(strength[tuple((peaks + shift).T)], float)

    units = np.eye(3, dtype=np.int64)
    slope = np.stack([(at(a) - at(-a)) / 2 for a in units], axis=-1)
    curvature = np.empty((len(peaks), 3, 3))
    for i, j in np.ndindex(3, 3):
        a, b = units[i], units[j]
        across = (at(a - b) + at(b - a) - at(a + b) - at(-a - b)) / 4
        curvature[:, i, j] = 2 * at(a - a) - at(a) - at(-a) if i == j else across
    offsets = (np.linalg.pinv(curvature) @ slope[..., None])[..., 0]
    least = np.linalg.eigvalsh(curvature / np.outer(step, step))[:, 0]
    return offsets, np.where((np.abs(offsets) < 1).all(axis=1), least.clip(0), 0)


@lru_cache(4096)
def _unpacked(packed: Fingerprint) -> NDArray[np.float64]:
    valid = np.array([one for one in packed if 0 <= one < math.prod(_FIELDS)], np.int64)
    return np.asarray((np.column_stack(np.unravel_index(valid, _FIELDS)) - _ZERO) / _SCALE)


def _reach(landmarks: NDArray[np.float64]) -> float:
    return float(np.ptp(landmarks[:, :3], axis=0).prod()) if len(landmarks) else 0.0


def _coincide(one: NDArray[np.float64], other: NDArray[np.float64]) -> bool:
    """Say whether one shift pairs off the sharper half of the landmarks where both have any."""
    alike = np.abs(one[:, None, 3] - other[:, 3]) <= _NEAR_HU
    alike &= np.abs(one[:, None, 4] - other[:, 4]) <= _NEAR_CONTRAST * np.abs(other[:, 4])
    i, j = np.nonzero(alike)
    apart = one[i] - other[j]
    shifts = PointIndex(apart[:, :3])
    votes = np.bincount(shifts.pairs(_NEAR_MM).ravel(), minlength=1)
    if votes.max() + 1 < _FEWEST_MATCHES:
        return False
    agreeing = shifts.around(apart[votes.argmax(), :3], _NEAR_MM)
    shift = np.median(apart[agreeing], axis=0)
    places, moved = one[:, :3], other[:, :3] + shift[:3]
    low, high = moved.min(axis=0) - _NEAR_MM, moved.max(axis=0) + _NEAR_MM
    # Beyond a slice that was lost, the shift is another.
    low[0], high[0] = np.percentile(places[i[agreeing], 0], [0, 100])
    shared = places[((places >= low) & (places <= high)).all(axis=1)]
    distances, _ = PointIndex(moved).query(shared[: max(_FEWEST_MATCHES, len(shared) // 2)])
    paired = np.count_nonzero(distances <= _PAIRED_MM)
    return bool(paired > _PAIRED_SHARE * len(distances) and abs(shift[3]) <= _OFFSET_HU)
