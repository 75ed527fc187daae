"""Training one network."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from napari_pe.base.errors import PEError
from napari_pe.segmentation.networks import Network
from napari_pe.segmentation.slabs import Slab
from napari_pe.segmentation.training.centres import Source
from napari_pe.segmentation.training.pack import Case
from napari_pe.segmentation.training.patches import cut_patch
from napari_pe.segmentation.training.recipe import Optimiser, Recipe, Stage

_WARM_UP_SHARE = 0.05
_MAX_GRADIENT_NORM = 2.0
_FALSE_ALARM_LOGIT = -1.5
"""Mining also collects what the member nearly marks."""


def fit(
    network: Network,
    *,
    recipe: Recipe,
    stage: Stage,
    optimiser: Optimiser,
    patients: Sequence[Case],
    phantoms: Sequence[Case],
    rng: np.random.Generator,
    device: str,
) -> None:
    """Train `network` in place for one stage of the recipe."""
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    real, synthetic = Source(patients, recipe, rng), Source(phantoms, recipe, rng)
    phantom_share = stage.phantom_share if patients and phantoms else float(bool(phantoms))
    stepper = _stepper(network, optimiser)
    schedule = torch.optim.lr_scheduler.LambdaLR(stepper, lambda i: _rate_factor(i, stage.steps))
    rounds = stage.mining_rounds
    mining_steps = {stage.steps * (i + 1) // (rounds + 2) for i in range(rounds)}

    for step in range(stage.steps):
        if step in mining_steps:
            for source, share in ((real, 1 - phantom_share), (synthetic, phantom_share)):
                _mine(network, source, round(share * recipe.mining_slices), recipe, rng, device)
        sources = [synthetic if rng.random() < phantom_share else real for _ in range(recipe.batch)]
        patches = [cut_patch(*source.draw(rng), recipe, rng) for source in sources]
        inputs, targets = (torch.from_numpy(np.stack(part)) for part in zip(*patches, strict=True))
        logits = network.train()(inputs.to(device, memory_format=torch.channels_last))
        loss = _loss(logits, targets.to(device))
        if not loss.isfinite():
            raise PEError(f"Training diverged at step {step}. Lower the recipe's learning rate.")
        stepper.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM)
        stepper.step()
        schedule.step()


def _stepper(network: Network, optimiser: Optimiser) -> torch.optim.Optimizer:
    weights, rate, decay = network.parameters(), optimiser.rate, optimiser.weight_decay
    if optimiser.kind == "adam":
        return torch.optim.AdamW(weights, rate, weight_decay=decay, fused=True)
    return torch.optim.SGD(weights, rate, momentum=0.9, weight_decay=decay, fused=True)


def _rate_factor(step: int, steps: int) -> float:
    done = (step + 1) / (steps + 1)
    return min(1, done / _WARM_UP_SHARE) * (1 + math.cos(math.pi * done)) / 2


def _loss(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Cross-entropy plus the batch's Dice loss, in which patches with little clot weigh more."""
    marked, pixels = logits.sigmoid(), (1, 2, 3)
    clot = targets.sum(pixels)
    weight = (clot + 100).rsqrt()
    shared = (weight * (marked * targets).sum(pixels)).sum()
    dice = (2 * shared + 1) / ((weight * (marked.sum(pixels) + clot)).sum() + 1)
    return 1 - dice + 2 * nn.functional.binary_cross_entropy_with_logits(logits, targets)


@torch.no_grad()
def _mine(
    network: Network,
    source: Source,
    slices: int,
    recipe: Recipe,
    rng: np.random.Generator,
    device: str,
) -> None:
    """Run the network on random whole slices, and add its false alarms to the source's centres."""
    network.eval()
    for _ in range(slices):
        case = source.cases[int(rng.integers(len(source.cases)))]
        depth, y, x = case.searched
        z = int(rng.integers(depth.start, depth.stop))
        slab = Slab.cut(case.hu, case.about.spacing, (slice(z, z + 1), y, x), recipe.encoding)
        inputs = torch.from_numpy(slab.encode(network.stride))
        logits = network(inputs.to(device, memory_format=torch.channels_last))
        marked, _ = slab.decode(logits[:, 0].cpu().numpy(), _FALSE_ALARM_LOGIT)
        component = marked.components()
        false = np.bincount(component, marked.inside(case.clot)) == 0
        source.centres["false_alarm"].add_by_section(case, marked.where(false[component]))
