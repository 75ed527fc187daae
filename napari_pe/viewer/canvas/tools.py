"""What the mouse does in the main view: aim, paint, erase or measure."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Geometry, Shape
from napari_pe.review.record import Caliper, CaliperKind
from napari_pe.viewer.navigation import Navigation
from napari_pe.viewer.selection import Selection
from napari_pe.viewer.session import Session

Tool = Literal["aim", "brush", "eraser", "distance", "RV", "LV"]
_BRUSH_MM = (1, 2, 3, 4, 6, 8, 12, 16, 24)
_CLICK_PIXELS = 4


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


class Tools(QObject):
    changed = Signal()

    def __init__(self, session: Session, navigation: Navigation, selection: Selection):
        super().__init__()
        self._session, self._navigation, self._selection = session, navigation, selection
        self.tool: Tool = "aim"
        self.brush_mm = 4
        self.draft: Caliper | None = None
        viewer = session.viewer
        viewer.mouse_drag_callbacks.append(self._drag)
        viewer.mouse_move_callbacks.append(self._hover)
        viewer.layers.selection.events.active.connect(self._hold_camera, position="last")
        session.switched.connect(self._put_down)

    @property
    def in_charge(self) -> bool:
        """False while the user works on a layer of their own, whose keys and mouse then apply."""
        layers, active = self._session.layers, self._session.viewer.layers.selection.active
        return layers is None or active is None or layers.owns(active)

    def choose(self, tool: Tool) -> None:
        """Pick up a tool, or put it down if it is in hand."""
        layers = self._session.layers
        self.tool = "aim" if tool == self.tool or layers is None else tool
        if layers:
            layers.show_brush(Mask.empty(layers.ct.data.shape) if self._paints else None)
            if self.tool != "aim":
                self._session.viewer.layers.selection.active = layers.ct
                self._navigation.set_3d(False)
                layers.set_hidden(False)
        self._hold_camera()
        self.changed.emit()

    def resize_brush(self, steps: int) -> None:
        place = _BRUSH_MM.index(self.brush_mm) + steps
        self.brush_mm = _BRUSH_MM[min(max(place, 0), len(_BRUSH_MM) - 1)]
        self.changed.emit()

    @property
    def _paints(self) -> bool:
        return self.tool in ("brush", "eraser")

    def _put_down(self) -> None:
        self.choose("aim")

    def _hold_camera(self) -> None:
        if self.in_charge:
            self._session.viewer.scene.camera.mouse_pan = self.tool == "aim"

    def _hover(self, _: Any, event: Any) -> None:
        voxel, layers = self._navigation.voxel_at(event.position), self._session.layers
        if self._paints and voxel and layers and not event.is_dragging:
            layers.show_brush(self._stroke(voxel, voxel))

    def _drag(self, _: Any, event: Any) -> Iterator[None]:
        start = self._navigation.voxel_at(event.position)
        if start is None or event.button != 1 or not self.in_charge:
            return
        if self.tool == "aim":
            yield from self._aim(event, start)
        elif self.tool == "brush" or self.tool == "eraser":
            yield from self._paint(event, start)
        else:
            yield from self._measure(event, self.tool)

    def _aim(self, event: Any, voxel: Shape) -> Iterator[None]:
        pressed = np.array(event.pos)
        yield from _until_released(event)
        if np.abs(pressed - event.pos).max() <= _CLICK_PIXELS:
            self._navigation.go_to(voxel)
            self._selection.select_at(voxel)

    def _paint(self, event: Any, start: Shape) -> Iterator[None]:
        layers, last, erasing = self._session.layers, start, self.tool == "eraser"
        assert layers is not None
        voxels = self._stroke(start, start)
        for _ in _until_released(event):
            if layers is not self._session.layers or not self._paints:
                return
            here = self._navigation.voxel_at(event.position) or last
            same_plane = here[self._navigation.axis] == last[self._navigation.axis]
            voxels, last = voxels.union(self._stroke(last if same_plane else here, here)), here
            layers.show_brush(voxels)
            yield
        if layers is self._session.layers and self._paints:
            layers.show_brush(self._stroke(last, last))
            if (
                self._session.act(lambda r: (r.erase if erasing else r.paint)(voxels))
                and not erasing
            ):
                self._selection.select_at(start)

    def _measure(self, event: Any, kind: CaliperKind) -> Iterator[None]:
        review, start, axis = (
            self._session.review,
            tuple(event.position[-3:]),
            self._navigation.axis,
        )
        for _ in _until_released(event):
            end = [*event.position[-3:]]
            end[axis] = start[axis]
            if self._navigation.voxel_at(end):
                self.draft = Caliper(kind=kind, start=start, end=tuple(end))
                self.changed.emit()
            yield
        caliper, self.draft = self.draft, None
        if caliper and caliper.mm >= 1 and review is self._session.review:
            saved = self._session.act(lambda review: review.measure(caliper))
            self.choose("LV" if saved and kind == "RV" else "aim")
        self.changed.emit()

    def _stroke(self, start: Shape, end: Shape) -> Mask:
        assert self._session.study is not None
        geometry = self._session.study.scan.geometry
        return stroke(geometry, self._navigation.axis, start, end, self.brush_mm)


def _until_released(event: Any) -> Iterator[None]:
    """Yield at the press, and at each move. napari updates `event` between these."""
    yield
    while event.type == "mouse_move":
        yield
