"""What docs/models.md reports beyond the card. WORK is the folder of the model's training run.

Usage: python benchmarks/accuracy.py phantoms|scanners|fidelity MODEL WORK

phantoms   detection by clot size on unseen phantoms
scanners   each fold's members on their left-out patient, made to look like other scanners
fidelity   the default path against plain fp32 PyTorch on whole slices
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from common import real_scans
from scipy import ndimage

from napari_pe import Model, Scan, make_phantom, predict
from napari_pe.base.workers import Workers
from napari_pe.consensus.fusion import Fusion
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.metrics import Scores
from napari_pe.imaging.geometry import Box, Geometry
from napari_pe.io.itk import resample
from napari_pe.pipeline.opening import open_scan
from napari_pe.segmentation.runtimes.devices import choose_device
from napari_pe.segmentation.search import Search

model, work = Model.load(sys.argv[2]), Path(sys.argv[3])
Study = tuple[Scan, np.ndarray]


def left_out() -> Iterator[tuple[Model, int, Study]]:
    paths = {path.name: path for path in real_scans()}
    for row in (row for row in model.card.held_out if row.true_lesions):
        opened, saved = (
            open_scan(paths[row.patient]),
            next(work.glob(f"fold-*/{row.patient}.votes.npz")),
        )
        yield Model.load(saved.parent), row.k, (opened.scan, np.asarray(opened.truth))


def phantoms() -> None:
    print("| Phantoms | K | under 20 mm³ | 20 to 100 | 100 to 1000 | more | False lesions a scan |")
    for name, seeds, crowded in (
        ("plain", range(101, 106), False),
        ("crowded", range(101, 104), True),
    ):
        made = (make_phantom(seed, crowded=crowded) for seed in seeds)
        scores = [predict(one.scan, model=model, truth=one.truth).study.scores for one in made]
        sizes = np.concatenate(
            [np.bincount(s.true_components) * s.fusion.voxel_mm3 for s in scores]
        )
        bins = np.digitize(sizes, (20, 100, 1000))
        for k in sorted({model.card.k_star, 3, 1}, reverse=True):
            hits, false = map(np.concatenate, zip(*(s.matches(k) for s in scores), strict=True))
            cells = [f"{hits[bins == i].sum()} of {(bins == i).sum()}" for i in range(4)]
            cells.append(f"{false.sum() / len(seeds):.1f}")
            print(f"| {len(seeds)} {name} | {k} | {' | '.join(cells)} |", flush=True)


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


def scanners() -> None:
    changes: dict[str, Callable[..., Study]] = {
        "as scanned": lambda *study: study,
        "0.5 mm pixels, 0.6 mm slices": partial(regridded, (0.6, 0.5, 0.5)),
        "0.9 mm pixels, 3 mm slices": partial(regridded, (3, 0.9, 0.9)),
        "40 HU more noise": noisy,
        "a sharp kernel": sharp,
    }
    scores = {name: [] for name in changes}
    for fold, k, study in left_out():
        for name, change in changes.items():
            scan, truth = change(*study)
            scores[name].append(
                predict(scan, model=fold, k=k, truth=truth).study.scores.clot_slice_dice(k)
            )
    for name, own in scores.items():
        print(f"| {name} | {' | '.join(f'{one:.2f}' for one in (*own, np.mean(own)))} |")


def dice(ours: Mask, theirs: Mask, box: Box) -> list[float]:
    """Return the Dice over the whole scan, and within `box`."""
    a, b = np.asarray(ours), np.asarray(theirs)
    return [2 * (a & b)[part].sum() / (a[part].sum() + b[part].sum()) for part in (..., box)]


def fidelity() -> None:
    print("| Scan | Fused Dice | In our box | Lowest member's | In our box | True lesions lost |")
    phantom = make_phantom(101, crowded=True)
    studies = [*left_out(), (model, model.card.k_star, (phantom.scan, phantom.truth))]
    with Workers() as workers:
        for own, k, (scan, truth) in studies:
            fast, members = predict(scan, model=own, truth=truth).study, own.card.member_names
            whole = (scan.thorax.box[0], *(slice(0, size) for size in scan.hu.shape[1:]))
            search = Search(scan.hu, scan.geometry.spacing, whole, own)
            *_, last = search.run(members, workers.submit, choose_device("reference"))
            plain = Fusion(last.votes, members, voxel_mm3=scan.geometry.voxel_mm3)
            box = scan.thorax.box
            fused = dice(fast.fusion.fuse(k), plain.fuse(k), box)
            alone = np.min([dice(fast.votes.of(m), last.votes.of(m), box) for m in members], axis=0)
            lost = Scores(plain, fast.truth).matches(k)[0] & ~fast.scores.matches(k)[0]
            cells = " | ".join(f"{one:.3f}" for one in (*fused, *alone))
            print(f"| {scan.name} | {cells} | {lost.sum()} |", flush=True)


{"phantoms": phantoms, "scanners": scanners, "fidelity": fidelity}[sys.argv[1]]()
