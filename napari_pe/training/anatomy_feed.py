"""The batches and the loss that train the anatomy's network."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import nn

from napari_pe.anatomy.maps import ARTERY, CELL_MM, CLOT, VEIN
from napari_pe.segmentation.anatomy_input import places_in
from napari_pe.segmentation.networks import layout
from napari_pe.synthetic import blending
from napari_pe.synthetic.blending import Planted
from napari_pe.training.appearance import vary_volume
from napari_pe.training.pack import Case
from napari_pe.training.patches import block_around, painted_in
from napari_pe.training.recipe import AnatomyRecipe
from napari_pe.training.volumes import Volumes, sent

_TURN_DEGREES = (7, 5, 5)
"""The spread of the turn about z, y and x. A chest is never mirrored: its sides differ."""
_ZOOM = 0.16
_OFF_CENTRE_MM = 12
_PLANTED_TRIES = 24


class AnatomyFeed:
    """Cuts blocks from cases with vessel maps. A batch depends only on its number."""

    def __init__(
        self,
        recipe: AnatomyRecipe,
        real: Sequence[Case],
        synthetic: Sequence[Case],
        synthetic_share: float,
        seed: int,
        device: str,
    ):
        self._recipe, self._pools, self._seed, self._device = (
            recipe,
            (real, synthetic),
            seed,
            device,
        )
        self._share = synthetic_share if real and synthetic else float(bool(synthetic))
        axes = [(torch.arange(n) - (n - 1) / 2) * CELL_MM for n in recipe.patch_cells]
        self._lattice = torch.stack(torch.meshgrid(axes, indexing="ij"), -1)
        corners = self._lattice[:: len(self._lattice) - 1][:, [0, -1]][:, :, [0, -1]]
        self._corners = corners.reshape(-1, 3).numpy()
        self._volumes = Volumes.for_training_on(device)
        self._lattice = self._lattice.to(self._volumes.device)
        self.mined: list[object] = []

    def batches(self, steps: range, threads: int) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Yield the input (batch, 3, z, y, x) and the labels (batch, z, y, x)."""
        for step in steps:
            patches = [self._patch(step, i) for i in range(self._recipe.batch)]
            inputs, labels = (torch.stack(p).to(self._device) for p in zip(*patches, strict=True))
            yield inputs, labels

    def inputs(self, patches: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
        """Lay a batch out in memory as its device runs it fastest."""
        return patches.contiguous(memory_format=layout(patches.device.type, 5))

    def mine(self, networks: Sequence[nn.Module], step: int) -> None:
        """Blocks are so large that they meet every kind of mistake unaided."""

    def _patch(self, step: int, place: int) -> tuple[torch.Tensor, torch.Tensor]:
        rng = np.random.default_rng([self._seed, step, place])
        pool = self._pools[rng.random() < self._share]
        case = pool[int(rng.integers(len(pool)))]
        spacing, labels = np.array(case.about.spacing), case.vessel_labels
        low, high = np.array(case.about.searched).T * spacing
        middle, room = (low + high) / 2, np.maximum((high - low) / 2 - 25, 0)
        centre = middle + room * np.clip(rng.normal(0, 0.45, 3), -1, 1)
        if rng.random() < 0.25:
            centre = middle + room * rng.uniform(-1, 1, 3)
        elif rng.random() < 0.4 and len(case.clot):
            voxel = np.unravel_index(rng.choice(case.clot.indices), case.hu.shape)
            centre = voxel * spacing + rng.uniform(-25, 25, 3)
        turn = Rotation.from_rotvec(rng.normal(0, _TURN_DEGREES), degrees=True).as_matrix()
        turn *= np.exp(rng.uniform(-_ZOOM, _ZOOM) + rng.uniform(-0.08, 0.08, 3))
        box, start, half = block_around(
            (self._corners @ turn.T + centre).T / spacing[:, None], labels.shape
        )
        # grid_sample takes (x, y, z), from -1 to 1 over the block.
        mapping = np.vstack([turn.T / (spacing * half), (centre / spacing - start) / half - 1])
        scale_then_shift = sent(mapping[:, ::-1].astype(np.float32), self._volumes.device)
        grid = (self._lattice @ scale_then_shift[:3] + scale_then_shift[3])[None]
        scanned, vessels, clot = (
            self._volumes.block((case.folder, name), volume, box)[None, None]
            for name, volume in (("hu", case.hu), ("labels", labels), ("truth", case.truth))
        )
        for planted in _apart(case.planted, rng):
            changed, device = planted.changed, self._volumes.device
            scanned = scanned + painted_in(box, changed, planted.difference, device)
            clot = clot | painted_in(box, changed, planted.labels == blending.CLOT, device)
        vessels = vessels.maximum(clot.byte() * CLOT)
        hu, target = (
            nn.functional.grid_sample(block.float(), grid, mode, "border", True)[0, 0]
            for block, mode in (
                (scanned, "bilinear"),
                (vessels, "nearest"),
            )
        )
        offset = centre - middle + rng.normal(0, _OFF_CENTRE_MM / 2, 3)
        places = (sent(axis, hu.device).expand_as(hu) for axis in places_in(hu.shape, *offset[1:]))
        return torch.stack([vary_volume(hu, rng), *places]), target.to(torch.uint8)


def _apart(items: Sequence[Planted], rng: np.random.Generator) -> list[Planted]:
    """Return a few random clots and look-alikes, of which no two change the same voxel."""
    chosen: list[Planted] = []
    for number in rng.permutation(len(items))[:_PLANTED_TRIES]:
        if not any(items[number].changed.inside(other.changed).any() for other in chosen):
            chosen.append(items[number])
    return chosen


def anatomy_loss(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Cross-entropy that stresses the vessels, plus Dice losses on artery, vein and clot."""
    logs = logits.contiguous().log_softmax(1)
    weights = torch.tensor([1.0, 1.0, 3.0, 3.0, 6.0], device=logits.device)
    loss = nn.functional.nll_loss(logs, labels.long(), weights)
    _, _, lumen, vein, clot = logs.exp().unbind(1)
    for marked, true, weight in (
        (lumen + clot, (labels == ARTERY) | (labels == CLOT), 0.5),
        (vein, labels == VEIN, 0.3),
        (clot, labels == CLOT, 0.4),
    ):
        dice = (2 * (marked * true).sum() + 200) / (marked.sum() + true.sum() + 200)
        loss = loss + weight * (1 - dice)
    return loss
