"""Cutting a lesion in two with a stroke."""

import numpy as np
from numpy.typing import NDArray
from skimage.segmentation import watershed

from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Geometry, Triple


def crossed(voxels: Mask, geometry: Geometry, start: Triple, end: Triple) -> int:
    """Return how many of the points along a stroke, in patient space, lie on these voxels."""
    steps = int(2 * np.linalg.norm(np.subtract(end, start)) / min(geometry.spacing)) + 2
    places = np.rint(geometry.to_indices(np.linspace(start, end, steps))).astype(int)
    on_line = np.ravel_multi_index(tuple(places.T), geometry.shape, mode="clip")
    return int(np.count_nonzero(Mask(voxels.shape, np.asarray(on_line)).inside(voxels)))


def cut_in_two(
    voxels: Mask, geometry: Geometry, start: Triple, end: Triple, normal: Triple
) -> NDArray[np.bool_]:
    """Say of each voxel whether it lies on the one side of a stroke, or on the other.

    The cut goes into the view, along `normal`, as deep as the stroke is long. Beyond that, a voxel
    goes with the side that is nearer within the lesion, so a bent clot is cut only once.
    """
    points, course = voxels.points(), np.subtract(end, start)
    length, across = np.linalg.norm(course), np.cross(course, normal)
    offsets = geometry.to_patient(points) - np.add(start, end) / 2
    sideways = offsets @ across / np.linalg.norm(across)
    beside = (
        (np.abs(sideways) <= 1.5 * max(geometry.spacing))
        & (np.abs(offsets @ course) <= length**2 / 2 + length * min(geometry.spacing))
        & (np.abs(offsets @ normal) <= max(length, *geometry.spacing))
    )
    places = tuple((points - points.min(axis=0)).T)
    lesion = np.zeros(np.ptp(points, axis=0) + 1, bool)
    markers = np.zeros(lesion.shape, np.int32)
    lesion[places], markers[places] = True, beside * (1 + (sideways > 0))
    flat = np.zeros(lesion.shape)
    sides = watershed(flat, markers, 3, mask=lesion)[places]  # type: ignore[no-untyped-call]
    return np.asarray(np.where(sides == 0, sideways > 0, sides == 2))
