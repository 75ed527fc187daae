"""Masks as thin lines around their voxels, which leave the filling defect to be seen."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QPointF
from qtpy.QtGui import QPolygonF
from scipy import ndimage
from skimage.measure import find_contours

from napari_pe.viewer.canvas.overlays import OverlayStyle
from napari_pe.viewer.canvas.raster import Raster

_RING_MM = 0.5
"""Members that are shown together mostly agree, so each is drawn this much outside the last."""


@dataclass(frozen=True)
class Outline:
    """A closed line in a raster's (column, row)."""

    colour: str
    line: QPolygonF
    dashed: bool
    """A reference is, so that a mask which agrees with it shows through."""


def outlines_of(styles: Iterable[OverlayStyle], raster: Raster) -> list[Outline]:
    """Return the outlines of those overlays that have one, from the bottom up."""
    outlines, styles = [], [style for style in styles if style.outline]
    members = [style for style in styles if style.member]
    for style in styles:
        labels = raster.labels(style.content())
        ring = members.index(style) + 1 if style.member and len(styles) > 1 else 0
        for label, box in enumerate(ndimage.find_objects(labels), 1):
            if box:
                corner = np.array([side.start for side in box])
                for line in _contours(labels[box] == label, ring * _RING_MM, raster):
                    points = [QPointF(column, row) for row, column in (line + corner).tolist()]
                    outlines.append(
                        Outline(style.colours[label - 1], QPolygonF(points), style.opacity == 0)
                    )
    return outlines


def _contours(
    mask: NDArray[np.bool_], outside_mm: float, raster: Raster
) -> Iterator[NDArray[np.float64]]:
    pixel = min(raster.pixel_mm)
    margin = 4 + int(outside_mm / pixel)
    field, level = np.pad(mask, margin).astype(float), 0.5
    if outside_mm:
        field = ndimage.distance_transform_edt(field == 0, raster.pixel_mm)
        level = pixel / 2 + outside_mm
    elif raster.slice is None:  # Its pixels are finer than the voxels, whose steps would show.
        field, level = ndimage.gaussian_filter(field, 1), 0.4
    lines = find_contours(field, level, fully_connected="high")  # type: ignore[no-untyped-call]
    return (line - margin for line in lines)
