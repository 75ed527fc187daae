"""Radiological orientation, and the letters at the canvas's edges that state it."""

import napari
from napari.components.overlays import TextOverlay

from napari_pe.review.pictures import edge_letters
from napari_pe.viewer import colours

_EDGES = ("top_center", "bottom_center", "middle_left", "middle_right")
_SYNTHETIC = "top_right"


class Orientation:
    """The letters are read off the view as it is, so they stay true when the user flips it."""

    def __init__(self, viewer: napari.Viewer):
        self._viewer = viewer
        self._active = False
        viewer.dims.events.order.connect(self._turn)
        viewer.dims.events.ndisplay.connect(self._label)
        viewer.scene.camera.events.orientation.connect(self._label)

    def show(self, *, synthetic: bool) -> None:
        """Turn the view the radiological way, and letter it."""
        self._active = True
        self._turn()
        self._write(_SYNTHETIC, "SYNTHETIC" if synthetic else "")

    def hide(self) -> None:
        """Take all the letters away."""
        self._active = False
        for position in (*_EDGES, _SYNTHETIC):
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
        letters = [""] * len(_EDGES)
        if self._active and self._viewer.dims.ndisplay == 2 and min(self._axes()) >= 0:
            (down, across), ways = self._axes(), self._viewer.scene.camera.orientation2d
            letters = edge_letters(down, across, (ways[0] != "down", ways[1] != "right"))
        for position, letter in zip(_EDGES, letters, strict=True):
            self._write(position, letter)

    def _write(self, position: str, text: str) -> None:
        overlays, key = self._viewer.canvas.overlays, f"napari_pe_{position}"
        if key in overlays:
            overlays[key].text, overlays[key].visible = text, bool(text)
        elif text:
            colour = colours.TONES["dark"]["caution"] if position not in _EDGES else colours.WORDS
            overlays[key] = TextOverlay(
                text=text,
                position=position,
                visible=True,
                font_size=10,
                color=colour,
                box=True,
                box_color="black",
            )
