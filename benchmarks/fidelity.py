"""What acceleration costs: each fold's members on their left-out patient, against plain fp32.

Usage: python benchmarks/fidelity.py MODEL WORK, with the folders of a `napari-pe train` run.
"""

import math
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from napari_pe import Model
from napari_pe.consensus.fusion import Fusion
from napari_pe.consensus.metrics import Scores
from napari_pe.consensus.votes import Votes
from napari_pe.segmentation.runtimes.devices import choose_device
from napari_pe.segmentation.search import Search
from napari_pe.segmentation.training.pack import Case

card, work = Model.load(sys.argv[1]).card, Path(sys.argv[2])
print("| Patient | Lowest member Dice with fp32 | Slice Dice, fp32 | Slice Dice, accelerated |")
print("| --- | --- | --- | --- |")
for row in (row for row in card.held_out if row.true_lesions):
    saved = next(work.glob(f"fold-*/{row.patient}.votes.npz"))
    case, fast = Case(work / "pack" / row.patient), Votes.load(saved)
    search = Search(case.hu, case.about.spacing, case.searched, Model.load(saved.parent))
    with ThreadPoolExecutor(1) as here:
        *_, last = search.run(fast.members, here.submit, choose_device("reference"))
    pairs = [(fast.of(member), last.votes.of(member)) for member in fast.members]
    lowest = min(2 * a.inside(b).sum() / (len(a) + len(b)) for a, b in pairs)
    plain, accelerated = (
        Scores(Fusion(votes, voxel_mm3=math.prod(case.about.spacing)), case.clot)
        for votes in (last.votes, fast)
    )
    dice = " | ".join(f"{scores.clot_slice_dice(row.k):.4f}" for scores in (plain, accelerated))
    print(f"| {row.patient} | {lowest:.4f} | {dice} |", flush=True)
