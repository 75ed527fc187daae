"""A whole training run: warm-up, the anatomy, the folds that choose K*, and the final members."""

from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, wait
from functools import partial
from pathlib import Path

from napari_pe.base.errors import InputError
from napari_pe.base.files import VersionedFile
from napari_pe.base.workers import Reporter, Workers, outcome, usable_cores
from napari_pe.imaging.fingerprint import resemble
from napari_pe.segmentation.card import Card
from napari_pe.segmentation.model import ANATOMY, CARD, Model, weights_path
from napari_pe.segmentation.runtimes.devices import choose_training_device
from napari_pe.training import splits
from napari_pe.training.cards import draft_card, final_card
from napari_pe.training.curves import share_done, write_losses
from napari_pe.training.jobs import Trainer
from napari_pe.training.pack import Case
from napari_pe.training.plan import Plan, Task, copy_file
from napari_pe.training.recipe import Recipe

_MAX_CPU_WORKERS = 8


class _Inputs(VersionedFile):
    """What a work folder's checkpoints were made from."""

    recipe: Recipe
    cases: tuple[str, ...]
    base: str = ""
    lender: str = ""
    vessel_maps: tuple[str, ...] = ()


def train_ensemble(
    patients: Sequence[Case],
    vessel_maps: Sequence[Path],
    recipe: Recipe,
    *,
    base: Model | None,
    lender: Model | None,
    out: Path,
    work: Path,
    credit: str,
    device: str,
    report: Reporter,
) -> Model:
    """Train into `work`, carrying on from whatever is finished there, and write the model `out`.

    `base` and `lender` are as in `Plan`.
    """
    if sum(bool(splits.clot_voxels(own)) for own in splits.by_patient(patients)) < 2:
        raise InputError("Training needs at least two patients with clot, to leave one out for K*.")
    inputs = _Inputs(
        recipe=recipe,
        cases=tuple(case.about.identity for case in patients),
        base=base.weights_identity if base else "",
        lender=lender.weights_identity if lender else "",
        vessel_maps=tuple(path.stem for path in vessel_maps),
    )
    _claim(work, inputs)
    with Workers() as probe:
        chosen = outcome(probe.submit(choose_training_device, device))
    chosen.log_note()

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
    trainer = Trainer(recipe, chosen, usable_cores() // count)
    plan = Plan(trainer, work, patients, seen, vessel_maps, base, lender)
    # The final networks start from the first fold's, so they come in a second round.
    rounds = list(seen)[: len(seen) // 2], list(seen)[len(seen) // 2 :]
    with Workers(count) as workers:
        run = partial(_run, workers, report)
        run("Making synthetic scans", plan.synthetic_scans())
        run("Warming up", plan.warm_up())
        run("Labelling vessels", plan.vessel_labels())
        run("Planting clots", plan.planted_copies())
        for number, folders in enumerate(rounds, 1):
            run(f"Training the anatomy, round {number} of 2", plan.anatomies(folders))
        run("Finding arteries", plan.found_anatomies())
        for number, folders in enumerate(rounds, 1):
            run(f"Training backbones, round {number} of 2", plan.backbones(folders))
        run("Training members", plan.members())
        run("Distilling the triage model", plan.triage())
        write_losses(work)
        if not chosen.is_gpu:
            run("Exporting graphs", plan.graphs())
        for folder in scored:
            _assemble(folder, folder, work, draft_card(plan, folder))
        run("Scoring patients", plan.predictions(votes))
        run("Exporting graphs", plan.graphs())
    _assemble(out, final, work, final_card(plan, out.name, votes, tested, credit))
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


def _run(workers: Workers, report: Reporter, stage: str, tasks: list[Task]) -> None:
    running = {workers.submit(t.run): t for t in tasks if not all(p.exists() for p in t.outputs)}
    while running:
        for future in wait(running, 2, FIRST_EXCEPTION).done:
            outcome(future)
            del running[future]
        begun = sum(0.99 * share_done(task.log) for task in running.values() if task.log)
        report(stage, len(tasks) - len(running) + begun, len(tasks))


def _assemble(folder: Path, weights: Path, work: Path, card: Card) -> None:
    """Make `folder` a model. The card comes last, so a half-written folder never loads."""
    names = [*card.selectable, *([ANATOMY] if card.anatomy else [])]
    for path in (*(weights_path(weights, n) for n in names), *work.glob("graphs/[!.]*.onnx")):
        if path.parent != folder:
            copy_file(path, folder / path.name)
    card.save(folder / CARD)
