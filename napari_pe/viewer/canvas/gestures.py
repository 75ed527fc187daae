"""The mouse, which is the same in every view."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from qtpy.QtCore import QEvent, QLineF, QObject, QPointF, Qt
from qtpy.QtGui import QMouseEvent, QWheelEvent
from qtpy.QtWidgets import QWidget

from napari_pe.imaging.geometry import Triple
from napari_pe.review.record import Caliper
from napari_pe.session.planes import Plane
from napari_pe.session.tools import voxel_at
from napari_pe.viewer.canvas.annotations import calipers_on

if TYPE_CHECKING:
    from napari_pe.viewer.canvas.image_view import ImageView

HU_PER_PIXEL = 2.0
PIXELS_TO_DOUBLE_ZOOM = 200
_CLICK_PIXELS, _HANDLE_PIXELS = 4, 8
_NOTCH, _FAST_SLICES = 120, 5
_BUTTON, _KEY, _TYPE = Qt.MouseButton, Qt.KeyboardModifier, QEvent.Type


@dataclass
class _Drag:
    """`follow` is called once the mouse has `moved`, and `finish` at the release."""

    button: Qt.MouseButton
    pressed: QPointF
    review: object
    follow: Callable[[QPointF], None]
    finish: Callable[[QPointF, bool], None] = lambda point, moved: None
    moved: bool = False


class Gestures(QObject):
    """The wheel pages. Left drags the window, right zooms, middle pans, and a click aims.

    A tool in hand, or a caliper's end under the mouse, takes the left button. It watches the events
    of `target`, and leaves them alone while `active` is false.
    """

    def __init__(
        self, view: "ImageView", target: QWidget, active: Callable[[], bool] = lambda: True
    ):
        super().__init__(view)
        self._view, self._target, self._active = view, target, active
        self._session = view.session
        self._drag: _Drag | None = None
        self._wheel = 0
        target.setMouseTracking(True)
        target.installEventFilter(self)

    def eventFilter(self, target: QObject, event: Any) -> bool:
        kind = event.type()
        if kind == _TYPE.Leave and self._view.hovered:
            self._view.hovered = False
            self._session.view.point_at(None)
            self._session.tools.hover(None)
        if not isinstance(event, QMouseEvent | QWheelEvent) or not self._active():
            return False
        if self._drag and self._drag.review is not self._session.review:
            self._drag = None
        if (plane := self._view.plane) is None:
            self._drag = None
            return False
        point = QPointF(event.position() if isinstance(event, QWheelEvent) else event.pos())
        if isinstance(event, QWheelEvent):
            self._turn(event, point, plane)
        elif kind == _TYPE.MouseButtonDblClick and self._enlarges(event):
            self._session.view.enlarge(plane.axis)
        elif kind in (_TYPE.MouseButtonPress, _TYPE.MouseButtonDblClick):
            self._target.setFocus()
            self._press(event, point, plane)
        elif self._drag is None or not (event.buttons() or kind == _TYPE.MouseButtonRelease):
            self._hover(point, plane)
        else:
            self._carry_on(self._drag, event, point)
        event.accept()
        return True

    def _enlarges(self, event: QMouseEvent) -> bool:
        return bool(event.button() == _BUTTON.LeftButton and self._session.tools.tool == "aim")

    def _turn(self, event: QWheelEvent, point: QPointF, plane: Plane) -> None:
        """A touchpad sends parts of a notch, and some systems turn a Shift-wheel sideways."""
        view, keys, turned = self._session.view, event.modifiers(), event.angleDelta()
        fast = bool(keys & _KEY.ShiftModifier)
        amount = turned.y() or turned.x() * fast
        if keys & _KEY.ControlModifier:
            self._view.zoom(self._view.scale * 1.2 ** (amount / _NOTCH), point)
            return
        self._wheel += amount
        notches = int(self._wheel / _NOTCH)
        self._wheel -= notches * _NOTCH
        if not (slices := notches * (_FAST_SLICES if fast else 1)):
            return
        if plane.axis is None:
            view.glide_to(view.place + plane.normal * slices * plane.thickness)
        else:
            view.step(slices, plane.axis)

    def _press(self, event: QMouseEvent, point: QPointF, plane: Plane) -> None:
        view, session, button = self._view, self._session, event.button()
        if self._drag and self._drag.button != button and event.buttons() & self._drag.button:
            return
        position, scale, (black, white) = view.to_patient(point), view.scale, session.view.window
        left, tools = button == _BUTTON.LeftButton, session.tools

        def zoom(to: QPointF) -> None:
            view.zoom(scale * 2 ** ((point.y() - to.y()) / PIXELS_TO_DOUBLE_ZOOM), point)

        def window(to: QPointF) -> None:
            change = (to - point) * HU_PER_PIXEL
            level, width = (white + black) / 2 + change.y(), white - black + change.x()
            session.view.set_level_and_width(level, width)

        def click(_: QPointF, moved: bool) -> None:
            if not moved:
                self._aim(position, plane)

        def release(to: QPointF, moved: bool) -> None:
            if tools.held and not moved:
                tools.cancel()
            else:
                tools.release(view.to_patient(to))

        drag = _Drag(button, point, session.review, lambda to: tools.move(view.to_patient(to)))
        if button == _BUTTON.RightButton:
            drag.follow = zoom
        elif not left or event.modifiers() & _KEY.ShiftModifier:
            drag.follow = lambda to: view.pan(position, to)
        elif tools.tool != "aim":
            drag.finish, drag.moved = release, True
            tools.press(position, plane)
        elif handle := self._handle_at(point, plane):
            drag.finish = release
            tools.pick_up(*handle, plane)
        else:
            drag.follow, drag.finish = window, click
        self._drag = drag

    def _carry_on(self, drag: _Drag, event: QMouseEvent, point: QPointF) -> None:
        drag.moved |= QLineF(drag.pressed, point).length() > _CLICK_PIXELS
        if drag.moved:
            drag.follow(point)
        if event.type() == _TYPE.MouseButtonRelease and event.button() == drag.button:
            self._drag = None
            drag.finish(point, drag.moved)

    def _aim(self, position: np.ndarray, plane: Plane) -> None:
        session = self._session
        if session.study and (voxel := voxel_at(session.study.scan.geometry, position)):
            session.view.go_to(voxel)
            if plane.axis is not None:  # A view of the artery would be lost with its lesion.
                session.selection.select_at(voxel)

    def _hover(self, point: QPointF, plane: Plane) -> None:
        session, shapes = self._session, Qt.CursorShape
        assert session.study is not None
        voxel = voxel_at(session.study.scan.geometry, self._view.to_patient(point))
        self._view.hovered = True
        session.view.point_at(voxel)
        session.tools.hover(voxel)
        shape = shapes.SizeAllCursor if self._handle_at(point, plane) else shapes.ArrowCursor
        self._target.setCursor(shape if session.tools.tool == "aim" else shapes.CrossCursor)

    def _handle_at(self, point: QPointF, plane: Plane) -> tuple[Caliper, Triple] | None:
        review = self._session.review
        if review is None or review.record.signed or self._session.view.overlays_hidden:
            return None
        apart = {
            (caliper, end): QLineF(self._view.to_point(end), point).length()
            for caliper in calipers_on(self._view, plane)
            for end in (caliper.start, caliper.end)
        }
        near = [handle for handle, pixels in apart.items() if pixels <= _HANDLE_PIXELS]
        return min(near, key=apart.__getitem__, default=None)
