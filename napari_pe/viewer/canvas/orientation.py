"""Radiological orientation, and the letters at the canvas's edges that state it."""

import napari
import numpy as np
from napari.components.overlays import TextOverlay

from napari_pe.review.pictures import ENDS
from napari_pe.review.study import Study
from napari_pe.viewer import colours

_EDGES = ("top_center", "bottom_center", "middle_left", "middle_right")
_SYNTHETIC, _SLAB = "top_left", "top_right"


class Orientation:
    """The letters are read off the view as it is, so they stay true when the user flips it."""

    def __init__(self, viewer: napari.Viewer):
        self._viewer = viewer
        self._active = False
        viewer.dims.events.order.connect(self._turn)
        viewer.dims.events.ndisplay.connect(self._label)
        viewer.scene.camera.events.orientation.connect(self._label)

    def show(self, study: Study) -> None:
        """Start on an axial slice: the one with the most clot if that is known."""
        self._active = True
        dims, geometry = self._viewer.dims, study.scan.geometry
        dims.order = tuple(range(dims.ndim))
        self._turn()
        z = geometry.shape[0] // 2
        if study.truth:
            z = int(np.bincount(study.truth.slice_numbers()).argmax())
        centre = geometry.to_patient((z, geometry.shape[1] // 2, geometry.shape[2] // 2))
        dims.set_point(range(dims.ndim - 3, dims.ndim), centre.tolist())
        self._viewer.fit_to_view()
        self._write(_SYNTHETIC, "SYNTHETIC" if study.scan.synthetic else "")

    def say_slab(self, text: str) -> None:
        self._write(_SLAB, text)

    def hide(self) -> None:
        self._active = False
        for position in (*_EDGES, _SYNTHETIC, _SLAB):
            self._write(position, "")

    def _axes(self) -> list[int]:
        dims = self._viewer.dims
        return [axis - (dims.ndim - 3) for axis in dims.displayed[-2:]]

    def _turn(self) -> None:
        """Put the head or the front at the top, and the patient's right on the left."""
        if self._active:
            vertical = "up" if self._axes()[0] == 0 else "down"
            # Seen from the feet, z runs away from the viewer. "towards" would mirror the 3D view.
            self._viewer.scene.camera.orientation = ("away", vertical, "right")
            self._label()

    def _label(self) -> None:
        letters = ""
        if self._active and self._viewer.dims.ndisplay == 2 and min(self._axes()) >= 0:
            for axis, way in zip(
                self._axes(), self._viewer.scene.camera.orientation2d, strict=True
            ):
                letters += ENDS[axis][:: 1 if way in ("down", "right") else -1]
        for i, position in enumerate(_EDGES):
            self._write(position, letters[i : i + 1])

    def _write(self, position: str, text: str) -> None:
        overlays, key = self._viewer.canvas.overlays, f"napari_pe_{position}"
        if key in overlays:
            overlays[key].text, overlays[key].visible = text, bool(text)
        elif text:
            colour = colours.TONES["dark"]["caution"] if position not in _EDGES else "white"
            overlays[key] = TextOverlay(
                text=text,
                position=position,
                visible=True,
                font_size=14,
                color=colour,
                box=True,
                box_color="black",
            )
