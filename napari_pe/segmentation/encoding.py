"""What the networks see: a slice and its neighbours, at a fixed pixel size, in CT windows."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from napari_pe.base.files import Record

Floats = NDArray[np.float32]


class Channel(Record):
    """The axial plane `offset_mm` towards the head, in a window given in HU."""

    offset_mm: float = Field(ge=-50, le=50)
    level: float
    width: float = Field(gt=0)


class Encoding(Record):
    pixel_mm: float = Field(ge=0.2, le=5)
    channels: tuple[Channel, ...] = Field(min_length=1, max_length=32)

    @property
    def offsets_mm(self) -> NDArray[np.float64]:
        return np.array([channel.offset_mm for channel in self.channels])

    def window(self, planes: Floats) -> Floats:
        """Map HU, as (..., channel, y, x), to -1 .. 1 by each channel's window."""
        level = np.array([channel.level for channel in self.channels], np.float32)
        gain = np.array([2 / channel.width for channel in self.channels], np.float32)
        scaled = planes - level[:, None, None]
        scaled *= gain[:, None, None]
        return np.asarray(np.clip(scaled, -1, 1, out=scaled))
