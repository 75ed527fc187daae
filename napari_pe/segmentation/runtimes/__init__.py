"""Running members on a slab. This happens in the worker process, which keeps the last model."""

from collections.abc import Sequence
from functools import partial

from napari_pe.anatomy.maps import Anatomy, Grid
from napari_pe.base.workers import usable_cores
from napari_pe.consensus.flags import Flags
from napari_pe.imaging.resampling import Floats
from napari_pe.segmentation.anatomy_input import find_in
from napari_pe.segmentation.marking import Marker, Marks, Runtime
from napari_pe.segmentation.model import ANATOMY, Model
from napari_pe.segmentation.runtimes.devices import Device, checked, choose_device
from napari_pe.segmentation.slabs import Slab

_loaded: dict[tuple[str, str, int | None], Runtime] = {}
_chosen: dict[tuple[str, Device], Device] = {}
"""For a model's identity and a GPU, what the comparison with the reference left of that GPU."""


def mark_slab(
    model: Model,
    device: str,
    members: Sequence[str],
    slab: Slab,
    threads: int | None = None,
    flags: Flags | None = None,
    everywhere: bool = False,
) -> Marks:
    """Return each member's marks on a slab. `flags` are the slab's, if they are known."""
    return Marker(model, _runtime(model, device, threads)).mark(members, slab, flags, everywhere)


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
    runtime = _runtime(model, device.kind, None)
    if members and (screen := model.card.screen) and model.card.screening:
        runtime.load([screen.name])
        runtime.load([member for member in members if member != screen.name], windows=True)
    else:
        runtime.load(members)
    return device


def compare_with_reference(wanted: str, model: Model) -> dict[str, float]:
    """Return how far each kind of network is from the reference, on the device that is in use."""
    return _gaps(model, wake(wanted, model, ()).kind)


def _gaps(model: Model, device: str) -> dict[str, float]:
    """The members of one backbone run the same kernels, so one stands for all."""
    from napari_pe.segmentation.runtimes.agreement import output_gaps

    card = model.card
    members = {model.backbone_of(name): name for name in card.member_names[::-1]}
    networks = [*members.values(), *([ANATOMY] if card.anatomy else [])]
    if card.screen and (card.screening or card.screen.backbone not in members):
        networks.append(card.screen.name)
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
