"""A whole training run: warm-up, the folds that choose K*, and the final members."""

import shutil
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, wait
from functools import partial
from pathlib import Path

from napari_pe.base.errors import InputError
from napari_pe.base.files import VersionedFile
from napari_pe.base.workers import Reporter, Workers, outcome, usable_cores
from napari_pe.consensus.fusion import majority
from napari_pe.imaging.scan import resemble
from napari_pe.segmentation.card import Card, Member, Patient
from napari_pe.segmentation.model import CARD, Model
from napari_pe.segmentation.runtimes.devices import choose_device
from napari_pe.training import splits
from napari_pe.training.curves import SUFFIX, Curves, share_done, write_losses
from napari_pe.training.jobs import Trainer
from napari_pe.training.pack import Case
from napari_pe.training.plan import Job, Plan
from napari_pe.training.recipe import TRIAGE, Recipe
from napari_pe.training.validation import Validation

_MAX_CPU_WORKERS = 8


class _Inputs(VersionedFile):
    """What a work folder's checkpoints were made from."""

    recipe: Recipe
    cases: tuple[str, ...]
    base: str = ""


def train_ensemble(
    patients: Sequence[Case],
    phantoms: Sequence[Case],
    recipe: Recipe,
    *,
    base: Model | None,
    out: Path,
    work: Path,
    credit: str,
    device: str,
    report: Reporter,
) -> Model:
    """Train into `work`, carrying on from whatever is finished there, and write the model `out`."""
    if sum(bool(splits.clot_voxels(own)) for own in splits.by_patient(patients)) < 2:
        raise InputError("Training needs at least two patients with clot, to leave one out for K*.")
    identities = tuple(case.about.identity for case in patients)
    _claim(work, _Inputs(recipe=recipe, cases=identities, base=base.identity if base else ""))
    with Workers() as probe:
        chosen = outcome(probe.submit(choose_device, device))

    final, tested = work / "final", list[Case]()
    if recipe.test_share:
        trained, tested = splits.set_aside(patients, recipe.test_share, recipe.seed)
        seen, scored = {final: trained}, {final: list(patients)}
    else:
        scored = {
            work / f"fold-{i}": f for i, f in enumerate(splits.folds(patients, recipe.max_folds))
        }
        seen = {folder: [c for c in patients if c not in fold] for folder, fold in scored.items()}
        seen[final] = list(patients)
    # What the base model knows is not left out, whichever fold it is in.
    known = [p.fingerprint for p in base.card.patients] if base else []
    votes = {
        case: folder / f"{case.folder.name}.votes.npz"
        for folder, cases in scored.items()
        for case in cases
        if not any(resemble(case.about.fingerprint, other) for other in known)
    }
    if not recipe.test_share:
        scored = {folder: cases for folder, cases in scored.items() if votes.keys() & set(cases)}
        seen = {folder: seen[folder] for folder in (*scored, final)}
    # Several single-threaded trainings use a CPU better than one with many threads.
    jobs = len(seen) * len(recipe.optimisers)
    count = 1 if chosen.is_gpu else min(usable_cores(), _MAX_CPU_WORKERS, jobs)
    trainer = Trainer(recipe, [case.folder for case in phantoms], chosen, usable_cores() // count)
    plan, describe = Plan(trainer, work, seen, base), partial(_card, recipe, phantoms, base)
    with Workers(count) as workers:
        run = partial(_run, workers, report)
        run("Warming up on phantoms", plan.warm_up())
        run("Training members", plan.members())
        run("Distilling the triage model", plan.triage())
        write_losses(work)
        if not chosen.is_gpu:
            run("Exporting graphs", plan.graphs())
        for folder in scored:
            _assemble(folder, folder, work, describe(folder, seen[folder]))
        run("Scoring patients", plan.predictions(votes))
        run("Exporting graphs", plan.graphs())

    card = describe(final, seen[final])
    validation, tested = Validation(card, votes), [case for case in tested if case in votes]
    k_star, held_out = validation.on_split(tested) if recipe.test_share else validation.on_folds()
    notes, with_clot = list(card.notes), [row for row in held_out if row.true_lesions]
    if base and not with_clot:
        k_star = card.k_star
        notes.append(f"No patient with clot was new to {base.card.name}, so K* is that model's.")
    if with_clot and not any(row.hit_lesions for row in with_clot):
        notes.append("It hit no lesion of its left-out patients, so it needs more training.")
    if base and base.card.credit:
        credit = f"{credit}\nThe card of {base.card.name} says: {base.card.credit}".strip()
    facts = {
        "name": out.name,
        "k_star": k_star,
        "held_out": held_out,
        "credit": credit,
        "notes": tuple(notes),
    }
    _assemble(out, final, work, card.model_copy(update=facts))
    return Model.load(out)


def _claim(work: Path, inputs: _Inputs) -> None:
    """The thresholds alone may change, as no weights depend on them."""
    if (path := work / "inputs.json").exists() and (before := _Inputs.load(path)) != inputs:
        same = before.recipe.model_copy(update={"thresholds": inputs.recipe.thresholds})
        if before.model_copy(update={"recipe": same}) != inputs:
            raise InputError(
                f"{work}: holds a run with another recipe or cohort. Use another folder."
            )
        for stale in work.glob("*/*.votes.npz"):
            stale.unlink()
    inputs.save(path)


def _run(workers: Workers, report: Reporter, stage: str, jobs: list[Job]) -> None:
    running = {workers.submit(j.run): j for j in jobs if not all(p.exists() for p in j.outputs)}
    while running:
        for future in wait(running, 2, FIRST_EXCEPTION).done:
            outcome(future)
            del running[future]
        begun = sum(0.99 * share_done(job.log) for job in running.values() if job.log)
        report(stage, len(jobs) - len(running) + begun, len(jobs))


def _card(
    recipe: Recipe,
    phantoms: Sequence[Case],
    base: Model | None,
    folder: Path,
    patients: Sequence[Case],
) -> Card:
    def known(before: tuple[Patient, ...], cases: Sequence[Case]) -> tuple[Patient, ...]:
        new = [
            c.about
            for c in cases
            if not any(resemble(c.about.fingerprint, p.fingerprint) for p in before)
        ]
        return (*before, *(Patient(name=one.name, fingerprint=one.fingerprint) for one in new))

    steps = {
        m: n for log in folder.glob(f"[!.]*{SUFFIX}") for m, n in Curves.load(log).kept.items()
    }

    def member(name: str, like: str) -> Member:
        backbone, optimiser = recipe.members[like]
        taken = steps.get(name, recipe.training.steps)
        return Member(name=name, backbone=backbone, optimiser=optimiser, steps=taken)

    random = [name for name, backbone in recipe.backbones.items() if not backbone.imagenet]
    notes = tuple(f"{name} started from random weights, not from ImageNet's." for name in random)
    return Card(
        name=folder.name,
        encoding=recipe.encoding,
        thresholds=recipe.thresholds,
        backbones={name: backbone.architecture for name, backbone in recipe.backbones.items()},
        members=tuple(member(name, name) for name in recipe.members),
        triage=member(TRIAGE, recipe.triage.member) if recipe.triage else None,
        k_star=base.card.k_star
        if base and base.card.k_star <= len(recipe.members)
        else majority(len(recipe.members)),
        patients=known(base.card.patients if base else (), patients),
        phantoms=known(base.card.phantoms if base else (), phantoms),
        notes=(*base.card.notes, f"Fine-tuned from {base.card.name} ({base.identity}).")
        if base
        else notes,
    )


def _assemble(folder: Path, weights: Path, work: Path, card: Card) -> None:
    """Make `folder` a model. The card comes last, so a half-written folder never loads."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in (*weights.glob("[!.]*.safetensors"), *work.glob("graphs/[!.]*.onnx")):
        if path.parent != folder:
            shutil.copyfile(path, folder / path.name)
    card.save(folder / CARD)
