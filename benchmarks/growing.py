"""How well one click grows a real clot: its Dice with the truth, for each lesion of FUMPE.

Usage: python benchmarks/growing.py [PACK FOUND]

The click is where the lesion list would centre the lesion. No vote is used. The scans are those of
NAPARI_PE_DATA, with the starter's anatomy, which has seen them. PACK is instead a training run's
pack, and FOUND the folder of the anatomies that its left-out networks found.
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
from napari_pe.review.growing import grow_clot
from napari_pe.training.pack import Case, found_mark


def scans() -> Iterator[tuple[str, np.ndarray, Mask, Anatomy]]:
    if len(sys.argv) == 3:
        for found in sorted(Path(sys.argv[2]).iterdir()):
            case = Case(Path(sys.argv[1]) / found.name, found)
            if found_mark(found).is_file() and len(case.clot):
                yield found.name, case.hu, case.clot, case.anatomy
        return
    for path in real_scans():
        study = predict(path, members=["Triage"]).study
        yield path.name, study.scan.hu, study.truth, study.anatomy


print("| Scan | True mm3 | Grown mm3 | In other true clot | Artery at the click | Dice | CPU s |")
print("| --- " * 7 + "|")
dices = []
for name, hu, truth, anatomy in scans():
    spacing = anatomy.grid.spacing
    no_vote = Fusion(Votes.empty((), truth.shape), voxel_mm3=(mm3 := float(np.prod(spacing))))
    for true in truth.split():
        click, start = Lesion(true, no_vote).centre, time.process_time()
        try:
            grown = grow_clot(hu, spacing, click, anatomy)
        except ActionError:
            grown = Mask.empty(truth.shape)
        taken, shared = time.process_time() - start, grown.inside(true).sum()
        dices.append(2 * shared / (len(grown) + len(true)))
        others = (grown.inside(truth).sum() - shared) * mm3
        artery = anatomy.at("artery", np.multiply([click], spacing))[0]
        print(
            f"| {name} | {len(true) * mm3:.0f} | {len(grown) * mm3:.0f} | {others:.0f} "
            f"| {artery:.2f} | {dices[-1]:.2f} | {taken:.1f} |",
            flush=True,
        )
print(f"\nMedian Dice of {len(dices)} lesions: {statistics.median(dices):.3f}")
