import os
import platform
import subprocess
import sys

import numpy as np
import pytest
import torch

from napari_pe import InputError, Model
from napari_pe.anatomy.maps import Grid
from napari_pe.segmentation.runtimes import devices, find_anatomy
from napari_pe.segmentation.runtimes.openvino_cpu import OpenVinoRuntime
from napari_pe.segmentation.runtimes.pytorch import TorchRuntime
from napari_pe.segmentation.slabs import Slab


@pytest.fixture(scope="module")
def model():
    return Model.load()


@pytest.fixture(scope="module")
def inputs(model, slab):
    box = (slice(4, 7), slice(110, 174), slice(170, 266))
    hu, spacing = slab[0].hu, slab[0].geometry.spacing
    grid = Grid(slab[0].thorax.box, spacing, hu.shape)
    anatomy = find_anatomy(model, "cpu", grid, grid.coarsen(hu))
    return Slab.cut(hu, spacing, box, model.card.encoding, 16, anatomy).encode()


@pytest.fixture(scope="module")
def plain(model, inputs):
    return np.stack([*TorchRuntime(model, "cpu").logits(model.card.selectable, inputs)])


def assert_same_masks(fast, plain):
    for a, b in zip(np.array(fast) > 0, plain > 0, strict=True):
        assert 2 * (a & b).sum() >= 0.98 * (a.sum() + b.sum()) > 0


@pytest.mark.parametrize(("precision", "gap"), [("f32", 0.01), (None, 1)], ids=["fp32", "default"])
def test_the_cpu_runtime_computes_what_pytorch_does(model, inputs, plain, precision, gap):
    fast = np.array([*OpenVinoRuntime(model, 2, precision).logits(model.card.selectable, inputs)])
    assert np.abs(fast - plain)[plain > -8].max() < gap
    assert_same_masks(fast, plain)


def test_a_members_logits_do_not_depend_on_who_runs_beside_it(model, inputs):
    runtime, pair = OpenVinoRuntime(model, 2), model.card.member_names[:2]
    together = [*runtime.logits(pair, inputs)]
    assert not np.array_equal(*together)
    assert np.array_equal([*runtime.logits(pair[::-1], inputs)], together[::-1])
    assert np.array_equal(next(runtime.logits(pair[1:], inputs)), together[1])


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="needs x86")
def test_a_cpu_with_only_avx2_gets_the_same_logits_and_no_telemetry_loads(inputs, plain, tmp_path):
    np.save(tmp_path / "inputs.npy", inputs)
    script = """
import sys, numpy as np
from napari_pe import Model
from napari_pe.segmentation.runtimes.openvino_cpu import OpenVinoRuntime
model = Model.load()
logits = OpenVinoRuntime(model, 2, "f32").logits(model.card.selectable, np.load("inputs.npy"))
np.save("logits.npy", [*logits])
assert not [name for name in sys.modules if "telemetry" in name]
"""
    limited = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=limited, check=True, timeout=300
    )
    assert np.abs(np.load(tmp_path / "logits.npy") - plain).max() < 0.01


def test_the_gpus_half_precision_keeps_each_members_mask(model, inputs, plain):
    """Runs on a GPU where there is one, and otherwise with the CPU's half precision."""
    device = devices.choose_device()
    runtime = TorchRuntime(model, device.kind if device.is_gpu else "cpu", half=True)
    half = np.stack([*runtime.logits(model.card.selectable, inputs[:1])])
    assert not np.array_equal(half, plain[:, :1])
    assert_same_masks(half, plain[:, :1])


def test_a_full_gpu_is_retried_with_smaller_batches(model, inputs, plain, monkeypatch):
    from napari_pe.segmentation.compact_network import CompactNetwork

    forward, room = CompactNetwork.forward, [1]

    def cramped(network, slices):
        if len(slices) > room[0]:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return forward(network, slices)

    monkeypatch.setattr(CompactNetwork, "forward", cramped)
    runtime, first = TorchRuntime(model, "cpu"), model.card.member_names[:1]
    assert next(runtime.logits(first, inputs)) == pytest.approx(plain[0], abs=0.01)
    room[0] = 0
    with pytest.raises(MemoryError):
        next(runtime.logits(first, inputs))


@pytest.mark.parametrize(
    ("cuda", "mps", "kind", "label"),
    [
        (True, False, "cuda", "Big card"),
        (False, True, "mps", "Apple"),
        (False, False, "cpu", "no "),
    ],
)
def test_a_gpu_is_chosen_and_named_when_there_is_one(monkeypatch, cuda, mps, kind, label):
    monkeypatch.setattr(devices, "_may_have_gpu", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Big card")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    device = devices.choose_device()
    assert device.kind == kind
    assert label in device.label
    if not cuda:
        with pytest.raises(InputError, match="no CUDA device"):
            devices.choose_device("cuda")


def test_the_cpu_runtime_leaves_its_callers_arithmetic_alone(model):
    """OpenVINO can be set to flush tiny numbers to zero, and would do so in the caller's thread."""
    OpenVinoRuntime(model, 1).anatomy_logits(np.zeros((1, 3, 16, 16, 16), np.float32))
    assert np.float32(1e-30) * np.float32(1e-10) > 0
