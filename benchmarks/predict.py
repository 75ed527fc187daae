"""`napari-pe predict`, start to finish, against the paper's full-size ten in plain PyTorch.

The paper's ten are timed on a few slices, at the better of two batch sizes, and scaled to the
scan. Their weights are random, which does not change the time. Their reading and saving are free.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import segmentation_models_pytorch as smp
import torch
from common import median_seconds, real_scans, write_large_phantom

from napari_pe import read_scan

BACKBONES = ("inceptionresnetv2", "xception", "mobilenet_v2", "resnet50", "resnet18")
OPTIMISERS = 2


@torch.inference_mode()
def seconds_per_slice(backbone: str, batch: int) -> float:
    network, slices = (
        smp.Unet(backbone, encoder_weights=None).eval(),
        torch.rand(batch, 3, 320, 320),
    )
    return median_seconds(lambda _: network(slices), 3) / batch


paper = OPTIMISERS * sum(min(seconds_per_slice(b, batch) for batch in (1, 4)) for b in BACKBONES)
print(f"The paper's ten: {1000 * paper:.0f} ms a slice\n")
print("| Scan | Slices | Paper's ten, s | `predict`, s | Ratio |\n| --- | --- | --- | --- | --- |")
with tempfile.TemporaryDirectory() as folder:
    for path in (*real_scans()[1:3], write_large_phantom(Path(folder))[0]):
        command = ["-m", "napari_pe", "predict", path, "--out", folder, "--device", "cpu"]
        start = time.perf_counter()
        subprocess.run([sys.executable, *command], check=True, capture_output=True)
        ours, scan = time.perf_counter() - start, read_scan(path)
        theirs = paper * len(scan.hu)
        print(
            f"| {scan.name} | {len(scan.hu)} | {theirs:.0f} | {ours:.1f} | {theirs / ours:.1f}x |"
        )
