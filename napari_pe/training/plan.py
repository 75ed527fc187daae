"""The jobs of a training run, stage by stage, and where each leaves its files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from napari_pe.base.files import write_file
from napari_pe.segmentation.model import ANATOMY, Model, graph_path, weights_path
from napari_pe.training import made_up
from napari_pe.training.curves import SUFFIX
from napari_pe.training.jobs import Cases, Start, Trainer
from napari_pe.training.pack import Case, case_mark, found_mark
from napari_pe.training.planted import planted_mark
from napari_pe.training.recipe import SCREEN, Optimiser, Recipe, Stage

_MOST_PLANTED = 50_000
"""Clots in all, however many scans there are. Each takes about 50 kB of the disk."""
_WARM_UP_JOBS = 2
"""Networks in one job share their patches, which saves cutting them. Two jobs use two cores."""


@dataclass(frozen=True)
class Task:
    """It need not `run` if all its `outputs` exist. `log` tells how far it is."""

    run: Callable[[], None]
    outputs: Sequence[Path]
    log: Path | None = None


@dataclass(frozen=True)
class Plan:
    """`seen` has the folder of each fold and, last, of the final model, with their training scans.

    `unscored` are the patients that every fold trains on. `base` is the model to fine-tune.
    `lender` is the one whose anatomy is the starting point, if there is no warm-up for that.
    """

    trainer: Trainer
    work: Path
    patients: Sequence[Case]
    seen: dict[Path, list[Case]]
    unscored: Sequence[Case] = ()
    vessel_maps: Sequence[Path] = ()
    base: Model | None = None
    lender: Model | None = None

    @property
    def _recipe(self) -> Recipe:
        return self.trainer.recipe

    @property
    def final(self) -> Path:
        """The folder of the final model, which follows those of the folds."""
        return list(self.seen)[-1]

    @cached_property
    def phantoms(self) -> list[Case]:
        """The generated phantoms, which stand in where there are no vessel maps to paint on."""
        suffix = "-crowded" * self._recipe.crowded_phantoms
        seeds = () if self.vessel_maps else self._recipe.phantom_seeds
        return [Case(self.work / "phantoms" / f"{seed}{suffix}") for seed in seeds]

    @cached_property
    def synthetic(self) -> list[Case]:
        """The cases that are painted on vessel maps, or else the phantoms."""
        return self.phantoms or [Case(self.work / "painted" / p.stem) for p in self.vessel_maps]

    @property
    def trains_anatomy(self) -> bool:
        """Whether the recipe has an anatomy network, and there are labels to train it on."""
        labelled = self.vessel_maps or any(case.labels is not None for case in self.patients)
        return bool(self._recipe.anatomy and self._recipe.anatomy.training.steps and labelled)

    def lineage(self, folder: Path) -> list[Path]:
        """Return the folders of the stages that led to a model's weights, ending with its own."""
        earlier = [self._warm_up] if self._warms_up else []
        if self._carries_on(folder):
            earlier.append(self._first)
        return [*earlier, folder]

    def synthetic_scans(self) -> list[Task]:
        """Return the tasks that write the `synthetic` cases."""
        recipe = self._recipe
        phantom = partial(made_up.write_phantom, crowded=recipe.crowded_phantoms, crop=recipe.crops)
        makers = [partial(made_up.write_painted, vessel_map=path) for path in self.vessel_maps]
        makers = makers or [partial(phantom, seed=seed) for seed in recipe.phantom_seeds]
        return [
            Task(partial(make, case.folder), [case_mark(case.folder)])
            for make, case in zip(makers, self.synthetic, strict=True)
        ]

    def vessel_labels(self, cases: Sequence[Case]) -> list[Task]:
        """Return the tasks that label some cases' vessels, for planting and for the anatomy."""
        if not (self._recipe.planted_clots or self.trains_anatomy):
            return []
        label = partial(self.trainer.find_anatomy, label=True)
        return [self._find(label, self._labelled(case), self._first_anatomy) for case in cases]

    def planted_clots(self, cases: Sequence[Case]) -> list[Task]:
        """Return the tasks that make clots and look-alikes for some cases."""
        count = min(
            self._recipe.planted_clots, _MOST_PLANTED // len([*self.patients, *self.synthetic])
        )
        return [
            Task(partial(made_up.write_planted, folder, case, count), [planted_mark(folder)])
            for case in map(self._labelled, cases)
            if (folder := case.planted_in)
        ]

    def anatomy_warm_up(self) -> list[Task]:
        """Return the task that trains the anatomy from nothing, on the synthetic scans alone."""
        if not self._recipe.anatomy or self.lender:
            return []
        return [self._train_anatomy(self._warm_up, None, self._recipe.anatomy.warm_up, ())]

    def anatomies(self, folders: Sequence[Path]) -> list[Task]:
        """Return the tasks that train these models' anatomies, or the one that they share."""
        if not self._recipe.anatomy or not self.trains_anatomy:
            return []
        tasks = {}
        for folder in folders:
            own = self.anatomy_of(folder).parent
            start = (
                self.anatomy_of(self._first) if self._carries_on(folder) else self._first_anatomy
            )
            stage, patients = self._recipe.anatomy.training, self.seen.get(own, self.unscored)
            tasks[own] = self._train_anatomy(own, start, stage, patients)
        return list(tasks.values())

    def anatomy_of(self, folder: Path) -> Path:
        """Return the weights of the anatomy of the model in a folder."""
        if not self._recipe.anatomy or not self.trains_anatomy:
            return self._first_anatomy
        shared = self._recipe.anatomy.from_starter and folder != self.final
        return weights_path(self._warm_up if shared else folder, ANATOMY)

    def found_anatomies(self) -> list[Task]:
        """Give each scan the anatomy of a network that left it out, as a user's scan will have."""
        if not self._recipe.encoding.needs_anatomy:
            return []
        tasks = []
        for case in (*self.patients, *self.synthetic):
            fold = next((f for f, own in self.seen.items() if case not in own), self._first)
            tasks.append(
                self._find(self.trainer.find_anatomy, self._found(case), self.anatomy_of(fold))
            )
        return tasks

    def warm_up(self) -> list[Task]:
        """Return the tasks that train each backbone, and the screen, on what is never scored."""
        recipe, names = self._recipe, list(self._recipe.networks)
        groups = (names[job::_WARM_UP_JOBS] for job in range(_WARM_UP_JOBS) if self._warms_up)
        return [
            self._train(
                self._warm_up,
                f"group-{number}",
                {name: (name, None) for name in group},
                recipe.backbone_optimiser,
                recipe.warm_up,
            )
            for number, group in enumerate(groups, 1)
            if group
        ]

    def screens(self, folders: Sequence[Path]) -> list[Task]:
        """Return the tasks that train these models' screens."""
        recipe, tasks = self._recipe, []
        for folder in folders if recipe.screen else ():
            screen = {SCREEN: (SCREEN, self._start(folder, SCREEN, SCREEN))}
            optimiser, stage = recipe.backbone_optimiser, self._stage(folder)
            tasks.append(self._train(folder, SCREEN, screen, optimiser, stage))
        return tasks

    def members(self, folders: Sequence[Path]) -> list[Task]:
        """Return the tasks that train these models' members, after their screens."""
        recipe, tasks = self._recipe, []
        for folder in folders:
            screen = weights_path(folder, SCREEN) if recipe.screen else None
            for name, optimiser in recipe.optimisers.items():
                plan = replace(self, trainer=replace(self.trainer, recipe=recipe.seen_by(name)))
                networks = {
                    member: (backbone, self._start(folder, member, backbone))
                    for member, (backbone, own) in recipe.members.items()
                    if own == name
                }
                stage = plan._stage(folder)
                tasks.append(plan._train(folder, name, networks, optimiser, stage, screen))
        return tasks

    def graphs(self) -> list[Task]:
        """Return the tasks that export the graphs, or copy them from the model that has them."""
        owners: dict[str, Model | None] = dict.fromkeys(self._recipe.networks, self.base)
        if self._recipe.anatomy:
            owners[ANATOMY] = self.lender
        paths = {name: graph_path(self.work / "graphs", name) for name in owners}
        return [
            Task(partial(copy_file, graph_path(owner.folder, name), paths[name]), [paths[name]])
            if owner
            else Task(partial(self.trainer.export, paths[name], name), [paths[name]])
            for name, owner in owners.items()
        ]

    def planted_copies(self, copies: Mapping[Case, Case]) -> list[Task]:
        """Return the tasks that write each copy with planted clots, from its original."""
        write = made_up.write_planted_copy
        return [
            Task(partial(write, copy.folder, self._labelled(of)), [case_mark(copy.folder)])
            for copy, of in copies.items()
        ]

    def predictions(self, votes: dict[Case, Path]) -> list[Task]:
        """Return the tasks that save each case's votes, by the model in whose folder they lie."""
        predict = self.trainer.predict
        return [Task(partial(predict, p, p.parent, Case(c.folder)), [p]) for c, p in votes.items()]

    @property
    def _warm_up(self) -> Path:
        return self.work / "warm-up"

    @property
    def _warms_up(self) -> bool:
        scans = self.synthetic or self.unscored
        return bool(not self.base and self._recipe.warm_up.steps and scans)

    @property
    def _first_anatomy(self) -> Path:
        return weights_path(self.lender.folder if self.lender else self._warm_up, ANATOMY)

    @property
    def _first(self) -> Path:
        """The folder of the first fold or, without folds, of the final model."""
        return next(iter(self.seen))

    def _carries_on(self, folder: Path) -> bool:
        """The final networks are not scored, so they may carry on from the first fold's."""
        return folder == self.final and folder != self._first

    def _stage(self, folder: Path) -> Stage:
        return self._recipe.training.part(self._recipe.final_factor if folder == self.final else 1)

    def _start(self, folder: Path, network: str, backbone: str) -> Path | None:
        if before := self.lineage(folder)[:-1]:
            return weights_path(before[-1], backbone if before[-1] == self._warm_up else network)
        return weights_path(self.base.folder, network) if self.base else None

    def _labelled(self, case: Case) -> Case:
        """Return a case with the labels of its vessels, and whatever was planted in them."""
        own = Path(case.folder.parent.name, case.folder.name)
        planted = self.work / "planted" / own if self._recipe.planted_clots else None
        return Case(case.folder, self.work / "labelled" / own, planted)

    def _found(self, case: Case) -> Case:
        """Return a case as the members see it, with the maps that an anatomy has found in it."""
        found = self.work / "found" / case.folder.parent.name / case.folder.name
        needed = self._recipe.encoding.needs_anatomy
        return replace(self._labelled(case), found=found if needed else None)

    def _find(self, find: Callable[[Path, Path, Case], None], case: Case, weights: Path) -> Task:
        assert case.found is not None
        return Task(partial(find, case.found, weights, Case(case.folder)), [found_mark(case.found)])

    def _train_anatomy(
        self, folder: Path, start: Path | None, stage: Stage, patients: Sequence[Case]
    ) -> Task:
        log, synthetic = folder / f"{ANATOMY}{SUFFIX}", map(self._labelled, self.synthetic)
        cases = Cases([*map(self._labelled, patients)], [*synthetic])
        run = partial(self.trainer.train_anatomy, log, start, stage, cases)
        return Task(run, [weights_path(folder, ANATOMY)], log)

    def _train(
        self,
        folder: Path,
        name: str,
        networks: Mapping[str, Start],
        optimiser: Optimiser,
        stage: Stage,
        screen: Path | None = None,
    ) -> Task:
        groups = self.seen.get(folder, self.unscored), self.synthetic
        cases = Cases(*([*map(self._found, group)] for group in groups))
        factor = stage.rate_factor * (self._recipe.fine_tuning_rate if self.base else 1)
        log, optimiser = folder / f"{name}{SUFFIX}", optimiser.faster(factor)
        run = partial(self.trainer.train, log, networks, optimiser, stage, cases, screen)
        return Task(run, [weights_path(folder, network) for network in networks], log)


def copy_file(source: Path, target: Path) -> None:
    """Copy a file, leaving no half of it if that fails."""
    write_file(target, source.read_bytes())
