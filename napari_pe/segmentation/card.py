"""A model's card: what it is, what it was trained on and how well it did. Needs no torch."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from napari_pe.base.files import Record, VersionedFile
from napari_pe.consensus.votes import MAX_MEMBERS
from napari_pe.segmentation.encoding import Encoding

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$")]
"""Safe as part of a file name."""
ENCODER_NAME = r"^[A-Za-z0-9_.-]+$"
"""Without a colon or a slash, with which timm would fetch a model or open a folder."""


Decoder = Literal[
    "unet", "unetplusplus", "manet", "linknet", "fpn", "pspnet",
    "deeplabv3", "deeplabv3plus", "pan", "upernet", "segformer", "dpt",
]  # fmt: skip


def _lower_case(name: object) -> object:
    return name.lower() if isinstance(name, str) else name


class Architecture(Record):
    """A U-Net on the first `len(widths)` stages of an encoder, or a whole model of the library's.

    `encoder` is a segmentation-models-pytorch name, `widths` the decoder's channels from stride 2
    down, `without` the encoder's modules that are left out, and `channel_share` how many of each
    layer's channels it keeps. With `full_size` the U-Net is the library's own, whose `widths` run
    from the full resolution down.

    With a `decoder` it is the model of that name as segmentation-models-pytorch builds it. Only
    the three kinds of U-Net then use `widths`, from the full resolution down.
    """

    encoder: str = Field(pattern=ENCODER_NAME)
    widths: tuple[Annotated[int, Field(gt=0, le=2048)], ...] = Field(
        (16, 32, 64, 128, 256), min_length=2, max_length=5
    )
    without: tuple[str, ...] = ()
    channel_share: float = Field(1, gt=0, le=1)
    full_size: bool = False
    decoder: Annotated[Decoder, BeforeValidator(_lower_case)] | None = None

    @model_validator(mode="after")
    def _whole_with_a_decoder(self) -> Self:
        if self.decoder and (self.without or self.channel_share < 1):
            raise ValueError("a decoder takes the whole encoder: without=[] and channel_share=1")
        return self

    @property
    def uses_widths(self) -> bool:
        """Whether the decoder takes its widths from the card."""
        return self.decoder in (None, "unet", "unetplusplus", "manet")

    @property
    def stride(self) -> int:
        """The number that an input's height and width must be multiples of."""
        if self.decoder == "pan":  # It halves the encoder's output three more times.
            return 128
        return 1 << len(self.widths) if self.uses_widths else 32


class CompactArchitecture(Record):
    """A small U-Net that is built from one backbone's kind of `block`, and trained from nothing.

    `widths` are the channels at each stride from 2. Each 2 x 2 pixels go in and come out as one, so
    no detail is lost and no layer is too narrow for a CPU's vector units.
    """

    block: Literal["basic", "bottleneck", "inverted", "separable", "inception"]
    widths: tuple[Annotated[int, Field(gt=0, le=2048, multiple_of=8)], ...] = Field(
        min_length=2, max_length=5
    )

    @property
    def stride(self) -> int:
        """The number that an input's height and width must be multiples of."""
        return 1 << len(self.widths)


AnyArchitecture = Architecture | CompactArchitecture


class Thresholds(Record):
    """A member marks each connected region of logits over `extend` that has one over `seed`."""

    seed: float
    extend: float

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.extend > self.seed:
            raise ValueError("extend must not be above seed")
        return self


class Member(Record):
    """One network of a model: a backbone that was trained with an optimiser."""

    name: Name
    backbone: Name
    optimiser: str
    steps: int = Field(ge=0)
    """Training steps taken. A member with none is refused."""


class Screening(Record):
    """How a model's screen chooses where the members run.

    Each plane is divided into square tiles. A tile is flagged if the screen's logit exceeds
    `threshold` in it or right beside it. A member sees a tile with a margin on every side.
    """

    threshold: float
    tile_pixels: int = Field(ge=8, le=512)
    margin_pixels: int = Field(ge=0, le=256)

    @property
    def window_pixels(self) -> int:
        """The side of a tile with its margins."""
        return self.tile_pixels + 2 * self.margin_pixels


class AnatomyCard(Record):
    """The 3D network that finds lungs, arteries and veins. `widths` are `AnatomyNetwork`'s."""

    widths: tuple[Annotated[int, Field(gt=0, le=512)], ...] = Field(min_length=2, max_length=5)

    @property
    def stride(self) -> int:
        """What each side of the network's input must be a multiple of."""
        return 1 << len(self.widths)


class Patient(Record):
    """A training scan, with the `Scan.fingerprint` by which it is known again."""

    name: str
    fingerprint: tuple[int, ...]
    has_clot: bool | None = None


class HeldOut(Record):
    """One patient's figures, from members that never saw that patient."""

    patient: str
    k: int
    clot_slice_dice: float | None
    volume_dice: float | None
    true_lesions: int
    hit_lesions: int
    false_lesions: int
    member_dice: dict[str, float | None]
    true_ml: float | None = None
    mask_ml: float | None = None
    false_ml: float | None = None
    missed_ml: float | None = None
    """The volumes of the truth and of the mask, and of each that is over 2 mm from the other."""


def _from_version_2(card: dict[str, Any]) -> dict[str, Any]:
    """Its quick network was called `triage`, and its grids began at the scan's corner."""
    renamed = {("screen" if key == "triage" else key): value for key, value in card.items()}
    return renamed | {"anchored": False}


class Card(VersionedFile):
    """`card.json`. `phantoms` are the synthetic scans that it was trained on."""

    format_version: int = 3
    migrations: ClassVar = {1: dict, 2: _from_version_2}

    name: str
    encoding: Encoding
    thresholds: Thresholds
    backbones: dict[Name, AnyArchitecture] = Field(min_length=1)
    members: tuple[Member, ...] = Field(min_length=1, max_length=MAX_MEMBERS)
    screen: Member | None = None
    """One quick network that looks everywhere. It never votes beside the members."""
    screening: Screening | None = None
    """Without this, the members too look everywhere."""
    anatomy: AnatomyCard | None = None
    anchored: bool = True
    """Whether the anatomy's grid, and with it the members' pixels, are tied to the patient."""
    k_star: int
    patients: tuple[Patient, ...]
    phantoms: tuple[Patient, ...] = ()
    painted_scans: int = 0
    """How many synthetic scans were painted on real vessel maps."""
    held_out: tuple[HeldOut, ...] = ()
    credit: str = ""
    notes: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.selectable)) < len(self.networks):
            raise ValueError("two members have the same name")
        if not 1 <= self.k_star <= len(self.members):
            raise ValueError(f"k_star must be from 1 to {len(self.members)}")
        if len(self.networks) > MAX_MEMBERS:
            raise ValueError(f"at most {MAX_MEMBERS} members, with the screen")
        if self.screening and (not self.screen or self.screening.window_pixels % self.stride):
            raise ValueError("screening needs a screen, and windows that fit the networks' stride")
        if self.encoding.needs_anatomy and not self.anatomy:
            raise ValueError("the encoding needs the anatomy, which the card lacks")
        for member in self.networks:
            if member.backbone not in self.backbones:
                raise ValueError(f"{member.name} has the unknown backbone {member.backbone}")
            if not member.steps:
                raise ValueError(f"{member.name} is untrained")
        return self

    @property
    def member_names(self) -> tuple[str, ...]:
        """The names of the members that vote."""
        return tuple(member.name for member in self.members)

    @property
    def networks(self) -> tuple[Member, ...]:
        """The members, followed by any screen."""
        return (*self.members, self.screen) if self.screen else self.members

    @property
    def selectable(self) -> tuple[str, ...]:
        """The names of `networks`."""
        return tuple(network.name for network in self.networks)

    @property
    def stride(self) -> int:
        """The number that an input's height and width must be multiples of."""
        return max(backbone.stride for backbone in self.backbones.values())

    @property
    def trained_on(self) -> str:
        """The training data in a few words."""
        real = f"{len(self.patients)} patient{'' if len(self.patients) == 1 else 's'}"
        if all(patient.has_clot is not None for patient in self.patients):
            real += f" ({sum(bool(patient.has_clot) for patient in self.patients)} with clot)"
        elif self.held_out and len(self.held_out) == len(self.patients):
            real += f" ({sum(bool(row.true_lesions) for row in self.held_out)} with clot)"
        made_up = len(self.phantoms) + self.painted_scans
        return real + f" and {made_up} synthetic scan{'s' * (made_up > 1)}" * bool(made_up)
