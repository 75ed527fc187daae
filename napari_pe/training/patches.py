"""Cutting a training patch out of a case, bent and turned, and with made-up disease."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from napari_pe.anatomy.maps import MAPS
from napari_pe.imaging.resampling import Floats
from napari_pe.segmentation.encoding import USUAL_TRUNK_HU
from napari_pe.training.disease import consolidate, patch_noise, swell_nodes
from napari_pe.training.pack import Case
from napari_pe.training.recipe import Recipe


def planes_of(recipe: Recipe) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return a patch's offsets in mm, and the index among them of 0 and then of each channel's."""
    offsets, plane_of = np.unique([0, *recipe.encoding.offsets_mm], return_inverse=True)
    return offsets, plane_of


def cut_patch(
    case: Case, voxel: NDArray[np.int64], recipe: Recipe, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return a patch near `voxel` as (plane, y, x), and its target (1, y, x).

    The planes are the HU at each offset, the encoding's maps, and one that holds the trunk's HU.
    """
    change, (offsets, plane_of) = recipe.augmentation, planes_of(recipe)
    points = _lattice(case, voxel, offsets, recipe, rng)
    hu, target = _sample(case.hu, points), _sample(case.truth, points[:, plane_of[:1]])
    trunk_hu = case.trunk_hu or USUAL_TRUNK_HU
    if rng.random() < change.node_share:
        hu = swell_nodes(hu, target, trunk_hu, rng)
    if rng.random() < change.consolidation_share:
        hu = consolidate(hu, rng)
    maps = np.zeros((len(recipe.encoding.maps) + 1, *hu.shape[1:]), np.float32)
    maps[-1] = trunk_hu
    if recipe.encoding.maps and rng.random() >= change.blind_share and (anatomy := case.anatomy):
        cells = np.stack(
            [anatomy.grid.cells_of(points[a, plane_of[:1]], a) for a in range(3)], dtype="f4"
        )
        chosen = [MAPS.index(name) for name in recipe.encoding.maps]
        maps[:-1] = _sample(anatomy.maps[: max(chosen) + 1], cells)[chosen] / 255
    return np.concatenate([hu, maps]), target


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
    change, size, shape = recipe.augmentation, recipe.patch_pixels, case.hu.shape
    spin, heading = rng.uniform(-1, 1, 2) * (change.spin_degrees, 180)
    angles = spin - heading, rng.uniform(0, change.tilt_degrees), heading
    turn = Rotation.from_euler("xyx", angles, degrees=True).as_matrix()
    zoom = np.exp(rng.uniform(*np.log(change.zoom))) * np.array([1, 1, rng.choice([-1, 1])])
    if recipe.encoding.slice_pixels:
        anchor, middle, lift = (
            np.array([voxel[0], *np.divide(shape[1:], 2)]),
            np.full((2, 1), 0.5),
            0.0,
        )
    else:
        anchor, middle, lift = voxel, rng.uniform(0.2, 0.8, (2, 1)), rng.uniform(-1, 1)
        zoom *= rng.uniform(0.9, 1.1, 3)
    to_voxels = turn / zoom / np.array(case.about.spacing)[:, None]
    pixel_mm = recipe.encoding.pixel_size(shape, case.about.spacing)
    across = np.mgrid[:size, :size].astype(np.float32) - size * middle[..., None]
    if change.elastic_pixels:
        across += change.elastic_pixels * patch_noise((2, size, size), 2, 4, rng)
    in_plane = np.tensordot(to_voxels[:, 1:] * pixel_mm, across, 1).astype(np.float32)
    through = (np.outer(to_voxels[:, 0], offsets_mm + lift) + anchor[:, None]).astype(np.float32)
    return np.asarray(through[:, :, None, None] + in_plane[:, None])


def block_around(
    points: NDArray[np.floating], shape: tuple[int, ...]
) -> tuple[tuple[slice, ...], NDArray[np.int64], NDArray[np.float64]]:
    """Return the box of a volume around indices (3, point), with its first voxel and half size."""
    last = np.array(shape) - 1
    low = np.clip(np.floor(points.min(axis=1)), 0, last).astype(int)
    high = np.clip(np.ceil(points.max(axis=1)), 0, last).astype(int)
    return tuple(map(slice, low, high + 1)), low, np.maximum(high - low, 1) / 2


def _sample(volume: NDArray[np.generic], points: Floats) -> Floats:
    """Interpolate a volume at a lattice's points, reading only the box around them."""
    box, *frame = block_around(points.reshape(3, -1), volume.shape[-3:])
    block = volume[(slice(None),) * (volume.ndim - 3) + box]
    if block.dtype == bool and not block.any():
        return np.zeros(points.shape[1:], np.float32)
    start, half = np.array(frame, np.float32)[..., None, None, None]
    grid = torch.from_numpy(((points - start) / half - 1)[::-1].copy()).permute(1, 2, 3, 0)
    values = torch.nn.functional.grid_sample(
        torch.from_numpy(block.astype(np.float32)).reshape(1, -1, *block.shape[-3:]),
        grid[None],
        padding_mode="border",
        align_corners=True,
    )
    return np.asarray(values[0].flatten(0, 1).numpy())
