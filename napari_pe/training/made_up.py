"""Training data that is made and not read: phantoms, painted scans and planted clots."""

import zlib
from pathlib import Path

import numpy as np

from napari_pe.base.errors import InputError
from napari_pe.consensus.mask import Mask
from napari_pe.synthetic import painted
from napari_pe.synthetic.blending import with_planted
from napari_pe.synthetic.phantom import make_phantom
from napari_pe.synthetic.planting import Planter
from napari_pe.training.pack import About, Case
from napari_pe.training.planted import save_planted

_CLOTS_A_LOOK_ALIKE = 3
_CLOTS_IN_A_COPY = 30


def write_phantom(folder: Path, seed: int, *, crowded: bool, crop: bool) -> None:
    """Generate a phantom, and save it as a case."""
    phantom = make_phantom(seed, crowded=crowded)
    truth = Mask.from_dense(phantom.truth)
    Case.of(phantom.scan, truth, folder, crop=crop, labels=phantom.anatomy)


def write_painted(folder: Path, vessel_map: Path) -> None:
    """Paint a clot-free scan on a packed vessel map."""
    with np.load(vessel_map) as saved:
        try:
            hu, labels = painted.paint_scan(
                saved["labels"], tuple(saved["spacing"]), _generator(folder)
            )
        except InputError as error:
            raise InputError(f"{vessel_map.stem}: {error}.") from error
    z, y, x = ((0, size) for size in hu.shape)
    about = About(
        name=folder.name, identity=folder.name, spacing=painted.SPACING, searched=(z, y, x)
    )
    Case.write(folder, about, hu, np.zeros(hu.shape, bool), labels)


def write_planted(folder: Path, case: Case, clots: int) -> None:
    """Make clots and look-alikes for a case's arteries. They overlap, so are used one at a time."""
    items = []
    if planter := _planter(folder, case):
        items = [planter.clot() for _ in range(clots)]
        items += [planter.look_alike() for _ in range(clots // _CLOTS_A_LOOK_ALIKE)]
    save_planted(folder, [one for one in items if one], case.grid.scan_shape)


def write_planted_copy(folder: Path, case: Case) -> None:
    """Copy a case, with planted clots as its only truth, to measure how many of them are found."""
    planter = _planter(folder, case)
    clots = planter.clots(_CLOTS_IN_A_COPY) if planter else []
    hu, truth = with_planted(case.hu, clots), np.zeros(case.hu.shape, bool)
    for clot in clots:
        truth.reshape(-1)[clot.voxels.indices] = True
    identity = f"{case.about.identity}-planted"
    Case.write(folder, case.about.model_copy(update={"identity": identity}), hu, truth)


def _planter(folder: Path, case: Case) -> Planter | None:
    anatomy = case.anatomy
    if anatomy is None or anatomy.tree is None or anatomy.trunk_hu is None:
        return None
    return Planter(case.hu, anatomy, _generator(folder), case.clot)


def _generator(folder: Path) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(f"{folder.parent.name}/{folder.name}".encode()))
