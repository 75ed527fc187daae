"""What speed costs: the default path against plain fp32 PyTorch on every whole slice.

Usage: python benchmarks/fidelity.py [SCAN ...]

SCAN is one of SCANS. Each real scan also gets planted clots. Both paths find their own anatomy.
"""

import sys
from dataclasses import replace

import numpy as np
from common import real_scan

from napari_pe import Model, predict
from napari_pe.anatomy.maps import Grid
from napari_pe.base.workers import Workers, outcome
from napari_pe.consensus.fusion import Fusion
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.metrics import HIT_SHARE
from napari_pe.pipeline.opening import open_scan
from napari_pe.segmentation.runtimes import find_anatomy
from napari_pe.segmentation.runtimes.devices import choose_device
from napari_pe.segmentation.search import Search
from napari_pe.synthetic.blending import with_planted
from napari_pe.synthetic.planting import Planter

SCANS = ("PAT029", "PAT031", "PAT034", "LIDC-IDRI-0001", "QIN-LSC-0028")
model = Model.load()
members, k_star = model.card.member_names, model.card.k_star


def dice(one: Mask, other: Mask) -> float:
    return 2 * one.inside(other).sum() / (len(one) + len(other))


def covered(lesions: list[Mask], fusion: Fusion, k: int) -> np.ndarray:
    return np.array([one.inside(fusion.fuse(k)).mean() for one in lesions])


print("| Scan | Dice at K* | Lowest member's | Lesions hit at K*, lost, gained | At K = 1 |")
with Workers() as workers:
    for seed, name in enumerate(SCANS):
        if name not in (sys.argv[1:] or SCANS):
            continue
        opened = open_scan(real_scan(name))
        scan, spacing = opened.scan, opened.scan.geometry.spacing
        grid = Grid(scan.thorax.box, spacing, scan.geometry.shape)
        anatomy = outcome(workers.submit(find_anatomy, model, "cpu", grid, grid.coarsen(scan.hu)))
        clots = Planter(scan.hu, anatomy, np.random.default_rng(seed)).clots(40)
        hu, lesions = with_planted(scan.hu, clots), [clot.voxels for clot in clots]
        if truth := opened.truth:
            lesions += [truth.where(truth.components() == i) for i in set(truth.components())]
        fast = predict(replace(scan, hu=hu)).study
        search = Search(hu, spacing, tuple(slice(0, n) for n in scan.hu.shape), model)
        grid = fast.anatomy.grid
        found = workers.submit(find_anatomy, model, "reference", grid, grid.coarsen(hu))
        search.anatomy = outcome(found)
        *_, last = search.run(members, workers.submit, choose_device("reference"))
        plain = Fusion(last.votes, members, voxel_mm3=scan.geometry.voxel_mm3)
        cells = [
            f"{dice(fast.fusion.fuse(k_star), plain.fuse(k_star)):.3f}",
            f"{min(dice(fast.votes.of(m), last.votes.of(m)) for m in members):.3f}",
        ]
        for k in (k_star, 1):
            shares = [covered(lesions, fusion, k) for fusion in (fast.fusion, plain)]
            ours, theirs = (share >= HIT_SHARE for share in shares)
            lost = [f"{a:.1%} covered for {b:.1%}" for a, b in np.transpose(shares)[theirs & ~ours]]
            cells.append(f"{theirs.sum()} of {len(lesions)}, {lost or 0}, {(ours & ~theirs).sum()}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
