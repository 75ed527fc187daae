"""What the anatomy's network sees, and how its answer becomes an `Anatomy`."""

from collections.abc import Callable

import numpy as np

from napari_pe.anatomy.maps import ARTERY, CELL_MM, CLOT, Anatomy, Grid
from napari_pe.anatomy.strays import clear_strays
from napari_pe.base.errors import InputError
from napari_pe.imaging.resampling import Floats


def anatomy_input(hu: Floats, y_mm: float = 0, x_mm: float = 0) -> Floats:
    """Return (3, z, y, x) for a block whose centre lies so far from the thorax's."""
    return np.stack(np.broadcast_arrays(hu, *places_in(hu.shape, y_mm, x_mm)), dtype=np.float32)


def places_in(shape: tuple[int, ...], y_mm: float = 0, x_mm: float = 0) -> tuple[Floats, Floats]:
    """Return the input's y and x for a block whose centre lies so far from the thorax's."""
    _, rows, columns = ((np.arange(n) - (n - 1) / 2) * CELL_MM for n in shape)
    return ((rows[:, None] + y_mm) / 100).astype("f4"), ((columns + x_mm) / 100).astype("f4")


def find_in(grid: Grid, hu: Floats, network: Callable[[Floats], Floats], stride: int) -> Anatomy:
    """Run `network`, from inputs to logits, on a scan that is on `grid`.

    A network's answer changes with where its strides fall, so they fall on any anchor.
    """
    centred = np.negative(hu.shape) % stride // 2
    before = np.negative(grid.anchor_cell) % stride if grid.anchor else centred
    after = -(before + hu.shape) % stride
    padded = np.pad(hu, np.c_[before, after], mode="edge")
    _, y_mm, x_mm = (after - before) // 2 * CELL_MM
    own = map(slice, before, before + hu.shape)
    logits = network(anatomy_input(padded, y_mm, x_mm)[None])[0][:, *own]
    if not np.isfinite(highest := logits.max(axis=0)).all():
        raise InputError("The anatomy's output is not a number, so its weights are damaged.")
    logits -= highest
    shares = np.exp(logits, out=logits)
    shares *= 255 / shares.sum(axis=0)
    shares[ARTERY] += shares[CLOT]
    maps = np.rint(shares[1:]).astype(np.uint8, order="C")
    clear_strays(maps)
    return Anatomy.measured(grid, maps, hu)
