"""A study's layers, kept in step with it."""

import warnings
from collections.abc import Callable
from typing import Any

import napari
import numpy as np
from napari.layers import Labels
from napari.utils.colormaps import DirectLabelColormap
from numpy.typing import NDArray

from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Geometry
from napari_pe.pipeline.opening import OpenedStudy
from napari_pe.review.pictures import Overlay, cut_mask, limits
from napari_pe.review.review import Review
from napari_pe.viewer import colours
from napari_pe.viewer.canvas.lazy import LazyLabels
from napari_pe.viewer.canvas.overlays import (
    BRUSH,
    ERRORS,
    FUSED,
    REVIEWED,
    TRUTH,
    OverlayStyle,
    labelled,
    overlays_of,
)

STUDY = "napari_pe_study"
"""The key, in an overlay's metadata, of its study's identity."""
_OPENED = "napari_pe"

# In 3D the truth is meant to be solid, so napari need not say so at each switch.
warnings.filterwarnings("ignore", "Contours are not displayed during 3D rendering")


def ct_layer_data(opened: OpenedStudy) -> tuple[NDArray[np.int16], dict[str, Any]]:
    """Return the data and settings of the CT's layer, which carries the study with it."""
    scan = opened.scan
    return scan.hu, {
        "name": "CT",
        "contrast_limits": limits("PE"),
        "interpolation2d": "linear",
        "metadata": {_OPENED: opened},
        "rgb": False,
        "projection_mode": "none",
        **_placement(scan.geometry),
    }


def opened_in(layer: Any) -> OpenedStudy | None:
    """Return the study that a layer is the CT of. A copy or a projection of that layer is not."""
    opened = layer.metadata.get(_OPENED)
    return opened if isinstance(opened, OpenedStudy) and layer.data is opened.scan.hu else None


def _placement(geometry: Geometry) -> dict[str, Any]:
    return {
        "scale": geometry.spacing,
        "translate": geometry.origin,
        "units": ("mm",) * 3,
        "axis_labels": ("z", "y", "x"),
    }


class StudyLayers:
    """At first only the fused mask and the truth's outline show: more hides the filling defect.

    The reviewed mask takes the fused one's place, and the errors take the place of all three.
    The user may rename or delete any overlay. Showing a deleted one brings it back.
    """

    def __init__(self, viewer: napari.Viewer, ct: Any, review: Review, notify: Callable[[], None]):
        self.ct, self.hidden, self.errors = ct, False, False
        self._viewer, self._review, self._notify = viewer, review, notify
        self._looks: dict[str, OverlayStyle] = {}
        self._layers: dict[str, Any] = {}
        self._chosen: dict[str, bool] = {}
        self._brush: Mask | None = None
        self._arranging = False
        ct.contrast_limits_range = (-1400, 3071)
        ct.contrast_limits = limits("PE")
        review.study.fusion_changed.connect(self._follow)
        review.changed.connect(self._follow)
        review.study.k_changed.connect(self._follow_k)
        self._follow()

    def get(self, key: str) -> Any:
        """Return the layer of a member, or one named in `overlays`, if it is in the viewer."""
        layer = self._layers.get(key)
        return layer if layer is not None and layer in self._viewer.layers else None

    def owns(self, layer: Any) -> bool:
        return layer is self.ct or any(layer is own for own in self._layers.values())

    def available(self, key: str) -> bool:
        return key in self._looks

    def shown(self, key: str) -> bool:
        return bool((layer := self.get(key)) is not None and layer.visible)

    def show(self, key: str, visible: bool) -> None:
        if visible and self.available(key) and self.get(key) is None:
            self._add(key)
        if (layer := self.get(key)) is not None:
            layer.visible = visible

    def set_hidden(self, hidden: bool) -> None:
        if hidden != self.hidden:
            self.hidden = hidden
            self._arrange()
            self._notify()

    def set_errors(self, errors: bool) -> None:
        if errors != self.errors:
            self.errors = errors
            self._follow()
            self._notify()

    def set_solid(self, solid: bool) -> None:
        """In 3D no CT is behind the overlays, so a translucent one is only dark."""
        for key, look in self._looks.items():
            if (layer := self.get(key)) is not None:
                layer.opacity = 1 if solid else look.opacity

    def show_brush(self, voxels: Mask | None) -> None:
        appears, self._brush = (voxels is None) != (self._brush is None), voxels
        if appears:
            self._follow()
        else:
            self._refresh(BRUSH)

    def annotation(self, name: str, make: Callable[..., Any]) -> Any:
        """Return a layer of lines or letters, which `make` creates if need be."""
        if self.get(name) is None:
            layer = make(name=name, **_placement(self._review.study.scan.geometry))
            self._insert(name, layer, len(self._viewer.layers))
            self._arrange()
        return self._layers[name]

    def drop_annotation(self, name: str) -> None:
        if (layer := self.get(name)) is not None:
            self._viewer.layers.remove(layer)
            self._viewer.layers.selection.active = self.ct
        self._layers.pop(name, None)

    def name_ct(self, *, anonymous: bool) -> None:
        self.ct.name = "CT" if anonymous else f"{self._review.study.scan.name} CT"

    def on_plane(self, axis: int, index: int) -> list[Overlay]:
        """Return the visible overlays on one plane, for the views that napari does not draw."""
        planes = []
        for key, look in self._looks.items():
            if key != BRUSH and self.shown(key):
                voxels, labels = look.content()
                plane = cut_mask(voxels, labels(slice(0, len(voxels))), axis, index)
                planes.append(Overlay(plane, look.colours, self.get(key).opacity, look.outline))
        return planes

    def remove(self) -> None:
        self._review.study.fusion_changed.disconnect(self._follow)
        self._review.changed.disconnect(self._follow)
        self._review.study.k_changed.disconnect(self._follow_k)
        for layer in (*self._layers.values(), self.ct):
            if layer in self._viewer.layers:
                self._viewer.layers.remove(layer)

    def _follow(self) -> None:
        before, self._looks = self._looks, overlays_of(self._review, errors=self.errors)
        if self._brush is not None:
            nothing = Mask.empty(self._brush.shape)
            self._looks[BRUSH] = OverlayStyle(
                lambda: labelled(self._brush or nothing), (colours.BRUSH,), 0.35, visible=True
            )
        for key in before.keys() - self._looks.keys():
            self.drop_annotation(key)
            self._chosen.pop(key, None)
        for key, look in self._looks.items():
            if key not in before:
                self._add(key)
            elif (layer := self.get(key)) is not None:
                if look.colours != before[key].colours:
                    layer.colormap = _colormap(look)
                self._refresh(key)
        if before.keys() != self._looks.keys():
            self._arrange()

    def _follow_k(self) -> None:
        for key in (FUSED, REVIEWED, ERRORS):
            self._refresh(key)

    def _refresh(self, key: str) -> None:
        if self.shown(key):
            self.get(key).refresh(thumbnail=False, highlight=False, extent=False)

    def _is_due(self, key: str) -> bool:
        covered = (key == FUSED and REVIEWED in self._looks) or (
            key in (FUSED, REVIEWED, TRUTH) and ERRORS in self._looks
        )
        usual = key not in self._looks or self._looks[key].visible
        return self._chosen.get(key, usual) and not covered and not self.hidden

    def _arrange(self) -> None:
        self._arranging = True
        for key, layer in self._layers.items():
            if layer.visible != self._is_due(key):
                layer.visible = self._is_due(key)
        self._arranging = False

    def _add(self, key: str) -> None:
        look, layers, scan = self._looks[key], self._viewer.layers, self._review.study.scan
        layer = Labels(
            LazyLabels(look.content),
            name=key,
            colormap=_colormap(look),
            opacity=look.opacity,
            visible=self._is_due(key),
            multiscale=False,
            metadata={STUDY: scan.identity},
            **_placement(scan.geometry),
        )
        layer.contour = int(look.outline)
        order = list(self._looks)
        above = [self.get(other) for other in order[order.index(key) + 1 :]]
        above += [self.get(other) for other in self._layers.keys() - self._looks.keys()]
        place = min((layers.index(a) for a in above if a is not None), default=len(layers))
        self._insert(key, layer, place)

    def _insert(self, key: str, layer: Any, place: int) -> None:
        # napari makes a layer editable again whenever the view returns to 2D.
        layer.editable = False
        layer.events.editable.connect(_keep_read_only)
        layer.events.visible.connect(self._on_visible)
        self._layers[key] = layer
        self._viewer.layers.insert(place, layer)
        self._viewer.layers.selection.active = self.ct

    def _on_visible(self, event: Any) -> None:
        if not self._arranging:
            self._chosen |= {
                k: own.visible for k, own in self._layers.items() if own is event.source
            }
            self._notify()


def _colormap(look: OverlayStyle) -> DirectLabelColormap:
    labels: dict[int | None, str] = dict(enumerate(("transparent", *look.colours)))
    return DirectLabelColormap(color_dict=labels | {None: "transparent"})


def _keep_read_only(event: Any) -> None:
    event.source.editable = False
