"""The pieces of a training run. Each runs in a worker, and its finished file is its checkpoint."""

import logging
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_pe.base.errors import InputError
from napari_pe.base.files import replacing
from napari_pe.segmentation.model import Model
from napari_pe.segmentation.runtimes.devices import Device
from napari_pe.segmentation.search import Search
from napari_pe.segmentation.training.pack import Case
from napari_pe.segmentation.training.recipe import Recipe, Stage


@dataclass(frozen=True)
class Trainer:
    """What all the jobs of a run share."""

    recipe: Recipe
    phantoms: list[Path]
    device: Device
    threads: int

    def train(
        self,
        out: Path,
        member: str,
        stage: Stage,
        patients: list[Path],
        start: Path | None,
    ) -> None:
        """Train a member for one stage, from the weights `start` or else from ImageNet's."""
        import torch
        from safetensors.torch import load_file, save

        from napari_pe.segmentation.networks import Network
        from napari_pe.segmentation.training.fit import fit

        seed = zlib.crc32(f"{self.recipe.seed} {out.parent.name} {member}".encode())
        torch.manual_seed(seed)
        torch.set_num_threads(self.threads)
        torch.set_flush_denormal(True)
        logging.getLogger("timm").setLevel(logging.ERROR)
        name, optimiser = self.recipe.members[member]
        backbone, channels = self.recipe.backbones[name], len(self.recipe.encoding.channels)
        try:
            network = Network(
                backbone.architecture, channels, imagenet=backbone.imagenet and not start
            )
        except OSError as error:
            raise InputError(f"The ImageNet weights of {name} could not be downloaded.") from error
        if start:
            network.load_state_dict(load_file(start))
        fit(
            network,
            recipe=self.recipe,
            stage=stage,
            optimiser=self.recipe.optimisers[optimiser],
            patients=[Case(folder) for folder in patients],
            phantoms=[Case(folder) for folder in self.phantoms],
            rng=np.random.default_rng(seed),
            device=self.device.kind if self.device.is_gpu else "cpu",
        )
        # Half precision halves the folder. A variance can outgrow it, so vectors stay whole.
        weights = {
            key: (value.half() if value.ndim > 1 else value).cpu().contiguous()
            for key, value in network.state_dict().items()
        }
        with replacing(out) as scratch:
            scratch.write_bytes(save(weights))

    def export(self, out: Path, backbone: str) -> None:
        from napari_pe.segmentation.training.export import export_graph

        channels = len(self.recipe.encoding.channels)
        export_graph(self.recipe.backbones[backbone].architecture, channels, out)

    def predict(self, out: Path, model: Path, patient: Path) -> None:
        """Save a model's votes on a case, by the path that users' scans take."""
        case = Case(patient)
        search = Search(case.hu, case.about.spacing, case.searched, Model.load(model))
        with ThreadPoolExecutor(1) as here:
            for _ in search.run(
                search.votes.members, here.submit, self.device, threads=self.threads
            ):
                pass
        search.votes.save(out)
