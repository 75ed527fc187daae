"""How well one click grows a real clot: its Dice with the truth, for each lesion of FUMPE.

Usage: python benchmarks/growing.py [RESULTS | PACK FOUND]

The click is where the lesion list would centre the lesion. No vote is used. The scans are those of
NAPARI_PE_DATA, with the starter's anatomy, which trained on them. RESULTS is a folder that
`napari-pe predict` wrote for them, which saves finding the anatomy again. PACK is instead a
training run's pack, and FOUND the folder of the anatomies that its left-out networks found.
"""

import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import real_scans

from napari_pe import predict
from napari_pe.anatomy.maps import Anatomy
from napari_pe.base.errors import ActionError
from napari_pe.consensus.fusion import Fusion
from napari_pe.consensus.lesion import Lesion
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.votes import Votes
from napari_pe.imaging.geometry import Shape, Triple
from napari_pe.pipeline.opening import open_result
from napari_pe.review.growing import grow_clot
from napari_pe.storage.results import ResultFolder
from napari_pe.training.pack import Case, found_mark


def scans(*folders: Path) -> Iterator[tuple[str, np.ndarray, Mask, Anatomy]]:
    if len(folders) == 2:
        for found in sorted(folders[1].iterdir()):
            case = Case(folders[0] / found.name, found)
            if found_mark(found).is_file() and len(case.clot):
                yield found.name, case.hu, case.clot, case.anatomy
    elif folders:
        for result in ResultFolder.all_in(folders[0]):
            if result.result().truth and len(result.truth()):
                opened = open_result(result.path)
                yield opened.scan.name, opened.scan.hu, opened.truth, opened.saved_vote.anatomy
    else:
        for path in real_scans():
            study = predict(path, members=["Screen"]).study
            yield path.name, study.scan.hu, study.truth, study.anatomy


def grown_from(click: Shape, hu: np.ndarray, spacing: Triple, anatomy: Anatomy | None) -> Mask:
    try:
        return grow_clot(hu, spacing, click, anatomy)
    except ActionError:
        return Mask.empty(hu.shape)


print("| Scan | True mm3 | Grown mm3 | In other true clot | CPU s | Dice | Without anatomy |")
print("| --- " * 7 + "|")
table = []
for name, hu, truth, anatomy in scans(*map(Path, sys.argv[1:])):
    spacing = anatomy.grid.spacing
    no_vote = Fusion(Votes.empty((), truth.shape), voxel_mm3=(mm3 := float(np.prod(spacing))))
    for true in truth.split():
        click, start = Lesion(true, no_vote).centre, time.process_time()
        grown, taken = grown_from(click, hu, spacing, anatomy), time.process_time() - start
        masks = grown, grown_from(click, hu, spacing, None)
        table.append([2 * mask.inside(true).sum() / (len(mask) + len(true)) for mask in masks])
        others = (grown.inside(truth).sum() - grown.inside(true).sum()) * mm3
        print(
            f"| {name} | {len(true) * mm3:.0f} | {len(grown) * mm3:.0f} | {others:.0f} "
            f"| {taken:.1f} | {' | '.join(f'{dice:.2f}' for dice in table[-1])} |",
            flush=True,
        )
medians = (f"{statistics.median(column):.3f}" for column in zip(*table, strict=True))
print(f"| Median of {len(table)} | | | | | {' | '.join(medians)} |")
if len(sys.argv) < 3:
    print("\nThe starter's anatomy trained on these patients.")
