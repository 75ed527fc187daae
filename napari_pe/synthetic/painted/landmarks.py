"""What the painters go by: places that a vessel map gives away, and the phase of the contrast."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from napari_pe.anatomy.maps import CELL_MM, LUNG, VEIN, Anatomy
from napari_pe.anatomy.tree import ArterialTree, Points
from napari_pe.base.errors import InputError

COARSE_MM = 2 * CELL_MM


class Landmarks:
    """Places are (z, y, x) in mm. `labels` is the vessel map in cells of COARSE_MM."""

    def __init__(self, anatomy: Anatomy):
        self.labels = anatomy.cells[::2, ::2, ::2]
        if anatomy.tree is None or not {LUNG, VEIN} <= set(np.unique(self.labels)):
            raise InputError("a vessel map needs lungs (1), pulmonary arteries (2) and veins (3)")
        self.tree: ArterialTree = anatomy.tree
        self.valve: Points = self.tree.points[0]
        self.fork: Points = self.tree.points[self.tree.trunk[-1]]
        depth = ndimage.distance_transform_edt(self.labels == VEIN)
        self.atrium: Points = np.argwhere(depth > 0.7 * depth.max()).mean(axis=0) * COARSE_MM
        self._room = ndimage.distance_transform_edt(self.labels == 0, COARSE_MM)
        lung = np.argwhere(self.labels == LUNG) * COARSE_MM
        self.low, self.high = np.percentile(lung, [0.3, 99.7], axis=0)
        back = lung[lung[:, 1] > self.high[1] - 45]
        middle = np.percentile(back[:, 2], [3, 97]).mean()
        self.spine: Points = self.roomy((self.atrium[0], self.high[1] - 42, middle), 17, (0, 6, 24))

    def roomy(self, place: ArrayLike, radius: float, reach: ArrayLike = (3, 15, 15)) -> Points:
        """Return a place within `reach` of `place` where a ball best avoids lungs and vessels."""
        steps = np.divide(reach, COARSE_MM).astype(int)
        moves = np.argwhere(np.ones(2 * steps + 1)) - steps
        cells = np.rint(np.divide(place, COARSE_MM)).astype(int) + moves
        room = self._room.take(np.ravel_multi_index(tuple(cells.T), self._room.shape, mode="clip"))
        merit = np.minimum(room, radius + 2) - 0.35 * COARSE_MM * np.linalg.norm(moves, axis=1)
        return np.asarray(place + moves[merit.argmax()] * COARSE_MM)


@dataclass(frozen=True)
class Bolus:
    """The HU of the blood in each place, from an early angiogram to a late scan of the chest."""

    arteries: float
    veins: float
    aorta: float
    vena_cava: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Bolus":
        """Draw a timing of the contrast, from poor to bright."""
        arteries = float(np.exp(rng.uniform(np.log(130), np.log(600))))
        ratio = rng.uniform(0.85, 1.45) if arteries < 260 else rng.uniform(0.3, 1.15)
        veins = 45 + (arteries - 45) * ratio
        inflow = rng.uniform(0.6, 1.2) if rng.random() < 0.4 else rng.uniform(1.3, 3.2)
        return cls(arteries, veins, 45 + (veins - 45) * rng.uniform(0.7, 1.15), arteries * inflow)
