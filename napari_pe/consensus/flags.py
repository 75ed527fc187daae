"""Where a model's screen sent its members."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Triple

PENDING, OUTSIDE, PASSED, FLAGGED = range(4)
"""A tile is not yet screened, outside what is searched, passed over, or flagged."""
Tiles = NDArray[np.uint8]


def why_unseen(flagged: float | None) -> str | None:
    """Say that the screen caused a miss, if it flagged only this share of the clot."""
    if flagged is None or flagged >= 0.5:
        return None
    if flagged:
        return "mostly not flagged by the screen, so the members saw little of it"
    return "not flagged by the screen, so the members never saw it"


@dataclass(frozen=True, eq=False)
class Flags:
    """The state of each tile (plane, row, column) of a screened search.

    `corner` is where the first tile begins and `size` how far each reaches, both in voxels.
    """

    tiles: Tiles
    corner: Triple
    size: Triple

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> "Flags":
        """Undo `arrays`."""
        corner, size = map(tuple, arrays["tile_lattice"].tolist())
        if arrays["tiles"].ndim != 3 or not len(corner) == len(size) == 3 or not min(size) > 0:
            raise ValueError("The tiles do not fit their lattice.")
        return cls(arrays["tiles"], corner, size)

    def arrays(self) -> dict[str, Any]:
        """Return what a file must hold of it."""
        return {"tiles": self.tiles, "tile_lattice": (self.corner, self.size)}

    @property
    def share(self) -> float:
        """The share of the screened tiles that were flagged."""
        screened = int(np.count_nonzero(self.tiles >= PASSED))
        return float(np.count_nonzero(self.tiles == FLAGGED) / max(1, screened))

    def at(self, voxels: Mask) -> NDArray[np.bool_]:
        """Say for each of a mask's voxels whether it lies in a flagged tile."""
        tiles = np.floor((voxels.points() - self.corner) / self.size).astype(int)
        flagged = np.pad(self.tiles == FLAGGED, 1)
        flat = np.ravel_multi_index(tuple(tiles.T + 1), flagged.shape, mode="clip")
        return np.asarray(flagged.take(flat))

    def share_of(self, voxels: Mask) -> float:
        """Return how much of a mask, which must not be empty, lies in flagged tiles."""
        return float(self.at(voxels).mean())

    def of(self, part: "Flags") -> "Flags":
        """Return these flags in the planes of `part`, which lies on the same lattice."""
        return replace(part, tiles=self.tiles[self._planes_of(part)])

    def updated(self, part: "Flags") -> "Flags":
        """Return these flags, with those of `part` in its planes."""
        tiles = self.tiles.copy()
        tiles[self._planes_of(part)] = part.tiles
        return replace(self, tiles=tiles)

    def holds(self, part: "Flags") -> bool:
        """Say whether `part`'s tiles are whole planes of these."""
        planes = self._planes_of(part)
        corner = np.add(self.corner, (planes.start * self.size[0], 0, 0))
        return (
            planes.start >= 0
            and self.tiles[planes].shape == part.tiles.shape
            and np.allclose([*corner, *self.size], [*part.corner, *part.size])
        )

    def _planes_of(self, part: "Flags") -> slice:
        first = round((part.corner[0] - self.corner[0]) / self.size[0])
        return slice(first, first + len(part.tiles))
