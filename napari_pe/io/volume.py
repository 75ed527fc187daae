"""What a NIfTI, NRRD or MetaImage file holds."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from napari_pe.imaging.geometry import Geometry
from napari_pe.imaging.notes import Note


@dataclass(frozen=True)
class SlicerSegment:
    """A segment of a `.seg.nrrd`: the voxels of `layer` that have `value`."""

    layer: int
    value: int
    name: str


@dataclass(frozen=True)
class VolumeHeader:
    """What a file says of itself besides its grid."""

    description: str = ""
    segments: tuple[SlicerSegment, ...] = ()
    notes: tuple[Note, ...] = ()


class Volume(NamedTuple):
    """Values as (z, y, x) on `grid`. Where a file has layers, they are a fourth axis."""

    values: NDArray[Any]
    grid: Geometry
    header: VolumeHeader
