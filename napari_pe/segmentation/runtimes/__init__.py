"""Running members on a slab. This happens in the worker process, which keeps the last model."""

import time
from collections.abc import Iterator, Sequence
from typing import Protocol

from napari_pe.anatomy.maps import Anatomy, Grid
from napari_pe.base.workers import usable_cores
from napari_pe.segmentation.anatomy_input import find_in
from napari_pe.segmentation.encoding import Floats
from napari_pe.segmentation.hysteresis import Thresholded
from napari_pe.segmentation.model import Model
from napari_pe.segmentation.runtimes.devices import Device, choose_device
from napari_pe.segmentation.slabs import Slab


class Runtime(Protocol):
    def load(self, members: Sequence[str]) -> None: ...

    def logits(self, members: Sequence[str], inputs: Floats) -> Iterator[Floats]:
        """Map inputs (plane, channel, y, x) to each member's logits (plane, y, x), in turn."""

    def anatomy_logits(self, volume: Floats) -> Floats:
        """Run the anatomy's network on (1, channel, z, y, x)."""


_loaded: dict[tuple[str, str, int | None], Runtime] = {}


def mark_slab(
    model: Model, device: str, members: Sequence[str], slab: Slab, threads: int | None = None
) -> list[Thresholded]:
    """Return each member's marks on a slab."""
    runtime = _runtime(model, device, threads)
    inputs, marks = slab.encode(), []
    before = time.perf_counter()
    for logits in runtime.logits(members, inputs):
        now = time.perf_counter()
        marks.append(Thresholded.from_logits(slab, logits, model.card.thresholds, now - before))
        before = now
    return marks


def find_anatomy(
    model: Model, device: str, grid: Grid, hu: Floats, threads: int | None = None
) -> Anatomy:
    """Return the anatomy of a scan whose HU are on `grid`."""
    assert model.card.anatomy is not None
    runtime = _runtime(model, device, threads)
    return find_in(grid, hu, runtime.anatomy_logits, model.card.anatomy.stride)


def wake(wanted: str, model: Model, members: Sequence[str]) -> Device:
    """Choose the device and load the members, so that a worker can do both ahead of need."""
    device = choose_device(wanted)
    _runtime(model, device.kind, None).load(members)
    return device


def _runtime(model: Model, device: str, threads: int | None) -> Runtime:
    key = (model.identity, device, threads)
    if key not in _loaded:
        _loaded.clear()
        _loaded[key] = _start(model, device, threads or usable_cores())
    return _loaded[key]


def _start(model: Model, device: str, threads: int) -> Runtime:
    if device == "cpu":
        from napari_pe.segmentation.runtimes.onnx_cpu import OnnxRuntime

        return OnnxRuntime(model, threads)
    from napari_pe.segmentation.runtimes.pytorch import TorchRuntime

    return TorchRuntime(model, "cpu" if device == "reference" else device)
