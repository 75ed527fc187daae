"""The pixels of one view: a slice of the scan's own grid, or an oblique cut through it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pe.imaging.geometry import Geometry
from napari_pe.imaging.scan import AIR_HU
from napari_pe.review.pictures import cut
from napari_pe.session.planes import Plane, Vector
from napari_pe.viewer.canvas.lazy import Content

_OBLIQUE_PIXELS = 241


@dataclass(frozen=True, eq=False)
class Raster:
    """`corner` is the first pixel's position in patient space, and each step is one pixel's."""

    geometry: Geometry
    corner: Vector
    row_step: Vector
    column_step: Vector
    slice: tuple[int, int] | None = None
    """The axis that it cuts across and its index along that, unless it is oblique."""

    @classmethod
    def of_slice(cls, geometry: Geometry, axis: int, index: int) -> "Raster":
        """Return one of the grid's own planes."""
        row_step, column_step = np.delete(geometry.axes.T, axis, 0)
        corner = geometry.to_patient(np.eye(3)[axis] * index)
        return cls(geometry, corner, row_step, column_step, (axis, index))

    @classmethod
    def oblique(cls, geometry: Geometry, plane: Plane, middle: Vector, span_mm: float) -> "Raster":
        """Return a square of a plane around a position."""
        step = span_mm / (_OBLIQUE_PIXELS - 1)
        corner = plane.project(middle) - (plane.down + plane.right) * span_mm / 2
        return cls(geometry, corner, plane.down * step, plane.right * step)

    @property
    def key(self) -> bytes:
        """Equal for the same pixels of one scan."""
        return np.array([self.corner, self.row_step, self.column_step]).tobytes()

    @property
    def pixel_mm(self) -> tuple[float, float]:
        """A pixel's height and width."""
        return float(np.linalg.norm(self.row_step)), float(np.linalg.norm(self.column_step))

    def hu(self, volume: NDArray[np.int16], slab_mm: float) -> NDArray[np.int16]:
        """Return the scan on it. A slice takes the maximum over `slab_mm`."""
        if self.slice:
            axis, index = self.slice
            return cut(volume, axis, index, round(slab_mm / 2 / self.geometry.spacing[axis]))
        at = np.moveaxis(self._indices, -1, 0)
        return np.asarray(ndimage.map_coordinates(volume, at, order=1, cval=AIR_HU))

    def labels(self, content: Content) -> NDArray[np.uint8]:
        """Return an overlay's labels on it."""
        if self.slice:
            lattice = [np.arange(size) for size in self.geometry.shape]
            lattice[self.slice[0]] = np.array([self.slice[1]])
            return content.sample(lattice).squeeze(self.slice[0])
        voxels = np.rint(self._indices).astype(int)
        inside = ((voxels >= 0) & (voxels < self.geometry.shape)).all(axis=-1)
        labels = np.zeros(inside.shape, np.uint8)
        labels[inside] = content.at(voxels[inside])
        return labels

    @cached_property
    def _indices(self) -> NDArray[np.float64]:
        steps = np.arange(_OBLIQUE_PIXELS)[:, None]
        places = self.corner + (steps * self.row_step)[:, None] + steps * self.column_step
        return self.geometry.to_indices(places)
