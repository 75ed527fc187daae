"""What a drag in a view does: paint, erase or measure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from psygnal import Signal

from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Geometry, Shape, Triple
from napari_pe.review.record import Caliper

if TYPE_CHECKING:
    from napari_pe.session.session import Session

Tool = Literal["aim", "brush", "eraser", "distance", "RV", "LV"]
_BRUSH_MM = (1, 2, 3, 4, 6, 8, 12, 16, 24)
_SHORTEST_CALIPER_MM = 1


def voxel_at(geometry: Geometry, position: Sequence[float]) -> Shape | None:
    """Return the voxel at a position in patient space, or None if that is off the scan."""
    voxel = geometry.nearest(position)
    return voxel if (abs(geometry.to_patient(voxel) - position) <= geometry.spacing).all() else None


def stroke(geometry: Geometry, axis: int, start: Shape, end: Shape, diameter_mm: float) -> Mask:
    """Return the voxels that a round brush covers on its way, in the plane across `axis`."""
    reach = np.ceil(diameter_mm / 2 / np.array(geometry.spacing)).astype(int)
    reach[axis] = 0
    low = np.maximum(np.minimum(start, end) - reach, 0)
    high = np.minimum(np.maximum(start, end) + reach + 1, geometry.shape)
    voxels = np.mgrid[tuple(map(slice, low, high))].reshape(3, -1).T
    offsets, course = (
        (voxels - start) * geometry.spacing,
        np.subtract(end, start) * geometry.spacing,
    )
    along = np.clip(offsets @ course / max(course @ course, 1e-9), 0, 1)
    covered = np.linalg.norm(offsets - along[:, None] * course, axis=1) <= diameter_mm / 2
    return Mask(geometry.shape, np.asarray(np.ravel_multi_index(voxels[covered].T, geometry.shape)))


@dataclass
class _Drag:
    geometry: Geometry
    axis: int
    start: Triple
    last: Shape


class Tools:
    """The tool in hand, and the drag under way. Positions are (z, y, x) in patient space, in mm.

    A drag ends unsaved if the tool or the study changes before the button is released.
    """

    changed = Signal()
    """The tool, the brush's size or `caliper` changed."""
    brush_changed = Signal()

    def __init__(self, session: "Session"):
        self._session = session
        self.brush_mm = 4
        self.reset()

    def reset(self) -> None:
        """Put the tool down."""
        self.tool: Tool = "aim"
        self.caliper: Caliper | None = None
        """The caliper that is being dragged."""
        self.brush: Mask | None = None
        """While a brush or eraser is in hand: the voxels under it, or its stroke so far."""
        self._drag: _Drag | None = None

    def choose(self, tool: Tool) -> None:
        """Pick up a tool, or put it down if it is in hand."""
        study, in_hand = self._session.study, self.tool
        self.reset()
        if study and tool not in (in_hand, "aim"):
            self.tool = tool
            self._session.view.set_3d(False)
            self._session.view.set_overlays_hidden(False)
            if tool in ("brush", "eraser"):
                self.brush = Mask.empty(study.scan.geometry.shape)
        self.brush_changed.emit()
        self.changed.emit()

    def resize_brush(self, steps: int) -> None:
        """Make the brush larger or smaller."""
        place = _BRUSH_MM.index(self.brush_mm) + steps
        self.brush_mm = _BRUSH_MM[min(max(place, 0), len(_BRUSH_MM) - 1)]
        self.changed.emit()

    def hover(self, voxel: Shape, axis: int) -> None:
        """Show the brush over a voxel of a view that cuts across `axis`."""
        if self.brush is not None and self._drag is None and (study := self._session.study):
            self.brush = stroke(study.scan.geometry, axis, voxel, voxel, self.brush_mm)
            self.brush_changed.emit()

    def press(self, position: Sequence[float], axis: int) -> None:
        """Begin a drag in a view that cuts across `axis`."""
        self._drag = None
        if self.tool != "aim" and self._session.check_input() and (study := self._session.study):
            geometry, (z, y, x) = study.scan.geometry, position
            self.hover(geometry.nearest(position), axis)
            self._drag = _Drag(geometry, axis, (z, y, x), geometry.nearest(position))

    def move(self, position: Sequence[float]) -> None:
        """Carry the drag on."""
        if drag := self._drag:
            self._extend(drag, position)
            (self.changed if self.brush is None else self.brush_changed).emit()

    def release(self, position: Sequence[float]) -> None:
        """End the drag where the button was released, whatever moves were reported, and save it."""
        if (drag := self._drag) is None:
            return
        self._extend(drag, position)
        voxels, caliper, self._drag, self.caliper = self.brush, self.caliper, None, None
        if voxels is not None:
            self.hover(drag.last, drag.axis)
            if self.tool == "eraser":
                self._session.act(lambda review: review.erase(voxels))
            elif self._session.act(lambda review: review.paint(voxels)):
                self._session.selection.select_at(drag.geometry.nearest(drag.start))
        elif caliper and caliper.mm >= _SHORTEST_CALIPER_MM:
            saved = self._session.act(lambda review: review.measure(caliper))
            self.choose("LV" if saved and caliper.kind == "RV" else "aim")
        self.changed.emit()

    def _extend(self, drag: _Drag, position: Sequence[float]) -> None:
        geometry, axis = drag.geometry, drag.axis
        if self.tool == "distance" or self.tool == "RV" or self.tool == "LV":
            corners = geometry.corners()
            end = np.clip(position, corners.min(axis=0), corners.max(axis=0))
            end[axis] = drag.start[axis]
            self.caliper = Caliper(kind=self.tool, start=drag.start, end=tuple(end.tolist()))
        elif self.brush is not None and (here := voxel_at(geometry, position)):
            start = drag.last if here[axis] == drag.last[axis] else here
            self.brush = self.brush.union(stroke(geometry, axis, start, here, self.brush_mm))
            drag.last = here
