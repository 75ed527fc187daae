"""Smooth random fields, which make shapes uneven and tissue mottled."""

import numpy as np
from numpy.typing import ArrayLike

from napari_pe.imaging.resampling import Floats, resample


def cloud(shape: tuple[int, ...], voxels: ArrayLike, rng: np.random.Generator) -> Floats:
    """Return a volume of noise, mostly within -1 to 1, that changes over so many `voxels`."""
    at = [np.arange(n) / size for n, size in zip(shape, np.broadcast_to(voxels, 3), strict=True)]
    values = rng.standard_normal([int(along[-1]) + 3 for along in at], np.float32)
    return resample(values, [along + rng.random() for along in at])
