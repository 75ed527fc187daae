"""FUMPE's masks, which are MATLAB files with no geometry of their own."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.io import loadmat, whosmat

from napari_pe.base.errors import FileError, InputError
from napari_pe.base.warnings import muted_warnings
from napari_pe.imaging.scan import Scan
from napari_pe.io.limits import describe_shape


def read_fumpe(path: Path, scan: Scan) -> NDArray[Any]:
    """Return `Mask` on `scan.slices`. It is (row, column, slice), in the order of file names."""
    try:
        with muted_warnings():
            _check_fits(path, {name: shape for name, shape, _ in whosmat(path)}.get("Mask"), scan)
            mask = loadmat(path, variable_names=["Mask"])["Mask"]
    except InputError:
        raise
    except Exception as error:  # SciPy raises a different kind for each way of being damaged.
        raise FileError(path, "damaged, or not a MATLAB file of version 5 to 7.") from error
    return np.asarray(mask.transpose(2, 0, 1)[np.argsort(scan.file_order or ())])


def _check_fits(path: Path, shape: tuple[int, ...] | None, scan: Scan) -> None:
    if shape is None or len(shape) != 3:
        raise FileError(path, "expected a 3D variable named Mask.")
    if scan.file_order is None:
        raise FileError(
            path, "a .mat mask follows the order of its DICOM files, so it needs that series."
        )
    if (shape := (shape[2], *shape[:2])) != scan.slices.shape:
        raise FileError(
            path,
            f"not a mask of this scan. It has {describe_shape(shape)} voxels, "
            f"but the scan has {describe_shape(scan.slices.shape)}.",
        )
