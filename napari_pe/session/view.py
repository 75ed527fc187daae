"""Where all the views look, and how they show the scan."""

from typing import TYPE_CHECKING

import numpy as np
from psygnal import Signal

from napari_pe.imaging.geometry import Shape
from napari_pe.review.pictures import WINDOWS, limits

if TYPE_CHECKING:
    from napari_pe.session.session import Session

MIP_MM = 10.0
"""The thickness of the maximum intensity projection."""


class ViewState:
    """The cursor, the window and the main view's plane. Voxels are (z, y, x)."""

    moved = Signal()
    """`cursor` changed."""
    restyled = Signal()
    """Anything else changed."""
    framed = Signal()
    """The views should centre on `focus`, or fit the whole scan if that is None."""
    pointed = Signal()
    """`pointer` changed."""

    def __init__(self, session: "Session"):
        self._session = session
        self.errors_shown = False
        """Whether the vote is coloured by hit, missed and false voxels."""
        self.reset()

    def reset(self) -> None:
        """Start on an axial slice: the one with the most clot if a truth is shown."""
        self.cursor: Shape = (0, 0, 0)
        """The voxel that every view's plane passes through."""
        self.aimed = False
        """Whether the cursor was placed by the reader, so that the main view shows a crosshair."""
        self.focus: Shape | None = None
        """The voxel that the views are zoomed on."""
        self.pointer: Shape | None = None
        """The voxel under the mouse."""
        self.window = limits("PE")
        """The HU of black and of white."""
        self.axis = 0
        """The axis that the main view cuts across."""
        self.mip = self.in_3d = self.overlays_hidden = False
        if study := self._session.study:
            z, y, x = (size // 2 for size in study.scan.geometry.shape)
            if study.truth:
                z = int(np.bincount(study.truth.slice_numbers()).argmax())
            self.cursor = z, y, x

    @property
    def window_name(self) -> str | None:
        """The preset that the window is, if it is one."""
        return next((name for name in WINDOWS if limits(name) == self.window), None)

    def move_to(self, voxel: Shape) -> None:
        """Move the cursor, no further than the scan's edge."""
        if study := self._session.study:
            z, y, x = np.clip(voxel, 0, np.subtract(study.scan.geometry.shape, 1)).tolist()
            self.cursor, self.pointer = (z, y, x), None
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
        """Show the whole scan in every view."""
        self._frame(None)

    def next_plane(self) -> None:
        """Show the next of the axial, coronal and sagittal planes in the main view."""
        self.set_axis((self.axis + 1) % 3)
        self.fit()

    def set_axis(self, axis: int) -> None:
        """Make the main view cut across an axis."""
        self._set(axis=axis)

    def set_window(self, window: tuple[float, float]) -> None:
        """Set the HU of black and of white."""
        self._set(window=window)

    def set_mip(self, on: bool) -> None:
        """Show the maximum over MIP_MM instead of one slice."""
        self._set(mip=on)

    def set_3d(self, on: bool) -> None:
        """Show the clots in 3D, from the front."""
        if on != self.in_3d:
            self._set(in_3d=on, axis=0 if on else self.axis)
            self.fit()

    def set_overlays_hidden(self, hidden: bool) -> None:
        """Show the bare CT."""
        self._set(overlays_hidden=hidden)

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
