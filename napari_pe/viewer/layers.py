"""A study's layers, kept in step with it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import napari
import numpy as np
from napari.layers import Labels
from napari.utils.colormaps import DirectLabelColormap
from numpy.typing import NDArray

from napari_pe.imaging.geometry import Geometry
from napari_pe.review.study import Study
from napari_pe.viewer import colours
from napari_pe.viewer.lazy import Content, LazyLabels
from napari_pe.workflows.opening import Opened

PE_WINDOW = (-250, 450)
"""Level 100, width 700."""
VOTE_MAP, FUSED, TRUTH = "Vote map", "Fused mask", "Ground truth"
_OPENED = "napari_pe"

# In 3D the truth is meant to be solid, so napari need not say so at each switch.
warnings.filterwarnings("ignore", "Contours are not displayed during 3D rendering")


def ct_layer_data(opened: Opened) -> tuple[NDArray[np.int16], dict[str, Any]]:
    """Return the data and settings of the CT's layer, which carries the study with it."""
    scan = opened.scan
    return scan.hu, {
        "name": f"{scan.name} CT",
        "contrast_limits": PE_WINDOW,
        "interpolation2d": "linear",
        "metadata": {_OPENED: opened},
        "rgb": False,
        **_placement(scan.geometry),
    }


def opened_in(layer: Any) -> Opened | None:
    """Return the study that a layer is the CT of. A copy or a projection of that layer is not."""
    opened = layer.metadata.get(_OPENED)
    return opened if isinstance(opened, Opened) and layer.data is opened.scan.hu else None


def _placement(geometry: Geometry) -> dict[str, Any]:
    return {
        "scale": geometry.spacing,
        "translate": geometry.origin,
        "units": ("mm",) * 3,
        "axis_labels": ("z", "y", "x"),
    }


@dataclass(frozen=True)
class _Overlay:
    content: Callable[[], Content]
    colours: tuple[str, ...]
    """For the labels from 1."""
    opacity: float
    visible: bool = False
    outline: bool = False


class StudyLayers:
    """At first only the fused mask and the truth's outline show: more hides the filling defect.

    The user may rename or delete any overlay. Showing a deleted one brings it back.
    """

    def __init__(self, viewer: napari.Viewer, ct: Any, study: Study, notify: Callable[[], None]):
        self.ct = ct
        self._viewer, self._study, self._notify = viewer, study, notify
        self._overlays: dict[str, _Overlay] = {}
        self._layers: dict[str, Labels] = {}
        ct.contrast_limits_range = (-1024, 3071)
        ct.contrast_limits = PE_WINDOW
        study.fusion_changed.connect(self._follow_fusion)
        study.k_changed.connect(self._follow_k)
        self._follow_fusion()

    def get(self, key: str) -> Labels | None:
        """Return the layer of a member, or of VOTE_MAP, FUSED or TRUTH, if it is in the viewer."""
        layer = self._layers.get(key)
        return layer if layer is not None and layer in self._viewer.layers else None

    def available(self, key: str) -> bool:
        return key in self._overlays

    def shown(self, key: str) -> bool:
        return bool((layer := self.get(key)) is not None and layer.visible)

    def show(self, key: str, visible: bool) -> None:
        if visible and self.available(key) and self.get(key) is None:
            self._add(key)
        if (layer := self.get(key)) is not None:
            layer.visible = visible

    def remove(self) -> None:
        self._study.fusion_changed.disconnect(self._follow_fusion)
        self._study.k_changed.disconnect(self._follow_k)
        for layer in (*self._layers.values(), self.ct):
            if layer in self._viewer.layers:
                self._viewer.layers.remove(layer)

    def _wanted(self) -> dict[str, _Overlay]:
        """Describe the overlays that the study has data for, from the bottom up."""
        study, members = self._study, self._study.votes.members
        wanted = {
            member: _Overlay(
                partial(self._member, i), (colours.member_colour(i, len(members)),), 0.5
            )
            for i, member in enumerate(members)
            if study.searched[member]
        }
        if wanted:
            voters = len(study.voters)
            scale = tuple(colours.vote_colour(votes + 1, voters) for votes in range(voters))
            wanted[FUSED] = _Overlay(self._fused, (colours.FUSED,), 0.45, visible=True)
            wanted[VOTE_MAP] = _Overlay(self._votes, scale or (colours.FUSED,), 0.9)
        if study.truth is not None:
            wanted[TRUTH] = _Overlay(self._truth, (colours.TRUTH,), 1, visible=True, outline=True)
        return wanted

    def _member(self, bit: int) -> Content:
        votes = self._study.votes
        return votes.voxels, lambda run: votes.bits[run] >> bit & 1

    def _votes(self) -> Content:
        fusion = self._study.fusion
        return fusion.votes.voxels, lambda run: fusion.counts[run]

    def _fused(self) -> Content:
        fusion, k = self._study.fusion, self._study.k
        return fusion.votes.voxels, lambda run: fusion.levels[run] >= k

    def _truth(self) -> Content:
        assert self._study.truth is not None
        return self._study.truth, lambda run: np.ones(run.stop - run.start, np.uint8)

    def _follow_fusion(self) -> None:
        before, self._overlays = self._overlays, self._wanted()
        for key in before.keys() - self._overlays.keys():
            if (layer := self.get(key)) is not None:
                self._viewer.layers.remove(layer)
            del self._layers[key]
        for key, overlay in self._overlays.items():
            if key not in before:
                self._add(key)
            elif (layer := self.get(key)) is not None:
                if overlay.colours != before[key].colours:
                    layer.colormap = _colormap(overlay)
                layer.refresh(extent=False)

    def _follow_k(self) -> None:
        if (layer := self.get(FUSED)) is not None:
            layer.refresh(thumbnail=False, highlight=False, extent=False)

    def _add(self, key: str) -> None:
        overlay, layers = self._overlays[key], self._viewer.layers
        layer = Labels(
            LazyLabels(overlay.content),
            name=key,
            colormap=_colormap(overlay),
            opacity=overlay.opacity,
            visible=overlay.visible,
            multiscale=False,
            **_placement(self._study.scan.geometry),
        )
        layer.contour = int(overlay.outline)
        # napari makes a layer editable again whenever the view returns to 2D.
        layer.editable = False
        layer.events.editable.connect(_keep_read_only)
        layer.events.visible.connect(self._on_visible)
        self._layers[key] = layer
        order = list(self._overlays)
        above = [self.get(other) for other in order[order.index(key) + 1 :]]
        place = min((layers.index(a) for a in above if a is not None), default=len(layers))
        layers.insert(place, layer)
        layers.selection.active = self.ct

    def _on_visible(self) -> None:
        self._notify()


def _colormap(overlay: _Overlay) -> DirectLabelColormap:
    labelled: dict[int | None, str] = dict(enumerate(("transparent", *overlay.colours)))
    return DirectLabelColormap(color_dict=labelled | {None: "transparent"})


def _keep_read_only(event: Any) -> None:
    event.source.editable = False
