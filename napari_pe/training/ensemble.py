"""A whole training run: warm-up, the anatomy, the folds that choose K*, and the final members."""

from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, wait
from functools import partial
from pathlib import Path

from napari_pe.base.errors import InputError
from napari_pe.base.files import VersionedFile
from napari_pe.base.workers import Reporter, Workers, outcome, usable_cores
from napari_pe.segmentation.card import Card
from napari_pe.segmentation.model import CARD, Model, weights_path
from napari_pe.segmentation.runtimes.devices import choose_training_device
from napari_pe.training import splits
from napari_pe.training.cards import draft_card, final_card, knows
from napari_pe.training.curves import share_done, write_losses
from napari_pe.training.jobs import Trainer
from napari_pe.training.pack import Case
from napari_pe.training.plan import Plan, Task, copy_file
from napari_pe.training.recipe import Recipe

_MAX_CPU_WORKERS = 8
_MOST_PLANTED_COPIES = 20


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

    final, tested, unscored = work / "final", list[Case](), list[Case]()
    if recipe.test_share:
        trained, tested = splits.set_aside(patients, recipe.test_share, recipe.seed)
        seen, scored = {final: trained}, {final: list(patients)}
    else:
        if recipe.warm_up.steps and not base:
            # A scan that even the anatomy has never seen gives the fairest figures.
            new = [case for case in patients if lender and not knows(lender.card, case)]
            unscored = splits.never_scored(patients, recipe.warm_up_share, new)
        dealt = splits.folds([case for case in patients if case not in unscored], recipe.max_folds)
        scored = {work / f"fold-{i}": fold for i, fold in enumerate(dealt)}
        seen = {folder: [c for c in patients if c not in fold] for folder, fold in scored.items()}
        seen[final] = list(patients)
    # What the base model knows is not left out, whichever fold it is in.
    votes = {
        case: folder / f"{case.folder.name}.votes.npz"
        for folder, cases in scored.items()
        for case in cases
        if not (base and knows(base.card, case))
    }
    if not recipe.test_share:
        scored = {folder: cases for folder, cases in scored.items() if votes.keys() & set(cases)}
        seen = {folder: seen[folder] for folder in (*scored, final)}
    # Real masks have few small lesions, so planted ones help to choose K* and the thresholds.
    originals = list(votes)[:_MOST_PLANTED_COPIES] if recipe.planted_clots else []
    copies = {Case(work / "planted-copies" / case.folder.name): case for case in originals}
    planted_votes = {
        copy: votes[case].with_name(f"{case.folder.name}.planted.votes.npz")
        for copy, case in copies.items()
    }
    # Several single-threaded trainings use a CPU better than one with many threads.
    jobs = len(seen) * len(recipe.optimisers)
    count = 1 if chosen.is_gpu else min(usable_cores(), _MAX_CPU_WORKERS, jobs)
    trainer = Trainer(recipe, chosen, usable_cores() // count)
    maps = vessel_maps[: recipe.painted_scans]
    plan = Plan(trainer, work, patients, seen, unscored, maps, base, lender)
    folds = list(seen)[:-1]
    with Workers(count) as workers:
        run = partial(_run, workers, report)
        run("Making synthetic scans", plan.synthetic_scans())
        run("Labelling synthetic vessels", plan.vessel_labels(plan.synthetic))
        run("Planting synthetic scans", plan.planted_clots(plan.synthetic))
        run("Warming up the anatomy", plan.anatomy_warm_up())
        run("Labelling vessels", plan.vessel_labels(patients))
        run("Planting clots", plan.planted_clots(patients) + plan.planted_copies(copies))
        run("Training the anatomy", plan.anatomies(folds or [final]))
        run("Finding arteries", plan.found_anatomies())
        run("Warming up", plan.warm_up() + plan.anatomies([final]))
        run("Training the folds' screens", plan.screens(folds))
        run("Training the folds' members", plan.screens([final]) + plan.members(folds))
        run("Training the final members", plan.members([final]))
        write_losses(work)
        if not chosen.is_gpu:
            run("Exporting graphs", plan.graphs())
        for folder in scored:
            _assemble(folder, plan, folder, draft_card(plan, folder))
        run("Scoring patients", plan.predictions(votes | planted_votes))
        run("Exporting graphs", plan.graphs())
    _assemble(out, plan, final, final_card(plan, out.name, votes, planted_votes, tested, credit))
    return Model.load(out)


def _claim(work: Path, inputs: _Inputs) -> None:
    """The thresholds alone may change, as no weights depend on them."""
    if (path := work / "inputs.json").exists() and (before := _Inputs.load(path)) != inputs:
        same = _without_thresholds(before.recipe) == _without_thresholds(inputs.recipe)
        if not same or before.model_copy(update={"recipe": inputs.recipe}) != inputs:
            raise InputError(
                f"{work}: holds a run with another recipe or cohort. Use another folder."
            )
        for stale in work.glob("*/*.votes.npz"):
            stale.unlink()
    inputs.save(path)


def _without_thresholds(recipe: Recipe) -> dict[str, object]:
    return recipe.model_dump(exclude={"thresholds": True, "screen": {"threshold"}})


def _run(workers: Workers, report: Reporter, stage: str, tasks: list[Task]) -> None:
    running = {workers.submit(t.run): t for t in tasks if not all(p.exists() for p in t.outputs)}
    while running:
        for future in wait(running, 2, FIRST_EXCEPTION).done:
            outcome(future)
            del running[future]
        begun = sum(0.99 * share_done(task.log) for task in running.values() if task.log)
        report(stage, len(tasks) - len(running) + begun, len(tasks))


def _assemble(folder: Path, plan: Plan, trained: Path, card: Card) -> None:
    """Make `folder` a model. The card comes last, so a half-written folder never loads."""
    files = [weights_path(trained, name) for name in card.selectable]
    files += [plan.anatomy_of(trained)] if card.anatomy else []
    for path in (*files, *plan.work.glob("graphs/[!.]*.onnx")):
        if path.parent != folder:
            copy_file(path, folder / path.name)
    card.save(folder / CARD)
