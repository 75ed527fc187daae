"""Cutting an augmented training patch out of a case."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.transform import Rotation

from napari_pe.segmentation.encoding import Floats
from napari_pe.segmentation.training.disease import consolidate, swell_nodes
from napari_pe.segmentation.training.pack import Case
from napari_pe.segmentation.training.recipe import Recipe

_BLOOD_HU = 70


def cut_patch(
    case: Case, voxel: NDArray[np.int64], recipe: Recipe, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return an augmented input (channel, y, x) near `voxel` and its target (1, y, x)."""
    change = recipe.augmentation
    offsets, plane_of = np.unique([0, *recipe.encoding.offsets_mm], return_inverse=True)
    points = _lattice(case, voxel, offsets, recipe, rng)
    hu, target = _sample(case.hu, points), _sample(case.truth, points[:, plane_of[:1]])
    if rng.random() < change.node_share:
        hu = swell_nodes(hu, target, rng)
    if rng.random() < change.consolidation_share:
        hu = consolidate(hu, rng)
    enhanced = np.maximum(hu - _BLOOD_HU, 0)
    hu += enhanced * (_log_uniform(change.enhancement, rng) - 1) + rng.normal(0, change.shift_hu)
    if rng.random() < 0.5:
        noise = ndimage.gaussian_filter(rng.standard_normal(hu.shape, np.float32), (0, 0.6, 0.6))
        hu += noise * (rng.uniform(0, change.noise_hu) / noise.std())
    return recipe.encoding.window(hu[plane_of[1:]]), target


def _lattice(
    case: Case,
    voxel: NDArray[np.int64],
    offsets_mm: NDArray[np.float64],
    recipe: Recipe,
    rng: np.random.Generator,
) -> Floats:
    """Return the (z, y, x) index of each of a patch's pixels, as (3, plane, row, column).

    The planes are tilted out of the axial one, which shows each clot in many new cross-sections.
    """
    change, size = recipe.augmentation, recipe.patch_pixels
    spin, heading = rng.uniform(0, 360, 2)
    tilt = rng.uniform(0, change.tilt_degrees)
    turn = Rotation.from_euler("xyx", [spin, tilt, heading], degrees=True).as_matrix()
    zoom = _log_uniform(change.zoom, rng) * rng.uniform(0.9, 1.1, 3) * rng.choice([-1, 1], 3)
    to_voxels = turn / zoom / np.array(case.about.spacing)[:, None]
    across = (np.arange(size) - size * rng.uniform(0.2, 0.8, (2, 1))) * recipe.encoding.pixel_mm
    steps = (offsets_mm + rng.uniform(-1, 1), *across)
    z, y, x = (np.outer(to_voxels[:, i], mm).astype(np.float32) for i, mm in enumerate(steps))
    z += voxel[:, None]
    return np.asarray(z[:, :, None, None] + (y[:, :, None] + x[:, None, :])[:, None])


def _log_uniform(ends: tuple[float, float], rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(*np.log(ends))))


def _sample(volume: NDArray[np.generic], points: Floats) -> Floats:
    """Interpolate a volume at a lattice's points, reading only the box around them."""
    last = np.array(volume.shape) - 1
    low = np.clip(np.floor(points.min(axis=(1, 2, 3))), 0, last).astype(int)
    high = np.clip(np.ceil(points.max(axis=(1, 2, 3))), 0, last).astype(int)
    block = volume[tuple(map(slice, low, high + 1))]
    if block.dtype == bool and not block.any():
        return np.zeros(points.shape[1:], np.float32)
    start, half = np.array([low, np.maximum(high - low, 1) / 2], np.float32)[..., None, None, None]
    grid = torch.from_numpy(((points - start) / half - 1)[::-1].copy()).permute(1, 2, 3, 0)
    values = torch.nn.functional.grid_sample(
        torch.from_numpy(block.astype(np.float32))[None, None],
        grid[None],
        padding_mode="border",
        align_corners=True,
    )
    return np.asarray(values[0, 0].numpy())
