"""One network in training, with its optimiser and its best weights so far."""

import logging
import math
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import nn

from napari_pe.base.errors import PEError
from napari_pe.segmentation.networks import channels_last, is_out_of_memory
from napari_pe.training.feed import Batch
from napari_pe.training.muon import Muon
from napari_pe.training.recipe import Loss, Optimiser

LossFunction = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
_WARM_UP_SHARE = 0.05
_SMALL_PIXELS = 30
"""Patches with more clot than this count about equally in a Dice loss that favours small ones."""


class Learner:
    """`loss` takes logits and targets. `precision` is the recipe's `mixed_precision`."""

    def __init__(
        self,
        network: nn.Module,
        optimiser: Optimiser,
        loss: LossFunction,
        precision: str,
        device: str,
    ):
        self.network = channels_last(network, device)
        self.steps, self.stopped = 0, False
        self._best: tuple[float, int, dict[str, torch.Tensor]] = (math.inf, 0, {})
        self._optimiser, self._loss, self._device = optimiser, loss, device
        self._stepper = _stepper(self.network, optimiser)
        self._mixed = precision == "always" or (precision != "never" and device == "cuda")
        self._mixed |= precision == "where it is faster" and has_bfloat16(device)
        old_card = device == "cuda" and not has_bfloat16(device)
        self._type = torch.float16 if old_card else torch.bfloat16
        self._scaler = torch.GradScaler(device, enabled=self._mixed and old_card)
        # Given a fused optimiser, the scaler leaves an overflow to it. SGD then keeps garbage as
        # its momentum, and Muon's kernels are never unscaled. Given this, it skips the whole step.
        self._scaled: Any = SimpleNamespace(
            param_groups=[{"params": list(self.network.parameters())}], step=self._stepper.step
        )
        self._parts = 1
        """Into how many parts a batch is cut, to fit the device's memory."""

    def learn(self, inputs: torch.Tensor, targets: torch.Tensor, done: float) -> float:
        """Take one step, `done` of the way through the stage, and return its loss."""
        optimiser = self._optimiser
        cosine = min(1, done / _WARM_UP_SHARE) * (1 + math.cos(math.pi * done)) / 2
        for group in self._stepper.param_groups:
            group["lr"] = optimiser.rate * (cosine if optimiser.schedule == "cosine" else 1)
        self.network.train()
        while (loss := self._gradients(inputs, targets)) is None:
            self._parts *= 2
            logging.getLogger("napari_pe").warning(
                "The GPU's memory is full, so each batch is now cut into %d parts.", self._parts
            )
        if optimiser.max_gradient_norm:
            self._scaler.unscale_(self._scaled)
            nn.utils.clip_grad_norm_(
                self.network.parameters(),
                optimiser.max_gradient_norm,
                foreach=self._device != "mps",
            )
        self._scaler.step(self._scaled)
        self._scaler.update()
        self.steps += 1
        return loss

    def _gradients(self, inputs: torch.Tensor, targets: torch.Tensor) -> float | None:
        """Sum the parts' gradients and return the loss; None if smaller parts might fit."""
        self._stepper.zero_grad()
        total = 0.0
        try:
            for part, wanted in self._parts_of(inputs, targets):
                loss = self._loss(self._logits(part), wanted) * (len(part) / len(inputs))
                if not loss.isfinite():
                    raise PEError(
                        f"Training diverged at step {self.steps}. Lower the recipe's rate."
                    )
                self._scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
                total += loss.item()
        except RuntimeError as error:
            if not is_out_of_memory(error) or self._parts >= len(inputs):
                raise
            return None
        return total

    def _parts_of(self, inputs: torch.Tensor, targets: torch.Tensor) -> Iterable[Batch]:
        if self._parts == 1:
            return [(inputs, targets)]
        return zip(inputs.chunk(self._parts), targets.chunk(self._parts), strict=True)

    @torch.no_grad()
    def validate(self, batches: Sequence[Batch], patience: float) -> float:
        """Return the loss on fixed batches, and stop `patience` steps after the lowest."""
        self.network.eval()
        parts = (part for batch in batches for part in self._parts_of(*batch))
        losses = [self._loss(self._logits(inputs), targets) for inputs, targets in parts]
        loss = torch.stack(losses).mean().item()
        if loss < self._best[0]:
            weights = {key: value.cpu().clone() for key, value in self.network.state_dict().items()}
            self._best = loss, self.steps, weights
        self.stopped = self.steps - self._best[1] >= patience
        return loss

    def finish(self) -> None:
        """Go back to the weights that did best on the checks, if any were made."""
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


def has_bfloat16(device: str) -> bool:
    """Say whether a device computes in bfloat16 natively, which about doubles its speed."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def _stepper(network: nn.Module, optimiser: Optimiser) -> torch.optim.Optimizer:
    weights, rate, decay = network.parameters(), optimiser.rate, optimiser.weight_decay
    if optimiser.kind == "muon":
        return Muon(network, rate, decay)
    if optimiser.kind == "sgdm":
        return torch.optim.SGD(weights, rate, momentum=0.9, weight_decay=decay, fused=True)
    adam = torch.optim.AdamW if optimiser.decoupled else torch.optim.Adam
    return adam(weights, rate, weight_decay=decay, fused=True)


def clot_loss(terms: Loss, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Return a member's loss on a batch. Pixels with a negative target do not count."""
    counted, targets = targets >= 0, targets.clamp(min=0)
    marked, pixels = logits.sigmoid() * counted, (1, 2, 3)
    clot = targets.sum(pixels)
    weight = (clot / _SMALL_PIXELS + 1) ** (-0.9 * terms.favour_small)
    shared = (weight * (marked * targets).sum(pixels)).sum()
    dice = (2 * shared + 10) / ((weight * (marked.sum(pixels) + clot)).sum() + 10)
    entropy = nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    factor = terms.cross_entropy + (terms.focal * (marked - targets) ** 2 if terms.focal else 0)
    return 1 - dice + (factor * entropy * counted).mean()
