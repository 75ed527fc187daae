"""What docs/models.md reports beyond the card. WORK is the folder of the model's training run.

Usage: python benchmarks/accuracy.py curve|planted|scanners|anatomy MODEL WORK

curve      the left-out scans' figures at each K
planted    made-up clots in the left-out chests that have none of their own
scanners   the left-out patients with clot, made to look like other scanners and boluses
anatomy    real clot within the found arteries, and side and level on generated trees
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import real_scans
from scipy import ndimage

from napari_pe import Model, Scan, make_phantom, predict
from napari_pe.anatomy.contrast import Phase, contrast_phase
from napari_pe.anatomy.maps import ARTERY, Grid
from napari_pe.anatomy.measures import locate
from napari_pe.anatomy.ranking import triage_score
from napari_pe.base.workers import Workers
from napari_pe.consensus.fusion import Fusion
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.metrics import Scores
from napari_pe.consensus.votes import Votes
from napari_pe.imaging.geometry import Geometry
from napari_pe.imaging.nearest import PointIndex
from napari_pe.io.itk import resample
from napari_pe.pipeline.opening import open_scan
from napari_pe.pipeline.planting import plant_many, runner
from napari_pe.segmentation.runtimes import find_anatomy
from napari_pe.segmentation.runtimes.devices import choose_device
from napari_pe.training.pack import Case

model, work = Model.load(sys.argv[2]), Path(sys.argv[3])
members = model.card.member_names
KS = range(1, len(members) + 1)
Study = tuple[Scan, np.ndarray]


def left_out_cases() -> Iterator[tuple[Case, Path]]:
    """Yield each packed scan, with its left-out anatomy, and the file of its left-out votes."""
    for row in model.card.held_out:
        case = Case(work / "pack" / row.patient, work / "found" / "pack" / row.patient)
        yield case, next(work.glob(f"fold-*/{row.patient}.votes.npz"))


def left_out() -> Iterator[tuple[Model, int, Study]]:
    """Yield each patient with clot, uncropped, with the fold that left them out and its K."""
    paths = {path.name: path for path in real_scans()}
    for row, (case, votes) in zip(model.card.held_out, left_out_cases(), strict=True):
        if case.clot:
            opened = open_scan(paths[row.patient])
            yield Model.load(votes.parent), row.k, (opened.scan, np.asarray(opened.truth))


def fusion_of(votes: Votes, case: Case) -> Fusion:
    return Fusion(votes, members, voxel_mm3=float(np.prod(case.about.spacing)))


def curve() -> None:
    rows = []
    for case, votes in left_out_cases():
        scores = Scores(fusion_of(Votes.load(votes), case), case.clot)
        print(f"{case.about.name}: triage score {triage_score(scores.fusion, case.anatomy):.3f}")
        for k in KS:
            one = scores.whole_scan(k, case.about.spacing)
            found = one.detection
            with_clot = {"slice Dice": one.clot_slice_dice, "lesions hit": found.hit_lesions}
            without = {"false mL": one.false_ml, "candidates": found.false_lesions}
            rows.append(
                {"K": k, **(with_clot if case.clot else without | {"clean": not one.mask_ml})}
            )
    by_k = pd.DataFrame(rows).astype(float).groupby("K")
    means, sums = by_k.mean(), by_k.sum()[["lesions hit", "clean"]]
    print(means.assign(**sums).T.round(2).to_string())


def planted() -> None:
    rows, hits = [], [f"K={k}" for k in KS]
    with Workers() as workers:
        for seed, (case, votes) in enumerate(left_out_cases()):
            if case.clot or case.anatomy.trunk_hu < 150:
                continue
            fold, rng = Model.load(votes.parent), np.random.default_rng(seed)
            run = runner(workers.submit, choose_device())
            bolus = "good" if contrast_phase(case.anatomy) == Phase.GOOD else "weak"
            for kind, clot in plant_many(case.hu, case.anatomy, case.searched, fold, run, rng, 45):
                rows.append((bolus, kind, clot.volume_mm3, *(clot.highest_k >= k for k in KS)))
    table = pd.DataFrame(rows, columns=["bolus", "kind", "mm3", *hits])
    table["mm3"] = pd.cut(table["mm3"], [0, 40, 200, np.inf])
    for by in (["mm3"], ["bolus", "mm3"], ["mm3", "kind"]):
        groups = table.groupby(by, observed=True)
        print(groups[hits].mean().round(2).assign(clots=groups.size()).to_string())


def anatomy() -> None:
    for case, _ in left_out_cases():
        if case.clot:
            arteries = Mask.from_dense(case.anatomy.label_map() == ARTERY)
            places = (mask.points() * case.about.spacing for mask in (arteries, case.clot))
            apart = PointIndex(next(places)).query(next(places))[0]
            print(
                f"{case.about.name}: {np.mean(apart == 0):.0%}, {np.mean(apart <= 2):.0%} in 2 mm"
            )
    sides, levels = [], []
    for phantom in map(make_phantom, range(101, 106)):
        scan = phantom.scan
        grid = Grid(scan.thorax.box, scan.geometry.spacing, scan.geometry.shape)
        found = find_anatomy(model, "cpu", grid, grid.coarsen(scan.hu))
        # A clot lodges in an artery of 3 mm or more. It is taken as that branch's middle fifth.
        for branch in (branch for branch in phantom.arteries if branch.radius >= 1.5):
            line = branch.start + np.linspace(0.4, 0.6, 9)[:, None] * (branch.end - branch.start)
            location = locate(found, line - scan.geometry.origin)
            sides.append(location.side == ("left" if branch.end[2] > 0 else "right"))
            levels.append((branch.level, location.level == branch.level))
    by_level = pd.DataFrame(levels, columns=["level", "right"]).groupby("level")["right"]
    level = np.mean([right for _, right in levels])
    print(f"{len(sides)} branches: side {np.mean(sides):.1%}, level {level:.1%}")
    print(by_level.agg(["mean", "size"]).round(2).to_string())


def regridded(spacing: tuple[float, float, float], scan: Scan, truth: np.ndarray) -> Study:
    """Thicker slices are averages of the thin ones, as a scanner's are."""
    old = scan.geometry
    grid = Geometry.upright(
        tuple(np.multiply(old.shape, old.spacing) // spacing), spacing, old.origin
    )
    thick = max(1, round(spacing[0] / old.spacing[0]))
    hu = resample(ndimage.uniform_filter1d(scan.hu, thick, 0), old, grid, fill=-1024, smooth=True)
    return replace(scan, hu=hu, geometry=grid, source=grid), resample(
        truth.view(np.uint8), old, grid
    )


def noisy(scan: Scan, truth: np.ndarray) -> Study:
    noise = np.random.default_rng(0).standard_normal(scan.hu.shape, np.float32)
    return replace(scan, hu=(scan.hu + 40 * noise).astype(np.int16)), truth


def sharp(scan: Scan, truth: np.ndarray) -> Study:
    hu = scan.hu.astype(np.float32)
    hu += 1.5 * (hu - ndimage.gaussian_filter(hu, (0, 1, 1)))
    return replace(scan, hu=hu.clip(-1024, 32000).astype(np.int16)), truth


def weakened(trunk_hu: float, fold: Model, scan: Scan, truth: np.ndarray) -> Study:
    """Scale all enhancement above unenhanced blood, so that the trunk has `trunk_hu`."""
    grid = Grid(scan.thorax.box, scan.geometry.spacing, scan.geometry.shape)
    before = find_anatomy(fold, "cpu", grid, grid.coarsen(scan.hu)).trunk_hu
    loss = np.maximum(scan.hu - 50, 0) * np.float32(1 - (trunk_hu - 50) / (before - 50))
    return replace(scan, hu=(scan.hu - loss).astype(np.int16)), truth


def scanners() -> None:
    scores: dict[str, list[float]] = {}
    for fold, k, study in left_out():
        changes: dict[str, Callable[..., Study]] = {
            "as scanned": lambda *study: study,
            "the bolus scaled to 220 HU": partial(weakened, 220, fold),
            "0.9 mm pixels, 3 mm slices": partial(regridded, (3, 0.9, 0.9)),
            "a sharp kernel and 40 HU more noise": lambda *study: noisy(*sharp(*study)),
        }
        for name, change in changes.items():
            scan, truth = change(*study)
            found = predict(scan, model=fold, k=k, truth=truth).study.scores
            scores.setdefault(name, []).append(found.clot_slice_dice(k))
    for name, own in scores.items():
        print(f"| {name} | {' | '.join(f'{one:.2f}' for one in (*own, np.mean(own)))} |")


{one.__name__: one for one in (curve, planted, scanners, anatomy)}[sys.argv[1]]()
