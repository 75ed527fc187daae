"""Training cases that are made and not read: phantoms, painted scans and planted copies."""

import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_pe.anatomy.maps import Anatomy, Labels
from napari_pe.base.errors import InputError
from napari_pe.consensus.mask import Mask
from napari_pe.synthetic import painted
from napari_pe.synthetic.phantom import make_phantom
from napari_pe.synthetic.planting import Planter
from napari_pe.training.pack import About, Case

_CLOTS = (20, 60)
_LOOK_ALIKES = 24
_LEAST_TRUNK_HU = 150
"""A weaker bolus is strengthened before clots are planted, which could not be seen otherwise."""
_SCALED_FROM_HU = 60
"""Only HU above this are scaled with the bolus. It is over `BLOOD_HU`, to spare soft tissue."""


def write_phantom(folder: Path, seed: int, *, crowded: bool, crop: bool) -> None:
    """Generate a phantom, and save it as a case."""
    phantom = make_phantom(seed, crowded=crowded)
    truth = Mask.from_dense(phantom.truth)
    Case.of(phantom.scan, truth, folder, crop=crop, labels=phantom.anatomy)


def write_painted(folder: Path, vessel_map: Path) -> None:
    """Paint a scan on a packed vessel map, and plant clots in it."""
    rng = _generator(folder)
    with np.load(vessel_map) as saved:
        try:
            hu, labels = painted.paint_scan(saved["labels"], tuple(saved["spacing"]), rng)
        except InputError as error:
            raise InputError(f"{vessel_map.stem}: {error}.") from error
    z, y, x = ((0, size) for size in hu.shape)
    about = About(name=folder.name, identity="", spacing=painted.SPACING, searched=(z, y, x))
    anatomy = Anatomy.from_labels(labels, hu, painted.SPACING)
    _plant(folder, about, hu, np.zeros(hu.shape, bool), labels, anatomy, rng)


def write_planted(folder: Path, patient: Case) -> None:
    """Copy a real scan, and plant clots and look-alikes in the arteries that were found in it."""
    rng, hu, anatomy = _generator(folder), patient.hu.copy(), patient.anatomy
    assert anatomy is not None
    if _SCALED_FROM_HU + 30 < (trunk := anatomy.trunk_hu or 0) < _LEAST_TRUNK_HU:
        stronger = rng.uniform(1, 1.5) * _LEAST_TRUNK_HU
        gain = (stronger - _SCALED_FROM_HU) / (trunk - _SCALED_FROM_HU)
        hu += (np.clip(hu - _SCALED_FROM_HU, 0, 2 * trunk) * (gain - 1)).astype(np.int16)
        anatomy = Anatomy(anatomy.grid, anatomy.maps, stronger)
    about = patient.about.model_copy(update={"name": folder.name})
    _plant(folder, about, hu, patient.truth.copy(), None, anatomy, rng)


def _plant(
    folder: Path,
    about: About,
    hu: NDArray[np.int16],
    truth: NDArray[np.bool_],
    labels: Labels | None,
    anatomy: Anatomy,
    rng: np.random.Generator,
) -> None:
    if anatomy.tree and anatomy.trunk_hu:
        planter = Planter(hu, anatomy, rng, Mask.from_dense(truth))
        for clot in planter.clots(int(rng.integers(*_CLOTS))):
            truth.reshape(-1)[clot.voxels.indices] = True
        planter.look_alikes(_LOOK_ALIKES)
    identity = f"{about.identity}-{folder.name}-{np.count_nonzero(truth)}"
    Case.write(folder, about.model_copy(update={"identity": identity}), hu, truth, labels)


def _generator(folder: Path) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(f"{folder.parent.name}/{folder.name}".encode()))
