"""What happens on a GPU, by imitation: the CPU stands in, with the faults that GPUs have."""

from dataclasses import replace
from functools import partial

import pytest
import torch
from torch import nn

from napari_pe import InputError, Model
from napari_pe.base.errors import WorkerError
from napari_pe.segmentation import runtimes
from napari_pe.segmentation.anatomy_network import AnatomyNetwork
from napari_pe.segmentation.compact_network import CompactNetwork
from napari_pe.segmentation.networks import channels_last
from napari_pe.segmentation.runtimes import agreement, devices
from napari_pe.segmentation.runtimes.pytorch import TorchRuntime
from napari_pe.training.fit import Fit
from napari_pe.training.learner import Learner
from napari_pe.training.muon import Muon
from napari_pe.training.recipe import Optimiser, Stage

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90a", "sm_100", "sm_120", "compute_120"]


@pytest.fixture
def card(monkeypatch):
    """Make PyTorch report a CUDA card. Call it with the card's compute capability."""

    def fit(capability, built=CUDA_13):
        monkeypatch.setattr(devices, "_may_have_gpu", lambda: True)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Big card")
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built)

    return fit


@pytest.mark.parametrize(
    ("capability", "built", "kind"),
    [
        ((6, 1), CUDA_13, "cpu"),
        ((7, 0), CUDA_13, "cpu"),
        ((8, 9), CUDA_13, "cuda"),
        ((13, 0), CUDA_13, "cuda"),
        ((12, 0), ["sm_50", "sm_60", "sm_90"], "cpu"),
        ((6, 1), ["sm_50", "sm_60", "sm_90"], "cuda"),
        ((9, 4), ["gfx942"], "cuda"),
    ],
)
def test_a_card_is_used_only_if_pytorch_has_kernels_for_it(card, capability, built, kind):
    card(capability, built)
    device = devices.choose_device()
    assert (device.kind, "no kernels for the Big card" in device.label) == (kind, kind == "cpu")
    if kind == "cpu":
        with pytest.raises(InputError, match="no kernels"):
            devices.choose_device("cuda")


class Imitated(TorchRuntime):
    """Half precision on the CPU, with a `fault` in the output of one `kind` of network."""

    def __init__(self, model, kind, fault):
        super().__init__(model, "cpu", half=True)
        self.kind, self.fault, self.runs = kind, fault, 0

    def _run(self, network, slices):
        self.runs += 1
        logits = super()._run(network, slices)
        return self.fault(logits) if isinstance(network, self.kind) else logits


def no_kernel(logits):
    raise RuntimeError("CUDA error: no kernel image is available\nand advice")


@pytest.mark.parametrize(
    ("kind", "fault", "note"),
    [
        (CompactNetwork, lambda logits: logits, ""),
        (CompactNetwork, lambda logits: logits.flip(0), "differs from the reference"),
        (CompactNetwork, lambda logits: logits * torch.nan, "differs from the reference"),
        (
            CompactNetwork,
            no_kernel,
            "CUDA failed its check: CUDA error: no kernel image is available",
        ),
        (AnatomyNetwork, lambda logits: logits.flip(-1), "Anatomy differs"),
    ],
    ids=["sound", "slices mixed up", "not numbers", "a crash", "the anatomy mirrored"],
)
def test_a_gpu_that_differs_from_the_reference_gives_way_to_the_cpu(
    card, monkeypatch, kind, fault, note
):
    model, start = Model.load(), runtimes._start
    if note:  # One member and the anatomy show it, in a fifth of the time.
        few = model.card.model_copy(
            update={"members": model.card.members[:1], "screen": None, "screening": None}
        )
        model = replace(model, card=few)
    gpu = Imitated(model, kind, fault)
    card((8, 6))
    for cache in ("_loaded", "_chosen"):
        monkeypatch.setattr(runtimes, cache, {})
    monkeypatch.setattr(
        runtimes, "_start", lambda m, on, n: gpu if on == "cuda" else start(m, on, n)
    )
    device, runs = runtimes.wake("auto", model, ()), gpu.runs
    assert device.kind == ("cpu" if note else "cuda")
    assert note in device.note
    assert device.note in device.label
    assert (runtimes.wake("auto", model, ()), gpu.runs) == (device, runs)


@pytest.mark.parametrize("factor", [1, 3])
def test_training_takes_a_gpu_only_if_its_gradients_are_right(card, monkeypatch, factor):
    def faulty(network, device):
        network[1].weight.register_hook(lambda gradient: gradient * factor)
        return channels_last(network, device)

    gap = agreement.gradient_gap
    card((8, 6))
    monkeypatch.setattr(agreement, "channels_last", faulty)
    monkeypatch.setattr(agreement, "gradient_gap", lambda device: gap("cpu"))
    assert devices.choose_training_device().kind == ("cuda" if factor == 1 else "cpu")


def small_network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(6, 8, 3), nn.ReLU(), nn.Conv2d(8, 1, 1))


def test_on_mps_nothing_is_channels_last_and_muon_still_moves_the_kernels(monkeypatch):
    move, seen = nn.Module.to, []
    monkeypatch.setattr(nn.Module, "to", lambda self, device, **how: move(self, "cpu", **how))
    on_mps, on_cpu = (channels_last(small_network(), device) for device in ("mps", "cpu"))
    on_mps[0].register_forward_pre_hook(lambda layer, given: seen.append(given[0].is_contiguous()))
    for network in (on_mps, on_cpu):
        stepper = Muon(network, 0.1, 0)
        network(batch()[0]).square().mean().backward()
        stepper.step()
    assert (seen, on_mps[0].weight.is_contiguous()) == ([True], True)
    assert not on_cpu[0].weight.is_contiguous()
    assert (on_mps[0].weight - small_network()[0].weight).abs().max() > 0.02
    assert torch.allclose(on_mps[0].weight, on_cpu[0].weight, atol=0.005)


def batch():
    inputs = torch.randn(8, 6, 12, 12, generator=torch.Generator().manual_seed(1))
    return inputs.contiguous(memory_format=torch.channels_last), inputs[:, :1, 1:-1, 1:-1]


def learner(kind="sgdm", network=None):
    optimiser = Optimiser(kind=kind, rate=0.05, weight_decay=0)
    return Learner(network or small_network(), optimiser, nn.MSELoss(), "never", "cpu")


@pytest.mark.parametrize("kind", ["sgdm", "adam", "muon"])
def test_a_first_step_that_overflows_in_half_precision_leaves_no_trace(kind):
    plain, scaled = learner(kind), learner(kind)
    scaled._scaler = torch.GradScaler("cpu", init_scale=1024)
    overflow = scaled.network[0].weight.register_hook(lambda gradient: gradient * torch.inf)
    scaled.learn(*batch(), 0.5)
    overflow.remove()
    assert scaled._scaler.get_scale() == 512
    assert not scaled._stepper.state
    for one in (plain, scaled, plain, scaled):
        one.learn(*batch(), 0.5)
    for ours, right in zip(scaled.network.parameters(), plain.network.parameters(), strict=True):
        assert torch.allclose(ours, right, atol=1e-6)


def cramped(room, message, network, inputs):
    if len(inputs[0]) > room:
        raise RuntimeError(message)


@pytest.mark.parametrize("message", ["CUDA out of memory.", "MPS backend out of memory"])
def test_a_batch_that_does_not_fit_is_learnt_in_parts(message, caplog):
    whole, parted = learner(), learner()
    parted.network.register_forward_pre_hook(partial(cramped, 3, message))
    assert parted.learn(*batch(), 0.5) == pytest.approx(whole.learn(*batch(), 0.5))
    assert torch.allclose(parted.network[0].weight, whole.network[0].weight, atol=1e-6)
    assert parted.validate([batch()], 9) == pytest.approx(whole.validate([batch()], 9))
    assert "cut into 4 parts" in caplog.text


class Feed:
    def __init__(self):
        self.mined = []

    def batches(self, steps, threads):
        return (batch() for _ in steps)

    def inputs(self, patches, generator):
        return patches


def test_a_gpu_that_holds_not_even_one_patch_is_named(tmp_path):
    one = learner()
    one.network.register_forward_pre_hook(partial(cramped, 0, "CUDA out of memory."))
    with pytest.raises(WorkerError, match="memory is too small for this recipe"):
        Fit(
            {"one": one},
            Stage(steps=2, phantom_share=0, mining_rounds=0),
            tmp_path / "log.json",
            0,
            "cpu",
            1,
        ).run(Feed(), 1)
