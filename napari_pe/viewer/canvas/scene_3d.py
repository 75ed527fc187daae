"""What joins the clots in 3D: the arteries around them, and the letters of the sides."""

from typing import TYPE_CHECKING, Any

import numpy as np
from napari.layers import Points, Surface
from napari.utils import Colormap
from skimage.measure import marching_cubes

from napari_pe.anatomy.maps import ARTERY, CELL_MM, Anatomy
from napari_pe.review.pictures import edge_letters
from napari_pe.viewer import colours

if TYPE_CHECKING:
    from napari_pe.viewer.canvas.canvas import ViewerCanvas

ARTERIES, SIDES = "Pulmonary arteries", "Sides"


class Scene3D:
    """Its layers are there only in 3D. In blind mode the study has no anatomy to show."""

    def __init__(self, canvas: "ViewerCanvas"):
        self._canvas, self._session = canvas, canvas.session
        self._shown: Anatomy | None = None

    def update(self) -> None:
        """Add the layers that are missing, and take away those that are out of date."""
        layers, study = self._canvas.layers, self._session.study
        if layers is None or study is None:
            self._shown = None
            return
        anatomy = study.anatomy if self._session.view.in_3d else None
        if anatomy is not self._shown:
            self._shown = anatomy
            layers.drop(ARTERIES)
            if anatomy and anatomy.tree:
                layers.annotation(ARTERIES, lambda **place: _arteries(anatomy, **place))
        if not self._session.view.in_3d:
            layers.drop(SIDES)
            return
        middle, size = self._session.view.chest()
        ends = middle + size * [(0.46, 0, 0), (-0.46, 0, 0), (0, 0, -0.46), (0, 0, 0.46)]
        text = {"string": edge_letters(0, 2), "color": "white", "size": 14}
        voxels = study.scan.geometry.to_indices(ends)
        layers.annotation(SIDES, lambda **place: Points(voxels, size=0, text=text, **place))


def _arteries(anatomy: Anatomy, **place: Any) -> Surface:
    """Light adds up where vessels overlap, so the clots show through and no order matters."""
    corners, faces, *_ = marching_cubes(anatomy.maps[ARTERY - 1], 127)  # type: ignore[no-untyped-call]
    place["translate"] = np.add(place["translate"], anatomy.grid.origin)
    place["scale"] = (1, 1, 1)
    return Surface(
        (corners * CELL_MM, faces[:, ::-1]),
        colormap=Colormap([colours.ARTERIES_3D] * 2, name="arteries"),
        shading="smooth",
        opacity=0.3,
        blending="additive",
        **place,
    )
