"""Adding disease to a patch of HU, which is a tensor (plane, y, x) on any device.

A small cohort lacks most of what mimics clot, so the members meet it here instead.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from napari_pe.imaging.resampling import Floats, interpolate, stretching
from napari_pe.training.volumes import sent

CONTRAST_HU = 150


def swell_nodes(hu: Tensor, target: Tensor, trunk_hu: float, rng: np.random.Generator) -> Tensor:
    """Lay tissue against large vessels in place of lung and fat. It spares the lumen."""
    reach = int(rng.integers(3, 10))
    blood = hu > min(CONTRAST_HU + 50, 0.75 * trunk_hu)
    near = _blurred(blood.float(), 0.7, reach)
    clear_of_clot = (1 - 12 * _blurred(target, 0.7, 2.5)).clip(0, 1)
    swelling = near * (_noise(hu, 2, rng.integers(3, 7), rng) + 0.5).clip(0)
    filled = ((swelling * clear_of_clot - 0.06) * 25).clip(0, 1)
    filled *= hu > int(rng.choice([-1100, -930]))
    tissue = rng.uniform(30, 100) + 18 * _noise(hu, 5, 28, rng)
    return hu + filled * (tissue - hu).clip(0) * (hu < 20)


def consolidate(hu: Tensor, rng: np.random.Generator) -> Tensor:
    """Fill random parts of the lung with mottled tissue, which is as dense as clot but is not."""
    extent = _noise(hu, 2, rng.integers(3, 9), rng) + rng.uniform(-1.2, 0.3)
    mottle = _noise(hu, 4, rng.integers(12, 32), rng) * rng.uniform(0.1, 0.7)
    filled = ((extent + mottle) * rng.uniform(0.7, 3)).clip(0, 1)
    tissue = rng.uniform(-30, 90) + 90 * mottle
    return hu + filled * (tissue - hu).clip(0) * (hu < -CONTRAST_HU)


def stretched(values: Floats, shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Interpolate a few values (plane, y, x) linearly to a larger shape."""
    return _filtered(sent(values, device), *map(_stretcher, values.shape, shape))


def _noise(patch: Tensor, through: int, across: Any, rng: np.random.Generator) -> Tensor:
    """Return smooth noise with so many random values through a patch's planes and across them."""
    values = rng.standard_normal((through, across, across), np.float32)
    return stretched(values, patch.shape, patch.device)


def _blurred(patch: Tensor, through: float, across: float) -> Tensor:
    """Apply a Gaussian of these widths to a square patch."""
    side = _blurrer(patch.shape[1], across)
    return _filtered(patch, _blurrer(len(patch), through), side, side)


@cache
def _stretcher(few: int, many: int) -> Floats:
    return interpolate(np.eye(few), stretching(few, many), 0)


@cache
def _blurrer(size: int, sigma: float) -> Floats:
    return np.asarray(ndimage.gaussian_filter1d(np.eye(size, dtype="f4"), sigma, 0, truncate=3))


def _filtered(patch: Tensor, *matrices: Floats) -> Tensor:
    """Apply a matrix along each axis, which is quicker on a small patch than a convolution."""
    planes, rows, columns = (sent(matrix, patch.device) for matrix in matrices)
    return rows @ torch.tensordot(planes, patch, 1) @ columns.T  # type: ignore[no-any-return]
