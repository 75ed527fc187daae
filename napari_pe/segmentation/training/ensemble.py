"""A whole training run: warm-up, the folds that choose K*, and the final members."""

import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import as_completed
from functools import partial
from pathlib import Path

from napari_pe.base.errors import InputError
from napari_pe.base.files import VersionedFile
from napari_pe.base.workers import Workers, outcome, usable_cores
from napari_pe.consensus.votes import Votes
from napari_pe.segmentation.card import Card, Member, Patient
from napari_pe.segmentation.model import CARD, Model, graph_path, weights_path
from napari_pe.segmentation.runtimes.devices import choose_device
from napari_pe.segmentation.training.jobs import Trainer
from napari_pe.segmentation.training.pack import Case
from napari_pe.segmentation.training.recipe import Recipe
from napari_pe.segmentation.training.validation import split, validate

Report = Callable[[str, int, int], None]
"""Called with a stage's name, its finished jobs and all its jobs."""

_MAX_CPU_WORKERS = 8


class _Inputs(VersionedFile):
    """What a work folder's checkpoints were made from."""

    recipe: Recipe
    cases: tuple[str, ...]


def train_ensemble(
    patients: Sequence[Case],
    phantoms: Sequence[Case],
    recipe: Recipe,
    *,
    out: Path,
    work: Path,
    credit: str,
    device: str,
    report: Report,
) -> Model:
    """Train into `work`, carrying on from whatever is finished there, and write the model `out`."""
    if sum(bool(len(case.clot)) for case in patients) < 2:
        raise InputError("Training needs at least two patients with clot, to leave one out for K*.")
    _claim(work, _Inputs(recipe=recipe, cases=tuple(c.about.identity for c in patients)))
    with Workers() as probe:
        chosen = outcome(probe.submit(choose_device, device))
    # Several single-threaded trainings use a CPU better than one with many threads.
    count = 1 if chosen.is_gpu else min(usable_cores(), _MAX_CPU_WORKERS)
    trainer = Trainer(recipe, [case.folder for case in phantoms], chosen, usable_cores() // count)

    folds = {work / f"fold-{i}": fold for i, fold in enumerate(split(patients, recipe.max_folds))}
    seen = {folder: [c for c in patients if c not in fold] for folder, fold in folds.items()}
    seen[work / "final"] = list(patients)
    votes = {c: f / f"{c.folder.name}.votes.npz" for f, fold in folds.items() for c in fold}
    graphs = {
        graph_path(work / "graphs", name): partial(trainer.export, backbone=name)
        for name in recipe.backbones
    }
    with Workers(count) as workers:
        run = partial(_run, workers, report)
        warm = _warm_ups(trainer, work)
        run("Warming up on phantoms", warm)
        run("Training members", _trainings(trainer, seen, work if warm else None))
        if not chosen.is_gpu:
            run("Exporting graphs", graphs)
        for folder in folds:
            _assemble(folder, folder, work, _card(folder.name, recipe, seen[folder], phantoms))
        run(
            "Scoring left-out patients",
            {
                path: partial(trainer.predict, model=path.parent, patient=case.folder)
                for case, path in votes.items()
            },
        )
        run("Exporting graphs", graphs)

    k_star, held_out = validate([(case, Votes.load(votes[case])) for case in patients])
    card = _card(out.name, recipe, patients, phantoms)
    card = card.model_copy(update={"k_star": k_star, "held_out": held_out, "credit": credit})
    _assemble(out, work / "final", work, card)
    return Model.load(out)


def _claim(work: Path, inputs: _Inputs) -> None:
    path = work / "inputs.json"
    if path.exists() and _Inputs.load(path) != inputs:
        raise InputError(f"{work}: holds a run with another recipe or cohort. Use another folder.")
    inputs.save(path)


def _run(workers: Workers, report: Report, stage: str, jobs: dict[Path, partial[None]]) -> None:
    futures = [workers.submit(job, path) for path, job in jobs.items() if not path.exists()]
    if futures:
        report(stage, len(jobs) - len(futures), len(jobs))
    for done, future in enumerate(as_completed(futures), len(jobs) - len(futures) + 1):
        outcome(future)
        report(stage, done, len(jobs))


def _warm_ups(trainer: Trainer, work: Path) -> dict[Path, partial[None]]:
    recipe = trainer.recipe
    first = next(iter(recipe.optimisers))
    return {
        weights_path(work / "warm-up", backbone): partial(
            trainer.train, member=member, stage=recipe.warm_up, patients=[], start=None
        )
        for member, (backbone, optimiser) in recipe.members.items()
        if optimiser == first and recipe.warm_up.steps and trainer.phantoms
    }


def _trainings(
    trainer: Trainer, seen: dict[Path, list[Case]], warmed: Path | None
) -> dict[Path, partial[None]]:
    return {
        weights_path(folder, member): partial(
            trainer.train,
            member=member,
            stage=trainer.recipe.training,
            patients=[case.folder for case in cases],
            start=warmed and weights_path(warmed / "warm-up", backbone),
        )
        for folder, cases in seen.items()
        for member, (backbone, _) in trainer.recipe.members.items()
    }


def _card(name: str, recipe: Recipe, patients: Sequence[Case], phantoms: Sequence[Case]) -> Card:
    def known(cases: Sequence[Case]) -> tuple[Patient, ...]:
        return tuple(Patient(name=c.about.name, fingerprint=c.about.fingerprint) for c in cases)

    return Card(
        name=name,
        encoding=recipe.encoding,
        thresholds=recipe.thresholds,
        backbones={name: backbone.architecture for name, backbone in recipe.backbones.items()},
        members=tuple(
            Member(name=member, backbone=backbone, optimiser=optimiser, steps=recipe.training.steps)
            for member, (backbone, optimiser) in recipe.members.items()
        ),
        k_star=1,
        patients=known(patients),
        phantoms=known(phantoms),
        notes=tuple(
            f"{name} started from random weights, not from ImageNet's."
            for name, backbone in recipe.backbones.items()
            if not backbone.imagenet
        ),
    )


def _assemble(folder: Path, weights: Path, work: Path, card: Card) -> None:
    """Make `folder` a model. The card comes last, so a half-written folder never loads."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in (*weights.glob("[!.]*.safetensors"), *work.glob("graphs/[!.]*.onnx")):
        if path.parent != folder:
            shutil.copyfile(path, folder / path.name)
    card.save(folder / CARD)
