"""Where a scan's lungs, pulmonary arteries and veins are, on a coarse grid over its thorax."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pe.anatomy.tree import ArterialTree, Points
from napari_pe.base.arrays import open_arrays, save_arrays
from napari_pe.imaging.geometry import Box, Shape, Triple
from napari_pe.imaging.outline import Outline
from napari_pe.imaging.resampling import Floats, interpolate, resample

LUNG, ARTERY, VEIN, CLOT = 1, 2, 3, 4
"""Labels. A label map has the first three, with clot as artery; the network also tells clot."""
MAPS = ("lung", "artery", "vein", "clot")
CELL_MM = 1.5
_FEWEST_ARTERY_ML = 10.0
"""An adult's pulmonary arteries hold 100 mL or more. Less than this is no tree."""
_PLANES_AT_ONCE = 4
"""So few stay in the CPU's cache, which is several times as quick as whole volumes."""
_FORMAT_VERSION = 2
Labels = NDArray[np.uint8]


@dataclass(frozen=True)
class Grid:
    """Cubic cells of CELL_MM that cover a box of a scan."""

    box: Box
    spacing: Triple
    scan_shape: Shape
    anchor: Shape | None = None
    """A voxel on which a cell lies, to tie the cells to the patient. By default the box's first."""
    first_plane: int = 0
    """Where the planes of a part of an anatomy start."""

    @property
    def anchor_cell(self) -> Shape:
        """The index of the cell that lies on the anchor."""
        z, y, x = (
            math.ceil((at - side.start) * mm / CELL_MM)
            for at, side, mm in zip(self._anchor, self.box, self.spacing, strict=True)
        )
        return z, y, x

    @property
    def shape(self) -> Shape:
        """The number of cells along (z, y, x)."""
        z, y, x = (
            cell + math.ceil((side.stop - 1 - at) * mm / CELL_MM) + 1
            for cell, at, side, mm in zip(
                self.anchor_cell, self._anchor, self.box, self.spacing, strict=True
            )
        )
        return z, y, x

    @property
    def origin(self) -> Points:
        """The first cell's place, in mm from the scan's first voxel."""
        return np.multiply(self._anchor, self.spacing) - np.multiply(self.anchor_cell, CELL_MM)

    def cells_of(self, voxels: NDArray[Any], axis: int) -> Points:
        """Turn the scan's indices along one axis into the grid's, with fractions."""
        cells = (voxels - self._anchor[axis]) * self.spacing[axis] / CELL_MM
        return np.asarray(cells + self.anchor_cell[axis] - (self.first_plane if axis == 0 else 0))

    def coarsen(self, volume: NDArray[Any]) -> Floats:
        """Return a volume of the scan on this grid. Fine voxels are averaged, against noise."""
        inside, coarse = volume[self.box], np.empty(self.shape, np.float32)
        z, y, x = (
            (np.arange(count) - cell) * CELL_MM / mm + (at - side.start)
            for count, cell, mm, at, side in zip(
                self.shape, self.anchor_cell, self.spacing, self._anchor, self.box, strict=True
            )
        )
        for first in range(0, len(coarse), _PLANES_AT_ONCE):
            values: Any = inside
            planes = slice(first, first + _PLANES_AT_ONCE)
            for axis, (at, mm) in enumerate(zip((z[planes], y, x), self.spacing, strict=True)):
                reach = (CELL_MM / mm - 1) / 4
                shifts = (-reach, reach) if reach > 0.2 else (0,)
                values = sum(interpolate(values, at + by, axis) for by in shifts) / len(shifts)
            coarse[planes] = values
        return coarse

    @property
    def _anchor(self) -> Shape:
        return self.anchor or (self.box[0].start, self.box[1].start, self.box[2].start)


@dataclass(frozen=True, eq=False)
class Anatomy:
    """`maps` is (map, z, y, x) on `grid`: each of MAPS' probability, from 0 to 255.

    The artery's includes its clot. Places are in mm from the scan's first voxel.
    """

    grid: Grid
    maps: Labels
    trunk_hu: float | None = None
    vein_hu: float | None = None
    """The median HU in the middle of the widest arteries, and in that of the left atrium."""

    @classmethod
    def measured(cls, grid: Grid, maps: Labels, cells_hu: Floats) -> "Anatomy":
        """Build one, measuring its contrast in `cells_hu`, the scan on the same grid."""
        lumen = (maps[ARTERY - 1] > 127) & (maps[CLOT - 1] < 64)
        return cls(grid, maps, _core_hu(lumen, cells_hu), _core_hu(maps[VEIN - 1] > 127, cells_hu))

    @classmethod
    def from_labels(
        cls, labels: Labels, hu: NDArray[Any], spacing: Triple, box: Box | None = None
    ) -> "Anatomy":
        """Build one from a label map on the grid of the scan `hu`, over `box` or all of it."""
        z, y, x = (slice(0, size) for size in labels.shape)
        grid = Grid(box or (z, y, x), spacing, (z.stop, y.stop, x.stop))
        maps = np.zeros((len(MAPS), *grid.shape), np.uint8)
        for label in (LUNG, ARTERY, VEIN):
            maps[label - 1] = grid.coarsen(labels == label) * 255
        return cls.measured(grid, maps, grid.coarsen(hu))

    @cached_property
    def cells(self) -> Labels:
        """The label of each of the grid's cells."""
        return _most_likely(self.maps[:VEIN])

    @cached_property
    def tree(self) -> ArterialTree | None:
        """The arterial tree, or None where too little artery was found."""
        return tree_of(self.cells == ARTERY, self.cells == LUNG, self.grid.origin)

    def outline(self) -> Outline:
        """Return the rectangle around the lungs and their vessels in each slice of the scan."""
        grid = self.grid
        first, voxels_a_cell = grid.origin / grid.spacing, np.divide(CELL_MM, grid.spacing)
        return Outline.around(self.cells > 0, first, voxels_a_cell, grid.scan_shape[0])

    def on_voxels(self, name: str, voxels: tuple[NDArray[Any], ...]) -> Floats:
        """Return a map, from 0 to 1, on the lattice of these fractional indices of the scan."""
        at = [self.grid.cells_of(along, axis) for axis, along in enumerate(voxels)]
        near = [slice(max(0, int(a.min())), max(0, int(a.max())) + 2) for a in at]
        near = [
            slice(min(s.start, n - 1), s.stop)
            for s, n in zip(near, self.maps.shape[1:], strict=True)
        ]
        part = self.maps[MAPS.index(name)][tuple(near)]
        values = resample(part, [a - side.start for a, side in zip(at, near, strict=True)])
        values /= 255
        return values

    def around(self, first: int, last: int) -> "Anatomy":
        """Return just the planes that `on_voxels` needs for these slices, to send to a worker."""
        low, high = np.clip(
            self.grid.cells_of(np.array([first, last]), 0), 0, self.maps.shape[1] - 1
        )
        grid = replace(self.grid, first_plane=int(low))
        return replace(self, grid=grid, maps=self.maps[:, int(low) : int(high) + 2])

    def at(self, name: str, places: Points) -> Points:
        """Return a map, from 0 to 1, in the cells that are nearest to places (place, 3)."""
        cells = np.rint((places - self.grid.origin) / CELL_MM).astype(int)
        values = self.maps[MAPS.index(name)]
        flat = np.ravel_multi_index(tuple(cells.T), values.shape, mode="clip")
        return np.asarray(values.take(flat) / 255)

    def label_map(self) -> Labels:
        """Return the labels on the scan's own grid: 1 lung, 2 artery with its clot, 3 vein."""
        labels, (depth, y, x) = np.zeros(self.grid.scan_shape, np.uint8), self.grid.box
        for start in range(depth.start, depth.stop, _PLANES_AT_ONCE):
            z = slice(start, min(start + _PLANES_AT_ONCE, depth.stop))
            labels[z, y, x] = self.labels_in((z, y, x))
        return labels

    def labels_in(self, box: Box) -> Labels:
        """Return the labels of a box of the scan, which must lie within the grid's."""
        voxels = tuple(np.arange(side.start, side.stop) for side in box)
        return _most_likely([self.on_voxels(name, voxels) * 255 for name in MAPS[:VEIN]])

    def save(self, path: Path) -> None:
        """Write the maps, their grid and the contrast to one file."""
        grid = self.grid
        save_arrays(
            path,
            _FORMAT_VERSION,
            box=[(side.start, side.stop) for side in grid.box],
            spacing=grid.spacing,
            scan_shape=grid.scan_shape,
            anchor=grid.anchor or (),
            maps=self.maps,
            contrast=np.array([self.trunk_hu, self.vein_hu], float),
        )

    @classmethod
    def load(cls, path: Path) -> "Anatomy":
        """Read what `save` wrote."""
        with open_arrays(path, _FORMAT_VERSION, "this anatomy is missing or damaged") as saved:
            z, y, x = (slice(*ends) for ends in saved["box"].tolist())
            spacing, shape = (tuple(saved[key].tolist()) for key in ("spacing", "scan_shape"))
            contrast = (None if math.isnan(hu) else hu for hu in saved["contrast"].tolist())
            anchor = tuple(saved["anchor"].tolist()) if saved["format_version"] > 1 else ()
            return cls(Grid((z, y, x), spacing, shape, anchor or None), saved["maps"], *contrast)


def tree_of(
    artery: NDArray[np.bool_], lung: NDArray[np.bool_], origin: Points
) -> ArterialTree | None:
    """Return the tree of these cells, or None if they are too few for one."""
    if np.count_nonzero(artery) * CELL_MM**3 < _FEWEST_ARTERY_ML * 1000:
        return None
    return ArterialTree(artery, lung, CELL_MM, origin)


def _most_likely(maps: Any) -> Labels:
    lung, artery, vein = maps
    vessel = np.add(artery, vein, dtype=np.float32)
    labels: Labels = (vessel + lung > 127).astype(np.uint8)
    inside = vessel > 127
    labels[inside] = np.where(artery[inside] >= vein[inside], ARTERY, VEIN)
    return labels


def _core_hu(vessels: NDArray[np.bool_], hu: Floats) -> float | None:
    """Peel the vessels until a few mL of the widest are left, and return their median HU."""
    core = np.pad(vessels[::2, ::2, ::2], 1)
    flat, strides = core.reshape(-1), np.array(core.strides)
    if len(core) < 6:  # A few slices would be peeled away before their thin vessels are.
        strides = strides[1:]
    cells = np.flatnonzero(core)
    while len(inner := cells[flat[cells[:, None] + np.r_[strides, -strides]].all(axis=1)]) > 100:
        flat[cells] = False
        flat[cells := inner] = True
    if len(cells) < 100:
        return None
    return float(np.median(hu[::2, ::2, ::2][core[1:-1, 1:-1, 1:-1]]))
