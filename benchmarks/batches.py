"""Cutting one batch of the default recipe, on CUDA against one CPU core. speed.py runs this."""

import sys
from pathlib import Path

import torch
from common import median_seconds, real_scans, row

from napari_pe import Model
from napari_pe.pipeline.opening import open_scan
from napari_pe.segmentation.runtimes import find_anatomy
from napari_pe.training.feed import Feed
from napari_pe.training.pack import Case, save_found
from napari_pe.training.recipe import Recipe


def seconds_a_batch(case: Case, device: str) -> float:
    batches = Feed(Recipe.named("default"), [case], (), 0, 0, device).batches(range(11), 1)
    return median_seconds(lambda _: next(batches)[0].sum().item(), 10)


scratch = Path(sys.argv[1])
torch.set_num_threads(1)
for path in real_scans()[:1] if torch.cuda.is_available() else ():
    opened = open_scan(path)
    case = Case.of(opened.scan, opened.truth, scratch / "case", crop=True)
    save_found(find_anatomy(Model.load(), "cpu", case.grid, case.grid.coarsen(case.hu)), scratch)
    times = (seconds_a_batch(Case(case.folder, scratch), device) for device in ("cuda", "cpu"))
    row("a training batch on CUDA, against one core", path.name, *times)
