"""Running members on a slab. This happens in the worker process, which keeps the last model."""

from collections.abc import Sequence
from importlib import import_module
from typing import Protocol

from napari_pe.base.workers import usable_cores
from napari_pe.segmentation.encoding import Floats
from napari_pe.segmentation.growth import Marks
from napari_pe.segmentation.model import Model
from napari_pe.segmentation.runtimes.devices import Device, choose_device
from napari_pe.segmentation.slabs import Slab


class Runtime(Protocol):
    def logits(self, members: Sequence[str], inputs: Floats) -> list[Floats]:
        """Map inputs (slice, channel, y, x) to each member's logits (slice, y, x)."""


_loaded: dict[tuple[str, str, int | None], Runtime] = {}


def mark_slab(
    model: Model, device: str, members: Sequence[str], slab: Slab, threads: int | None = None
) -> list[Marks]:
    """Return each member's marks on a slab."""
    key = (model.identity, device, threads)
    if key not in _loaded:
        _loaded.clear()
        _loaded[key] = _start(model, device, threads or usable_cores())
    logits = _loaded[key].logits(members, slab.encode(model.card.stride))
    return [Marks.from_logits(slab, member, model.card.thresholds) for member in logits]


def wake(wanted: str) -> Device:
    """Choose the device and import its runtime, so that a worker can do both ahead of need."""
    device = choose_device(wanted)
    import_module(f"{__name__}.{'onnx_cpu' if device.kind == 'cpu' else 'pytorch'}")
    return device


def _start(model: Model, device: str, threads: int) -> Runtime:
    if device == "cpu":
        from napari_pe.segmentation.runtimes.onnx_cpu import OnnxRuntime

        return OnnxRuntime(model, threads)
    from napari_pe.segmentation.runtimes.pytorch import TorchRuntime

    return TorchRuntime(model, "cpu" if device == "reference" else device)
