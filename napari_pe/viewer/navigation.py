"""The place that all views look at, and how they show it."""

from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_pe.imaging.geometry import Shape
from napari_pe.review.pictures import WINDOWS, limits
from napari_pe.viewer.canvas.orientation import Orientation
from napari_pe.viewer.session import Session

MIP_MM = 10.0
_LESION_ZOOM = 2.0


class Navigation(QObject):
    """The position is napari's own, so its slider and keys move every view."""

    moved = Signal()
    restyled = Signal()
    """The window, the slab, the main view's plane or the side views' centre changed."""
    pointed = Signal(str)

    def __init__(self, session: Session):
        super().__init__()
        self._session, self._viewer = session, session.viewer
        self._orientation = Orientation(self._viewer)
        self.focus: Shape | None = None
        """What the side views are zoomed on."""
        self.aimed = False
        """Whether the position was chosen, so that the main view shows the crosshair."""
        self.mip = False
        events = self._viewer.dims.events
        events.point.connect(self._relay_move)
        events.order.connect(self._restyle)
        events.ndisplay.connect(self._restyle)
        self._viewer.mouse_move_callbacks.append(self._hover)
        session.switched.connect(self._start)

    @property
    def voxel(self) -> Shape:
        return self._session.voxel_in_view

    @property
    def axis(self) -> int:
        """The axis that the main view cuts across."""
        dims = self._viewer.dims
        return min(set(range(3)) - {axis - (dims.ndim - 3) for axis in dims.order[-2:]})

    @property
    def in_3d(self) -> bool:
        return bool(self._viewer.dims.ndisplay == 3)

    @property
    def window(self) -> tuple[float, float]:
        layers = self._session.layers
        return tuple(layers.ct.contrast_limits) if layers else limits("PE")

    @property
    def window_name(self) -> str | None:
        return next((name for name in WINDOWS if limits(name) == self.window), None)

    def go_to(self, voxel: Shape, *, centre: bool = False) -> None:
        """Move the crosshair. With `centre`, also bring it to the middle of every view."""
        if (study := self._session.study) is None:
            return
        dims, camera = self._viewer.dims, self._viewer.scene.camera
        place = study.scan.geometry.to_patient(voxel)
        self.aimed = True
        dims.set_point(range(dims.ndim - 3, dims.ndim), place.tolist())
        if centre:
            if not self.in_3d:
                zoom = camera.zoom
                self._viewer.fit_to_view()
                camera.zoom = max(zoom, _LESION_ZOOM * camera.zoom)
            shown = [dims.point[axis] for axis in dims.displayed]
            camera.center, self.focus = (0.0, *shown)[-3:], voxel
            self.restyled.emit()
        self.moved.emit()

    def step(self, slices: int, axis: int | None = None) -> None:
        if study := self._session.study:
            axis, voxel = self.axis if axis is None else axis, list(self.voxel)
            voxel[axis] = min(max(voxel[axis] + slices, 0), study.scan.hu.shape[axis] - 1)
            place = study.scan.geometry.to_patient(voxel)[axis]
            self._viewer.dims.set_point(self._viewer.dims.ndim - 3 + axis, float(place))

    def fit(self) -> None:
        self.focus = None
        self._viewer.fit_to_view()
        self.restyled.emit()

    def roll(self) -> None:
        """Show the next of the axial, coronal and sagittal planes in the main view."""
        self._show_plane((self.axis + 1) % 3)
        self.fit()

    def set_window(self, name: str) -> None:
        if layers := self._session.layers:
            layers.ct.contrast_limits = limits(name)

    def set_mip(self, on: bool) -> None:
        if layers := self._session.layers:
            self.mip, dims = on, self._viewer.dims
            layers.ct.projection_mode = "max" if on else "none"
            dims.thickness = (0,) * (dims.ndim - 3) + (MIP_MM * on,) * 3
            self._orientation.say_slab(f"MIP {MIP_MM:g} mm" if on else "")
            self.restyled.emit()

    def set_3d(self, on: bool) -> None:
        """Show the clots from the front. The CT would hide them, so it is left out."""
        if (layers := self._session.layers) is None or on == self.in_3d:
            return
        place = self._viewer.dims.point
        if on:
            layers.ct.visible = False
            self._show_plane(0)
        self._viewer.dims.ndisplay = 3 if on else 2
        self._viewer.dims.point = place
        layers.ct.visible = not on
        layers.set_solid(on)
        if on:
            self._viewer.scene.camera.set_view_direction((0, 1, 0), (1, 0, 0))
        self.fit()

    def point_at(self, voxel: Shape | None) -> None:
        study = self._session.study
        where = "Mouse" if voxel else "Crosshair"
        voxel = voxel or self.voxel
        self.pointed.emit(f"{where}: {study.scan.hu[voxel]} HU, slice {voxel[0]}" if study else "")

    def voxel_at(self, position: Any) -> Shape | None:
        """Return the voxel at a mouse position in the main view, if it is on the scan."""
        if (study := self._session.study) is None or self.in_3d:
            return None
        geometry = study.scan.geometry
        voxel = geometry.nearest(position[-3:])
        on_scan = (abs(geometry.to_patient(voxel) - position[-3:]) <= geometry.spacing).all()
        return voxel if on_scan else None

    def _show_plane(self, axis: int) -> None:
        dims = self._viewer.dims
        order = (axis, *(other for other in range(3) if other != axis))
        dims.order = (*range(dims.ndim - 3), *(dims.ndim - 3 + a for a in order))

    def _start(self) -> None:
        self.focus, self.aimed = None, False
        study, layers = self._session.study, self._session.layers
        if study is None or layers is None:
            self._viewer.dims.ndisplay = 2
            self._orientation.hide()
        else:
            self._orientation.show(study)
            layers.ct.events.contrast_limits.connect(self._restyle)
            self.set_mip(False)
        self.point_at(None)
        self.restyled.emit()

    def _hover(self, _: Any, event: Any) -> None:
        self.point_at(self.voxel_at(event.position))

    def _relay_move(self) -> None:
        self.point_at(None)
        self.moved.emit()

    def _restyle(self) -> None:
        self.restyled.emit()
