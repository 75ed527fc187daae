"""Adding disease to a patch of HU, which is (plane, y, x).

A small cohort lacks most of what mimics clot, so the members meet it here instead.
"""

import numpy as np
import torch
from scipy import ndimage

from napari_pe.imaging.resampling import Floats

CONTRAST_HU = 150


def swell_nodes(hu: Floats, target: Floats, trunk_hu: float, rng: np.random.Generator) -> Floats:
    """Lay tissue against large vessels in place of lung and fat. It spares the lumen."""
    reach = rng.uniform(3, 9)
    blood = hu > min(CONTRAST_HU + 50, 0.75 * trunk_hu)
    near = ndimage.gaussian_filter(blood.astype(np.float32), (0.7, reach, reach), truncate=3)
    clear_of_clot = np.clip(1 - 12 * ndimage.gaussian_filter(target, (0, 2.5, 2.5)), 0, 1)
    swelling = near * np.maximum(patch_noise(hu.shape, 2, rng.integers(3, 7), rng) + 0.5, 0)
    filled = np.clip((swelling * clear_of_clot - 0.06) * 25, 0, 1) * (
        hu > rng.choice([-1100, -930])
    )
    tissue = rng.uniform(30, 100) + 18 * patch_noise(hu.shape, 5, 28, rng)
    return np.asarray(hu + filled * np.maximum(tissue - hu, 0) * (hu < 20), np.float32)


def consolidate(hu: Floats, rng: np.random.Generator) -> Floats:
    """Fill random parts of the lung with mottled tissue, which is as dense as clot but is not."""
    extent = patch_noise(hu.shape, 2, rng.integers(3, 9), rng) + rng.uniform(-1.2, 0.3)
    mottle = patch_noise(hu.shape, 4, rng.integers(12, 32), rng) * rng.uniform(0.1, 0.7)
    filled = np.clip((extent + mottle) * rng.uniform(0.7, 3), 0, 1)
    tissue = rng.uniform(-30, 90) + 90 * mottle
    return np.asarray(hu + filled * np.maximum(tissue - hu, 0) * (hu < -CONTRAST_HU), np.float32)


def patch_noise(
    shape: tuple[int, ...], through: int, across: int | np.integer, rng: np.random.Generator
) -> Floats:
    """Return smooth noise with so many random values through the planes and across them."""
    coarse = torch.from_numpy(rng.standard_normal((1, 1, through, across, across), np.float32))
    return np.asarray(
        torch.nn.functional.interpolate(coarse, shape, mode="trilinear")[0, 0].numpy()
    )
