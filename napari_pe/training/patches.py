"""Cutting a training patch out of a case, bent and turned, and with made-up disease."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from torch import Tensor

from napari_pe.anatomy.maps import CELL_MM, MAPS
from napari_pe.segmentation.encoding import USUAL_TRUNK_HU
from napari_pe.training.disease import consolidate, stretched, swell_nodes
from napari_pe.training.pack import Case
from napari_pe.training.recipe import Recipe
from napari_pe.training.volumes import Volumes, sent

Numbers = NDArray[np.float64]


def planes_of(recipe: Recipe) -> tuple[Numbers, NDArray[np.int64]]:
    """Return a patch's offsets in mm, and the index among them of 0 and then of each channel's."""
    offsets, plane_of = np.unique([0, *recipe.encoding.offsets_mm], return_inverse=True)
    return offsets, plane_of


def cut_patch(
    case: Case, voxel: NDArray[np.int64], recipe: Recipe, rng: np.random.Generator, volumes: Volumes
) -> tuple[Tensor, Tensor]:
    """Return a patch near `voxel` as (plane, y, x), and its target (1, y, x), on `volumes.device`.

    The planes are the HU at each offset, the encoding's maps, and one that holds the trunk's HU.
    The CPU draws the random numbers, and never waits for the device.
    """
    change, (offsets, plane_of) = recipe.augmentation, planes_of(recipe)
    lattice = _lattice(case, voxel, offsets, recipe, rng, volumes.device)
    middle = replace(lattice, starts=lattice.starts[:, plane_of[:1]])
    hu = lattice.sample(volumes, (case.folder, "hu"), case.hu)
    target = torch.zeros_like(hu[:1])
    if len(case.clot):
        target = middle.sample(volumes, (case.folder, "truth"), case.truth)
    trunk_hu = case.trunk_hu or USUAL_TRUNK_HU
    if rng.random() < change.node_share:
        hu = swell_nodes(hu, target, trunk_hu, rng)
    if rng.random() < change.consolidation_share:
        hu = consolidate(hu, rng)
    maps = [torch.zeros_like(target) for _ in recipe.encoding.maps]
    if maps and rng.random() >= change.blind_share and (anatomy := case.anatomy):
        scale = np.divide(case.about.spacing, CELL_MM)[:, None]
        starts = middle.starts * scale - anatomy.grid.origin[:, None] / CELL_MM
        cells = replace(middle, starts=starts, steps=middle.steps * scale)
        found = cells.sample(volumes, (case.folder, "maps"), anatomy.maps) / 255
        maps = [found[MAPS.index(name)][None] for name in recipe.encoding.maps]
    return torch.cat([hu, *maps, torch.full_like(target, trunk_hu)]), target


@dataclass(frozen=True)
class _Lattice:
    """A pixel of a patch lies at the (z, y, x) index `starts[:, plane] + steps @ across[pixel]`.

    `across` is (row, column, 2), and within `limits`, which are its least and greatest as (2, 2).
    """

    starts: Numbers
    steps: Numbers
    across: Tensor
    limits: Numbers

    def sample(self, volumes: Volumes, name: object, volume: NDArray[Any]) -> Tensor:
        """Interpolate a volume, or each of several, reading only the box around the patch."""
        corners = self.steps @ np.reshape(np.meshgrid(*self.limits), (2, 4))
        points = self.starts[:, :, None] + corners[:, None]
        box, first, half = block_around(points.reshape(3, -1), volume.shape[-3:])
        block = volumes.block(name, volume, (..., *box)).float()
        # grid_sample takes (x, y, z), from -1 to 1 over the block.
        mapping = np.vstack([self.steps.T / half, (self.starts.T - first) / half - 1])[:, ::-1]
        steps_then_starts = sent(mapping.astype(np.float32), volumes.device)
        grid = self.across @ steps_then_starts[:2] + steps_then_starts[2:, None, None]
        values = torch.nn.functional.grid_sample(
            block.reshape(1, -1, *block.shape[-3:]), grid[None], "bilinear", "border", True
        )
        return values[0].flatten(0, 1)


def _lattice(
    case: Case,
    voxel: NDArray[np.int64],
    offsets_mm: Numbers,
    recipe: Recipe,
    rng: np.random.Generator,
    device: torch.device,
) -> _Lattice:
    """The planes are tilted out of the axial one, to show each clot in many new cross-sections."""
    change, size, shape = recipe.augmentation, recipe.patch_pixels, case.hu.shape
    spin, heading = rng.uniform(-1, 1, 2) * (change.spin_degrees, 180)
    angles = spin - heading, rng.uniform(0, change.tilt_degrees), heading
    turn = Rotation.from_euler("xyx", angles, degrees=True).as_matrix()
    zoom = np.exp(rng.uniform(*np.log(change.zoom))) * np.array([1, 1, rng.choice([-1, 1])])
    if recipe.encoding.slice_pixels:
        anchor = np.array([voxel[0], *np.divide(shape[1:], 2)])
        middle, lift = np.full((2, 1), 0.5), 0.0
    else:
        anchor, middle, lift = voxel, rng.uniform(0.2, 0.8, (2, 1)), rng.uniform(-1, 1)
        zoom *= rng.uniform(0.9, 1.1, 3)
    to_voxels = turn / zoom / np.array(case.about.spacing)[:, None]
    steps = to_voxels[:, 1:] * recipe.encoding.pixel_size(shape, case.about.spacing)
    starts = np.outer(to_voxels[:, 0], offsets_mm + lift) + anchor[:, None] - steps @ middle * size
    pixels = torch.arange(size, dtype=torch.float32, device=device)
    across, bent = torch.stack(torch.meshgrid(pixels, pixels, indexing="ij")), 0.0
    if change.elastic_pixels:
        bends = change.elastic_pixels * rng.standard_normal((2, 4, 4), np.float32)
        across, bent = across + stretched(bends, across.shape, device), np.abs(bends).max()
    return _Lattice(starts, steps, across.permute(1, 2, 0), np.array([[-bent, size + bent]] * 2))


def block_around(
    points: NDArray[np.floating], shape: tuple[int, ...]
) -> tuple[tuple[slice, ...], NDArray[np.int64], Numbers]:
    """Return the box of a volume around indices (3, point), with its first voxel and half size."""
    last = np.array(shape) - 1
    low = np.clip(np.floor(points.min(axis=1)), 0, last).astype(int)
    high = np.clip(np.ceil(points.max(axis=1)), 0, last).astype(int)
    return tuple(map(slice, low, high + 1)), low, np.maximum(high - low, 1) / 2
