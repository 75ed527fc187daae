"""A member's probabilities around whatever it nearly marked, and its mask at other thresholds."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from napari_pe.base.arrays import open_arrays, save_arrays
from napari_pe.base.errors import InputError
from napari_pe.consensus.mask import Mask

STEPS = range(-6, 7)
"""The threshold's steps. At 0 each member has its own thresholds, and a lower step marks more."""
LOGITS_A_STEP = 0.5
FILE_BYTES = 10_000_000
"""No file of probabilities is larger."""
MOST_VOXELS = 2_000_000
"""No member keeps more, however well they compress."""
_BIN_EDGES = np.arange(-8, 8.1, 0.25)
_HEADER_BYTES = 2000
"""More than the names, headers and thresholds of one member take in the file."""
_FORMAT_VERSION = 1


def check_step(step: int, steps: range = STEPS) -> None:
    """Refuse a threshold step that is not one of `steps`."""
    if isinstance(step, bool) or not isinstance(step, int | np.integer) or step not in steps:
        raise InputError(
            f"The threshold step must be a whole number from {steps[0]} to {steps[-1]}, not {step}."
        )


def nearest_step(step: int, steps: range) -> int:
    """Return the one of `steps` that is nearest to `step`."""
    return min(max(step, steps[0]), steps[-1])


def moved_threshold(step: int) -> str:
    """Return the words that follow a K where the threshold was moved, as in ", threshold -2"."""
    return f", threshold {step:+}" if step else ""


def shifted(threshold: float, step: int) -> np.float32:
    """Return a threshold on logits, moved by some steps."""
    return np.float32(threshold + step * LOGITS_A_STEP)


@dataclass(frozen=True, eq=False)
class ProbabilityMap:
    """One member's output at the `voxels` that are over `extend` at the step `lowest`.

    The member marks each connected region of logits over `extend` that has one over `seed`.
    `bins` has an entry for each voxel: how many of `edges` its logit exceeds. The thresholds of
    every step are among the edges, so binning changes no mask.
    """

    voxels: Mask
    bins: NDArray[np.uint8]
    seed: float
    extend: float
    lowest: int = STEPS[0]

    @classmethod
    def from_logits(
        cls, voxels: Mask, logits: NDArray[Any], seed: float, extend: float, lowest: int = STEPS[0]
    ) -> "ProbabilityMap":
        """Bin the logits of some voxels, which include all over `extend` at the step `lowest`."""
        bins = _edges(seed, extend).searchsorted(logits.astype(np.float32)).astype(np.uint8)
        return cls(voxels, bins, seed, extend, lowest).from_step(lowest)

    @classmethod
    def from_dense(
        cls, probabilities: NDArray[Any], threshold: float = 0.5
    ) -> "ProbabilityMap | None":
        """Keep a (z, y, x) map from 0 to 1, whose mask is what lies over `threshold`.

        Returns None if even that mask is too large to keep.
        """
        cut = float(logit(threshold))
        for lowest in range(STEPS[0], 1):
            floor = expit(float(shifted(cut, lowest))) if lowest else threshold
            if np.count_nonzero(over := probabilities > floor) <= MOST_VOXELS:
                values = probabilities[over]
                logits = logit(np.minimum(values, 1, dtype=np.float64)).astype(np.float32)
                # Rounding must not move a voxel across the threshold itself.
                above = np.nextafter(np.float32(cut), np.float32(np.inf))
                logits = np.where(
                    values > threshold, np.maximum(logits, above), np.minimum(logits, cut)
                )
                return cls.from_logits(Mask.from_dense(over), logits, cut, cut, lowest).fitted(1)
        return None

    @classmethod
    def joined(cls, parts: Sequence["ProbabilityMap"]) -> "ProbabilityMap":
        """Join one member's maps of separate parts of a scan."""
        indices = np.concatenate([part.voxels.indices for part in parts])
        indices, firsts = np.unique(indices, return_index=True)
        bins = np.concatenate([part.bins for part in parts])[firsts]
        whole = replace(parts[0], voxels=Mask(parts[0].voxels.shape, indices), bins=bins)
        return whole.from_step(max(part.lowest for part in parts))

    @cached_property
    def edges(self) -> NDArray[np.float32]:
        """The logits between the bins, ascending."""
        return _edges(self.seed, self.extend)

    @cached_property
    def bin_probabilities(self) -> NDArray[np.float32]:
        """The probability that each bin stands for: that of its middle. Bin 0 is 0."""
        middles = (self.edges + np.append(self.edges[1:], self.edges[-1])) / 2
        return np.array([0, *expit(middles)], np.float32)

    def at(self, voxels: Mask) -> NDArray[np.float32]:
        """Return the probability at each of these voxels, or 0 where it was too low to keep."""
        return np.asarray(self.bin_probabilities[voxels.take(self.voxels, self.bins)])

    def marked(self, step: int = 0) -> Mask:
        """Return the member's mask with both thresholds moved by `step`, or at least `lowest`."""
        step = max(step, self.lowest)
        inside = self._over(self.extend, step)
        voxels = self.voxels.where(inside)
        if self.seed == self.extend:
            return voxels
        component = voxels.components()
        return voxels.where(
            np.bincount(component, self._over(self.seed, step)[inside])[component] > 0
        )

    def from_step(self, lowest: int) -> "ProbabilityMap":
        """Return only what the steps from `lowest` up need."""
        keep = self._over(self.extend, lowest)
        return replace(self, voxels=self.voxels.where(keep), bins=self.bins[keep], lowest=lowest)

    def fitted(self, members: int) -> "ProbabilityMap | None":
        """Give up the lowest steps until this fits its share of a file, in a model of `members`.

        Returns None if it does not fit even at step 0. Some room is left for other voters.
        """
        share = 0.8 * FILE_BYTES / max(members, 12)
        for lowest in range(self.lowest, 1):
            kept = self.from_step(lowest)
            if len(kept.voxels) <= MOST_VOXELS and kept.stored_bytes <= share:
                return kept
        return None

    @cached_property
    def stored_bytes(self) -> int:
        """At most how much it adds to a file."""
        arrays = self.voxels.gaps(), self.bins
        packed = sum(len(zlib.compress(array.tobytes())) for array in arrays)
        return int(1.01 * packed) + _HEADER_BYTES

    def _over(self, threshold: float, step: int) -> NDArray[np.bool_]:
        return self.bins > int(self.edges.searchsorted(shifted(threshold, step)))


def highest_probability(maps: Iterable[ProbabilityMap], voxels: Mask) -> float | None:
    """Return the highest probability that any of the maps gives any of the voxels.

    It is 0 if none was high enough to keep, and None without any map.
    """
    return max((float(one.at(voxels).max(initial=0)) for one in maps), default=None)


def save_probabilities(path: Path, maps: Mapping[str, ProbabilityMap]) -> None:
    """Write as many members' maps as fit in `FILE_BYTES`, in order. A model's own always do."""
    sizes = np.cumsum([one.stored_bytes for one in maps.values()]) + _HEADER_BYTES
    kept = list(maps.items())[: np.count_nonzero(sizes <= FILE_BYTES)]
    save_arrays(
        path,
        _FORMAT_VERSION,
        members=[name for name, _ in kept],
        shapes=[one.voxels.shape for _, one in kept],
        thresholds=[(one.seed, one.extend) for _, one in kept],
        lowest=[one.lowest for _, one in kept],
        **{f"gaps{i}": one.voxels.gaps() for i, (_, one) in enumerate(kept)},
        **{f"bins{i}": one.bins for i, (_, one) in enumerate(kept)},
        **{f"edges{i}": one.edges for i, (_, one) in enumerate(kept)},
    )


def load_probabilities(path: Path) -> dict[str, ProbabilityMap]:
    """Read what `save_probabilities` wrote."""
    with open_arrays(path, _FORMAT_VERSION, "these probabilities are missing or damaged") as saved:
        maps = {}
        for i, name in enumerate(saved["members"].tolist()):
            voxels = Mask.from_gaps(tuple(saved["shapes"][i].tolist()), saved[f"gaps{i}"])
            seed, extend = saved["thresholds"][i].tolist()
            one = ProbabilityMap(voxels, saved[f"bins{i}"], seed, extend, int(saved["lowest"][i]))
            if one.bins.shape != (len(voxels),) or one.bins.max(initial=0) > len(one.edges):
                raise ValueError("The bins do not fit the voxels or the edges.")
            maps[name] = one
        return maps


def _edges(seed: float, extend: float) -> NDArray[np.float32]:
    moved = [shifted(threshold, step) for threshold in (seed, extend) for step in STEPS]
    edges = np.unique(np.append(_BIN_EDGES, moved).astype(np.float32))
    return edges[edges >= shifted(extend, STEPS[0])]
