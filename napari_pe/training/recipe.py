"""A recipe: everything that decides how an ensemble is trained, as data."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, ValidationError, model_validator

from napari_pe.base.errors import InputError
from napari_pe.base.files import Record, VersionedFile, first_fault
from napari_pe.segmentation.card import (
    AnatomyCard,
    AnyArchitecture,
    Architecture,
    Name,
    Screening,
    Thresholds,
)
from napari_pe.segmentation.encoding import Encoding

SCREEN = "Screen"
_BUILT_IN = Path(__file__).with_name("recipes")
Range = tuple[float, float]


class Backbone(Record):
    """A network's architecture, and whether it starts from ImageNet's weights where it has any."""

    architecture: AnyArchitecture
    imagenet: bool = True

    @property
    def pretrained(self) -> bool:
        """Whether it starts from ImageNet's weights. A compact network has none."""
        return self.imagenet and isinstance(self.architecture, Architecture)


class Optimiser(Record):
    """Adam, SGD with momentum 0.9, or Muon. A cosine schedule warms up first."""

    kind: Literal["adam", "sgdm", "muon"]
    rate: float = Field(gt=0)
    weight_decay: float = Field(ge=0)
    decoupled: bool = True
    """Whether Adam's decay is AdamW's, and not an L2 term of the loss."""
    schedule: Literal["cosine", "constant"] = "cosine"
    max_gradient_norm: float | None = 2.0
    sees: dict[
        Literal["spin_degrees", "node_share", "blind_share", "noise_hu", "phantom_share"], float
    ] = {}  # noqa: RUF012
    """How its members' patches differ from the others', so that they make other mistakes."""

    def faster(self, factor: float) -> Self:
        """Return this optimiser with its rate multiplied."""
        return self.model_copy(update={"rate": self.rate * factor})


class Loss(Record):
    """The batch's Dice loss, plus these multiples of two losses per pixel."""

    cross_entropy: float = Field(default=2, ge=0)
    focal: float = Field(default=0, ge=0)
    favour_small: bool = True
    """Whether patches with little clot weigh more in the Dice loss."""


class Augmentation(Record):
    """Random changes to each patch, which is also mirrored left to right."""

    spin_degrees: float = 180
    tilt_degrees: float
    zoom: Range
    elastic_pixels: float = Field(0, ge=0)
    enhancement: Range
    """A factor on the HU above unenhanced blood, as from a weaker or stronger bolus."""
    shift_hu: float
    noise_hu: float
    blind_share: float = Field(0, ge=0, le=1)
    """The share of patches whose anatomy is hidden, so that a member never leans on it alone."""
    wrong_map_share: float = Field(0, ge=0, le=1)
    """How often the artery map is erased over a blocking clot, or bled over a planted node."""
    scanner_share: float = 0
    """The share of patches that get thicker slices, and a softer or sharper kernel."""
    node_share: float
    """The share of patches in which soft tissue is laid against the vessels, as by lymph nodes."""
    consolidation_share: float
    """The share of patches in which some of the lung is filled in, as by pneumonia."""


class Mix(Record):
    """Relative shares of the patches, by what they are centred on."""

    clot: float = Field(gt=0)
    planted: float = Field(0, ge=0)
    look_alike: float = Field(0, ge=0)
    false_alarm: float = Field(ge=0)
    contrast: float = Field(ge=0)
    anywhere: float = Field(gt=0)


class EarlyStopping(Record):
    """Some training patients are set aside, and each member keeps its best weights on them."""

    share: float = Field(gt=0, lt=1)
    every_steps: int = Field(gt=0)
    patience_epochs: float = Field(gt=0)
    batches: int = Field(gt=0)


class Stage(Record):
    """It ends after `steps` or `epochs`, whichever is sooner. An epoch is one patch a slice."""

    steps: int = Field(ge=0)
    epochs: float | None = Field(None, gt=0)
    phantom_share: float = Field(ge=0, le=1)
    """The share of the patches that is cut from synthetic scans: phantoms and painted ones."""
    mining_rounds: int = Field(ge=0)
    """How often the members search their training scans for their own false alarms."""
    early_stopping: EarlyStopping | None = None
    rate_factor: float = Field(1, gt=0)

    def part(self, share: float) -> Self:
        """Return a stage that is so many times as long."""
        epochs = self.epochs and self.epochs * share
        rounds = round(self.mining_rounds * share**0.7)
        length = {"steps": round(self.steps * share), "epochs": epochs, "mining_rounds": rounds}
        return self.model_copy(update=length)


class AnatomyRecipe(AnatomyCard):
    """The 3D network that finds lungs, arteries and veins.

    It warms up on the synthetic scans, labels the patients that came without a vessel map, and then
    trains on both, once for each fold.
    """

    from_starter: bool = False
    """Whether the starter's anatomy replaces the warm-up. All folds then share one, which learns
    only from the synthetic scans and from those that are never scored."""
    patch_cells: tuple[int, int, int]
    batch: int = Field(gt=0)
    optimiser: Optimiser
    warm_up: Stage
    training: Stage


class Screen(Backbone):
    """One quick network that looks everywhere. Its other fields are as in `Screening`."""

    threshold: float
    margin_pixels: int = Field(ge=0)


def _from_version_2(recipe: dict[str, Any]) -> dict[str, Any]:
    """It had copies of scans with about 40 planted clots each, and no screen."""
    copies, share = recipe.get("planted_copies", 0), recipe.get("planted_share", 0.6)
    gone = ("planted_copies", "planted_share", "shared_training", "triage")
    recipe = {key: value for key, value in recipe.items() if key not in gone}
    if copies:
        clot, share = recipe["mix"]["clot"], min(share, 0.99)
        mix = recipe["mix"] | {"clot": clot * (1 - share), "planted": clot * share}
        recipe |= {"planted_clots": 40 * copies, "mix": mix}
    return recipe


class Recipe(VersionedFile):
    """There is one member for each backbone with each optimiser.

    With `slice_pixels` in the encoding, a patch is a whole slice.
    """

    format_version: int = 3
    migrations: ClassVar = {1: dict, 2: _from_version_2}

    encoding: Encoding
    thresholds: Thresholds
    backbones: dict[Name, Backbone] = Field(min_length=1)
    optimisers: dict[Name, Optimiser] = Field(min_length=1)
    loss: Loss = Loss()
    warm_up: Stage
    """Run once per backbone, on scans that are never scored, so that all folds can share it."""
    warm_up_share: float = Field(0, ge=0, lt=1)
    """The share of the clot-free patients that joins the synthetic scans in the warm-up."""
    training: Stage
    """Run for each member, in each fold."""
    final_factor: float = Field(1, gt=0)
    """The final networks carry on from the first fold's, for so many times as long as that took."""
    shared_optimiser: Optimiser | None = None
    """For the warm-up and the screen. By default it is the first of the members' optimisers."""
    anatomy: AnatomyRecipe | None = None
    planted_clots: int = Field(0, ge=0)
    """How many clots are made for each scan, with a third as many look-alikes."""
    painted_scans: int = Field(1000, ge=0)
    """At most so many of the vessel maps get a scan painted on them."""
    screen: Screen | None = None
    batch: int = Field(gt=1)
    patch_pixels: int = Field(gt=0, multiple_of=16)
    """A patch's least side. It grows to the next that fits every backbone's stride."""
    patch_uses: int = Field(1, ge=1, le=4)
    """How often each patch is trained on. On a CPU, cutting one costs more than learning it."""
    mining_slices: int = Field(gt=0)
    mix: Mix
    augmentation: Augmentation
    phantom_seeds: tuple[int, ...]
    """One for each phantom. Phantoms are the synthetic scans where there are no vessel maps."""
    crowded_phantoms: bool = False
    max_folds: int = Field(ge=2)
    test_share: float = Field(0, ge=0, lt=1)
    """If set there are no folds: this share of patients is tested on, and the rest choose K*."""
    mixed_precision: Literal["on a GPU", "where it is faster", "always", "never"] = "on a GPU"
    fine_tuning_rate: float = Field(0.3, gt=0)
    """A factor on the rates when training starts from a model."""
    seed: int = Field(ge=0)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if SCREEN in self.backbones:
            raise ValueError(f"no backbone may be called {SCREEN}")
        if self.screen and self.window_pixels - 2 * self.screen.margin_pixels < 8:
            raise ValueError("the screen's margins leave too little of a patch")
        if not self.anatomy and (self.encoding.needs_anatomy or self.planted_clots):
            raise ValueError("the encoding's maps and the planted clots need the anatomy")
        if self.anatomy and any(side % self.anatomy.stride for side in self.anatomy.patch_cells):
            raise ValueError("patch_cells must be multiples of the anatomy's stride")
        if not self.training.steps:
            raise ValueError("training needs at least one step")
        return self

    @classmethod
    def named(cls, name: str | Path) -> "Recipe":
        """Load a built-in recipe by its name, or any other by its path."""
        built_in = {path.stem: path for path in sorted(_BUILT_IN.glob("*.json"))}
        path = built_in.get(str(name), Path(name))
        if not path.is_file():
            raise InputError(f"{name}: not a recipe file, nor one of: {', '.join(built_in)}.")
        return cls.load(path)

    def changed(self, settings: Iterable[str]) -> "Recipe":
        """Apply settings such as `training.steps=100`, whose values are JSON."""
        content, unknown = self.model_dump(mode="json"), {}
        for setting in settings:
            path, _, value = setting.replace("triage=null", "screen=null").partition("=")
            *parents, last = names = tuple(path.strip().split("."))
            place: Any = content
            for name in parents:
                if not isinstance(place.get(name), dict):
                    raise InputError(_no_field(setting, name, place))
                place = place[name]
            unknown[names] = _no_field(setting, last, place)
            try:
                place[last] = json.loads(value)
            except ValueError as error:
                raise InputError(f"{setting}: expected = and JSON, such as 5 or false.") from error
        try:
            return Recipe.model_validate(content)
        except ValidationError as error:
            fault = error.errors()[0]
            named = fault["type"] == "extra_forbidden" and unknown.get(
                tuple(map(str, fault["loc"]))
            )
            raise InputError(named or f"The recipe's {first_fault(error)}.") from error

    def seen_by(self, optimiser: str) -> "Recipe":
        """Return the recipe as it is for one optimiser's members."""
        return self.changed(
            f"{'training' if name == 'phantom_share' else 'augmentation'}.{name}={value}"
            for name, value in self.optimisers[optimiser].sees.items()
        )

    @property
    def backbone_optimiser(self) -> Optimiser:
        """The optimiser of the warm-up and of the screen."""
        return self.shared_optimiser or next(iter(self.optimisers.values()))

    @property
    def networks(self) -> dict[str, Backbone]:
        """The backbones, and the screen as one more."""
        return {**self.backbones, **({SCREEN: self.screen} if self.screen else {})}

    @property
    def window_pixels(self) -> int:
        """The side of a patch, and of what a member sees at once of a screened scan."""
        stride = max(network.architecture.stride for network in self.networks.values())
        return -(-self.patch_pixels // stride) * stride

    @property
    def screening(self) -> Screening | None:
        """How the model's screen is to choose where its members run."""
        if (screen := self.screen) is None:
            return None
        tile = self.window_pixels - 2 * screen.margin_pixels
        return Screening(
            threshold=screen.threshold, tile_pixels=tile, margin_pixels=screen.margin_pixels
        )

    @property
    def crops(self) -> bool:
        """Whether scans can be cropped to the thorax: not if patches are whole slices."""
        return self.encoding.slice_pixels is None

    @property
    def members(self) -> dict[str, tuple[str, str]]:
        """Each member's backbone and optimiser, by its name."""
        return {f"{b}-{o}": (b, o) for b in self.backbones for o in self.optimisers}


def _no_field(setting: str, name: str, place: dict[str, Any]) -> str:
    return f"{setting}: no field {name} there. The fields are: {', '.join(place) or 'none'}."
