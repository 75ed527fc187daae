"""From a cohort to a model folder."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from napari_pe.base.errors import InputError
from napari_pe.imaging.phantom import make_phantom
from napari_pe.imaging.scan import Scan
from napari_pe.segmentation.model import Model
from napari_pe.segmentation.search import searchable_box
from napari_pe.segmentation.training.ensemble import Report, train_ensemble
from napari_pe.segmentation.training.pack import About, Case, cases_in
from napari_pe.segmentation.training.recipe import Recipe


def train(
    cohort: str | Path,
    out: str | Path,
    *,
    recipe: Recipe | str | Path = "starter",
    work: str | Path | None = None,
    credit: str = "",
    device: str = "auto",
    report: Report = lambda stage, done, total: None,
) -> Model:
    """Train an ensemble on a cohort in FUMPE's layout, or on a pack, and pick its K*.

    `work` (by default `<out>-work`) holds the pack, the folds and the checkpoints. The same call
    carries on after an interruption. `credit` goes into the card, for the data's source and terms.
    """
    cohort, out = Path(cohort).expanduser().resolve(), Path(out).expanduser().resolve()
    work = out.with_name(f"{out.name}-work") if work is None else Path(work).expanduser().resolve()
    if any(out.glob("*")) or out.is_file():
        raise InputError(f"{out}: already exists. Choose a new folder, so that nothing is lost.")
    if work.is_relative_to(out):
        raise InputError(
            f"{work}: holds patient images, so it must not be inside the model folder."
        )
    recipe = recipe if isinstance(recipe, Recipe) else Recipe.named(recipe)
    patients = cases_in(cohort) or _pack_fumpe(cohort, work / "pack", report)
    phantoms = []
    for done, seed in enumerate(recipe.phantom_seeds, 1):
        phantoms.append(_pack_phantom(seed, work / "phantoms" / str(seed)))
        report("Generating phantoms", done, len(recipe.phantom_seeds))
    return train_ensemble(
        patients, phantoms, recipe, out=out, work=work, credit=credit, device=device, report=report
    )


def _pack_fumpe(cohort: Path, pack: Path, report: Callable[[str, int, int], None]) -> list[Case]:
    # Imported here so that training from a pack runs where SimpleITK is not installed.
    from napari_pe.imaging.masks import read_mask
    from napari_pe.imaging.read import read_scan
    from napari_pe.imaging.studies import find_truth

    folders = sorted(folder for folder in cohort.glob("CT_scans/[!.]*") if folder.is_dir())
    if not folders:
        raise InputError(f"{cohort}: expected CT_scans/NAME/ and GroundTruth/NAME.mat, or a pack.")
    cases: dict[str, Case] = {}
    for done, folder in enumerate(folders, 1):
        scan = read_scan(folder)
        if (truth := find_truth(folder)) is None:
            raise InputError(f"{folder}: its mask GroundTruth/{folder.name}.mat is missing.")
        for name, other in cases.items():
            if scan.resembles(other.about.fingerprint):
                raise InputError(f"{folder}: the same scan as {name}, so it could not be left out.")
        cases[folder.name] = _pack(scan, read_mask(truth, scan), pack / folder.name)
        report("Reading scans", done, len(folders))
    return list(cases.values())


def _pack_phantom(seed: int, folder: Path) -> Case:
    if Case(folder).exists:
        return Case(folder)
    phantom = make_phantom(seed)
    return _pack(phantom.scan, phantom.truth, folder)


def _pack(scan: Scan, truth: np.ndarray, folder: Path) -> Case:
    """Crop a scan to its thorax, but keep any truth beyond that, where it counts as missed."""
    searched = searchable_box(scan)
    crop, inner = [], []
    for axis, where in zip(searched, np.nonzero(truth), strict=True):
        start, stop = where.min(initial=axis.start), where.max(initial=axis.stop - 1) + 1
        crop.append(slice(start, stop))
        inner.append((int(axis.start - start), int(axis.stop - start)))
    about = About(
        name=scan.name,
        identity=f"{scan.identity}-{np.flatnonzero(truth).sum()}",
        spacing=scan.geometry.spacing,
        searched=(inner[0], inner[1], inner[2]),
        fingerprint=scan.fingerprint,
    )
    return Case.write(folder, about, scan.hu[tuple(crop)], truth[tuple(crop)])
