"""Running members on a slab. This happens in the worker process, which keeps the last model."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Protocol

import numpy as np

from napari_pe.anatomy.maps import Anatomy, Grid
from napari_pe.base.workers import usable_cores
from napari_pe.imaging.resampling import Floats
from napari_pe.segmentation.anatomy_input import find_in
from napari_pe.segmentation.hysteresis import Thresholded
from napari_pe.segmentation.model import ANATOMY, Model
from napari_pe.segmentation.runtimes.devices import Device, checked, choose_device
from napari_pe.segmentation.slabs import Slab

_UNSEARCHED_LOGIT = -20.0


class Runtime(Protocol):
    planes_at_once: int

    def load(self, members: Sequence[str]) -> None: ...

    def logits(self, members: Sequence[str], inputs: Floats) -> Iterator[Floats]:
        """Map inputs (plane, channel, y, x) to each member's logits (plane, y, x), in turn."""

    def anatomy_logits(self, volume: Floats) -> Floats:
        """Run the anatomy's network on (1, channel, z, y, x)."""


_loaded: dict[tuple[str, str, int | None], Runtime] = {}
_chosen: dict[tuple[str, Device], Device] = {}
"""For a model's identity and a GPU, what the comparison with the reference left of that GPU."""


def mark_slab(
    model: Model, device: str, members: Sequence[str], slab: Slab, threads: int | None = None
) -> list[Thresholded]:
    """Return each member's marks on a slab."""
    runtime = _runtime(model, device, threads)
    shape = len(slab.planes), *map(len, slab.pixels)
    logits = [np.full(shape, _UNSEARCHED_LOGIT, np.float32) for _ in members]
    backbones = [model.backbone_of(member) for member in members]
    seconds = dict.fromkeys(backbones, 0.0)
    for crop, inputs in slab.crops(model.card.stride, runtime.planes_at_once):
        before = time.perf_counter()
        for i, own in enumerate(runtime.logits(members, inputs)):
            logits[i][crop], now = own, time.perf_counter()
            # A backbone's members cost the same, and may have run as one.
            seconds[backbones[i]] += (now - before) / backbones.count(backbones[i])
            before = now
    return [
        Thresholded.from_logits(slab, own, model.card.thresholds, seconds[backbone])
        for own, backbone in zip(logits, backbones, strict=True)
    ]


def find_anatomy(
    model: Model, device: str, grid: Grid, hu: Floats, threads: int | None = None
) -> Anatomy:
    """Return the anatomy of a scan whose HU are on `grid`."""
    assert model.card.anatomy is not None
    runtime = _runtime(model, device, threads)
    return find_in(grid, hu, runtime.anatomy_logits, model.card.anatomy.stride)


def wake(wanted: str, model: Model, members: Sequence[str]) -> Device:
    """Choose the device and load the members, so that a worker can do both ahead of need.

    Before a model's first use of a GPU, it is compared with the reference there.
    """
    if (device := choose_device(wanted)).is_gpu:
        if (key := (model.identity, device)) not in _chosen:
            _chosen[key] = checked(device, partial(_gaps, model, device.kind))
        device = _chosen[key]
    if device.kind == "cpu" and model.needs_pytorch:
        device = choose_device("reference")
    _runtime(model, device.kind, None).load(members)
    return device


def compare_with_reference(wanted: str, model: Model) -> dict[str, float]:
    """Return how far each kind of network is from the reference, on the device that is in use."""
    return _gaps(model, wake(wanted, model, ()).kind)


def _gaps(model: Model, device: str) -> dict[str, float]:
    """The members of one backbone run the same kernels, so one stands for all."""
    from napari_pe.segmentation.runtimes.agreement import output_gaps

    members = {model.backbone_of(name): name for name in model.card.selectable[::-1]}
    networks = [*members.values(), *([ANATOMY] if model.card.anatomy else [])]
    return dict(output_gaps(model, _runtime(model, device, None), networks))


def _runtime(model: Model, device: str, threads: int | None) -> Runtime:
    key = (model.identity, device, threads)
    if key not in _loaded:
        _loaded.clear()
        _loaded[key] = _start(model, device, threads or usable_cores())
    return _loaded[key]


def _start(model: Model, device: str, threads: int) -> Runtime:
    if device == "cpu" and not model.needs_pytorch:
        from napari_pe.segmentation.runtimes.openvino_cpu import OpenVinoRuntime

        return OpenVinoRuntime(model, threads)
    from napari_pe.segmentation.runtimes.pytorch import TorchRuntime

    return TorchRuntime(model, "cpu" if device == "reference" else device)
