"""`predict` and the search, against the paper's ten in plain PyTorch and against MONAI.

The peers are timed on a few slices and scaled to the scan. Their reading, encoding and saving are
free, and ours are not. speed.py runs this.
"""

import itertools
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import segmentation_models_pytorch as smp
import torch
from common import gigabytes, large_phantom, median_seconds, real_scans, row, written
from monai.inferers import SliceInferer

from napari_pe import Model, Scan, read_scan
from napari_pe.base.workers import Workers, outcome
from napari_pe.segmentation.runtimes import wake
from napari_pe.segmentation.runtimes.devices import choose_device
from napari_pe.segmentation.runtimes.pytorch import load_network
from napari_pe.segmentation.search import Search
from napari_pe.segmentation.slabs import Slab

BACKBONES = ("inceptionresnetv2", "xception", "mobilenet_v2", "resnet50", "resnet18")
OPTIMISERS = 2
scratch, workers = Path(sys.argv[1]), Workers()
torch.set_grad_enabled(False)


def papers_seconds_a_slice(backbone: str) -> float:
    """Random weights take the same time."""
    network = smp.Unet(backbone, encoder_weights=None).eval()
    return median_seconds(lambda _: network(torch.rand(1, 3, 320, 320)), 3)


def monais_seconds_a_slice(
    model: Model, scan: Scan, device: str, batches: tuple[int, ...]
) -> float:
    """Each backbone gets its best batch size and memory format."""
    card, count, total = model.card, max(batches), 0.0
    box = (slice(50, 50 + count), *(slice(0, size) for size in scan.hu.shape[1:]))
    every_slice = card.encoding.model_copy(update={"plane_mm": 0})
    slices = Slab.cut(scan.hu, scan.geometry.spacing, box, every_slice, card.stride).encode()
    volume = torch.from_numpy(slices).transpose(0, 1)[None].to(device)
    for backbone in card.backbones:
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
    return total


def search(model: Model, scan: Scan, device: str, slices: int | None = None) -> tuple[float, float]:
    """Return the seconds to the first overlay and to the end, with the worker warm."""
    members, middle = model.card.member_names, len(scan.hu) // 2
    ready = outcome(workers.submit(wake, device, model, members))
    z, y, x = scan.thorax.box
    part = z if slices is None else slice(middle, middle + slices)
    for box in ((slice(middle, middle + 2), y, x), (part, y, x)):
        start = time.perf_counter()
        steps = Search(scan.hu, scan.geometry.spacing, box, model).run(
            members, workers.submit, ready, near=middle
        )
        times = [time.perf_counter() - start for progress in steps if progress.share]
    return times[0], times[-1] * (z.stop - z.start) / (part.stop - part.start)


def command(path: Path) -> tuple[float, float]:
    """Return the seconds and the peak gigabytes of `napari-pe predict`."""
    words = ["-m", "napari_pe", "predict", path, "--out", scratch / "out", "--device", "cpu"]
    start, peak = time.perf_counter(), 0.0
    with psutil.Popen([sys.executable, *words], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, gigabytes(process))
            time.sleep(0.2)
    assert process.returncode == 0
    return time.perf_counter() - start, peak


starter, paper = Model.load(), OPTIMISERS * sum(map(papers_seconds_a_slice, BACKBONES))
usual = [(path, read_scan(path)) for path in real_scans()[1:3]]
for size in ((200, 512), (200, 768), (2000, 512)):
    usual.append((written(scan := large_phantom(*size)[0], scratch), scan))
for path, scan in usual:
    taken, peak = command(path)
    row(
        "`predict`, against the paper's ten",
        f"{scan.name}, {peak:.1f} GB",
        taken,
        paper * len(scan.hu),
    )
for _, scan in usual[:3]:
    first, whole = search(starter, scan, "cpu")
    row(
        "the search, against MONAI",
        scan.name,
        whole,
        monais_seconds_a_slice(starter, scan, "cpu", (1, 4)) * len(scan.hu),
    )
    row("the first overlay, against the whole search", scan.name, first, whole)
if sys.argv[2]:
    full, scan = Model.load(sys.argv[2]), usual[0][1]
    theirs = monais_seconds_a_slice(full, scan, "cpu", (1, 2)) * len(scan.hu)
    row("the full-size ten, against MONAI", scan.name, search(full, scan, "cpu", 8)[1], theirs)
    if (gpu := choose_device()).kind == "cuda":
        scan = large_phantom(333)[0]
        theirs = monais_seconds_a_slice(full, scan, "cuda", (16, 64)) * len(scan.hu)
        row(f"the same on {gpu.label}", scan.name, search(full, scan, "cuda")[1], theirs)
