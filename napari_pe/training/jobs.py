"""The pieces of a training run. Each runs in a worker, and is done when its files are there."""

import logging
import zlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_pe.base.errors import InputError
from napari_pe.base.files import replacing
from napari_pe.segmentation.model import Model, weights_path
from napari_pe.segmentation.runtimes.devices import Device
from napari_pe.segmentation.search import Search
from napari_pe.training.pack import Case
from napari_pe.training.recipe import Optimiser, Recipe, Stage

Start = tuple[str, Path | None]
"""A backbone's name, and its weights; or None for ImageNet's or random ones."""


@dataclass(frozen=True)
class Trainer:
    """What all the jobs of a run share."""

    recipe: Recipe
    phantoms: list[Path]
    device: Device
    threads: int

    def train(
        self,
        log: Path,
        networks: Mapping[str, Start],
        optimiser: Optimiser,
        stage: Stage,
        patients: list[Path],
        teachers: tuple[Start, ...] = (),
    ) -> None:
        """Train some networks through a stage, and save each by its name beside `log`."""
        import torch
        from safetensors.torch import save

        from napari_pe.training.fit import Fit
        from napari_pe.training.learner import Learner

        seed = zlib.crc32(f"{self.recipe.seed} {log.parent.name} {log.name}".encode())
        device = self.device.kind if self.device.is_gpu else "cpu"
        torch.manual_seed(seed)
        torch.set_num_threads(self.threads)
        torch.set_flush_denormal(True)
        torch.backends.cudnn.benchmark = True
        learners = {
            name: Learner(self._network(*start), optimiser, self.recipe, device)
            for name, start in networks.items()
        }
        taught_by = [
            self._network(*start).eval().to(device, memory_format=torch.channels_last)
            for start in teachers
        ]
        fit = Fit(learners, self.recipe, stage, log, seed, device, self.threads, taught_by)
        fit.run([Case(folder) for folder in patients], [Case(folder) for folder in self.phantoms])
        for name, learner in learners.items():
            # Half precision halves the folder. A variance can outgrow it, so vectors stay whole.
            weights = {
                key: (value.half() if value.ndim > 1 else value).cpu().contiguous()
                for key, value in learner.network.state_dict().items()
            }
            with replacing(weights_path(log.parent, name)) as scratch:
                scratch.write_bytes(save(weights))
        fit.checkpoint.unlink(missing_ok=True)

    def export(self, out: Path, backbone: str) -> None:
        from napari_pe.training.export import export_graph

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

    def _network(self, name: str, weights: Path | None) -> Any:
        from safetensors.torch import load_file

        from napari_pe.segmentation.networks import Network

        logging.getLogger("timm").setLevel(logging.ERROR)
        backbone, channels = self.recipe.backbones[name], len(self.recipe.encoding.channels)
        imagenet = backbone.imagenet and not weights
        try:
            network = Network(backbone.architecture, channels, imagenet=imagenet)
        except Exception as error:  # Each layer of the download has errors of its own.
            if not imagenet:
                raise InputError(f"{name}: its architecture cannot be built ({error}).") from error
            raise InputError(
                f"The ImageNet weights of {name} could not be downloaded. To start from random "
                f"weights, add --set backbones.{name}.imagenet=false."
            ) from error
        if weights:
            network.load_state_dict(load_file(weights))
        return network
