"""Where all the views look, and how they show the scan."""

from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike
from psygnal import Signal

from napari_pe.imaging.geometry import Shape
from napari_pe.review.pictures import WINDOWS, limits
from napari_pe.review.record import KeyImage
from napari_pe.session.planes import Plane, Vector

if TYPE_CHECKING:
    from napari_pe.session.session import Session

Layout = Literal["large", "equal", "single", "artery"]
"""One large and two small planes, three equal ones, one alone, or the main one and the artery."""
MIP_CHOICES_MM = (3, 5, 7, 10, 15, 20, 30, 50)
WINDOW_RANGE_HU = (-1400.0, 3071.0)
_NARROWEST_WINDOW_HU = 10.0


class ViewState:
    """The cursor, the window, the layout and the main view's plane. Voxels are (z, y, x)."""

    moved = Signal()
    """`cursor` changed."""
    restyled = Signal()
    """Anything else changed."""
    framed = Signal()
    """The views should centre on `focus`, or fit the thorax if that is None."""
    pointed = Signal()
    """`pointer` changed."""

    def __init__(self, session: "Session"):
        self._session = session
        self.errors_shown = False
        """Whether the vote is coloured by hit, missed and false voxels."""
        self.layout: Layout = "large"
        self.mip_mm = 10
        """The thickness of the maximum intensity projection, while `mip` is on."""
        self.fill = 0.0
        """The opacity inside the masks' outlines."""
        self._before_enlarging: tuple[Layout, int] | None = None
        self.reset()

    def reset(self) -> None:
        """Start on an axial slice: the one with the most clot if a truth is shown."""
        self.cursor: Shape = (0, 0, 0)
        """The voxel that every view's plane passes through."""
        self.place = np.zeros(3)
        """The cursor in patient space. An oblique view pages it by parts of a voxel."""
        self.aimed = False
        """Whether the cursor was placed by the reader, so that the views show a crosshair."""
        self.focus: Shape | None = None
        """The voxel that the views are zoomed on."""
        self.pointer: Shape | None = None
        """The voxel under the mouse."""
        self.window = limits("PE")
        """The HU of black and of white."""
        self.axis = 0
        """The axis that the main view cuts across."""
        self.mip = self.in_3d = self.overlays_hidden = False
        self.solo: str | None = None
        """The member whose own mask the views show in place of all but the truth."""
        if study := self._session.study:
            z, y, x = ((side.start + side.stop) // 2 for side in self._chest)
            if study.truth:
                z = int(np.bincount(study.truth.slice_numbers()).argmax())
            self.cursor, self.place = (z, y, x), study.scan.geometry.to_patient((z, y, x))

    @property
    def _chest(self) -> tuple[slice, ...]:
        assert self._session.study is not None
        scan = self._session.study.scan
        return scan.thorax.box if scan.thorax else tuple(slice(0, n) for n in scan.hu.shape)

    def chest(self) -> tuple[Vector, Vector]:
        """Return the middle and the size, in patient space, of the thorax or else of the scan."""
        assert self._session.study is not None
        corners = [(side.start - 0.5, side.stop - 0.5) for side in self._chest]
        low, high = self._session.study.scan.geometry.to_patient(np.transpose(corners))
        return (low + high) / 2, high - low

    def plane(self, axis: int) -> Plane:
        """Return the plane across an axis through the cursor."""
        assert self._session.study is not None
        geometry = self._session.study.scan.geometry
        return Plane.across(axis, geometry.to_patient(self.cursor), geometry.spacing[axis])

    @property
    def slab_mm(self) -> float:
        """The thickness that the views project, or 0 while they show one slice."""
        return self.mip_mm * self.mip

    def key_image(self, middle: ArrayLike, field_mm: float | None) -> KeyImage:
        """Return the main view's plane as a picture for the report, so wide around a position."""
        assert self._session.study is not None
        centre = self._session.study.scan.geometry.nearest(self.plane(self.axis).project(middle))
        about = {"axis": self.axis, "centre": centre, "window": self.window}
        return KeyImage.model_validate(about | {"slab_mm": self.slab_mm, "field_mm": field_mm})

    def show_key_image(self, image: KeyImage) -> None:
        """Look at what a key image shows."""
        self.set_3d(False)
        self.set_axis(image.axis)
        self.set_window(image.window)
        self.set_slab(round(image.slab_mm))
        self.go_to(image.centre)
        self._frame(image.centre if image.field_mm else None)

    @property
    def window_name(self) -> str | None:
        """The preset that the window is, if it is one."""
        return next((name for name in WINDOWS if limits(name) == self.window), None)

    def move_to(self, voxel: Shape) -> None:
        """Move the cursor, no further than the scan's edge."""
        if study := self._session.study:
            z, y, x = np.clip(voxel, 0, np.subtract(study.scan.geometry.shape, 1)).tolist()
            self.glide_to(study.scan.geometry.to_patient((z, y, x)))

    def glide_to(self, place: ArrayLike) -> None:
        """Move the cursor to a position in patient space, which need not be a voxel's centre."""
        if study := self._session.study:
            corners = study.scan.geometry.corners()
            self.place = np.clip(place, corners.min(axis=0), corners.max(axis=0))
            self.cursor, self.pointer = study.scan.geometry.nearest(self.place), None
            self.moved.emit()

    def go_to(self, voxel: Shape, *, centre: bool = False) -> None:
        """Put the crosshair on a voxel. With `centre`, bring it to the middle of every view."""
        self.aimed = True
        self.move_to(voxel)
        if centre:
            self._frame(self.cursor)

    def step(self, slices: int, axis: int | None = None) -> None:
        """Page along an axis, by default through the main view."""
        voxel = list(self.cursor)
        voxel[self.axis if axis is None else axis] += slices
        self.move_to((voxel[0], voxel[1], voxel[2]))

    def point_at(self, voxel: Shape | None) -> None:
        """Note the voxel under the mouse, or that there is none."""
        self.pointer = voxel
        self.pointed.emit()

    def fit(self) -> None:
        """Fit the thorax into every view."""
        self._frame(None)

    def next_plane(self) -> None:
        """Show the next of the axial, coronal and sagittal planes in the main view."""
        self.set_3d(False)
        self.set_axis((self.axis + 1) % 3)

    def set_axis(self, axis: int) -> None:
        """Make the main view cut across an axis."""
        if axis != self.axis:
            self._set(axis=axis)
            self._frame(self.focus)

    def set_layout(self, layout: Layout) -> None:
        """Arrange the views."""
        self._before_enlarging = None
        self._set(layout=layout)

    def enlarge(self, axis: int | None) -> None:
        """Show the plane across an axis alone, or with None the artery large; or else go back."""
        wanted: Layout = "artery" if axis is None else "single"
        layout, shown = wanted, self.axis if axis is None else axis
        before: tuple[Layout, int] | None = self.layout, self.axis
        if self.layout == wanted:
            (layout, shown), before = self._before_enlarging or ("large", self.axis), None
        if shown != self.axis:
            self.set_3d(False)
            self.set_axis(shown)
        self.set_layout(layout)
        self._before_enlarging = before

    def set_window(self, window: tuple[float, float]) -> None:
        """Set the HU of black and of white."""
        self._set(window=window)

    def set_level_and_width(self, level: float, width: float) -> None:
        """Set the window in whole HU, within what a CT can hold."""
        lowest, highest = WINDOW_RANGE_HU
        width = round(np.clip(width, _NARROWEST_WINDOW_HU, highest - lowest - 1))
        level = round(np.clip(level, np.ceil(lowest + width / 2), np.floor(highest - width / 2)))
        self.set_window((level - width / 2, level + width / 2))

    def set_mip(self, on: bool) -> None:
        """Show the maximum over `mip_mm` instead of one slice."""
        self._set(mip=on)

    def set_slab(self, mm: int) -> None:
        """Show a maximum intensity projection of this thickness, or with 0 one slice."""
        self._set(mip=mm > 0, mip_mm=mm or self.mip_mm)

    def step_slab(self, way: int) -> None:
        """Take the next thinner or thicker of MIP_CHOICES_MM."""
        further = [mm for mm in (0, *MIP_CHOICES_MM)[::way] if (mm - self.slab_mm) * way > 0]
        if further:
            self.set_slab(further[0])

    def set_fill(self, fill: float) -> None:
        """Fill the masks' outlines with this opacity."""
        self._set(fill=fill)

    def set_3d(self, on: bool) -> None:
        """Show the clots in 3D, from the front. Leaving it returns to the same plane and zoom."""
        self._set(in_3d=on)

    def set_overlays_hidden(self, hidden: bool) -> None:
        """Show the bare CT."""
        self._set(overlays_hidden=hidden)

    def set_solo(self, member: str | None) -> None:
        """Show one member's mask alone, or with None the usual overlays again."""
        if member != self.solo:
            self.solo = member
            self.restyled.emit()

    def set_errors_shown(self, shown: bool) -> None:
        """Colour the vote against the truth."""
        self._set(errors_shown=shown)

    def _set(self, **values: object) -> None:
        if any(getattr(self, name) != value for name, value in values.items()):
            vars(self).update(values)
            self.restyled.emit()

    def _frame(self, focus: Shape | None) -> None:
        self.focus = focus
        self.framed.emit()
        self.restyled.emit()
