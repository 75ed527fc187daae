"""Comparing a device with plain PyTorch on the CPU. Drivers and kernels can be wrong in silence."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy import ndimage
from torch import nn

from napari_pe.imaging.resampling import Floats
from napari_pe.segmentation.anatomy_input import anatomy_input
from napari_pe.segmentation.marking import Runtime
from napari_pe.segmentation.model import ANATOMY, Model
from napari_pe.segmentation.networks import channels_last
from napari_pe.segmentation.runtimes.pytorch import TorchRuntime

_PLANES, _WINDOWS, _HU_SPREAD = 2, 12, 800


def output_gaps(
    model: Model, runtime: Runtime, networks: Sequence[str]
) -> Iterator[tuple[str, float]]:
    """Yield each network's name, and how far a runtime's logits are from the reference's."""
    card = model.card
    slab = _texture(_PLANES, card.encoding.inputs, *(max(64, n * card.stride) for n in (2, 3)))
    for name in networks:
        both = runtime, _reference(model)
        if name == ANATOMY and card.anatomy:
            hu = _HU_SPREAD * _texture(1, *(n * card.anatomy.stride for n in (2, 2, 3)))[0]
            volume = anatomy_input(hu)[None]
            ours, reference = (r.anatomy_logits(volume) for r in both)
        elif card.screening and name in card.member_names:
            windows = _texture(_WINDOWS, card.encoding.inputs, *[card.screening.window_pixels] * 2)
            ours, reference = (next(r.logits([name], windows, windows=True)) for r in both)
        else:
            ours, reference = (next(r.logits([name], slab)) for r in both)
        yield name, _gap(ours, reference)


def gradient_gap(device: str) -> float:
    """Return how far a small network's gradients on a device are from those on the CPU."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        network = nn.Sequential(
            *(nn.Conv2d(4, 8, 3, bias=False), nn.BatchNorm2d(8), nn.SiLU(), nn.AvgPool2d(2)),
            *(nn.Conv2d(8, 8, 3, groups=8), nn.Upsample(scale_factor=2), nn.Conv2d(8, 1, 1)),
        )
    inputs = torch.from_numpy(_texture(4, 4, 32, 40)).contiguous(memory_format=torch.channels_last)

    def gradients(own: nn.Module, where: str) -> list[Floats]:
        own(inputs.to(where)).square().mean().backward()
        return [w.grad.cpu().numpy() for w in own.parameters() if w.grad is not None]

    ours = gradients(channels_last(copy.deepcopy(network), device), device)
    pairs = zip(ours, gradients(network, "cpu"), strict=True)
    return max(_gap(one, other, centred=False) for one, other in pairs)


def _reference(model: Model) -> TorchRuntime:
    return TorchRuntime(model, "cpu")


def _texture(*shape: int) -> Floats:
    """Return seeded blobs and noise from -1 to 1, as a network's inputs are."""
    noise = np.random.default_rng(0).normal(size=shape)
    blobs = ndimage.gaussian_filter(noise, (0, 0, 3, 3))
    return np.asarray((blobs / blobs.std() / 2 + noise / 10).clip(-1, 1), np.float32)


def _gap(ours: Floats, reference: Floats, *, centred: bool = True) -> float:
    """Return the root mean square difference as a share of the reference's spread.

    The spread of logits is taken as 1 at least, since a smaller change moves no mask.
    """
    if ours.shape != reference.shape or not np.isfinite(ours).all():
        return np.inf
    spread = max(reference.std(), 1) if centred else np.sqrt(np.mean(reference**2))
    return float(np.sqrt(np.mean((ours - reference) ** 2)) / spread)
