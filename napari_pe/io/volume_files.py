"""Reading and writing a volume in the format that its file's name gives."""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from napari_pe.base.errors import FileError
from napari_pe.imaging.geometry import Geometry
from napari_pe.io.itk import read_itk, write_itk
from napari_pe.io.limits import describe_shape
from napari_pe.io.nifti import read_nifti, write_nifti
from napari_pe.io.volume import Volume

_NIFTI = (".nii.gz", ".nii")
FORMATS = (*_NIFTI, ".nrrd", ".nhdr", ".mha", ".mhd")


def volume_suffix(path: Path) -> str | None:
    """Return which of `FORMATS` a path's name ends in, if any."""
    return next((suffix for suffix in FORMATS if path.name.lower().endswith(suffix)), None)


def read_volume(path: Path, *, layered: bool = False) -> Volume:
    """Read NIfTI, NRRD or MetaImage. Several values in a voxel are refused unless `layered`."""
    try:
        volume = read_nifti(path) if volume_suffix(path) in _NIFTI else read_itk(path)
    except OSError as error:
        raise FileError(error.filename or path, f"{error.strerror}.") from error
    if volume.values.ndim > 3 + layered or volume.values.dtype.kind == "c":
        raise FileError(
            path,
            "expected one 3D volume of plain numbers, but found "
            f"{describe_shape(volume.values.shape)}.",
        )
    return volume


def write_volume(
    path: Path, array: NDArray[Any], geometry: Geometry, description: str = ""
) -> None:
    """Write NIfTI, NRRD or MetaImage, by the suffix. A failure leaves the old file whole."""
    if not (suffix := volume_suffix(path)):
        raise FileError(path, f"expected a name that ends in {', '.join(FORMATS)}.")
    (write_nifti if suffix in _NIFTI else write_itk)(path, array, geometry, description)
