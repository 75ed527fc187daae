"""The pieces of a training run. Each runs in a worker, and is done when its files are there."""

import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from napari_pe.anatomy.maps import Anatomy
from napari_pe.segmentation.model import ANATOMY, Model
from napari_pe.segmentation.runtimes.devices import Device
from napari_pe.segmentation.search import Search
from napari_pe.training.pack import Case, save_found
from napari_pe.training.recipe import SCREEN, AnatomyRecipe, Optimiser, Recipe, Stage
from napari_pe.training.splits import set_aside
from napari_pe.training.validation import save_votes

Start = tuple[str, Path | None]
"""A backbone's name, and its weights; or None for ImageNet's or random ones."""


@dataclass(frozen=True)
class Cases:
    """What one job trains on: real scans and synthetic ones."""

    patients: Sequence[Case] = ()
    synthetic: Sequence[Case] = ()


@dataclass(frozen=True)
class Trainer:
    """What all the jobs of a run share."""

    recipe: Recipe
    device: Device
    threads: int

    def train(
        self,
        log: Path,
        networks: Mapping[str, Start],
        optimiser: Optimiser,
        stage: Stage,
        cases: Cases,
        screen: Path | None = None,
    ) -> None:
        """Train some networks through a stage, and save each by its name beside `log`.

        `screen` has the weights of a trained screen, whose false alarms they are to learn from.
        """
        from napari_pe.segmentation.networks import channels_last
        from napari_pe.training.appearance import inputs_of
        from napari_pe.training.feed import Feed
        from napari_pe.training.fit import Fit
        from napari_pe.training.learner import Learner, clot_loss
        from napari_pe.training.networks import member_network, save_networks

        recipe, (seed, device) = self.recipe, self._begin(log)
        loss, precision = partial(clot_loss, recipe.loss), recipe.mixed_precision
        learners = {
            name: Learner(member_network(recipe, *start), optimiser, loss, precision, device)
            for name, start in networks.items()
        }
        miner = channels_last(member_network(recipe, SCREEN, screen), device) if screen else None
        patients, checks = cases.patients, []
        if stopping := stage.early_stopping:
            patients, aside = set_aside(patients, stopping.share, recipe.seed)
            checking = Feed(recipe, aside, (), 0, seed, device)
            cut = checking.batches(range(stopping.batches), self.threads) if aside else ()
            checks = [(inputs_of(patches, recipe), targets) for patches, targets in cut]
        feed = Feed(recipe, patients, cases.synthetic, stage.phantom_share, seed, device)
        epoch = sum(len(case.hu) for case in patients or cases.synthetic) / recipe.batch
        fit = Fit(learners, stage, log, seed, device, self.threads, miner)
        fit.run(feed, epoch, checks)
        save_networks(fit)

    def train_anatomy(self, log: Path, start: Path | None, stage: Stage, cases: Cases) -> None:
        """Train the anatomy's network through a stage, and save it beside `log`."""
        from napari_pe.training.anatomy_feed import AnatomyFeed, anatomy_loss
        from napari_pe.training.fit import Fit
        from napari_pe.training.learner import Learner
        from napari_pe.training.networks import anatomy_network, save_networks

        own, (seed, device) = self._anatomy_recipe, self._begin(log)
        optimiser = own.optimiser.faster(stage.rate_factor)
        network, precision = anatomy_network(own, start), self.recipe.mixed_precision
        learners = {ANATOMY: Learner(network, optimiser, anatomy_loss, precision, device)}
        # Real clot is scarce, so a scan that has some is shown more often.
        real = [case for case in cases.patients for _ in range(2 if case.clot else 1)]
        feed = AnatomyFeed(own, real, cases.synthetic, stage.phantom_share, seed, device)
        fit = Fit(learners, stage, log, seed, device, self.threads)
        fit.run(feed, len(real or cases.synthetic))
        save_networks(fit)

    def find_anatomy(self, out: Path, weights: Path, case: Case, *, label: bool = False) -> None:
        """Save the anatomy that `weights` find in a case; with `label`, as a map to train on.

        A case that has labels of its own trains on those, and needs no network.
        """
        if label and case.labels is not None:
            own = Anatomy.from_labels(case.labels, case.hu, case.about.spacing, case.searched)
            save_found(own, out)
            return
        import torch

        from napari_pe.segmentation.anatomy_input import find_in
        from napari_pe.segmentation.networks import channels_last, layout
        from napari_pe.training.labelling import corrected
        from napari_pe.training.learner import has_bfloat16
        from napari_pe.training.networks import anatomy_network

        _, device = self._begin(out)
        network = channels_last(anatomy_network(self._anatomy_recipe, weights).eval(), device)

        @torch.inference_mode()
        def logits(inputs: Any) -> Any:
            volume = torch.from_numpy(inputs).to(device, memory_format=layout(device, 5))
            with torch.autocast(device, torch.bfloat16, has_bfloat16(device)):
                return network(volume).float().cpu().numpy()

        hu = case.grid.coarsen(case.hu)
        anatomy = find_in(case.grid, hu, logits, self._anatomy_recipe.stride)
        if label:
            anatomy = corrected(anatomy, hu, case)
        save_found(anatomy, out, anatomy.label_map() if label else None)

    def export(self, out: Path, backbone: str) -> None:
        """Save the graph of a backbone, or of the anatomy, for the CPU runtime."""
        from napari_pe.training.export import export_anatomy_graph, export_graph

        if backbone == ANATOMY:
            export_anatomy_graph(self._anatomy_recipe.widths, out)
        else:
            architecture = self.recipe.networks[backbone].architecture
            export_graph(architecture, self.recipe.encoding.inputs, out)

    def predict(self, out: Path, model: Path, case: Case) -> None:
        """Save a model's votes on a case, by the path that users' scans take."""
        search = Search(case.hu, case.about.spacing, case.searched, Model.load(model))
        with ThreadPoolExecutor(1) as here:
            for _ in search.run(
                search.votes.members, here.submit, self.device, threads=self.threads
            ):
                pass
        save_votes(search.votes, out)

    def _begin(self, log: Path) -> tuple[int, str]:
        """Set torch up for a job, and return the job's seed and device."""
        import torch

        seed = zlib.crc32(f"{self.recipe.seed} {log.parent.name} {log.name}".encode())
        torch.manual_seed(seed)
        torch.set_num_threads(self.threads)
        torch.set_flush_denormal(True)
        torch.backends.cudnn.benchmark = True
        return seed, self.device.kind if self.device.is_gpu else "cpu"

    @property
    def _anatomy_recipe(self) -> AnatomyRecipe:
        assert self.recipe.anatomy is not None
        return self.recipe.anatomy
