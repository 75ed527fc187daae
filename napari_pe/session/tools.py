"""What the left button does with a tool in hand: paint, erase, grow, split, measure or plant."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, cast, get_args

import numpy as np
from numpy.typing import ArrayLike
from psygnal import Signal

from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Geometry, Shape, Triple
from napari_pe.review.growing import grow_clot
from napari_pe.review.record import Caliper, CaliperKind
from napari_pe.session.planes import Plane

if TYPE_CHECKING:
    from napari_pe.session.session import Session

Tool = Literal["aim", "brush", "eraser", "grow", "split", "plant"] | CaliperKind
_BRUSH_MM = (1, 2, 3, 4, 6, 8, 12, 16, 24)
_SHORTEST_LINE_MM = 1


def voxel_at(geometry: Geometry, position: ArrayLike) -> Shape | None:
    """Return the voxel at a position in patient space, or None if that is off the scan."""
    voxel = geometry.nearest(position)
    apart = abs(geometry.to_patient(voxel) - np.asarray(position))
    return voxel if (apart <= geometry.spacing).all() else None


def stroke(geometry: Geometry, start: Shape, end: Shape, diameter_mm: float) -> Mask:
    """Return the voxels that a ball covers on its way."""
    reach = np.ceil(diameter_mm / 2 / np.array(geometry.spacing)).astype(int)
    low = np.maximum(np.minimum(start, end) - reach, 0)
    high = np.minimum(np.maximum(start, end) + reach + 1, geometry.shape)
    voxels = np.mgrid[tuple(map(slice, low, high))].reshape(3, -1).T
    offsets = (voxels - start) * geometry.spacing
    course = np.subtract(end, start) * geometry.spacing
    along = np.clip(offsets @ course / max(course @ course, 1e-9), 0, 1)
    covered = np.linalg.norm(offsets - along[:, None] * course, axis=1) <= diameter_mm / 2
    return Mask(geometry.shape, np.asarray(np.ravel_multi_index(voxels[covered].T, geometry.shape)))


@dataclass
class _Drag:
    geometry: Geometry
    plane: Plane
    start: Triple
    last: Shape


class Tools:
    """The tool in hand, and the drag under way. Positions are (z, y, x) in patient space, in mm.

    A drag ends unsaved if the tool or the study changes before the button is released.
    """

    changed = Signal()
    """The tool or the brush's size changed."""
    dragged = Signal()
    """`line` changed."""
    brush_changed = Signal()

    def __init__(self, session: "Session"):
        self._session = session
        self.brush_mm = 4
        self.reset()

    def reset(self) -> None:
        """Put the tool down."""
        self.tool: Tool = "aim"
        self.line: Caliper | None = None
        """The caliper or the cut that is being dragged."""
        self.held: Caliper | None = None
        """The caliper that `line` will replace, if one of its ends was picked up."""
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

    def hover(self, voxel: Shape | None) -> None:
        """Show the brush over a voxel, or nowhere."""
        if self.brush is not None and self._drag is None and (study := self._session.study):
            grid = study.scan.geometry
            self.brush = (
                stroke(grid, voxel, voxel, self.brush_mm) if voxel else Mask.empty(grid.shape)
            )
            self.brush_changed.emit()

    def press(self, position: ArrayLike, plane: Plane) -> None:
        """Begin a drag with the tool in hand, in a view of `plane`."""
        self._drag = None
        if self.tool != "aim" and self._session.check_input() and (study := self._session.study):
            geometry = study.scan.geometry
            if voxel := voxel_at(geometry, position):
                self.hover(voxel)
                self._drag = _Drag(geometry, plane, _triple(position), voxel)

    def pick_up(self, caliper: Caliper, end: Triple, plane: Plane) -> None:
        """Begin to drag one end of a caliper."""
        if self._session.check_input() and (study := self._session.study):
            geometry, fixed = study.scan.geometry, caliper.start
            fixed = caliper.end if end == fixed else fixed
            self.held = self.line = caliper
            self._drag = _Drag(geometry, plane, fixed, geometry.nearest(end))

    def move(self, position: ArrayLike) -> None:
        """Carry the drag on."""
        if drag := self._drag:
            self._extend(drag, position)
            (self.dragged if self.brush is None else self.brush_changed).emit()

    def cancel(self) -> None:
        """Drop the drag under way, and keep the tool."""
        self._drag = self.line = self.held = None
        self.dragged.emit()

    def release(self, position: ArrayLike) -> None:
        """End the drag where the button was released, whatever moves were reported, and save it."""
        if (drag := self._drag) is None:
            return
        self._extend(drag, position)
        session, voxels, line, held = self._session, self.brush, self.line, self.held
        self.cancel()
        if voxels is not None:
            self.hover(drag.last)
            if self.tool == "eraser":
                session.act(lambda review: review.erase(voxels))
            elif session.act(lambda review: review.paint(voxels)):
                session.selection.select_at(drag.geometry.nearest(drag.start))
        elif self.tool == "grow":
            self._grow(drag.geometry.nearest(drag.start))
        elif self.tool == "plant":
            session.planting.plant(drag.geometry.nearest(drag.start))
        elif line is None or line.mm < _SHORTEST_LINE_MM:
            return
        elif self.tool == "split":
            self._split(line, drag.plane)
        elif held and held is not session.calipers.proposed:
            session.act(lambda review: review.move_caliper(held, line.start, line.end))
        else:
            saved = session.act(lambda review: review.measure(line))
            self.choose("LV" if saved and line.kind == "RV" else "aim")

    def _grow(self, seed: Shape) -> None:
        session = self._session
        if study := session.study:
            about = study.scan.hu, study.scan.geometry.spacing, seed, study.anatomy
            if session.act(lambda review: review.add_clot(grow_clot(*about))):
                self.choose("aim")
                session.view.go_to(seed)
                session.selection.select_at(seed)

    def _split(self, line: Caliper, plane: Plane) -> None:
        session, parts = self._session, list[Mask]()
        cut = line.start, line.end, _triple(plane.normal)
        if session.act(lambda review: parts.extend(review.split(*cut))):
            self.choose("aim")
            points = max(parts, key=len).points()
            nearest = np.square(points - session.view.cursor).sum(axis=1).argmin()
            session.selection.select_at(tuple(points[nearest].tolist()))

    def _extend(self, drag: _Drag, position: ArrayLike) -> None:
        geometry = drag.geometry
        if self.brush is not None:
            if here := voxel_at(geometry, position):
                same_plane = drag.plane.holds(position, geometry.to_patient(drag.last))
                start = drag.last if same_plane or drag.plane.axis is None else here
                self.brush = self.brush.union(stroke(geometry, start, here, self.brush_mm))
                drag.last = here
        elif self.tool not in ("grow", "plant"):
            corners = geometry.corners()
            end = np.clip(drag.plane.project(position), corners.min(axis=0), corners.max(axis=0))
            kind = self.tool if self.tool in get_args(CaliperKind) else "distance"
            like = self.held or Caliper(
                kind=cast(CaliperKind, kind), start=drag.start, end=drag.start
            )
            self.line = like.model_copy(update={"start": drag.start, "end": _triple(end)})


def _triple(vector: ArrayLike) -> Triple:
    z, y, x = np.asarray(vector, float).tolist()
    return z, y, x
