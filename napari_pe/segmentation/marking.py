"""From a slab to each member's marks: the screen first, if the model has one, then the members."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from napari_pe.base.errors import InputError
from napari_pe.consensus.flags import FLAGGED, PASSED, Flags
from napari_pe.imaging.resampling import Floats
from napari_pe.segmentation.hysteresis import Thresholded
from napari_pe.segmentation.model import Model
from napari_pe.segmentation.plane_encoder import PlaneEncoder
from napari_pe.segmentation.slabs import UNSEARCHED_LOGIT, Slab
from napari_pe.segmentation.tiling import Tiling

Place = TypeVar("Place")


class Runtime(Protocol):
    """What runs a model's networks. `windows` says that every input is a tile with its margins."""

    planes_at_once: int
    windows_at_once: int

    def load(self, members: Sequence[str], *, windows: bool = False) -> None: ...

    def logits(
        self, members: Sequence[str], inputs: Floats, *, windows: bool = False
    ) -> Iterator[Floats]:
        """Map inputs (plane, channel, y, x) to each member's logits (plane, y, x), in turn."""

    def anatomy_logits(self, volume: Floats) -> Floats:
        """Run the anatomy's network on (1, channel, z, y, x)."""


@dataclass(frozen=True, eq=False)
class Marks:
    """Each member's marks on a slab, each network's time, and what any screen flagged there."""

    members: dict[str, Thresholded]
    seconds: dict[str, float]
    flags: Flags | None = None


class Marker:
    """Runs a model's networks on one slab."""

    def __init__(self, model: Model, runtime: Runtime):
        self._model, self._card, self._runtime = model, model.card, runtime
        self._seconds: dict[str, float] = defaultdict(float)

    def mark(
        self, members: Sequence[str], slab: Slab, flags: Flags | None, everywhere: bool
    ) -> Marks:
        """Run `members`, of which the screen may be one. Known `flags` spare running the screen."""
        if not (self._card.screen and self._card.screening):
            return Marks(self._marks(members, slab, self._on_crops(members, slab)), self._seconds)
        screen, tiling, marks = self._card.screen.name, Tiling(slab, self._card.screening), {}
        if flags is None or screen in members:
            (logits,) = self._on_crops([screen], tiling.screened, tiling.encoder)
            flags = flags or tiling.flag(logits, self._card.stride)
            if screen in members:
                marks = self._marks([screen], slab, [logits[1:-1]])
        if others := [member for member in members if member != screen]:
            tiles = np.argwhere(flags.tiles >= (PASSED if everywhere else FLAGGED)).tolist()
            marks |= self._marks(others, tiling.slab, self._on_tiles(others, tiling, tiles))
        return Marks(marks, self._seconds, flags)

    def _on_crops(
        self, members: Sequence[str], slab: Slab, encoder: PlaneEncoder | None = None
    ) -> list[Floats]:
        shape = len(slab.planes), *map(len, slab.pixels)
        logits = [np.full(shape, UNSEARCHED_LOGIT, np.float32) for _ in members]
        crops = slab.crops(self._card.stride, self._runtime.planes_at_once, encoder)
        for crop, inputs in _ahead(crops):
            for whole, part in zip(logits, self._run(members, inputs), strict=True):
                whole[crop] = part
        return logits

    def _on_tiles(
        self, members: Sequence[str], tiling: Tiling, tiles: list[list[int]]
    ) -> Iterator[Floats]:
        assert self._card.screening is not None
        side, margin = self._card.screening.tile_pixels, self._card.screening.margin_pixels
        inner: Any = np.s_[:, margin : margin + side, margin : margin + side]
        logits = [np.empty((len(tiles), side, side), np.float32) for _ in members]
        for batch, inputs in _ahead(tiling.windows(tiles, self._runtime.windows_at_once)):
            for whole, part in zip(logits, self._run(members, inputs, windows=True), strict=True):
                whole[batch] = part[inner]
        return tiling.laid_out(tiles, logits)

    def _run(
        self, members: Sequence[str], inputs: Floats, *, windows: bool = False
    ) -> Iterator[Floats]:
        backbones, before = list(map(self._model.backbone_of, members)), time.perf_counter()
        each = self._runtime.logits(members, inputs, windows=windows)
        for backbone, logits in zip(backbones, each, strict=True):
            if np.isnan(logits.max()):
                raise InputError("A member's output is not a number, so its weights are damaged.")
            # A backbone's members cost the same, and may have run as one.
            alike = [m for m, own in zip(members, backbones, strict=True) if own == backbone]
            now = time.perf_counter()
            for member in alike:
                self._seconds[member] += (now - before) / len(alike)
            before = now
            yield logits

    def _marks(
        self, members: Sequence[str], slab: Slab, logits: Iterable[Floats]
    ) -> dict[str, Thresholded]:
        return {
            member: Thresholded.from_logits(slab, own, self._card.thresholds)
            for member, own in zip(members, logits, strict=True)
        }


def _ahead(batches: Iterator[tuple[Place, Floats]]) -> Iterator[tuple[Place, Floats]]:
    """Yield the batches, encoding each in a thread while the networks run on the one before."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, batches, None)
        while batch := coming.result():
            coming = thread.submit(next, batches, None)
            yield batch
