"""The batches of a training stage. Each depends only on its step and on what has been mined."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from scipy.special import expit

from napari_pe.segmentation.networks import AnyNetwork
from napari_pe.segmentation.slabs import Slab
from napari_pe.training.appearance import inputs_of, vary
from napari_pe.training.centres import Pool
from napari_pe.training.pack import Case
from napari_pe.training.patches import cut_patch
from napari_pe.training.recipe import Recipe
from napari_pe.training.volumes import Volumes

_FALSE_ALARM_LOGIT = -2.0
"""Mining also collects what a member nearly marks."""
_OLD_ALARMS_SHARE = 0.55
"""Better networks make fewer, so the newest would otherwise be lost among the earlier."""
_MIRRORS = ((-1,), (-2,), (-2, -1))
_BATCH, _CENTRES, _MINING = range(3)
Batch = tuple[torch.Tensor, torch.Tensor]


class Feed:
    """The members' patches, from real scans and `synthetic` ones."""

    def __init__(
        self,
        recipe: Recipe,
        patients: Sequence[Case],
        synthetic: Sequence[Case],
        synthetic_share: float,
        seed: int,
        device: str,
    ):
        self._recipe, self._seed, self._device = recipe, seed, device
        self._volumes = Volumes.for_training_on(device)
        rng = np.random.default_rng([seed, _CENTRES])
        self.pools = [Pool(cases, recipe, rng) for cases in (patients, synthetic)]
        self._share = synthetic_share if patients and synthetic else float(bool(synthetic))

    @property
    def mined(self) -> list[Any]:
        """Each pool's false alarms so far, as plain values."""
        return [
            [(case, voxels.tolist(), total) for case, voxels, total in pool.false_alarms.parts]
            for pool in self.pools
        ]

    @mined.setter
    def mined(self, mined: list[Any]) -> None:
        for pool, parts in zip(self.pools, mined, strict=True):
            pool.false_alarms.parts = [(case, np.array(at), total) for case, at, total in parts]

    def inputs(self, patches: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
        """Return the networks' input, with a random appearance."""
        return inputs_of(vary(patches, self._recipe, generator), self._recipe)

    def batches(self, steps: range, threads: int) -> Iterator[Batch]:
        """Yield HU and targets. If the recipe reuses patches, they come again mirrored."""
        fresh, kept = steps[: -(-len(steps) // self._recipe.patch_uses)], []
        for batch in self._cut(fresh, threads):
            if self._recipe.patch_uses > 1:
                kept.append(batch)
            yield batch
        for turn in range(len(fresh), len(steps)):
            axes = _MIRRORS[turn // len(fresh) - 1]
            hu, targets = kept[turn % len(fresh)]
            yield hu.flip(axes), targets.flip(axes)

    def _cut(self, steps: range, threads: int) -> Iterator[Batch]:
        """With several threads, the next batch is cut while one is used."""
        patches = range(self._recipe.batch)
        if threads == 1:
            yield from (self._stack([self._patch(step, i) for i in patches]) for step in steps)
            return
        with ThreadPoolExecutor(threads) as pool:
            before: list[Future[Batch]] = []
            for step in (*steps, None):
                ahead = [] if step is None else [pool.submit(self._patch, step, i) for i in patches]
                if before:
                    yield self._stack([patch.result() for patch in before])
                before = ahead

    @torch.no_grad()
    def mine(self, networks: Sequence[AnyNetwork], step: int) -> None:
        """Run the networks in turn on random slices, and add their false alarms to the centres."""
        rng, recipe = np.random.default_rng([self._seed, _MINING, step]), self._recipe
        encoding = recipe.encoding.model_copy(update={"plane_mm": 0})
        known = [len(pool.false_alarms.parts) for pool in self.pools]
        # Real scans without clot are searched most: a mask may have left some clot out.
        clot_free = [case for case in self.pools[0].cases if not len(case.clot)]
        for turn in range(recipe.mining_slices):
            pool = self.pools[0] if clot_free and turn % 8 else self._pool(rng)
            cases = clot_free if clot_free and pool is self.pools[0] else pool.cases
            case, network = cases[rng.integers(len(cases))], networks[turn % len(networks)]
            depth, y, x = case.searched
            z = int(depth.start + (depth.stop - depth.start) * rng.beta(2, 2))
            slab = Slab.cut(
                case.hu,
                case.about.spacing,
                (slice(z, z + 1), y, x),
                encoding,
                network.stride,
                case.anatomy,
            )
            inputs = torch.from_numpy(slab.encode())
            logits = network.eval()(inputs.to(self._device, memory_format=torch.channels_last))
            marked, values = slab.decode(logits[:, 0].cpu().numpy(), _FALSE_ALARM_LOGIT)
            component = marked.components()
            false = np.bincount(component, case.truth.reshape(-1)[marked.indices]) == 0
            wrong = false[component]
            pool.add_false_alarms(case, marked.where(wrong), expit(values[wrong]))
        for pool, first in zip(self.pools, known, strict=True):
            pool.false_alarms.weigh(first, _OLD_ALARMS_SHARE)

    def _patch(self, step: int, place: int) -> Batch:
        rng = np.random.default_rng([self._seed, _BATCH, step, place])
        return cut_patch(self._pool(rng).draw(rng), self._recipe, rng, self._volumes)

    def _pool(self, rng: np.random.Generator) -> Pool:
        return self.pools[rng.random() < self._share]

    def _stack(self, patches: list[Batch]) -> Batch:
        hu, targets = (torch.stack(part) for part in zip(*patches, strict=True))
        return hu.to(self._device), targets.to(self._device)
