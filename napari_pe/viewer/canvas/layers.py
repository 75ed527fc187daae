"""The open study's layers, kept in step with the session."""

import itertools
import warnings
from collections.abc import Callable
from typing import Any

import napari
from napari.layers import Image, Labels
from napari.utils.colormaps import CyclicLabelColormap
from qtpy.QtCore import QTimer

from napari_pe.imaging.geometry import Geometry
from napari_pe.review.pictures import Overlay, limits
from napari_pe.session.session import Session
from napari_pe.session.view import WINDOW_RANGE_HU
from napari_pe.viewer.canvas.chrome import Chrome
from napari_pe.viewer.canvas.lazy import Content, LazyLabels
from napari_pe.viewer.canvas.overlays import (
    BRUSH,
    ERRORS,
    FUSED,
    REVIEWED,
    TRUTH,
    OverlayStyle,
    overlays_of,
)
from napari_pe.viewer.canvas.raster import Raster

STUDY = "napari_pe_study"
"""The key, in an overlay's metadata, of its study's identity."""

_RIM_OPACITY = 0.2
"""Of napari's own contour. It is a whole voxel wide, so the views draw a thin line around it."""
_revisions = itertools.count()

# In 3D the truth is meant to be solid, so napari need not say so at each switch.
warnings.filterwarnings("ignore", "Contours are not displayed during 3D rendering")


def ct_settings(geometry: Geometry) -> dict[str, Any]:
    """Return the keyword arguments of a CT's image layer."""
    style = {"interpolation2d": "linear", "rgb": False, "projection_mode": "none"}
    return {"name": "CT", "contrast_limits": limits("PE"), **style, **_placement(geometry)}


def _placement(geometry: Geometry) -> dict[str, Any]:
    return {
        "scale": geometry.spacing,
        "translate": geometry.origin,
        "units": ("mm",) * 3,
        "axis_labels": ("z", "y", "x"),
    }


class StudyLayers:
    """At first the fused mask and the truth show, as outlines: more hides the filling defect.

    The reviewed mask takes the fused one's place, and the errors take the place of all three.
    The user may rename or delete any overlay. Showing a deleted one brings it back. Overlays are
    named by their keys in `overlays_of`, and `notify` is called when the user shows or hides one.

    napari takes a tenth of a second to add a layer, and as long to remove it. So while its layer
    list is folded away, a hidden overlay gets its layer only when it or that list is first shown.
    """

    def __init__(
        self, viewer: napari.Viewer, session: Session, chrome: Chrome, notify: Callable[[], None]
    ):
        assert session.review is not None
        self._viewer, self._session, self._notify = viewer, session, notify
        self._review, self._scan = session.review, session.review.study.scan
        self._styles: dict[str, OverlayStyle] = {}
        self._layers: dict[str, Any] = {}
        self._chrome, self._unmade = chrome, set[str]()
        self._chosen: dict[str, bool] = {}
        self._arranging = False
        self._anonymous: bool | None = None
        self._content: tuple[object, ...] = ()
        self._hidden = False
        self._solo: str | None = None
        self._look: tuple[float, bool] = (session.view.fill, False)
        self.revision = next(_revisions)
        """It changes whenever what the overlays show may have."""
        self.ct = Image(self._scan.hu, **ct_settings(self._scan.geometry))
        self.ct.contrast_limits_range = WINDOW_RANGE_HU
        self.ct.contrast_limits = session.view.window
        viewer.add_layer(self.ct)
        self._connections = (
            (chrome.shown, self._arrange),
            (session.changed, self._follow),
            (session.view.restyled, self._follow),
            (session.k_changed, self._follow_k),
            (session.tools.brush_changed, self._follow_brush),
        )
        for signal, slot in self._connections:
            signal.connect(slot, priority=1)
        # One layer in each turn of the event loop, so that the window keeps answering.
        self._opening = QTimer(interval=0)
        self._opening.timeout.connect(self._carry_on_opening)
        self._opening.start()
        self._follow()

    @property
    def ready(self) -> bool:
        """Whether the CT is loaded, and the overlays that the study opened with are there."""
        return bool(self.ct.loaded and not self._opening.isActive())

    def get(self, key: str) -> Any:
        """Return an overlay's or an annotation's layer, if it is in the viewer."""
        layer = self._layers.get(key)
        return layer if layer is not None and layer in self._viewer.layers else None

    def owns(self, layer: Any) -> bool:
        """Say whether a layer is one of the study's, and not the user's own."""
        return layer is self.ct or any(layer is own for own in self._layers.values())

    def available(self, key: str) -> bool:
        """Say whether there is data for an overlay."""
        return key in self._styles

    def shown(self, key: str) -> bool:
        """Say whether an overlay is visible."""
        return bool((layer := self.get(key)) is not None and layer.visible)

    def show(self, key: str, visible: bool) -> None:
        """Show or hide an overlay."""
        if visible and self.available(key) and self.get(key) is None:
            self._chosen[key] = True
            self._add(key)
            self._notify()
        if (layer := self.get(key)) is not None:
            layer.visible = visible

    def note_removal(self) -> None:
        """Note that a layer has left the viewer, as the user may have deleted an overlay."""
        self.revision = next(_revisions)

    def annotation(self, name: str, make: Callable[..., Any]) -> Any:
        """Return a layer that is no mask, which `make` creates if need be."""
        if self.get(name) is None:
            layer = make(name=name, **_placement(self._scan.geometry))
            self._insert(name, layer, len(self._viewer.layers))
            self._arrange()
        return self._layers[name]

    def drop(self, key: str) -> None:
        """Take an annotation or an overlay out of the viewer."""
        if (layer := self.get(key)) is not None:
            self._viewer.layers.remove(layer)
            self._viewer.layers.selection.active = self.ct
        self._layers.pop(key, None)
        self._unmade.discard(key)

    def visible_styles(self) -> list[OverlayStyle]:
        """Return the overlays that show, from the bottom up."""
        return [style for key, style in self._styles.items() if self.shown(key)]

    def fills(self, raster: Raster) -> list[Overlay]:
        """Return what is filled in on a raster, for the views that napari does not draw."""
        return [
            Overlay(raster.labels(style.content()), style.colours, opacity)
            for style in self.visible_styles()
            if (opacity := self._fill_of(style))
        ]

    def stop(self) -> None:
        """Add no more layers."""
        self._opening.stop()

    def remove(self) -> None:
        """Take all the layers out of the viewer, and stop following the session."""
        for signal, slot in self._connections:
            signal.disconnect(slot)
        self.stop()
        self._viewer.layers.selection.clear()  # Or napari selects each in turn as they go.
        with self._viewer.layers.batched_update():  # Or it collects garbage after each.
            for layer in (*self._layers.values(), self.ct):
                if layer in self._viewer.layers:
                    self._viewer.layers.remove(layer)

    def _follow(self) -> None:
        session, review = self._session, self._review
        if session.anonymous != self._anonymous:
            self._anonymous = session.anonymous
            self.ct.name = "CT" if session.anonymous else f"{self._scan.name} CT"
            self._viewer.status = "Ready"  # It would keep the old name until the mouse moves.
        content = (
            *(review.study.fusion, review.marks, session.view.errors_shown, *session.masks),
            *(session.comparison.other, session.tools.brush is None, session.threshold.shaded),
            *(session.planting.clot, session.view.solo),
        )
        if content != self._content:
            self._content = content
            self._restyle()
        if (session.view.overlays_hidden, session.view.solo) != (self._hidden, self._solo):
            self._hidden, self._solo = session.view.overlays_hidden, session.view.solo
            self._arrange()
        if (look := (session.view.fill, session.view.in_3d)) != self._look:
            self._look = look
            for key, style in self._styles.items():
                if (layer := self.get(key)) is not None:
                    self._dress(layer, style)

    def _fill_of(self, style: OverlayStyle) -> float:
        return self._session.view.fill if style.opacity is None else style.opacity

    def _dress(self, layer: Labels, style: OverlayStyle) -> None:
        """In 3D no CT is behind the overlays, so a translucent one would only be dark."""
        fill = self._fill_of(style)
        layer.opacity = 1 if self._session.view.in_3d else fill or _RIM_OPACITY
        if layer.contour != (contour := int(not fill)):
            layer.contour = contour

    def _restyle(self) -> None:
        self.revision = next(_revisions)
        before, self._styles = self._styles, overlays_of(self._session, self._review)
        if gone := before.keys() - self._styles.keys():
            with self._viewer.layers.batched_update():
                for key in gone:
                    self.drop(key)
                    self._chosen.pop(key, None)
        for key, style in self._styles.items():
            if key not in before:
                self._unmade.add(key)
            elif (layer := self.get(key)) is not None:
                if style.colours != before[key].colours:
                    layer.colormap = _colormap(style)
                if style.opacity != before[key].opacity:
                    self._dress(layer, style)
                self._refresh(key)
        if before.keys() != self._styles.keys():
            self._arrange()

    def _follow_k(self) -> None:
        for key in (FUSED, REVIEWED, ERRORS):
            self._refresh(key)

    def _follow_brush(self) -> None:
        self._follow()
        self._refresh(BRUSH)

    def _refresh(self, key: str) -> None:
        self.revision = next(_revisions)
        if self.shown(key):
            self.get(key).refresh(thumbnail=False, highlight=False, extent=False)

    def _is_due(self, key: str) -> bool:
        if self._solo in self._styles and key in self._styles:
            return key in (self._solo, TRUTH) and not self._hidden
        covered = (key == FUSED and REVIEWED in self._styles) or (
            key in (FUSED, REVIEWED, TRUTH) and ERRORS in self._styles
        )
        usual = key not in self._styles or self._styles[key].visible
        return self._chosen.get(key, usual) and not covered and not self._hidden

    def _add_next(self) -> bool:
        """Give the next overlay that lacks it a layer, and say whether there was one."""
        listed = not self._chrome.hides_layer_list
        for key in self._styles:
            if key in self._unmade and (listed or self._is_due(key)):
                self._add(key)
                return True
        return False

    def _carry_on_opening(self) -> None:
        if not self._add_next():
            self._opening.stop()
        self._notify()

    def _arrange(self) -> None:
        if not self._opening.isActive():
            while self._add_next():
                pass
        self._arranging = True
        for key, layer in self._layers.items():
            if layer.visible != self._is_due(key):
                layer.visible = self._is_due(key)
        self._arranging = False

    def _add(self, key: str) -> None:
        first, layers = self._styles[key], self._viewer.layers
        self._unmade.discard(key)

        def content() -> Content:
            return self._styles.get(key, first).content()

        layer = Labels(
            LazyLabels(content),
            name=key,
            colormap=_colormap(first),
            visible=self._is_due(key),
            multiscale=False,
            metadata={STUDY: self._scan.identity},
            **_placement(self._scan.geometry),
        )
        self._dress(layer, first)
        order = list(self._styles)
        above = [self.get(other) for other in order[order.index(key) + 1 :]]
        above += [self.get(other) for other in self._layers.keys() - self._styles.keys()]
        place = min((layers.index(a) for a in above if a is not None), default=len(layers))
        self._insert(key, layer, place)

    def _insert(self, key: str, layer: Any, place: int) -> None:
        # napari makes a layer editable again whenever the view returns to 2D.
        layer.editable = False
        layer.events.editable.connect(_keep_read_only)
        layer.events.visible.connect(self._on_visible)
        self._layers[key], self.revision = layer, next(_revisions)
        self._viewer.layers.insert(place, layer)
        self._viewer.layers.selection.active = self.ct

    def _on_visible(self, event: Any) -> None:
        self.revision = next(_revisions)
        if not self._arranging:
            self._chosen |= {
                k: own.visible for k, own in self._layers.items() if own is event.source
            }
            self._notify()


def _colormap(style: OverlayStyle) -> CyclicLabelColormap:
    """No label is high enough to go round. For a direct colormap napari would first run numba."""
    return CyclicLabelColormap(colors=["transparent", *style.colours])


def _keep_read_only(event: Any) -> None:
    event.source.editable = False
