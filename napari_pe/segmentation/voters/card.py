"""An outside network's card: what it takes and what it gives. docs/voters.md lists the fields."""

from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, model_validator

from napari_pe.base.files import Record, VersionedFile
from napari_pe.segmentation.voters.axes import Axes

_Voxels = Annotated[int, Field(ge=1, le=2048)]
_Millimetres = Annotated[float, Field(ge=0.2, le=20)]


class InputChannel(Record):
    """HU are clipped to `hu`, stretched to `to`, and then become (value - `mean`) / `std`."""

    hu: tuple[float, float]
    to: tuple[float, float] = (0, 1)
    mean: float = 0
    std: float = Field(1, gt=0)
    offset: int = Field(0, ge=-32, le=32)
    """For a 2D network: how many slices further along the first axis this channel is taken."""

    @model_validator(mode="after")
    def _ascending(self) -> Self:
        if self.hu[0] >= self.hu[1]:
            raise ValueError("hu must be the lowest value and then the highest")
        return self


class NetworkCard(VersionedFile):
    """For an ONNX graph or a segmentation-models-pytorch model. Sizes are in `axes`' order."""

    dimensions: Literal[2, 3]
    axes: Axes
    """How the network's volumes lie. A 2D network takes the slices across the first axis."""
    channels: tuple[InputChannel, ...] = Field(min_length=1, max_length=64)
    activation: Literal["sigmoid", "softmax", "none"]
    """What turns the network's output into probabilities."""
    spacing_mm: tuple[_Millimetres | None, _Millimetres | None, _Millimetres | None] = (None,) * 3
    """The scan is resampled to this. None keeps an axis as it is."""
    resize: tuple[_Voxels, _Voxels] | None = None
    """Each slice is stretched to so many rows and columns."""
    patch: tuple[_Voxels, ...] | None = None
    """The size of a sliding window. Without one, a 2D network takes whole slices."""
    overlap: float = Field(0.25, ge=0, le=0.75)
    multiple_of: int = Field(32, ge=1, le=256)
    """Whole slices are padded with air to a multiple of this."""
    clot_channel: int | None = Field(None, ge=0)
    """Which output is clot. By default the only one, or the second of a softmax over two."""
    threshold: float = Field(0.5, gt=0, lt=1)
    model: dict[str, JsonValue] | None = None
    """The arguments of `segmentation_models_pytorch.create_model`, for a bare file of weights."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.dimensions == 3 and self.patch is None:
            raise ValueError("a 3D network needs a patch, as a whole scan would not fit in memory")
        if self.patch is not None and len(self.patch) != self.dimensions:
            raise ValueError(f"patch must have {self.dimensions} sizes")
        if self.dimensions == 3 and any(channel.offset for channel in self.channels):
            raise ValueError("only a 2D network's channels can have an offset")
        if self.resize and any(self.spacing_mm[1:]):
            raise ValueError("give either resize, or a spacing for rows and columns")
        return self


class NnUNetCard(VersionedFile):
    """Optional for an nnU-Net folder. Its defaults are those of nnU-Net's own command."""

    axes: Axes | None = None
    """How its training files lay, as SimpleITK's arrays. By default, as each scan's file lies."""
    folds: tuple[Annotated[int, Field(ge=0)] | Literal["all"], ...] | None = Field(
        default=None, min_length=1
    )
    mirroring: bool = True
