"""One network in training, with its optimiser and its best weights so far."""

import math
from typing import Any

import torch
from torch import nn

from napari_pe.base.errors import PEError
from napari_pe.segmentation.networks import Network
from napari_pe.training.recipe import Loss, Optimiser, Recipe

_WARM_UP_SHARE = 0.05
_SMALL_PIXELS = 30
"""Patches with more clot than this count about equally in a Dice loss that favours small ones."""


class Learner:
    def __init__(self, network: Network, optimiser: Optimiser, recipe: Recipe, device: str):
        self.network: Network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.steps, self.stopped = 0, False
        self._best: tuple[float, int, dict[str, torch.Tensor]] = (math.inf, 0, {})
        self._optimiser, self._loss, self._device = optimiser, recipe.loss, device
        self._stepper = _stepper(self.network, optimiser)
        wanted = recipe.mixed_precision
        self._mixed = wanted == "always" or (wanted == "on a GPU" and device == "cuda")
        old_card = device == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False)
        self._type = torch.float16 if old_card else torch.bfloat16
        self._scaler = torch.GradScaler(device, enabled=self._mixed and old_card)

    def learn(self, inputs: torch.Tensor, targets: torch.Tensor, done: float) -> float:
        """Take one step, `done` of the way through the stage, and return its loss."""
        optimiser = self._optimiser
        cosine = min(1, done / _WARM_UP_SHARE) * (1 + math.cos(math.pi * done)) / 2
        for group in self._stepper.param_groups:
            group["lr"] = optimiser.rate * (cosine if optimiser.schedule == "cosine" else 1)
        self.network.train()
        loss = _loss(self._logits(inputs), targets, self._loss)
        if not loss.isfinite():
            raise PEError(f"Training diverged at step {self.steps}. Lower the recipe's rate.")
        self._stepper.zero_grad()
        self._scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
        if optimiser.max_gradient_norm:
            self._scaler.unscale_(self._stepper)
            nn.utils.clip_grad_norm_(
                self.network.parameters(),
                optimiser.max_gradient_norm,
                foreach=self._device != "mps",
            )
        self._scaler.step(self._stepper)
        self._scaler.update()
        self.steps += 1
        return float(loss.item())

    @torch.no_grad()
    def validate(self, batches: list[tuple[torch.Tensor, torch.Tensor]], patience: float) -> float:
        """Return the loss on fixed batches, and stop `patience` steps after the lowest."""
        self.network.eval()
        losses = [_loss(self._logits(inputs), targets, self._loss) for inputs, targets in batches]
        loss = torch.stack(losses).mean().item()
        if loss < self._best[0]:
            weights = {key: value.cpu().clone() for key, value in self.network.state_dict().items()}
            self._best = loss, self.steps, weights
        self.stopped = self.steps - self._best[1] >= patience
        return loss

    def finish(self) -> None:
        if self._best[2]:
            self.network.load_state_dict(self._best[2])
            self.steps = self._best[1]

    def state_dict(self) -> dict[str, Any]:
        parts = self.network, self._stepper, self._scaler
        return {
            "parts": [p.state_dict() for p in parts],
            "own": (self.steps, self.stopped, self._best),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        parts: tuple[Any, ...] = self.network, self._stepper, self._scaler
        for part, saved in zip(parts, state["parts"], strict=True):
            part.load_state_dict(saved)
        self.steps, self.stopped, self._best = state["own"]

    def _logits(self, inputs: torch.Tensor) -> torch.Tensor:
        with torch.autocast(self._device, self._type, enabled=self._mixed):
            logits: torch.Tensor = self.network(inputs)
        return logits.float()


def _stepper(network: Network, optimiser: Optimiser) -> torch.optim.Optimizer:
    weights, rate, decay = network.parameters(), optimiser.rate, optimiser.weight_decay
    if optimiser.kind == "sgdm":
        return torch.optim.SGD(weights, rate, momentum=0.9, weight_decay=decay, fused=True)
    adam = torch.optim.AdamW if optimiser.decoupled else torch.optim.Adam
    return adam(weights, rate, weight_decay=decay, fused=True)


def _loss(logits: torch.Tensor, targets: torch.Tensor, terms: Loss) -> torch.Tensor:
    marked, pixels = logits.sigmoid(), (1, 2, 3)
    clot = targets.sum(pixels)
    weight = (clot / _SMALL_PIXELS + 1) ** (-0.9 * terms.favour_small)
    shared = (weight * (marked * targets).sum(pixels)).sum()
    dice = (2 * shared + 10) / ((weight * (marked.sum(pixels) + clot)).sum() + 10)
    entropy = nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    factor = terms.cross_entropy + (terms.focal * (marked - targets) ** 2 if terms.focal else 0)
    return 1 - dice + (factor * entropy).mean()
