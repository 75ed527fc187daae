"""Training and running the two networks, saved as safetensors with their own settings inside."""

import json
import math
from functools import lru_cache

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import nn

from napari_pe.base.errors import InputError
from napari_pe.tabular.learners import Batch, EncodedData, Logits, Matrix, Settings
from napari_pe.tabular.learners.architectures import build

_BATCH, _PREDICT_BATCH = 128, 256
_EPOCHS, _PATIENCE, _FEWEST_STEPS = 10, 3, 8
_WEIGHT_DECAY = 1e-5
_ABOUT = "about"

torch.set_num_threads(1)


def fit(learner: str, settings: Settings, encoded: EncodedData) -> bytes:
    """Train on class-weighted cross-entropy with Adam, warm-up then cosine, and early stopping."""
    torch.manual_seed(encoded.seed)
    network = build(learner, settings, encoded.widths)
    balance = encoded.whole.negatives.sum() / encoded.whole.positives.sum()
    matrix, targets, weights = _weighted(encoded.training, balance)
    rest = _weighted(encoded.validation, balance)
    # Batches are half of each class, so an epoch is what shows the rarer class twice.
    rarer = min(
        np.count_nonzero(encoded.training.positives), np.count_nonzero(encoded.training.negatives)
    )
    steps = max(_FEWEST_STEPS, math.ceil(4 * rarer / _BATCH))
    stepper = torch.optim.Adam(network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        stepper, settings["rate"], total_steps=steps * _EPOCHS, pct_start=0.1, cycle_momentum=False
    )
    best, kept, waited = math.inf, network.state_dict(), 0
    for _ in range(_EPOCHS):
        network.train()
        if len(matrix) <= _BATCH:
            batches = [(matrix, targets, weights)] * steps
        else:
            drawn = torch.multinomial(weights, steps * _BATCH, replacement=True).split(_BATCH)  # type: ignore[no-untyped-call]
            batches = [(matrix[rows], targets[rows], torch.ones(_BATCH)) for rows in drawn]
        for inputs, *wanted in batches:
            stepper.zero_grad()
            _loss(network(inputs), *wanted).backward()  # type: ignore[no-untyped-call]
            stepper.step()
            schedule.step()
        if (loss := _loss(_run(network, rest[0]), *rest[1:]).item()) < best:
            best, kept, waited = loss, {k: v.clone() for k, v in network.state_dict().items()}, 0
        elif (waited := waited + 1) == _PATIENCE:
            break
    # Taking the class weight off the logit again makes it a probability.
    about = {"settings": dict(settings), "widths": encoded.widths, "offset": -math.log(balance)}
    return save(kept | {_ABOUT: torch.tensor(list(json.dumps(about).encode()), dtype=torch.uint8)})


def predict(learner: str, saved: bytes, matrix: Matrix) -> Logits:
    """Return a saved network's logit for each row.

    It runs in double precision, where a batch's size leaves no trace in its rows' scores.
    """
    try:
        network, offset = _load(learner, saved)
        return np.asarray(_run(network, torch.from_numpy(matrix).double()).numpy() + offset)
    except (SafetensorError, RuntimeError, KeyError, ValueError) as error:
        raise InputError(
            f"The model's {learner} file is damaged or does not fit its card."
        ) from error


@lru_cache(4)
def _load(learner: str, saved: bytes) -> tuple[nn.Module, float]:
    weights = load(saved)
    about = json.loads(bytes(weights.pop(_ABOUT).tolist()))
    network = build(learner, about["settings"], tuple(about["widths"]))
    network.load_state_dict(weights)
    return network.double(), about["offset"]


@torch.no_grad()
def _run(network: nn.Module, matrix: torch.Tensor) -> torch.Tensor:
    network.eval()
    return torch.cat([network(rows) for rows in matrix.split(_PREDICT_BATCH)])  # type: ignore[no-untyped-call]


def _weighted(batch: Batch, balance: float) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    weights = batch.positives * balance + batch.negatives
    targets = batch.positives * balance / weights
    return (
        torch.from_numpy(batch.matrix),
        torch.tensor(targets).float(),
        torch.tensor(weights).float(),
    )


def _loss(logits: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    return nn.functional.binary_cross_entropy_with_logits(logits, targets, weights / weights.mean())
