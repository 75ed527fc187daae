"""A made-up CT angiogram, painted around a real patient's lungs and pulmonary vessels."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pe.anatomy.maps import ARTERY, VEIN, Anatomy, Labels
from napari_pe.base.errors import InputError
from napari_pe.imaging.geometry import Geometry, Triple
from napari_pe.imaging.scan import AIR_HU
from napari_pe.synthetic.canvas import Canvas
from napari_pe.synthetic.noise import cloud
from napari_pe.synthetic.painted import body, lungs, mediastinum
from napari_pe.synthetic.painted.landmarks import Bolus, Landmarks

SPACING: Triple = (1.0, 1.0, 1.0)
_MARGINS_MM = ((40, 10), (16, 22), (12, 12))


def paint_scan(
    labels: Labels, spacing: Triple, rng: np.random.Generator
) -> tuple[NDArray[np.int16], Labels]:
    """Return the HU and the labels of a clot-free scan with voxels of SPACING.

    `labels` is a map in the patient frame: 1 lung, 2 pulmonary artery, 3 pulmonary vein.
    """
    boxes = ndimage.find_objects(np.minimum(labels, 1))
    if not boxes:
        raise InputError("the vessel map is empty")
    at = [
        np.arange(s.start, s.stop, 1 / mm).astype(int)
        for s, mm in zip(boxes[0], spacing, strict=True)
    ]
    labels = np.pad(labels[np.ix_(*at)], _MARGINS_MM)
    anatomy = Anatomy.from_labels(labels, labels, SPACING)
    marks, bolus = Landmarks(anatomy), Bolus.random(rng)
    canvas = Canvas(Geometry.upright(labels.shape, SPACING), 0)
    body.paint(canvas, marks, bolus, rng)
    mediastinum.paint(canvas, marks, bolus, rng)
    lungs.paint(canvas, labels, marks, bolus, rng)
    # The maps are drawn generously, so the vessels are painted a little narrower.
    narrower, uneven = rng.uniform(0.33, 0.56), 1 + 0.06 * cloud(labels.shape, 45, rng)
    for label, hu in ((VEIN, bolus.veins), (ARTERY, bolus.arteries)):
        cover = ndimage.gaussian_filter(labels == label, 0.9, output="f4", truncate=2.5)
        near = np.flatnonzero(cover > narrower)
        share = np.minimum((cover.reshape(-1)[near] - narrower) / 0.42, 1)
        flat = canvas.hu.reshape(-1)
        flat[near] += share * (hu * uneven.reshape(-1)[near] - flat[near])
    canvas.hu += rng.uniform(10, 45) * rng.standard_normal(labels.shape, np.float32)
    blur = rng.uniform(0.3, 0.6), *[rng.uniform(0.4, 0.65)] * 2
    scanned = ndimage.gaussian_filter(canvas.hu, blur, radius=1)
    return np.maximum(scanned, AIR_HU).astype(np.int16), labels
