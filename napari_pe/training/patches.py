"""Cutting a training patch out of a case, bent and turned, and with made-up disease."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from torch import Tensor

from napari_pe.anatomy.maps import CELL_MM, MAPS, Anatomy
from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Box
from napari_pe.segmentation.encoding import USUAL_TRUNK_HU
from napari_pe.synthetic.blending import CLOT
from napari_pe.synthetic.look_alikes import NODE
from napari_pe.training.centres import Centre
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
    centre: Centre, recipe: Recipe, rng: np.random.Generator, volumes: Volumes
) -> tuple[Tensor, Tensor]:
    """Return a patch as (plane, y, x), and its target (1, y, x), on `volumes.device`.

    The planes are the HU at each offset, the encoding's maps, and one that holds the trunk's HU.
    The target is negative where no answer is wrong. The CPU draws the random numbers, and never
    waits for the device.
    """
    (case, voxel, planted), change = centre, recipe.augmentation
    offsets, plane_of = planes_of(recipe)
    lattice = _lattice(case, voxel, offsets, recipe, rng, volumes.device)
    middle = replace(lattice, starts=lattice.starts[:, plane_of[:1]])
    box = lattice.box(case.hu.shape)
    block = volumes.block((case.folder, "hu"), case.hu, box)
    if planted:
        block = block + painted_in(box, planted.changed, planted.difference, volumes.device)
    hu = lattice.sample(block, box)
    target = made_up = torch.zeros_like(hu[:1])
    box = middle.box(case.hu.shape)
    if len(case.clot):
        target = middle.sample(volumes.block((case.folder, "truth"), case.truth, box), box)
    if planted:
        shown = planted.labels > 0 if planted.voxels else planted.difference > 0
        kinds = np.stack([planted.labels == CLOT, shown])
        clot, made_up = middle.sample(painted_in(box, planted.changed, kinds, hu.device), box)[
            :, None
        ]
        target = target.maximum(clot)
    trunk_hu = case.trunk_hu or USUAL_TRUNK_HU
    if rng.random() < change.node_share:
        hu = swell_nodes(hu, target.maximum(made_up), trunk_hu, rng)
    if rng.random() < change.consolidation_share:
        hu = consolidate(hu, rng)
    maps = [torch.zeros_like(target) for _ in recipe.encoding.maps]
    if maps and rng.random() >= change.blind_share and (anatomy := case.anatomy):
        found = dict(zip(MAPS, _maps(middle, case, anatomy, volumes)[:, None], strict=True))
        kind = planted.kind if planted else None
        if kind == NODE and rng.random() < change.wrong_map_share:
            found["artery"] = found["artery"].maximum(rng.uniform(0.3, 1) * made_up)
        elif kind in (None, "blocking") and rng.random() < change.wrong_map_share:
            found["artery"] = found["artery"] * (1 - rng.uniform(0.3, 1) * made_up.maximum(target))
        maps = [found[name] for name in recipe.encoding.maps]
    if planted and planted.voxels:
        target = torch.where((made_up > 0.5) & (target < 0.5), -1, target)
    return torch.cat([hu, *maps, torch.full_like(target, trunk_hu)]), target


def painted_in(box: Box, voxels: Mask, values: NDArray[Any], device: torch.device) -> Tensor:
    """Return a box of a scan that is zero but for `values` (..., voxel) at some voxels."""
    low, high = np.array([(side.start, side.stop) for side in box]).T
    slices = slice(
        *voxels.indices.searchsorted(np.r_[low[0], high[0]] * math.prod(voxels.shape[1:]))
    )
    points = Mask(voxels.shape, voxels.indices[slices]).points() - low
    inside = ((points >= 0) & (points < high - low)).all(axis=1)
    block = np.zeros((*values.shape[:-1], *(high - low)), values.dtype)
    block[(..., *points[inside].T)] = values[..., slices][..., inside]
    return sent(block, device)


@dataclass(frozen=True)
class _Lattice:
    """A pixel of a patch lies at the (z, y, x) index `starts[:, plane] + steps @ across[pixel]`.

    `across` is (row, column, 2), and within `limits`, which are its least and greatest.
    """

    starts: Numbers
    steps: Numbers
    across: Tensor
    limits: tuple[float, float]

    def box(self, shape: tuple[int, ...]) -> Box:
        """Return the part of a volume that lies around the patch."""
        low, high = self.limits
        corners = self.steps @ np.array([[low, low, high, high], [low, high, low, high]])
        return block_around((self.starts[:, :, None] + corners[:, None]).reshape(3, -1), shape)[0]

    def sample(self, block: Tensor, box: Box) -> Tensor:
        """Interpolate a `box` of a volume, or of each of several."""
        first, half = np.array([(s.start, max(s.stop - 1 - s.start, 1) / 2) for s in box]).T
        # grid_sample takes (x, y, z), from -1 to 1 over the block.
        mapping = np.vstack([self.steps.T / half, (self.starts.T - first) / half - 1])[:, ::-1]
        steps_then_starts = sent(mapping.astype(np.float32), block.device)
        grid = self.across @ steps_then_starts[:2] + steps_then_starts[2:, None, None]
        values = torch.nn.functional.grid_sample(
            block.float().reshape(1, -1, *block.shape[-3:]), grid[None], "bilinear", "border", True
        )
        return values[0].flatten(0, 1)


def _maps(plane: _Lattice, case: Case, anatomy: Anatomy, volumes: Volumes) -> Tensor:
    scale = np.divide(case.about.spacing, CELL_MM)[:, None]
    starts = plane.starts * scale - anatomy.grid.origin[:, None] / CELL_MM
    cells = replace(plane, starts=starts, steps=plane.steps * scale)
    box = cells.box(anatomy.maps.shape[1:])
    return cells.sample(volumes.block((case.folder, "maps"), anatomy.maps, (..., *box)), box) / 255


def _lattice(
    case: Case,
    voxel: NDArray[np.int64],
    offsets_mm: Numbers,
    recipe: Recipe,
    rng: np.random.Generator,
    device: torch.device,
) -> _Lattice:
    """The planes are tilted out of the axial one, to show each clot in many new cross-sections."""
    change, size, shape = recipe.augmentation, recipe.window_pixels, case.hu.shape
    spin, heading = rng.uniform(-1, 1, 2) * (change.spin_degrees, 180)
    angles = spin - heading, rng.uniform(0, change.tilt_degrees), heading
    turn = Rotation.from_euler("xyx", angles, degrees=True).as_matrix()
    zoom = np.exp(rng.uniform(*np.log(change.zoom))) * np.array([1, 1, rng.choice([-1, 1])])
    if recipe.encoding.slice_pixels:
        anchor = np.array([voxel[0], *np.divide(shape[1:], 2)])
        middle, lift = np.full((2, 1), 0.5), 0.0
    else:
        anchor, middle, lift = voxel, rng.uniform(0.17, 0.83, (2, 1)), rng.uniform(-1, 1)
        zoom *= rng.uniform(0.9, 1.1, 3)
    to_voxels = turn / zoom / np.array(case.about.spacing)[:, None]
    steps = to_voxels[:, 1:] * recipe.encoding.pixel_size(shape, case.about.spacing)
    starts = np.outer(to_voxels[:, 0], offsets_mm + lift) + anchor[:, None] - steps @ middle * size
    pixels = torch.arange(size, dtype=torch.float32, device=device)
    across, bent = torch.stack(torch.meshgrid(pixels, pixels, indexing="ij")), 0.0
    if change.elastic_pixels:
        bends = change.elastic_pixels * rng.standard_normal((2, 4, 4), np.float32)
        across, bent = across + stretched(bends, across.shape, device), np.abs(bends).max()
    return _Lattice(starts, steps, across.permute(1, 2, 0), (-bent, size + bent))


def block_around(
    points: NDArray[np.floating], shape: tuple[int, ...]
) -> tuple[Box, NDArray[np.int64], Numbers]:
    """Return the box of a volume around indices (3, point), with its first voxel and half size."""
    last = np.array(shape) - 1
    low = np.clip(np.floor(points.min(axis=1)), 0, last).astype(int)
    high = np.clip(np.ceil(points.max(axis=1)), 0, last).astype(int)
    z, y, x = map(slice, low, high + 1)
    return (z, y, x), low, np.maximum(high - low, 1) / 2
