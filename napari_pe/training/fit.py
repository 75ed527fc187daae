"""Training several networks through one stage. They share their patches, which are dear to cut."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import nn

from napari_pe.base.errors import WorkerError
from napari_pe.base.files import replacing
from napari_pe.segmentation.networks import is_out_of_memory
from napari_pe.training.curves import Curves, Points
from napari_pe.training.feed import Batch
from napari_pe.training.learner import Learner
from napari_pe.training.recipe import Stage

_STEPS_A_POINT = 50
_CHECKPOINT_EVERY = 20
"""A checkpoint is written once training has taken so many times as long as writing the last."""


class Feeder(Protocol):
    """Where a stage's batches come from. `mined` is all of its state, as plain values."""

    mined: list[Any]

    def batches(self, steps: range, threads: int) -> Iterator[Batch]: ...

    def inputs(self, patches: torch.Tensor, generator: torch.Generator) -> torch.Tensor: ...

    def mine(self, networks: Sequence[Any], step: int) -> None: ...


@dataclass
class Fit:
    """`log` is the path of the `Curves`. A trained `screen` mines its false alarms first."""

    learners: dict[str, Learner]
    stage: Stage
    log: Path
    seed: int
    device: str
    threads: int
    screen: nn.Module | None = None
    _training: dict[str, Points] = field(default_factory=dict)
    _validation: dict[str, Points] = field(default_factory=dict)

    @property
    def checkpoint(self) -> Path:
        """The file that an interrupted fit resumes from."""
        return self.log.with_suffix(".checkpoint")

    def run(self, feed: Feeder, epoch: float, checks: Sequence[Batch] = ()) -> None:
        """Train, from the checkpoint if there is one. The result is the same either way.

        `epoch` is in steps, and `checks` are the inputs and targets that early stopping goes by.
        """
        try:
            self._run(feed, epoch, checks)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise WorkerError(
                "The GPU's memory is too small for this recipe. Close other programs that use it "
                "and run the same command to resume, or set a smaller patch or batch."
            ) from error

    def _run(self, feed: Feeder, epoch: float, checks: Sequence[Batch]) -> None:
        stage, stopping = self.stage, self.stage.early_stopping
        steps = min(stage.steps, math.ceil(stage.epochs * epoch)) if stage.epochs else stage.steps
        mining = {steps * (i + 1) // (stage.mining_rounds + 1) for i in range(stage.mining_rounds)}
        every = stopping.every_steps if stopping else _STEPS_A_POINT
        done, due = self._resume(feed), 0.0

        for start, stop in pairwise(sorted({*range(0, steps, every), *mining, steps})):
            active = {name: one for name, one in self.learners.items() if not one.stopped}
            if start < done or not active:
                continue
            if start == 0 and self.screen:
                feed.mine([self.screen], start)
            elif start in mining:
                feed.mine([one.network for one in active.values()], start)
            batches = enumerate(feed.batches(range(start, stop), self.threads), start)
            losses = np.mean(
                [self._step(feed, active, *batch, i, steps) for i, batch in batches], axis=0
            )
            for (name, learner), loss in zip(active.items(), losses.tolist(), strict=True):
                self._training.setdefault(name, []).append((stop, loss))
                if stopping and checks:
                    checked = learner.validate(checks, stopping.patience_epochs * epoch)
                    self._validation.setdefault(name, []).append((stop, checked))
            if (began := time.monotonic()) > due and stop < steps:
                self._save(feed, stop)
                due = time.monotonic() + _CHECKPOINT_EVERY * (time.monotonic() - began)
            with suppress(PermissionError):  # On Windows, someone may be looking at it.
                self._write_log(stop, steps)
        for learner in self.learners.values():
            learner.finish()
        self._write_log(steps, steps)

    def _step(
        self,
        feed: Feeder,
        active: dict[str, Learner],
        patches: torch.Tensor,
        targets: torch.Tensor,
        step: int,
        steps: int,
    ) -> list[float]:
        inputs = feed.inputs(patches, torch.Generator(self.device).manual_seed(self.seed + step))
        return [one.learn(inputs, targets, (step + 1) / (steps + 1)) for one in active.values()]

    def _write_log(self, done: int, steps: int) -> None:
        kept = {name: learner.steps for name, learner in self.learners.items()}
        lines = {"training": self._training, "validation": self._validation}
        Curves.model_validate({"done": done, "steps": steps, "kept": kept, **lines}).save(self.log)

    def _save(self, feed: Feeder, done: int) -> None:
        learners = {name: learner.state_dict() for name, learner in self.learners.items()}
        with replacing(self.checkpoint) as scratch, scratch.open("wb") as file:
            torch.save((done, learners, feed.mined, self._training, self._validation), file)

    def _resume(self, feed: Feeder) -> int:
        if not self.checkpoint.exists():
            return 0
        saved = torch.load(self.checkpoint, "cpu", weights_only=True)
        done, learners, mined, self._training, self._validation = saved
        for name, learner in self.learners.items():
            learner.load_state_dict(learners[name])
        feed.mined = mined
        return int(done)
