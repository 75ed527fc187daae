"""What the networks see: a slice and its neighbours, at a set pixel size, in CT windows."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from napari_pe.base.files import Record
from napari_pe.imaging.geometry import Triple

BLOOD_HU = 50
"""Of blood without contrast."""
USUAL_TRUNK_HU = 350


class Window(Record):
    """A range of HU, by its middle and its width."""

    level: float
    width: float = Field(gt=0)

    def apply(self, hu: Any) -> Any:
        """Scale an array or tensor of HU to run from -1 to 1 across the window."""
        return ((hu - self.level) * (2 / self.width)).clip(-1, 1)


class Channel(Window):
    """The axial plane `offset_mm` towards the head, in a window or the mean of two."""

    offset_mm: float = Field(ge=-50, le=50)
    blend: Window | None = None
    relative: bool = False
    """Whether the contrast is first scaled as if the pulmonary trunk had USUAL_TRUNK_HU."""

    def scale(self, hu: Any, trunk_hu: Any) -> Any:
        """Return an array or tensor of HU as this channel shows it, from -1 to 1."""
        if self.relative:
            # The small term keeps a scan without contrast from being scaled without end.
            gain = (USUAL_TRUNK_HU - BLOOD_HU) / ((trunk_hu - BLOOD_HU) ** 2 + 50**2) ** 0.5
            hu = hu + (hu - BLOOD_HU).clip(0) * (gain - 1)
        return (self.apply(hu) + self.blend.apply(hu)) / 2 if self.blend else self.apply(hu)


class Encoding(Record):
    """Pixels are `pixel_mm` wide, or else as wide as makes the whole slice `slice_pixels`."""

    pixel_mm: float | None = Field(None, ge=0.2, le=5)
    slice_pixels: int | None = Field(None, ge=32, le=2048)
    plane_mm: float = Field(0, ge=0, le=5)
    """Thinner slices are averaged into planes of at most this, and the logits interpolated back."""
    channels: tuple[Channel, ...] = Field(min_length=1, max_length=32)
    maps: tuple[Literal["lung", "artery", "vein", "clot"], ...] = ()
    """The anatomy's probabilities in the slice itself, which follow the channels."""

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if (self.pixel_mm is None) == (self.slice_pixels is None):
            raise ValueError("give either pixel_mm or slice_pixels")
        return self

    @property
    def offsets_mm(self) -> NDArray[np.float64]:
        """How far each channel's plane lies from the one that is searched."""
        return np.array([channel.offset_mm for channel in self.channels])

    def pixel_size(self, shape: tuple[int, ...], spacing: Triple) -> float:
        """Return the side in mm of the networks' pixels, on a scan of this shape and spacing."""
        field_mm = max(shape[1] * spacing[1], shape[2] * spacing[2])
        return self.pixel_mm or field_mm / (self.slice_pixels or 1)

    def slices_per_plane(self, spacing: Triple) -> int:
        """Return how many of a scan's slices make one plane."""
        return max(1, int(self.plane_mm / spacing[0] + 0.01))

    @property
    def inputs(self) -> int:
        """The number of planes that a network takes."""
        return len(self.channels) + len(self.maps)

    @property
    def needs_anatomy(self) -> bool:
        """Whether the networks' input depends on the anatomy."""
        return bool(self.maps) or any(channel.relative for channel in self.channels)

    def window(self, planes: Any, trunk_hu: Any = USUAL_TRUNK_HU) -> Any:
        """Map an array or tensor of HU, (batch, channel, y, x), to -1 .. 1 in place.

        `trunk_hu` is a number, or one for each of the batch as (batch, 1, 1).
        """
        for i, channel in enumerate(self.channels):
            planes[:, i] = channel.scale(planes[:, i], trunk_hu)
        return planes
