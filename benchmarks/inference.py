"""`predict` and inference, against the paper's ten in plain PyTorch and against MONAI.

The peers are timed on a few slices and scaled to the scan. Their reading, encoding and saving are
free, and ours are not. speed.py runs this.
"""

import itertools
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

import psutil
import segmentation_models_pytorch as smp
import torch
from common import (
    gigabytes,
    large_phantom,
    median_seconds,
    real_scan,
    row,
    uncompressed,
    written,
)
from full_size import full_size_model
from monai.inferers import SliceInferer
from torch.utils.flop_counter import FlopCounterMode

from napari_pe import Model, Scan, predict, read_scan
from napari_pe.base.workers import Workers, outcome
from napari_pe.consensus.flags import FLAGGED
from napari_pe.segmentation.runtimes import wake
from napari_pe.segmentation.runtimes.devices import choose_device
from napari_pe.segmentation.runtimes.pytorch import load_network
from napari_pe.segmentation.search import Search
from napari_pe.segmentation.slabs import Slab
from napari_pe.training.learner import has_bfloat16

BACKBONES = ("inceptionresnetv2", "xception", "mobilenet_v2", "resnet50", "resnet18")
OPTIMISERS = 2
REAL = ("PAT031", "PAT032", "LIDC-IDRI-0010", "QIN-LSC-0028")
scratch = Path(sys.argv[1])
torch.set_grad_enabled(False)


def papers_seconds_a_slice(backbone: str) -> float:
    """Random weights take the same time."""
    network = smp.Unet(backbone, encoder_weights=None).eval()
    return median_seconds(lambda _: network(torch.rand(1, 3, 320, 320)), 5)


def monais_seconds(model: Model, scan: Scan, device: str, batches: tuple[int, ...]) -> float:
    """Each backbone gets its best batch size and memory format."""
    card, count, total = model.card, max(batches), 0.0
    box = (slice(50, 50 + count), *(slice(0, size) for size in scan.hu.shape[1:]))
    every_slice = card.encoding.model_copy(update={"plane_mm": 0})
    slices = Slab.cut(scan.hu, scan.geometry.spacing, box, every_slice, card.stride).encode()
    volume = torch.from_numpy(slices).transpose(0, 1)[None].to(device)
    for backbone in {member.backbone for member in card.members}:
        members = [member.name for member in card.members if member.backbone == backbone]
        network, times = load_network(model, members[0]).to(device), []
        for batch, layout in itertools.product(
            batches, (torch.contiguous_format, torch.channels_last)
        ):
            inferer = SliceInferer(roi_size=volume.shape[-2:], sw_batch_size=batch, spatial_dim=0)
            network.to(memory_format=layout)

            def infer(_: int, inferer=inferer, network=network, layout=layout) -> None:  # noqa: ANN001
                with torch.autocast(device, enabled=device == "cuda"):
                    inferer(volume, lambda x: network(x.contiguous(memory_format=layout))).cpu()

            times.append(median_seconds(infer, 1))
        total += min(times) * len(members) / count
    return total * len(scan.hu)


def our_seconds(model: Model, scan: Scan, device: str, workers: Workers) -> tuple[float, float]:
    """Return the members' seconds and GFLOP, with the networks loaded and the anatomy found."""
    members, pixels = model.card.member_names, 0
    ready = outcome(workers.submit(wake, device, model, members))
    steps = Search.of(scan, model).run(members, workers.submit, ready, near=len(scan.hu) // 2)
    anatomy = next(progress for progress in steps if progress.share).anatomy
    outcome(workers.submit(int))
    slabs: list[Slab] = []

    def submit(*call: object) -> object:
        slabs.extend(part for part in call if isinstance(part, Slab))
        return workers.submit(*call)

    start = time.perf_counter()
    for _ in (search := Search.of(scan, model, anatomy=anatomy)).run(members, submit, ready):
        pass
    taken = time.perf_counter() - start
    for slab in slabs:
        pixels += sum(inputs[:, 0].size for _, inputs in slab.crops(model.card.stride, 4))
    if not (screening := model.card.screening):
        return taken, gflop(model, members, pixels)
    in_windows = (search.flags.tiles == FLAGGED).sum() * screening.window_pixels**2
    return taken, gflop(model, [model.card.screen.name], pixels) + gflop(model, members, in_windows)


def gflop(model: Model, networks: Sequence[str], pixels: int) -> float:
    with FlopCounterMode(display=False) as counter:
        for name in networks:
            load_network(model, name)(torch.zeros(1, model.card.encoding.inputs, 64, 64))
    return counter.get_total_flops() / 64**2 * pixels / 1e9


def against_monai(what: str, model: Model, scans: list[Scan], batches: tuple[int, ...]) -> None:
    matrix = torch.rand(2048, 2048).to(torch.bfloat16 if has_bfloat16("cpu") else torch.float32)
    peak = 2 * len(matrix) ** 3 / 1e9 / median_seconds(lambda _: matrix @ matrix, 9)
    with Workers() as workers:
        for scan in scans:
            ours, work = our_seconds(model, scan, "cpu", workers)
            on = f"{scan.name}, at {work / ours:.0f} of {peak:.0f} GFLOP/s"
            row(f"{what}, against MONAI", on, ours, monais_seconds(model, scan, "cpu", batches))


def command(path: Path) -> tuple[float, float]:
    """Return the seconds and the peak gigabytes of `napari-pe predict`."""
    words = ["-m", "napari_pe", "predict", path, "--out", mkdtemp(dir=scratch), "--device", "cpu"]
    start, peak = time.perf_counter(), 0.0
    with psutil.Popen([sys.executable, *words], stdout=subprocess.DEVNULL) as process:
        while process.returncode is None:
            with suppress(psutil.Error):
                peak = max(peak, gigabytes(process))
                process.wait(0.2)
                break
    assert process.wait() == 0
    return time.perf_counter() - start, peak


paper = OPTIMISERS * sum(map(papers_seconds_a_slice, BACKBONES))
compressed = [path for path in map(real_scan, REAL) if path]
paths = [uncompressed(path, scratch) for path in compressed]
scans = [*map(read_scan, paths)] or [large_phantom(200)[0]]
inputs = [
    (path, f"{path.name}, {len(s.hu)} slices", len(s.hu))
    for path, s in zip(paths, scans, strict=False)
]
inputs += [(path, f"{path.name} as JPEG-LS", len(scans[0].hu)) for path in compressed[:1]]
inputs += [(written(large_phantom(n)[0], scratch), f"{n} x 512 x 512", n) for n in (200, 2000)]
for path, name, slices in inputs:
    taken, peak = command(path)
    row(
        "`napari-pe predict`, against the paper's ten",
        f"{name}, {peak:.1f} GB",
        taken,
        paper * slices,
    )
for path, name, slices in inputs[:2]:
    taken = median_seconds(lambda _, path=path: predict(path, device="cpu"), 1)
    row("a script's second `predict()`, against the same", name, taken, paper * slices)

against_monai("the starter's ten", Model.load(), scans, (1, 4))
full = full_size_model(Path(sys.argv[2] or scratch / "full-size"))
against_monai("the full-size ten", full, scans[:1], (1, 2))
if (gpu := choose_device()).kind == "cuda":
    with Workers() as workers:
        scan = large_phantom(333)[0]
        ours = our_seconds(full, scan, "cuda", workers)[0]
    row(f"the same on {gpu.label}", scan.name, ours, monais_seconds(full, scan, "cuda", (16, 64)))
