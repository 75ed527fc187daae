"""From a cohort to a model folder."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from napari_pe.base.errors import InputError
from napari_pe.base.files import existing
from napari_pe.base.workers import Reporter, Workers, outcome
from napari_pe.segmentation.model import Model
from napari_pe.segmentation.runtimes.devices import choose_training_device
from napari_pe.training.ensemble import train_ensemble
from napari_pe.training.pack import cases_in, vessel_maps_of
from napari_pe.training.recipe import Recipe


def train(
    cohort: str | Path,
    out: str | Path,
    *,
    clot_free: Sequence[str | Path] = (),
    vessel_maps: str | Path | None = None,
    recipe: Recipe | str | Path | None = None,
    settings: Iterable[str] = (),
    start: Model | str | Path | None = None,
    work: str | Path | None = None,
    credit: str = "",
    device: str = "auto",
    report: Reporter = lambda stage, done, total: None,
) -> Model:
    """Train an ensemble on a labelled cohort, a folder of reviews or a pack, and pick its K*.

    `clot_free` are folders of scans without clot, which teach the members what not to mark.
    `vessel_maps` is a folder of label maps (1 lung, 2 pulmonary artery, 3 pulmonary vein), on which
    scans are painted and the anatomy is trained. Without any, the starter's anatomy is used.

    `recipe` is by default `default` on a GPU and `starter` on a CPU.
    `settings` change the recipe, as in `["seed=1"]`. `start` is a model to fine-tune, or "starter".
    `work` (by default `<out>-work`) holds the pack, the folds, the losses and the checkpoints. The
    same call carries on after an interruption. `credit` goes into the card.
    """
    clot_free = [clot_free] if isinstance(clot_free, str | Path) else clot_free
    cohort, out = existing(cohort), Path(out).expanduser().resolve()
    work = out.with_name(f"{out.name}-work") if work is None else Path(work).expanduser().resolve()
    if any(out.glob("*")) or out.is_file():
        raise InputError(f"{out}: already exists. Choose a new folder, so that nothing is lost.")
    if work.is_relative_to(out):
        raise InputError(
            f"{work}: holds patient images, so it must not be inside the model folder."
        )
    if not isinstance(recipe, Recipe):
        recipe = Recipe.named(recipe or _recipe_for(device))
    if start is not None and not isinstance(start, Model):
        start = Model.load(None if start == "starter" else start)
    recipe = (_fitted_to(recipe, start) if start else recipe).changed(settings)
    patients, maps = cases_in(cohort), vessel_maps_of(cohort)
    if not patients or clot_free or vessel_maps:
        # Imported here so that training from a pack runs where the readers are not installed.
        from napari_pe.pipeline.packing import pack_cohort, pack_vessel_maps

        pack = work / "pack"
        if not patients or clot_free:
            unpacked = None if patients else cohort
            patients += pack_cohort(unpacked, clot_free, pack, report, patients, crop=recipe.crops)
        maps += pack_vessel_maps(vessel_maps, pack, report) if vessel_maps else []
    if not recipe.crops and any(case.about.cropped for case in patients):
        raise InputError(f"{cohort}: this pack is cropped, but the recipe needs whole slices.")
    lender = None
    if recipe.anatomy and start and start.card.anatomy:
        lender = start
    elif recipe.anatomy and (recipe.anatomy.from_starter or not maps):
        lender = Model.load()
    if lender and lender.card.anatomy:
        recipe = recipe.changed([f"anatomy.widths={list(lender.card.anatomy.widths)}"])
    return train_ensemble(
        patients,
        list({path.stem: path for path in maps}.values()),
        recipe,
        base=start,
        lender=lender,
        out=out,
        work=work,
        credit=credit,
        device=device,
        report=report,
    )


def _recipe_for(device: str) -> str:
    with Workers() as probe:
        on_gpu = outcome(probe.submit(choose_training_device, device)).is_gpu
    return "default" if on_gpu else "starter"


def _fitted_to(recipe: Recipe, model: Model) -> Recipe:
    """Give a recipe the networks and the input of the model that it is to fine-tune."""
    card = model.card
    backbones = {
        one.backbone: {"architecture": card.backbones[one.backbone]} for one in card.members
    }
    names = {f"{backbone}-{optimiser}" for backbone in backbones for optimiser in recipe.optimisers}
    if lacking := sorted(names - set(card.member_names)):
        raise InputError(f"{card.name}: has no member {lacking[0]}, which the recipe would train.")
    own: dict[str, object] = {
        "backbones": backbones,
        "encoding": card.encoding,
        "thresholds": card.thresholds,
    }
    own["screen"] = None
    if card.encoding.needs_anatomy and not recipe.anatomy:
        own["anatomy"] = Recipe.named("default").anatomy
    own["patch_pixels"] = -(-(card.encoding.slice_pixels or recipe.patch_pixels) // 32) * 32
    if card.screen and (screening := card.screening):
        architecture = card.backbones[card.screen.backbone]
        own["screen"] = screening.model_dump(exclude={"tile_pixels"}) | {
            "architecture": architecture
        }
        own["patch_pixels"] = screening.window_pixels
    return Recipe.model_validate(dict(recipe) | own)
