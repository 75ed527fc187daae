"""A generated CT angiogram of the chest, with emboli whose truth is exact."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pe.imaging.geometry import Geometry, Triple
from napari_pe.imaging.scan import AIR_HU, Scan
from napari_pe.synthetic.canvas import Canvas
from napari_pe.synthetic.phantom import chest
from napari_pe.synthetic.phantom.clots import place_clots
from napari_pe.synthetic.phantom.crowd import crowd_of_clots, paint_mimics
from napari_pe.synthetic.phantom.vessels import Branch, paint_trees, paint_trunks

LEVELS = ("saddle", "lobar", "segmental", "subsegmental")
_EXTENT_MM = np.array([250.0, 256.0, 340.0])
_CENTRE_MM = np.array([-5.0, 0.0, 0.0])


@dataclass(frozen=True, eq=False)
class Phantom:
    """`levels` is 0 outside the clots, and inside them 1 + the index of their level in LEVELS.

    `anatomy` is the true label map: 1 lung, 2 pulmonary artery, 3 pulmonary vein. `arteries` are
    the branches beyond the two main arteries.
    """

    scan: Scan
    levels: NDArray[np.uint8]
    anatomy: NDArray[np.uint8]
    arteries: tuple[Branch, ...]

    @property
    def truth(self) -> NDArray[np.bool_]:
        """The clots' voxels, like `scan.hu`."""
        return self.levels > 0


def make_phantom(
    seed: int = 0,
    *,
    spacing: Triple = (1.25, 0.8, 0.8),
    contrast_hu: float | None = None,
    crowded: bool = False,
) -> Phantom:
    """Generate a phantom. The seed sets its vessels, clots, noise and, by default, contrast.

    A `crowded` one has about fifty clots, most of them small, and many nodes and opacities.
    """
    rng = np.random.default_rng(seed)
    shape = np.round(_EXTENT_MM / spacing).astype(int)
    geometry = Geometry.upright(tuple(shape), spacing, _CENTRE_MM - (shape - 1) / 2 * spacing)
    canvas = Canvas(geometry, chest.AIR)
    artery_hu = rng.uniform(300, 480)
    artery_hu = artery_hu if contrast_hu is None else contrast_hu
    vein_hu = artery_hu * rng.uniform(0.5, 0.8)
    chest.paint_wall_and_lungs(canvas, rng)
    chest.paint_bones(canvas)
    arteries = paint_trees(canvas, artery_hu, vein_hu, rng)
    chest.paint_mediastinum(canvas, artery_hu, vein_hu)
    paint_trunks(canvas, artery_hu, vein_hu)

    levels = np.zeros(geometry.shape, np.uint8)
    clot_hu = rng.uniform(35, 70)
    if crowded:
        paint_mimics(canvas, arteries, rng)
    for level, solid in crowd_of_clots(arteries, rng) if crowded else ():
        box, covered = canvas.paint_within(solid, clot_hu + rng.uniform(-10, 25))
        levels[box][covered] = 1 + LEVELS.index(level)
    for level, solid in () if crowded else place_clots(arteries, rng):
        canvas.paint(solid, clot_hu)
        box, distance = canvas.measure(solid)
        levels[box][distance <= 0] = 1 + LEVELS.index(level)

    scan = Scan(
        hu=_acquire(canvas, rng),
        geometry=geometry,
        source=geometry,
        name=f"synthetic-phantom-{seed}",
        synthetic=True,
    )
    return Phantom(scan, levels, canvas.labels, tuple(arteries))


def _acquire(canvas: Canvas, rng: np.random.Generator) -> NDArray[np.int16]:
    """Add a scanner's noise and blur. The air around the body stays clean, to compress well."""
    noise_hu = rng.uniform(18, 34)
    hu = np.empty(canvas.hu.shape, np.int16)
    for z, plane in enumerate(canvas.hu):
        noise = rng.standard_normal(plane.shape, np.float32) * (plane > chest.AIR + 1)
        blurred = ndimage.gaussian_filter(plane + noise_hu * noise, 0.6, truncate=2)
        hu[z] = np.maximum(np.rint(blurred), AIR_HU)
    return hu
