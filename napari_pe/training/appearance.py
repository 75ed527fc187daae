"""Making a batch look like another bolus and another scanner."""

import math
from functools import cache

import numpy as np
import torch
from scipy import ndimage

from napari_pe.imaging.resampling import Floats
from napari_pe.training.patches import planes_of
from napari_pe.training.recipe import Recipe
from napari_pe.training.volumes import sent

_SCALED_FROM_HU = 70
"""Only HU above this are scaled with the bolus. It is over `BLOOD_HU`, to spare soft tissue."""
_WEAKEST_HU = 150
"""No bolus is made weaker than this in the pulmonary trunk."""
_MOST_FROM_NEIGHBOUR = 0.25
"""With planes 2 mm apart, this much of each neighbour is like slices of 3 to 4 mm."""
_SHARPENING = (-0.8, 1.5)


def inputs_of(patches: torch.Tensor, recipe: Recipe) -> torch.Tensor:
    """Turn a batch of `cut_patch`'s patches into the networks' input."""
    offsets, plane_of = planes_of(recipe)
    chosen = patches[:, [*plane_of[1:].tolist(), *range(len(offsets), patches.shape[1] - 1)]]
    channels = recipe.encoding.window(chosen, patches[:, -1, :1, :1])
    return torch.as_tensor(channels).contiguous(memory_format=torch.channels_last)


def vary(patches: torch.Tensor, recipe: Recipe, generator: torch.Generator) -> torch.Tensor:
    """Return a batch of `cut_patch`'s patches with another bolus, kernel, thickness and noise."""
    change, count = recipe.augmentation, len(planes_of(recipe)[0])
    hu, maps, trunk = patches[:, :count], patches[:, count:-1], patches[:, -1:, :1, :1]

    def uniform(low: float, high: float, share: float = 1) -> torch.Tensor:
        value, chance = torch.rand(2, len(hu), 1, 1, 1, generator=generator, device=hu.device)
        return torch.mul(low + (high - low) * value, chance < share)

    gain = uniform(*map(math.log, change.enhancement)).exp()
    gain = gain.maximum(
        ((_WEAKEST_HU - _SCALED_FROM_HU) / (trunk - _SCALED_FROM_HU).clamp(min=1)).clamp(max=1)
    )
    # The blood in a branch is not always as bright as that in the trunk.
    trunk = _SCALED_FROM_HU + (trunk - _SCALED_FROM_HU) * gain * uniform(-0.12, 0.12).exp()
    hu = (
        hu + (hu - _SCALED_FROM_HU).clamp(min=0) * (gain - 1) + uniform(-1.7, 1.7) * change.shift_hu
    )
    if change.scanner_share:
        padded = torch.cat([hu[:, :1], hu, hu[:, -1:]], 1)
        mixed = uniform(0, _MOST_FROM_NEIGHBOUR, change.scanner_share)
        hu = hu + mixed * (padded[:, 2:] + padded[:, :-2] - 2 * hu)
        # A lung kernel's overshoot gives a small artery a bright rim and a dark middle.
        blurred = _blurred(hu)
        blurred = blurred.lerp(_blurred(_blurred(blurred)), uniform(0, 1, 0.5))
        hu = hu + uniform(*_SHARPENING, change.scanner_share) * (hu - blurred)
    noise = torch.randn(hu.shape, generator=generator, device=hu.device)
    noise = noise.lerp(2 * _blurred(noise), uniform(0, 1))
    hu = hu + noise * uniform(0, change.noise_hu, 0.5)
    return torch.cat([hu, maps, trunk.expand(-1, -1, *hu.shape[2:])], 1)


def vary_volume(hu: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    """Return a block (z, y, x) of the anatomy's grid with another bolus, thickness and noise."""
    gain = math.exp(rng.uniform(-0.5, 0.4))
    hu = hu + (hu - _SCALED_FROM_HU).clamp(min=0) * (gain - 1) + rng.uniform(-12, 12)
    if rng.random() < 0.5:
        padded = torch.cat([hu[:1], hu, hu[-1:]])
        hu = hu + rng.uniform(0, 0.3) * (padded[2:] + padded[:-2] - 2 * hu)
    if rng.random() < 0.5:
        generator = torch.Generator(hu.device).manual_seed(int(rng.integers(1 << 62)))
        hu = hu + rng.uniform(0, 30) * torch.randn(hu.shape, generator=generator, device=hu.device)
    return hu


def _blurred(planes: torch.Tensor) -> torch.Tensor:
    """Apply the kernel 1 2 1 along both sides of square planes."""
    matrix = sent(_binomial(planes.shape[-1]), planes.device)
    return matrix @ planes @ matrix.T


@cache
def _binomial(size: int) -> Floats:
    return np.asarray(ndimage.convolve1d(np.eye(size, dtype="f4"), (0.25, 0.5, 0.25), 0))
