"""What docs/models.md reports beyond the card. WORK is the folder of the model's training run.

Usage: python benchmarks/accuracy.py real|steady|scanners|anatomy MODEL WORK
       python benchmarks/accuracy.py planted MODEL WORK SET

Each scan is scored by the fold that left it out, through `predict`, at MODEL's K and thresholds.

real       the left-out scans' figures, and those at each K
planted    the frozen set of `planted_set.py`, and how many of its clots the screen loses
steady     the masks of scans that are moved by a few pixels
scanners   the patients with clot, made to look like other scanners and boluses
anatomy    real clot within the found arteries, and side and level on generated trees
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from common import real_scan
from planted_set import SIZES_MM3, clots_in, print_hits, scored
from scipy import ndimage

from napari_pe import Model, Scan, make_phantom, predict
from napari_pe.anatomy.maps import ARTERY, Grid
from napari_pe.anatomy.measures import locate
from napari_pe.base.workers import Workers
from napari_pe.consensus.fusion import Fusion
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.metrics import HIT_SHARE
from napari_pe.consensus.probabilities import LOGITS_A_STEP
from napari_pe.imaging.geometry import Geometry
from napari_pe.imaging.nearest import PointIndex
from napari_pe.io.itk import resample
from napari_pe.pipeline.opening import open_scan
from napari_pe.pipeline.prediction import Prediction
from napari_pe.segmentation.runtimes import find_anatomy
from napari_pe.segmentation.runtimes.devices import choose_device
from napari_pe.segmentation.search import Search
from napari_pe.training.pack import Case

model, work = Model.load(sys.argv[2]), Path(sys.argv[3])
members, k_star = model.card.member_names, model.card.k_star
KS = range(1, len(members) + 1)
SMALL_SECTION_MM2 = 30
Study = tuple[Scan, np.ndarray]


def fold_without(name: str) -> Model:
    return Model.load(next(work.glob(f"fold-*/{name}.votes.npz")).parent)


def run(name: str, scan: Scan | Path, truth: np.ndarray | None = None) -> Prediction:
    fold = fold_without(name)
    step = round((model.card.thresholds.seed - fold.card.thresholds.seed) / LOGITS_A_STEP)
    return predict(scan, model=fold, k=k_star, threshold_step=step, truth=truth)


def left_out(*, with_clot: bool = False) -> Iterator[tuple[str, Study]]:
    for row in model.card.held_out:
        if row.true_lesions or not with_clot:
            opened = open_scan(real_scan(row.patient))
            truth = opened.truth or Mask.empty(opened.scan.geometry.shape)
            yield row.patient, (opened.scan, np.asarray(truth))


def dice(one: Mask, other: Mask) -> float:
    return 2 * one.inside(other).sum() / (len(one) + len(other)) if one or other else 1


def small_sections(truth: np.ndarray, mask: np.ndarray, pixel_mm2: float) -> tuple[int, int]:
    """Count the true clot's small pieces in single slices: those that are hit, and all."""
    in_plane = np.pad(np.ones((1, 3, 3)), ((1, 1), (0, 0), (0, 0)))
    section = ndimage.label(truth, in_plane)[0][truth] - 1
    sizes, covered = np.bincount(section), np.bincount(section, mask[truth])
    small = sizes * pixel_mm2 < SMALL_SECTION_MM2
    return int((covered >= HIT_SHARE * sizes)[small].sum()), int(small.sum())


def real() -> None:
    rows = []
    for name, (scan, truth) in left_out():
        prediction, spacing = run(name, scan, truth), scan.geometry.spacing
        prediction.save(work / "results")
        study = prediction.study
        for k in KS:
            one = study.scores.whole_scan(k, spacing)
            mask = np.asarray(study.fusion.fuse(k))
            hit, sections = small_sections(truth, mask, spacing[1] * spacing[2])
            rows.append(
                {"scan": name, "K": k, "clot": bool(truth.any()), "slice Dice": one.clot_slice_dice}
                | {"volume Dice": one.dice, "false mL": one.false_ml, "missed mL": one.missed_ml}
                | vars(one.detection)
                | {"small sections": sections, "of them hit": hit}
            )
        alike = [dice(*map(study.votes.of, pair)) for pair in combinations(members, 2)]
        print(
            f"{name}: study score {study.triage_score:.3f}, "
            f"{study.votes.screened.share:.1%} of the tiles flagged, "
            f"Dice between members {min(alike):.2f} to {max(alike):.2f}"
        )
    table = pd.DataFrame(rows)
    print(table.query("K == @k_star").round(2).to_string())
    print(table.drop(columns="scan").groupby(["clot", "K"]).mean().round(2).to_string())


def planted() -> None:
    folder, results, lost, rows = Path(sys.argv[4]), work / "planted-results", 0, []
    with Workers() as workers:
        for path in sorted(folder.glob("*.nii")):
            name = path.stem.rpartition("-")[0]
            prediction = run(name, path)
            prediction.save(results)
            study = prediction.study
            for clot in clots_in(folder, path.stem):
                hits = {k: clot.inside(study.fusion.fuse(k)).mean() >= HIT_SHARE for k in KS}
                rows.append({"mm3": round(len(clot) * study.fusion.voxel_mm3), **hits})
                # Only a clot that was missed, and not wholly flagged, can be the screen's loss.
                if not hits[k_star] and study.votes.screened.share_of(clot) < 1:
                    lost += found_everywhere(clot, prediction, fold_without(name), workers)
    by_k = pd.DataFrame(rows)
    print(by_k.groupby(pd.cut(by_k.pop("mm3"), SIZES_MM3), observed=True).mean().round(2))
    print_hits(table := scored(folder, results))
    print(f"The screen lost {lost} of the {table['hit'].sum() + lost:.0f} found everywhere.")


def found_everywhere(clot: Mask, screened: Prediction, fold: Model, workers: Workers) -> bool:
    study, points = screened.study, clot.points()
    scan, reach = study.scan, np.rint(np.divide(12, study.scan.geometry.spacing)).astype(int)
    low, high = points.min(axis=0) - reach, points.max(axis=0) + reach
    box = tuple(map(slice, low.clip(0).tolist(), np.minimum(high, scan.hu.shape).tolist()))
    search = Search(scan.hu, scan.geometry.spacing, box, fold, everywhere=True)
    search.anatomy = study.anatomy
    *_, last = search.run(members, workers.submit, choose_device())
    votes = last.votes.at_threshold(study.threshold_step)
    mask = Fusion(votes, members, voxel_mm3=scan.geometry.voxel_mm3).fuse(k_star)
    return bool(clot.inside(mask).mean() >= HIT_SHARE)


def steady() -> None:
    """Air moves in at one edge. A fraction of a pixel is interpolated, which also blurs."""
    for name, (scan, _) in left_out(with_clot=True):
        first = Mask.from_dense(run(name, scan).mask)
        for shift in ((0, 3, 5), (0, -8, 4), (0, 3.5, 0.5)):
            hu = np.stack([ndimage.shift(z, shift[1:], order=1, cval=-1024) for z in scan.hu])
            moved = run(name, replace(scan, hu=hu)).mask
            back = Mask.from_dense(np.roll(moved, [-int(by) for by in shift], (0, 1, 2)))
            print(f"{name} moved by {shift}: Dice {dice(first, back):.3f}")


def anatomy() -> None:
    for row in model.card.held_out:
        case = Case(work / "pack" / row.patient, work / "found" / "pack" / row.patient)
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


def weakened(trunk_hu: float, scan: Scan, truth: np.ndarray) -> Study:
    """Scale all enhancement above unenhanced blood, so that the trunk has `trunk_hu`."""
    grid = Grid(scan.thorax.box, scan.geometry.spacing, scan.geometry.shape)
    before = find_anatomy(model, "cpu", grid, grid.coarsen(scan.hu)).trunk_hu
    loss = np.maximum(scan.hu - 50, 0) * np.float32(1 - (trunk_hu - 50) / (before - 50))
    return replace(scan, hu=(scan.hu - loss).astype(np.int16)), truth


def scanners() -> None:
    scores: dict[str, list[float]] = {}
    for patient, study in left_out(with_clot=True):
        changes: dict[str, Callable[..., Study]] = {
            "as scanned": lambda *study: study,
            "the bolus scaled to 220 HU": partial(weakened, 220),
            "0.9 mm pixels, 3 mm slices": partial(regridded, (3, 0.9, 0.9)),
            "a sharp kernel and 40 HU more noise": lambda *study: noisy(*sharp(*study)),
        }
        for name, change in changes.items():
            found = run(patient, *change(*study)).study.scores
            scores.setdefault(name, []).append(found.clot_slice_dice(k_star))
    for name, own in scores.items():
        print(f"| {name} | {' | '.join(f'{one:.2f}' for one in (*own, np.mean(own)))} |")


{one.__name__: one for one in (real, planted, steady, scanners, anatomy)}[sys.argv[1]]()
