"""The jobs of a training run, stage by stage."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from napari_pe.base.files import replacing
from napari_pe.segmentation.model import Model, graph_path, weights_path
from napari_pe.training.curves import SUFFIX
from napari_pe.training.jobs import Start, Trainer
from napari_pe.training.pack import Case
from napari_pe.training.recipe import TRIAGE, Optimiser, Stage


@dataclass(frozen=True)
class Job:
    run: Callable[[], None]
    outputs: Sequence[Path]
    log: Path | None = None


@dataclass(frozen=True)
class Plan:
    """`seen` has the folder of each fold and of the final members, with their training cases."""

    trainer: Trainer
    work: Path
    seen: dict[Path, list[Case]]
    base: Model | None

    def warm_up(self) -> list[Job]:
        recipe = self.trainer.recipe
        if self.base or not (recipe.warm_up.steps and self.trainer.phantoms):
            return []
        networks = {backbone: (backbone, None) for backbone in recipe.backbones}
        first = next(iter(recipe.optimisers.values()))
        return [self._train(self.work / "warm-up", "all", dict(networks), first, recipe.warm_up)]

    def members(self) -> list[Job]:
        recipe, jobs = self.trainer.recipe, []
        for name, optimiser in recipe.optimisers.items():
            networks = {
                m: self._start(m, b) for m, (b, own) in recipe.members.items() if own == name
            }
            plan = replace(self, trainer=replace(self.trainer, recipe=recipe.seen_by(name)))
            stage = plan.trainer.recipe.training
            jobs += [plan._train(folder, name, networks, optimiser, stage) for folder in self.seen]
        return jobs

    def triage(self) -> list[Job]:
        recipe, jobs = self.trainer.recipe, []
        for folder in self.seen if recipe.triage else ():
            assert recipe.triage is not None
            members = {m: (b, weights_path(folder, m)) for m, (b, _) in recipe.members.items()}
            optimiser = recipe.optimisers[recipe.members[recipe.triage.member][1]]
            student: dict[str, Start] = {TRIAGE: members[recipe.triage.member]}
            teachers = tuple(members.values())
            jobs.append(
                self._train(folder, TRIAGE, student, optimiser, recipe.triage.stage, teachers)
            )
        return jobs

    def graphs(self) -> list[Job]:
        paths = {
            name: graph_path(self.work / "graphs", name) for name in self.trainer.recipe.backbones
        }
        make = self.trainer.export if self.base is None else partial(_copy_graph, self.base)
        return [Job(partial(make, path, name), [path]) for name, path in paths.items()]

    def predictions(self, votes: dict[Case, Path]) -> list[Job]:
        predict = self.trainer.predict
        return [
            Job(partial(predict, path, path.parent, c.folder), [path]) for c, path in votes.items()
        ]

    def _start(self, member: str, backbone: str) -> Start:
        if self.base:
            return backbone, weights_path(self.base.folder, member)
        return backbone, weights_path(self.work / "warm-up", backbone) if self.warm_up() else None

    def _train(
        self,
        folder: Path,
        name: str,
        networks: dict[str, Start],
        optimiser: Optimiser,
        stage: Stage,
        teachers: tuple[Start, ...] = (),
    ) -> Job:
        log, patients = folder / f"{name}{SUFFIX}", [c.folder for c in self.seen.get(folder, ())]
        factor = stage.rate_factor * (self.trainer.recipe.fine_tuning_rate if self.base else 1)
        optimiser = optimiser.model_copy(update={"rate": optimiser.rate * factor})
        run = partial(self.trainer.train, log, networks, optimiser, stage, patients, teachers)
        return Job(run, [weights_path(folder, network) for network in networks], log)


def _copy_graph(model: Model, out: Path, backbone: str) -> None:
    with replacing(out) as scratch:
        shutil.copyfile(graph_path(model.folder, backbone), scratch)
