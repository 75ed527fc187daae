"""From a cohort to a model folder."""

from collections.abc import Iterable
from pathlib import Path

from napari_pe.base.errors import InputError
from napari_pe.base.files import existing
from napari_pe.base.workers import Reporter
from napari_pe.consensus.mask import Mask
from napari_pe.segmentation.model import Model
from napari_pe.synthetic.phantom import make_phantom
from napari_pe.training.ensemble import train_ensemble
from napari_pe.training.pack import Case, cases_in
from napari_pe.training.recipe import Recipe


def train(
    cohort: str | Path,
    out: str | Path,
    *,
    recipe: Recipe | str | Path = "default",
    settings: Iterable[str] = (),
    start: Model | str | Path | None = None,
    work: str | Path | None = None,
    credit: str = "",
    device: str = "auto",
    report: Reporter = lambda stage, done, total: None,
) -> Model:
    """Train an ensemble on a labelled cohort, a folder of reviews or a pack, and pick its K*.

    `settings` change the recipe, as in `["seed=1"]`. `start` is a model to fine-tune, or "starter".
    `work` (by default `<out>-work`) holds the pack, the folds, the losses and the checkpoints. The
    same call carries on after an interruption. `credit` goes into the card.
    """
    cohort, out = existing(cohort), Path(out).expanduser().resolve()
    work = out.with_name(f"{out.name}-work") if work is None else Path(work).expanduser().resolve()
    if any(out.glob("*")) or out.is_file():
        raise InputError(f"{out}: already exists. Choose a new folder, so that nothing is lost.")
    if work.is_relative_to(out):
        raise InputError(
            f"{work}: holds patient images, so it must not be inside the model folder."
        )
    recipe = recipe if isinstance(recipe, Recipe) else Recipe.named(recipe)
    if start is not None and not isinstance(start, Model):
        start = Model.load(None if start == "starter" else start)
    recipe = (_fitted_to(recipe, start) if start else recipe).changed(settings)
    crop = recipe.encoding.slice_pixels is None
    if not (patients := cases_in(cohort)):
        # Imported here so that training from a pack runs where the readers are not installed.
        from napari_pe.workflows.packing import pack_cohort

        patients = pack_cohort(cohort, work / "pack", report, crop=crop)
    if not crop and any(case.about.cropped for case in patients):
        raise InputError(f"{cohort}: this pack is cropped, but the recipe needs whole slices.")
    phantoms = []
    for done, seed in enumerate(recipe.phantom_seeds, 1):
        folder = work / "phantoms" / f"{seed}{'-crowded' * recipe.crowded_phantoms}"
        if not (case := Case(folder)).exists:
            phantom = make_phantom(seed, crowded=recipe.crowded_phantoms)
            case = Case.of(phantom.scan, Mask.from_dense(phantom.truth), folder, crop=crop)
        phantoms.append(case)
        report("Generating phantoms", done, len(recipe.phantom_seeds))
    return train_ensemble(
        patients,
        phantoms,
        recipe,
        base=start,
        out=out,
        work=work,
        credit=credit,
        device=device,
        report=report,
    )


def _fitted_to(recipe: Recipe, model: Model) -> Recipe:
    """Give a recipe the networks and the input of the model that it is to fine-tune."""
    card = model.card
    backbones = {
        name: {"architecture": one, "imagenet": False} for name, one in card.backbones.items()
    }
    names = {f"{backbone}-{optimiser}" for backbone in backbones for optimiser in recipe.optimisers}
    if lacking := sorted(names - set(card.member_names)):
        raise InputError(f"{card.name}: has no member {lacking[0]}, which the recipe would train.")
    own: dict[str, object] = {
        "backbones": backbones,
        "encoding": card.encoding,
        "thresholds": card.thresholds,
    }
    own["triage"] = recipe.triage if recipe.triage and recipe.triage.member in names else None
    own["patch_pixels"] = -(-(card.encoding.slice_pixels or recipe.patch_pixels) // 32) * 32
    return Recipe.model_validate(dict(recipe) | own)
