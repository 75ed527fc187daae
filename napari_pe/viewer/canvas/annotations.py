"""What is drawn over the main view: the crosshair, the calipers, and the sides in 3D."""

from collections.abc import Callable
from typing import Any

import numpy as np
from napari.layers import Points, Shapes, Vectors
from qtpy.QtCore import QObject

from napari_pe.review.pictures import ENDS
from napari_pe.viewer import colours
from napari_pe.viewer.canvas.tools import Tools
from napari_pe.viewer.navigation import Navigation
from napari_pe.viewer.session import Session

CROSSHAIR, CALIPERS, SIDES = "Crosshair", "Calipers", "Sides"
GAP_MM = 14.0
"""The crosshair stops this far from its centre, so that it covers no small clot."""


class Annotations(QObject):
    def __init__(self, session: Session, navigation: Navigation, tools: Tools):
        super().__init__()
        self._session, self._navigation, self._tools = session, navigation, tools
        self._drawn: dict[str, tuple[Any, ...]] = {}
        for signal in (navigation.moved, navigation.restyled, session.changed, tools.changed):
            signal.connect(self._draw)
        session.viewer.scene.camera.events.zoom.connect(self._draw)

    def _draw(self) -> None:
        review, navigation = self._session.review, self._navigation
        layers = self._session.layers
        if review is None or layers is None or layers.ct not in self._session.viewer.layers:
            self._drawn = {}
            return
        flat, draft = not navigation.in_3d, self._tools.draft
        zoom = round(np.log2(self._session.viewer.scene.camera.zoom) * 2)
        width = 1.2 / 2 ** (zoom / 2) / review.study.scan.geometry.spacing[2]
        calipers = (*review.record.calipers, *([draft] if draft else []))
        place = list(navigation.voxel)
        place[navigation.axis] = 0
        aimed = flat and navigation.aimed
        self._keep(CROSSHAIR, aimed, self._crosshair, navigation.axis, tuple(place), width)
        self._keep(CALIPERS, flat and bool(calipers), self._calipers, calipers, width)
        self._keep(SIDES, not flat, self._sides)

    def _keep(self, name: str, wanted: bool, draw: Callable[..., None], *state: Any) -> None:
        """Draw a layer only when what it shows has changed. One that was deleted then returns."""
        if (layers := self._session.layers) and self._drawn.get(name, (False,)) != (
            key := (wanted, *state * wanted)
        ):
            self._drawn[name] = key
            if wanted:
                draw(*state)
            else:
                layers.drop_annotation(name)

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
        ends = [(0, 0.5, 0.5), (1, 0.5, 0.5), (0.5, 0.5, 0), (0.5, 0.5, 1)] * last
        text = {"string": list(ENDS[0] + ENDS[2]), "color": "white", "size": 16}
        self._layer(SIDES, Points, ends, {"size": 0, "text": text})

    def _layer(self, name: str, kind: type, data: Any, style: dict[str, Any]) -> Any:
        assert self._session.layers is not None
        return self._session.layers.annotation(name, lambda **place: kind(data, **style, **place))
