"""What is drawn over the main view: the crosshair, the calipers, and the sides in 3D."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.layers import Points, Shapes, Vectors
from qtpy.QtCore import QObject
from superqt.utils import qthrottled

from napari_pe.review.pictures import edge_letters
from napari_pe.viewer import colours

if TYPE_CHECKING:
    from napari_pe.viewer.canvas.canvas import ViewerCanvas

_ZOOM_REDRAW_MS = 100
CROSSHAIR, CALIPERS, SIDES = "Crosshair", "Calipers", "Sides"
GAP_MM = 14.0
"""The crosshair stops this far from its centre, so that it covers no small clot."""


class Annotations(QObject):
    """Each is a layer that is there only while it has something to show."""

    def __init__(self, canvas: "ViewerCanvas"):
        super().__init__(canvas)
        self._canvas, self._session = canvas, canvas.session
        self._drawn: dict[str, tuple[Any, ...]] = {}
        session, view = canvas.session, canvas.session.view
        for signal in (view.moved, view.restyled, session.changed, session.tools.changed):
            signal.connect(self._draw)
        session.study_changed.connect(self._forget, priority=3)
        self._draw_soon = qthrottled(
            self._draw, timeout=_ZOOM_REDRAW_MS, leading=False, parent=self
        )
        canvas.viewer.scene.camera.events.zoom.connect(self._on_zoom)

    def _forget(self) -> None:
        self._drawn = {}

    def _on_zoom(self) -> None:
        self._draw_soon()

    def _draw(self) -> None:
        review, view, layers = self._session.review, self._session.view, self._canvas.layers
        if review is None or layers is None or layers.ct not in self._canvas.viewer.layers:
            return
        flat, draft = not view.in_3d, self._session.tools.caliper
        zoom = round(np.log2(self._canvas.viewer.scene.camera.zoom) * 2)
        width = 1.2 / 2 ** (zoom / 2) / review.study.scan.geometry.spacing[2]
        calipers = (*review.record.calipers, *([draft] if draft else []))
        place = list(view.cursor)
        place[view.axis] = 0
        aimed = flat and view.aimed
        self._keep(CROSSHAIR, aimed, self._crosshair, view.axis, tuple(place), width)
        self._keep(CALIPERS, flat and bool(calipers), self._calipers, calipers, width)
        self._keep(SIDES, not flat, self._sides)

    def _keep(self, name: str, wanted: bool, draw: Callable[..., None], *state: Any) -> None:
        """Draw a layer only when what it shows has changed. One that was deleted then returns."""
        if (layers := self._canvas.layers) and self._drawn.get(name, (False,)) != (
            key := (wanted, *state * wanted)
        ):
            self._drawn[name] = key
            if wanted:
                draw(*state)
            else:
                layers.drop(name)

    def _crosshair(self, axis: int, place: tuple[int, ...], width: float) -> None:
        """It is repeated on every slice, so scrolling need not redraw it."""
        assert self._session.study is not None
        geometry, arms = self._session.study.scan.geometry, []
        for along in set(range(3)) - {axis}:
            gap, last = GAP_MM / geometry.spacing[along], geometry.shape[along] - 1
            for low, high in ((0, place[along] - gap), (place[along] + gap, last)):
                arm = np.zeros((geometry.shape[axis], 2, 3))
                arm[:, 0] = place
                arm[:, 0, axis] = np.arange(len(arm))
                arm[:, :, along] = min(low, last), max(high - low, 1e-3)
                arms.append(arm)
        style = {"vector_style": "line", "edge_color": colours.CROSSHAIR, "opacity": 0.6}
        layer = self._layer(
            CROSSHAIR, Vectors, np.concatenate(arms), style | {"projection_mode": "none"}
        )
        layer.data, layer.edge_width = np.concatenate(arms), width

    def _calipers(self, calipers: tuple[Any, ...], width: float) -> None:
        assert self._session.study is not None
        geometry = self._session.study.scan.geometry
        lines = [geometry.to_indices([caliper.start, caliper.end]) for caliper in calipers]
        # A line lies on a slice only if both of its ends are exactly on it.
        lines = [np.where(np.isclose(*line), np.rint(line), line) for line in lines]
        layer = self._layer(CALIPERS, Shapes, None, {"ndim": 3, "opacity": 1})
        layer.data = []
        layer.add_lines(lines, edge_color=colours.CALIPER, edge_width=1.6 * width)
        labels = [caliper.label for caliper in calipers]
        layer.text = {
            "string": labels,
            "color": colours.CALIPER,
            "size": 12,
            "anchor": "upper_left",
        }

    def _sides(self) -> None:
        assert self._session.study is not None
        last = np.array(self._session.study.scan.geometry.shape) - 1
        ends = [(1, 0.5, 0.5), (0, 0.5, 0.5), (0.5, 0.5, 0), (0.5, 0.5, 1)] * last
        text = {"string": edge_letters(0, 2), "color": "white", "size": 16}
        self._layer(SIDES, Points, ends, {"size": 0, "text": text})

    def _layer(self, name: str, kind: type, data: Any, style: dict[str, Any]) -> Any:
        assert self._canvas.layers is not None
        return self._canvas.layers.annotation(name, lambda **place: kind(data, **style, **place))
