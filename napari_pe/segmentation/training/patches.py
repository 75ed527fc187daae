"""Drawing augmented training patches from cases."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.transform import Rotation

from napari_pe.consensus.mask import Mask
from napari_pe.segmentation.encoding import Floats
from napari_pe.segmentation.training.pack import Case
from napari_pe.segmentation.training.recipe import Recipe

_CONTRAST_HU = 150
_BLOOD_HU = 70
_RANDOM_CENTRES = 100_000


class Centres:
    """Voxels on which to centre patches, drawn by weight."""

    def __init__(self) -> None:
        self._cases: list[Case] = []
        self._voxels: list[NDArray[np.int64]] = []
        self._cumulative: list[NDArray[np.float64]] = []

    def __bool__(self) -> bool:
        return bool(self._cases)

    def add(self, case: Case, voxels: NDArray[np.int64], weights: NDArray[np.float64]) -> None:
        if len(voxels):
            self._cases.append(case)
            self._voxels.append(voxels)
            self._cumulative.append(weights.cumsum())

    def add_by_section(self, case: Case, mask: Mask) -> None:
        """Add a mask so that small cross-sections are drawn nearly as often as large ones."""
        section = mask.components() * mask.shape[0] + mask.slice_numbers()
        _, inverse, sizes = np.unique(section, return_inverse=True, return_counts=True)
        self.add(case, mask.indices, sizes[inverse] ** -0.7)

    def draw(self, rng: np.random.Generator) -> tuple[Case, NDArray[np.int64]]:
        totals = np.array([cumulative[-1] for cumulative in self._cumulative])
        i = rng.choice(len(totals), p=totals / totals.sum())
        voxel = self._voxels[i][np.searchsorted(self._cumulative[i], rng.random() * totals[i])]
        return self._cases[i], np.array(np.unravel_index(voxel, self._cases[i].hu.shape))


class Source:
    """A set of cases, with their centres of each kind in the recipe's mix."""

    def __init__(self, cases: Sequence[Case], recipe: Recipe, rng: np.random.Generator):
        self.cases = cases
        self._mix: dict[str, float] = recipe.mix.model_dump()
        self.centres = {kind: Centres() for kind in self._mix}
        for case in cases:
            self.centres["clot"].add_by_section(case, case.clot)
            voxels = rng.integers(case.hu.size, size=_RANDOM_CENTRES // len(cases) + 1)
            hu = case.hu.reshape(-1)[voxels]
            self.centres["anywhere"].add(case, voxels, np.ones(len(voxels)))
            self.centres["contrast"].add(case, voxels, (hu > _CONTRAST_HU) + 1e-6)

    def draw(self, rng: np.random.Generator) -> tuple[Case, NDArray[np.int64]]:
        shares = np.array([share * bool(self.centres[kind]) for kind, share in self._mix.items()])
        return self.centres[rng.choice(list(self._mix), p=shares / shares.sum())].draw(rng)


def cut_patch(
    case: Case, voxel: NDArray[np.int64], recipe: Recipe, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return an augmented input (channel, y, x) near `voxel` and its target (1, y, x).

    The plane is tilted out of the axial one, which shows each clot in many new cross-sections.
    """
    change, size = recipe.augmentation, recipe.patch_pixels
    spin, heading = rng.uniform(0, 360, 2)
    tilt = rng.uniform(0, change.tilt_degrees)
    turn = Rotation.from_euler("xyx", [spin, tilt, heading], degrees=True).as_matrix()
    zoom = _log_uniform(change.zoom, rng) * rng.uniform(0.9, 1.1, 3) * rng.choice([-1, 1], 3)
    to_voxels = turn / zoom / np.array(case.about.spacing)[:, None]

    offsets, plane_of = np.unique([0, *recipe.encoding.offsets_mm], return_inverse=True)
    across = (np.arange(size) - size * rng.uniform(0.2, 0.8, (2, 1))) * recipe.encoding.pixel_mm
    steps = (offsets + rng.uniform(-1, 1), *across)
    z, y, x = (np.outer(mm, to_voxels[:, i]).astype(np.float32) for i, mm in enumerate(steps))
    points = (z + voxel.astype(np.float32))[:, None, None] + (y[:, None] + x)

    hu = _sample(case.hu, points)
    if rng.random() < change.consolidation_share:
        hu = _consolidate(hu, rng)
    enhanced = np.maximum(hu - _BLOOD_HU, 0)
    hu += enhanced * (_log_uniform(change.enhancement, rng) - 1) + rng.normal(0, change.shift_hu)
    if rng.random() < 0.5:
        noise = ndimage.gaussian_filter(rng.standard_normal(hu.shape, np.float32), (0, 0.6, 0.6))
        hu += noise * (rng.uniform(0, change.noise_hu) / noise.std())
    return recipe.encoding.window(hu[plane_of[1:]]), _sample(case.truth, points[plane_of[:1]])


def _consolidate(hu: Floats, rng: np.random.Generator) -> Floats:
    """Fill random parts of the lung with mottled tissue, which is as dense as clot but is not."""
    extent = _cloud(hu.shape, (2, rng.integers(3, 9)), rng) + rng.uniform(-1.2, 0.3)
    mottle = _cloud(hu.shape, (4, rng.integers(12, 32)), rng) * rng.uniform(0.1, 0.7)
    filled = np.clip((extent + mottle) * rng.uniform(0.7, 3), 0, 1)
    tissue = rng.uniform(-30, 90) + 90 * mottle
    return np.asarray(hu + filled * np.maximum(tissue - hu, 0) * (hu < -_CONTRAST_HU), np.float32)


def _cloud(shape: tuple[int, ...], knots: tuple[int, int], rng: np.random.Generator) -> Floats:
    """Return smooth noise with so many random values through the planes and across them."""
    coarse = torch.from_numpy(rng.standard_normal((1, 1, *knots, knots[1]), np.float32))
    return np.asarray(
        torch.nn.functional.interpolate(coarse, shape, mode="trilinear")[0, 0].numpy()
    )


def _log_uniform(ends: tuple[float, float], rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(*np.log(ends))))


def _sample(volume: NDArray[np.generic], points: Floats) -> Floats:
    """Interpolate a volume at a regular lattice of (z, y, x) points, reading only their box."""
    corners = points[np.ix_(*[[0, -1]] * 3)].reshape(-1, 3)
    last = np.array(volume.shape) - 1
    low = np.clip(np.floor(corners.min(axis=0)), 0, last).astype(int)
    high = np.clip(np.ceil(corners.max(axis=0)), 0, last).astype(int)
    block = volume[tuple(map(slice, low, high + 1))].astype(np.float32)
    scale = (2 / np.maximum(high - low, 1)).astype(np.float32)
    grid = torch.from_numpy((points - low.astype(np.float32)) * scale - 1).flip(-1)
    values = torch.nn.functional.grid_sample(
        torch.from_numpy(block)[None, None], grid[None], padding_mode="border", align_corners=True
    )
    return np.asarray(values[0, 0].numpy())
