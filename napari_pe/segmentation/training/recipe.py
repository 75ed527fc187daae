"""A recipe: everything that decides how an ensemble is trained, as data."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from napari_pe.base.errors import InputError
from napari_pe.base.files import Record, VersionedFile
from napari_pe.segmentation.card import Architecture, Name, Thresholds
from napari_pe.segmentation.encoding import Encoding

_BUILT_IN = Path(__file__).parents[1] / "recipes"
Range = tuple[float, float]


class Backbone(Record):
    architecture: Architecture
    imagenet: bool


class Optimiser(Record):
    """Adam or SGD with momentum 0.9; the rate warms up, then falls on a cosine."""

    kind: Literal["adam", "sgdm"]
    rate: float = Field(gt=0)
    weight_decay: float = Field(ge=0)


class Augmentation(Record):
    """Random changes to each patch, which is also turned in its plane and mirrored."""

    tilt_degrees: float
    zoom: Range
    enhancement: Range
    """A factor on the HU above unenhanced blood, as from a weaker or stronger bolus."""
    shift_hu: float
    noise_hu: float
    node_share: float
    """The share of patches in which soft tissue is laid against the vessels, as by lymph nodes."""
    consolidation_share: float
    """The share of patches in which some of the lung is filled in, as by pneumonia."""


class Mix(Record):
    """Relative shares of the patches, by what they are centred on."""

    clot: float = Field(gt=0)
    false_alarm: float = Field(ge=0)
    contrast: float = Field(ge=0)
    anywhere: float = Field(gt=0)


class Stage(Record):
    steps: int = Field(ge=0)
    phantom_share: float = Field(ge=0, le=1)
    mining_rounds: int = Field(ge=0)
    """How often the member searches its training scans for its own false alarms."""


class Recipe(VersionedFile):
    """There is one member for each backbone with each optimiser."""

    encoding: Encoding
    thresholds: Thresholds
    backbones: dict[Name, Backbone] = Field(min_length=1)
    optimisers: dict[Name, Optimiser] = Field(min_length=1)
    warm_up: Stage
    """Run once per backbone with the first optimiser, on phantoms alone, so all folds share it."""
    training: Stage
    batch: int = Field(gt=1)
    patch_pixels: int = Field(gt=0, multiple_of=16)
    mining_slices: int = Field(gt=0)
    mix: Mix
    augmentation: Augmentation
    phantom_seeds: tuple[int, ...]
    max_folds: int = Field(ge=2)
    seed: int = Field(ge=0)

    @classmethod
    def named(cls, name: str | Path) -> "Recipe":
        """Load a built-in recipe by its name, or any other by its path."""
        built_in = {path.stem: path for path in _BUILT_IN.glob("*.json")}
        path = built_in.get(str(name), Path(name))
        if not path.is_file():
            raise InputError(f"{name}: not a recipe file, nor one of: {', '.join(built_in)}.")
        return cls.load(path)

    @property
    def members(self) -> dict[str, tuple[str, str]]:
        """Each member's backbone and optimiser, by its name."""
        return {f"{b}-{o}": (b, o) for b in self.backbones for o in self.optimisers}
