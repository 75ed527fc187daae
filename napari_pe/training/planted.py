"""A training scan's made-up clots and look-alikes, kept as differences to mix into any patch."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_pe.base.files import VersionedFile, replacing
from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Shape
from napari_pe.synthetic.blending import Planted

_VOXELS = "voxels.npy"
_VOXEL = np.dtype([("index", "i8"), ("difference", "i2"), ("label", "u1")])


class _Index(VersionedFile):
    shape: Shape
    kinds: tuple[str, ...]
    sizes: tuple[int, ...]


def planted_mark(folder: Path) -> Path:
    """Return the file that `save_planted` writes last."""
    return folder / "planted.json"


def save_planted(folder: Path, items: Sequence[Planted], shape: Shape) -> None:
    """Save them uncompressed, so that they can be mapped from the disk."""
    parts = [
        np.rec.fromarrays([one.changed.indices, one.difference, one.labels], _VOXEL)
        for one in items
    ]
    with replacing(folder / _VOXELS) as scratch:
        np.save(scratch, np.concatenate([np.zeros(0, _VOXEL), *parts]))
    kinds, sizes = tuple(one.kind for one in items), tuple(map(len, parts))
    _Index(shape=shape, kinds=kinds, sizes=sizes).save(planted_mark(folder))


def load_planted(folder: Path) -> list[Planted]:
    """Map what `save_planted` wrote."""
    index = _Index.load(planted_mark(folder))
    voxels = np.asarray(np.load(folder / _VOXELS, mmap_mode="r"))
    parts = np.split(voxels, np.cumsum(index.sizes, dtype=int))[:-1]
    return [
        Planted(kind, Mask(index.shape, part["index"]), part["difference"], part["label"])
        for kind, part in zip(index.kinds, parts, strict=True)
    ]
