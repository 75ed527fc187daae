"""napari's slice, window and camera, kept at the session's."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from napari_pe.viewer.canvas.orientation import Orientation
from napari_pe.viewer.canvas.scene_3d import Scene3D

if TYPE_CHECKING:
    from napari_pe.viewer.canvas.canvas import ViewerCanvas

_FROM_THE_FRONT = 1
"""3D looks along this axis with its camera unturned, as napari 0.9 turns a flipped one wrongly."""


class Navigation:
    """napari's own slider, keys and controls are input like any other: they ask the session."""

    def __init__(self, canvas: "ViewerCanvas"):
        self._canvas, self._viewer, self._view = canvas, canvas.viewer, canvas.session.view
        self._orientation = Orientation(self._viewer)
        self._scene, self._applying = Scene3D(canvas), False
        self._shown: tuple[bool, float] = (False, 0)
        """Whether the layers are set for 3D, and for which thickness of MIP."""
        events = self._viewer.dims.events
        events.point.connect(self._on_slider)
        events.order.connect(self._on_plane)
        events.ndisplay.connect(self._on_3d)
        self._view.moved.connect(self._show_cursor, priority=1)
        self._view.restyled.connect(self._show_style, priority=1)
        self._view.framed.connect(self._frame)
        canvas.session.changed.connect(self._follow_anatomy)

    def start(self) -> None:
        """Show the study that has just been opened, or that none is."""
        dims, layers, study = self._viewer.dims, self._canvas.layers, self._canvas.session.study
        with self._apply():
            dims.ndisplay, self._shown = 2, (False, 0)
            if layers is None or study is None:
                self._orientation.hide()
                return
            dims.order, dims.thickness = tuple(range(dims.ndim)), (0,) * dims.ndim
            self._orientation.show(synthetic=study.scan.synthetic)
            layers.ct.events.contrast_limits.connect(self._on_window)
        self._show_cursor()
        self._frame()

    @property
    def _axis(self) -> int:
        dims = self._viewer.dims
        return min(set(range(3)) - {axis - (dims.ndim - 3) for axis in dims.order[-2:]})

    @contextmanager
    def _apply(self) -> Iterator[None]:
        """Change napari without taking its events for the user's."""
        before, self._applying = self._applying, True
        try:
            yield
        finally:
            self._applying = before

    def _show_cursor(self) -> None:
        dims, study = self._viewer.dims, self._canvas.session.study
        if study and self._canvas.layers:
            # napari slices every layer again even for a move within the plane, so it gets none.
            axis = self._axis
            with self._apply():
                dims.set_point(axis - 3, study.scan.geometry.to_patient(self._view.cursor)[axis])

    def _show_style(self) -> None:
        view, dims, layers = self._view, self._viewer.dims, self._canvas.layers
        if layers is None:
            return
        (in_3d, slab_mm), self._shown = self._shown, (view.in_3d, view.slab_mm)
        with self._apply():
            if tuple(layers.ct.contrast_limits) != view.window:
                layers.ct.contrast_limits = view.window
            if view.in_3d != in_3d:
                layers.ct.visible = False  # It would hide the clots.
                if in_3d:
                    self._scene.update()
                    dims.ndisplay = 2
            if (axis := _FROM_THE_FRONT if view.in_3d else view.axis) != self._axis:
                order = (axis, *(other for other in range(3) if other != axis))
                dims.order = (*range(dims.ndim - 3), *(dims.ndim - 3 + one for one in order))
                self._show_cursor()
            if view.in_3d and not in_3d:
                dims.ndisplay = 3
                self._scene.update()
                self._frame()
            elif in_3d and not view.in_3d:
                self._show_cursor()
                layers.ct.visible = True
                self._canvas.main_view.look_as_before()
            if view.slab_mm != slab_mm:
                layers.ct.projection_mode = "max" if view.mip else "none"
                dims.thickness = (0,) * (dims.ndim - 3) + (view.slab_mm,) * 3

    def _follow_anatomy(self) -> None:
        with self._apply():
            self._scene.update()

    def _frame(self) -> None:
        main, camera = self._canvas.main_view, self._viewer.scene.camera
        if not self._view.in_3d:
            main.frame()
        elif self._canvas.session.study:
            middle, size = self._view.chest()
            camera.angles = (0, 0, 0)
            camera.zoom = min(main.width() / size[2], main.height() / size[0])
            camera.center = tuple(middle[[1, 0, 2]])

    @property
    def _from_user(self) -> bool:
        layers = self._canvas.layers
        return not self._applying and layers is not None and layers.ct in self._viewer.layers

    def _on_slider(self) -> None:
        if self._from_user and (study := self._canvas.session.study):
            axis = self._axis
            index = study.scan.geometry.nearest(self._viewer.dims.point[-3:])[axis]
            if slices := index - self._view.cursor[axis]:
                self._view.step(slices, axis)

    def _on_plane(self) -> None:
        if self._from_user and not self._view.in_3d:  # The order of 3D is no choice of a plane.
            self._view.set_axis(self._axis)
            self._show_cursor()

    def _on_3d(self) -> None:
        if self._from_user:
            self._view.set_3d(self._viewer.dims.ndisplay == 3)

    def _on_window(self) -> None:
        if self._from_user and self._canvas.layers:
            black, white = self._canvas.layers.ct.contrast_limits
            self._view.set_window((black, white))
