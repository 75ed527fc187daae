"""The jobs of a training run, stage by stage, and where each leaves its files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

from napari_pe.base.files import write_file
from napari_pe.segmentation.model import ANATOMY, Model, graph_path, weights_path
from napari_pe.training import made_up
from napari_pe.training.curves import SUFFIX
from napari_pe.training.jobs import Cases, Start, Trainer
from napari_pe.training.pack import Case, case_mark, found_mark
from napari_pe.training.recipe import TRIAGE, Optimiser, Recipe, Stage

_MOST_COPIES = 300
"""In all, however many scans there are: each takes as much of the disk as its scan."""


@dataclass(frozen=True)
class Task:
    """It need not `run` if all its `outputs` exist. `log` tells how far it is."""

    run: Callable[[], None]
    outputs: Sequence[Path]
    log: Path | None = None


@dataclass(frozen=True)
class Plan:
    """`seen` has the folder of each fold and, last, of the final model, with their training scans.

    `base` is the model to fine-tune. `lender` is the one whose anatomy is the starting point, when
    that is not learnt from `vessel_maps`.
    """

    trainer: Trainer
    work: Path
    patients: Sequence[Case]
    seen: dict[Path, list[Case]]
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
        """The cases that are generated phantoms."""
        suffix = "-crowded" * self._recipe.crowded_phantoms
        return [Case(self.work / "phantoms" / f"{n}{suffix}") for n in self._recipe.phantom_seeds]

    @cached_property
    def painted(self) -> list[Case]:
        """The cases that are painted on vessel maps."""
        return [Case(self.work / "painted" / path.stem) for path in self.vessel_maps]

    @property
    def trains_anatomy(self) -> bool:
        """Whether the recipe has an anatomy network, and there are labels to train it on."""
        labelled = self.vessel_maps or any(case.labels is not None for case in self.patients)
        return bool(self._recipe.anatomy and labelled)

    def synthetic_scans(self) -> list[Task]:
        """Return the tasks that write `phantoms` and `painted`."""
        recipe = self._recipe
        phantom = partial(made_up.write_phantom, crowded=recipe.crowded_phantoms, crop=recipe.crops)
        made: list[tuple[Callable[..., None], Case, object]] = [
            *((phantom, *pair) for pair in zip(self.phantoms, recipe.phantom_seeds, strict=True)),
            *(
                (made_up.write_painted, *p)
                for p in zip(self.painted, self.vessel_maps, strict=True)
            ),
        ]
        return [Task(partial(make, c.folder, of), [case_mark(c.folder)]) for make, c, of in made]

    def warm_up(self) -> list[Task]:
        """Learn from the synthetic scans alone, so that all folds can share the result."""
        recipe, folder, tasks = self._recipe, self.work / "warm-up", []
        cases = Cases(synthetic=[*self.phantoms, *self.painted])
        if recipe.anatomy and not self.lender:
            tasks.append(self._train_anatomy(folder, None, recipe.anatomy.warm_up, cases))
        if self._warms_up:
            networks = {backbone: (backbone, None) for backbone in recipe.backbones}
            optimiser = recipe.backbone_optimiser
            tasks.append(self._train(folder, "all", networks, optimiser, recipe.warm_up, cases))
        return tasks

    def vessel_labels(self) -> list[Task]:
        """Return the tasks that label the patients' vessels, for planting and for the anatomy."""
        label = partial(self.trainer.find_anatomy, label=True)
        cases = map(self._labelled, self.patients if self._copies or self.trains_anatomy else ())
        return [self._find(label, case, self._first_anatomy) for case in cases]

    def planted_copies(self) -> list[Task]:
        """Return the tasks that plant clots in copies of the patients' scans."""
        return [
            Task(
                partial(made_up.write_planted, copy.folder, self._labelled(of)),
                [case_mark(copy.folder)],
            )
            for copy, of in self._copies.items()
        ]

    def anatomies(self, folders: Sequence[Path]) -> list[Task]:
        """Return the tasks that give these models' folders their anatomy networks."""
        if not self._recipe.anatomy:
            return []
        if not self.trains_anatomy:
            return [_copy(self._first_anatomy, weights_path(f, ANATOMY)) for f in folders]
        tasks = []
        for folder in folders:
            own = self.seen[folder]
            planted = [
                Case(copy.folder, self._labelled(of).found, of.labels_path)
                for copy, of in self._copies.items()
                if of in own
            ]
            cases = Cases([*map(self._labelled, own)], planted, [*self.phantoms, *self.painted])
            start = self._carried_on(folder, ANATOMY) or self._first_anatomy
            tasks.append(self._train_anatomy(folder, start, self._recipe.anatomy.training, cases))
        return tasks

    def found_anatomies(self) -> list[Task]:
        """Give each scan the anatomy of a network that never saw it, as a user's scan will have."""
        if not self._recipe.encoding.needs_anatomy:
            return []
        weights = dict.fromkeys((*self.phantoms, *self.painted), self._first_anatomy)
        for case, patient in ({p: p for p in self.patients} | self._copies).items():
            fold = next((f for f, own in self.seen.items() if patient not in own), self.final)
            weights[case] = weights_path(fold, ANATOMY)
        find = self.trainer.find_anatomy
        return [self._find(find, self._with_anatomy(case), path) for case, path in weights.items()]

    def backbones(self, folders: Sequence[Path]) -> list[Task]:
        """Take the part of the training that a backbone's members have in common."""
        recipe, tasks = self._recipe, []
        for folder in folders if self._shares_steps else ():
            networks = {
                name: (name, self._carried_on(folder, name) or self._warmed_up(name))
                for name in recipe.backbones
            }
            stage = recipe.training.part(recipe.shared_training)
            tasks.append(self._train(folder, "all", networks, recipe.backbone_optimiser, stage))
        return tasks

    def members(self) -> list[Task]:
        """Return the tasks that train the members, of each fold and of the final model."""
        recipe, tasks = self._recipe, []
        for name, optimiser in recipe.optimisers.items():
            plan = replace(self, trainer=replace(self.trainer, recipe=recipe.seen_by(name)))
            stage = plan._recipe.training.part(1 - self._shares_steps * recipe.shared_training)
            for folder in self.seen:
                networks = {
                    member: (backbone, self._start(folder, member, backbone))
                    for member, (backbone, own) in recipe.members.items()
                    if own == name
                }
                tasks.append(plan._train(folder, name, networks, optimiser, stage))
        return tasks

    def triage(self) -> list[Task]:
        """Return the tasks that teach each model's triage network from its members."""
        recipe, tasks = self._recipe, []
        for folder in self.seen if recipe.triage else ():
            assert recipe.triage is not None
            members = {m: (b, weights_path(folder, m)) for m, (b, _) in recipe.members.items()}
            optimiser = recipe.optimisers[recipe.members[recipe.triage.member][1]]
            student, stage = {TRIAGE: members[recipe.triage.member]}, recipe.triage.stage
            teachers = tuple(members.values())
            tasks.append(self._train(folder, TRIAGE, student, optimiser, stage, teachers=teachers))
        return tasks

    def graphs(self) -> list[Task]:
        """Return the tasks that export the graphs, or copy them from the model that has them."""
        owners: dict[str, Model | None] = dict.fromkeys(self._recipe.backbones, self.base)
        if self._recipe.anatomy:
            owners[ANATOMY] = self.lender
        paths = {name: graph_path(self.work / "graphs", name) for name in owners}
        return [
            _copy(graph_path(owner.folder, name), paths[name])
            if owner
            else Task(partial(self.trainer.export, paths[name], name), [paths[name]])
            for name, owner in owners.items()
        ]

    def predictions(self, votes: dict[Case, Path]) -> list[Task]:
        """Return the tasks that save each case's votes, by the model in whose folder they lie."""
        predict = self.trainer.predict
        return [Task(partial(predict, p, p.parent, Case(c.folder)), [p]) for c, p in votes.items()]

    @cached_property
    def _copies(self) -> dict[Case, Case]:
        """Each copy with planted clots, and the scan that it is made from."""
        pairs = (
            (Case(self.work / "planted" / f"{case.folder.name}-{number}"), case)
            for number in range(self._recipe.planted_copies)
            for case in self.patients
        )
        return dict(islice(pairs, _MOST_COPIES))

    @property
    def _warms_up(self) -> bool:
        return bool(not self.base and self._recipe.warm_up.steps and self.phantoms + self.painted)

    @property
    def _shares_steps(self) -> bool:
        return not self.base and self._recipe.training.part(self._recipe.shared_training).steps > 0

    @property
    def _first_anatomy(self) -> Path:
        return weights_path(self.lender.folder if self.lender else self.work / "warm-up", ANATOMY)

    def _warmed_up(self, backbone: str) -> Path | None:
        return weights_path(self.work / "warm-up", backbone) if self._warms_up else None

    def _carried_on(self, folder: Path, name: str) -> Path | None:
        """The final networks are not scored, so they may start from the first fold's."""
        first = next(iter(self.seen))
        return weights_path(first, name) if folder == self.final != first else None

    def _start(self, folder: Path, member: str, backbone: str) -> Path | None:
        if self.base:
            return weights_path(self.base.folder, member)
        return weights_path(folder, backbone) if self._shares_steps else self._warmed_up(backbone)

    def _labelled(self, case: Case) -> Case:
        return Case(case.folder, self.work / "labelled" / case.folder.name)

    def _with_anatomy(self, case: Case) -> Case:
        found = self.work / "found" / case.folder.parent.name / case.folder.name
        return Case(case.folder, found if self._recipe.encoding.needs_anatomy else None)

    def _find(self, find: Callable[[Path, Path, Case], None], case: Case, weights: Path) -> Task:
        assert case.found is not None
        return Task(partial(find, case.found, weights, Case(case.folder)), [found_mark(case.found)])

    def _train_anatomy(self, folder: Path, start: Path | None, stage: Stage, cases: Cases) -> Task:
        log = folder / f"{ANATOMY}{SUFFIX}"
        run = partial(self.trainer.train_anatomy, log, start, stage, cases)
        return Task(run, [weights_path(folder, ANATOMY)], log)

    def _train(
        self,
        folder: Path,
        name: str,
        networks: Mapping[str, Start],
        optimiser: Optimiser,
        stage: Stage,
        cases: Cases | None = None,
        teachers: tuple[Start, ...] = (),
    ) -> Task:
        if cases is None:
            own = self.seen[folder]
            planted = [copy for copy, of in self._copies.items() if of in own]
            groups = own, planted, [*self.phantoms, *self.painted]
            cases = Cases(*([*map(self._with_anatomy, group)] for group in groups))
        factor = stage.rate_factor * (self._recipe.fine_tuning_rate if self.base else 1)
        log, optimiser = folder / f"{name}{SUFFIX}", optimiser.faster(factor)
        run = partial(self.trainer.train, log, networks, optimiser, stage, cases, teachers)
        return Task(run, [weights_path(folder, network) for network in networks], log)


def _copy(source: Path, target: Path) -> Task:
    return Task(partial(copy_file, source, target), [target])


def copy_file(source: Path, target: Path) -> None:
    """Copy a file, leaving no half of it if that fails."""
    write_file(target, source.read_bytes())
