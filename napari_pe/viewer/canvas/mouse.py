"""The mouse in the main view, passed on to the session."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_pe.imaging.geometry import Shape
from napari_pe.session.tools import voxel_at

if TYPE_CHECKING:
    from napari_pe.viewer.canvas.canvas import ViewerCanvas

_CLICK_PIXELS = 4


class Mouse:
    """A click places the crosshair. With a tool in hand, a drag is the tool's and does not pan."""

    def __init__(self, canvas: "ViewerCanvas"):
        self._canvas, self._session, viewer = canvas, canvas.session, canvas.viewer
        viewer.mouse_drag_callbacks.append(self._drag)
        viewer.mouse_move_callbacks.append(self._hover)
        viewer.layers.selection.events.active.connect(self._hold_camera, position="last")
        self._session.tools.changed.connect(self._follow_tool)
        self._session.study_changed.connect(self._hold_camera)

    def _voxel_under(self, event: Any) -> Shape | None:
        if (study := self._session.study) is None or self._session.view.in_3d:
            return None
        return voxel_at(study.scan.geometry, event.position[-3:])

    def _follow_tool(self) -> None:
        if self._canvas.layers and self._session.tools.tool != "aim" and not self._canvas.has_input:
            self._canvas.viewer.layers.selection.active = self._canvas.layers.ct
        self._hold_camera()

    def _hold_camera(self) -> None:
        if self._canvas.has_input:
            self._canvas.viewer.scene.camera.mouse_pan = self._session.tools.tool == "aim"

    def _hover(self, _: Any, event: Any) -> None:
        voxel, view = self._voxel_under(event), self._session.view
        view.point_at(voxel)
        if voxel and not event.is_dragging:
            self._session.tools.hover(voxel, view.axis)

    def _drag(self, _: Any, event: Any) -> Iterator[None]:
        """napari resumes this at each move and at the release, with `event` brought up to date."""
        session, voxel = self._session, self._voxel_under(event)
        if voxel is None or event.button != 1 or not self._canvas.has_input:
            return
        review, pressed, aiming = session.review, np.array(event.pos), session.tools.tool == "aim"
        session.tools.press(event.position[-3:], session.view.axis)
        yield
        while event.type == "mouse_move":
            session.tools.move(event.position[-3:])
            yield
        session.tools.release(event.position[-3:])
        clicked = np.abs(pressed - event.pos).max() <= _CLICK_PIXELS
        if aiming and clicked and review is session.review:
            session.view.go_to(voxel)
            session.selection.select_at(voxel)
