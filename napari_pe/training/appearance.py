"""Making a batch look like another bolus and another scanner. Each member gets its own."""

import math

import torch

from napari_pe.training.patches import planes_of
from napari_pe.training.recipe import Recipe

_BLOOD_HU = 70
_MOST_FROM_NEIGHBOUR = 0.25
"""With planes 2 mm apart, this much of each neighbour is like slices of 3 to 4 mm."""
_SHARPENING = (-0.8, 1.5)


def inputs_of(hu: torch.Tensor, recipe: Recipe) -> torch.Tensor:
    """Turn patches of HU, (batch, plane, y, x), into the networks' input."""
    channels = recipe.encoding.window(hu[:, planes_of(recipe)[1][1:].tolist()])
    return torch.as_tensor(channels).contiguous(memory_format=torch.channels_last)


def vary(hu: torch.Tensor, recipe: Recipe, generator: torch.Generator) -> torch.Tensor:
    change = recipe.augmentation

    def uniform(low: float, high: float, share: float = 1) -> torch.Tensor:
        value, chance = torch.rand(2, len(hu), 1, 1, 1, generator=generator, device=hu.device)
        return torch.mul(low + (high - low) * value, chance < share)

    gain = uniform(*map(math.log, change.enhancement)).exp()
    hu = hu + (hu - _BLOOD_HU).clamp(min=0) * (gain - 1) + uniform(-1.7, 1.7) * change.shift_hu
    if change.scanner_share:
        padded = torch.cat([hu[:, :1], hu, hu[:, -1:]], 1)
        mixed = uniform(0, _MOST_FROM_NEIGHBOUR, change.scanner_share)
        hu = hu + mixed * (padded[:, 2:] + padded[:, :-2] - 2 * hu)
        hu = hu + uniform(*_SHARPENING, change.scanner_share) * (hu - _blurred(hu))
    noise = torch.randn(hu.shape, generator=generator, device=hu.device)
    noise = noise.lerp(2 * _blurred(noise), uniform(0, 1))
    return hu + noise * uniform(0, change.noise_hu, 0.5)


def _blurred(planes: torch.Tensor) -> torch.Tensor:
    padded = torch.nn.functional.pad(planes, (1, 1, 1, 1), mode="replicate")
    rows = padded[..., :-2, :] + 2 * padded[..., 1:-1, :] + padded[..., 2:, :]
    return (rows[..., :-2] + 2 * rows[..., 1:-1] + rows[..., 2:]) / 16
