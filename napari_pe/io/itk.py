"""Volumes through SimpleITK: NIfTI, NRRD and MetaImage files, and resampling."""

import errno
import gzip
import math
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from napari_pe.base.errors import FileError
from napari_pe.base.files import replacing_files
from napari_pe.imaging.geometry import Geometry

MAX_VOXELS = 2048 * 1024 * 1024
_NIFTI, _NRRD, _META = "NiftiImageIO", "NrrdImageIO", "MetaImageIO"
FORMATS = {
    ".nii.gz": _NIFTI,
    ".nii": _NIFTI,
    ".nrrd": _NRRD,
    ".nhdr": _NRRD,
    ".mha": _META,
    ".mhd": _META,
}
_SPACING_FIELDS = {_NRRD: b"space directions", _META: b"ElementSpacing"}
_DESCRIPTION = "ITK_FileNotes"

# ITK's warnings would repeat on the terminal what our errors say.
sitk.ProcessObject.SetGlobalWarningDisplay(False)


def volume_suffix(path: Path) -> str | None:
    """Return which of `FORMATS` a path's name ends in, if any."""
    return next((suffix for suffix in FORMATS if path.name.lower().endswith(suffix)), None)


def check_size(path: Path, shape: tuple[int, ...]) -> None:
    """Refuse a volume of more than `MAX_VOXELS`, before memory is taken for it."""
    if math.prod(shape) > MAX_VOXELS:
        raise FileError(
            path, f"{describe_shape(shape)} voxels is over the limit of 2048 x 1024 x 1024."
        )


def describe_shape(shape: tuple[int, ...]) -> str:
    """Word a shape, as in "200 x 512 x 512"."""
    return " x ".join(map(str, shape))


def read_volume(path: Path) -> tuple[NDArray[Any], Geometry, str]:
    """Return a file's values, its grid and its description."""
    reader = _reader(path)
    try:
        reader.ReadImageInformation()
        _check_header(path, reader)
        image = reader.Execute()
    except (RuntimeError, EOFError, OSError, zlib.error) as error:
        # ITK has one exception for every failure. Its text only chooses our wording.
        cause = (
            "its axes are sheared" if "orthonormal" in str(error) else "it is cut short or damaged"
        )
        raise FileError(path, f"cannot be read, because {cause}.") from error
    axes = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    geometry = Geometry.from_axes(image.GetSize()[::-1], axes[::-1, ::-1], image.GetOrigin()[::-1])
    description = image.GetMetaData(_DESCRIPTION) if image.HasMetaDataKey(_DESCRIPTION) else ""
    return sitk.GetArrayFromImage(image), geometry, description


def _reader(path: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(FORMATS[volume_suffix(path) or ""])
    return reader


def _check_header(path: Path, reader: sitk.ImageFileReader) -> None:
    shape = reader.GetSize()[::-1]
    if len(shape) != 3 or reader.GetNumberOfComponents() != 1:
        raise FileError(
            path,
            f"expected one 3D volume but found {describe_shape(shape)} voxels "
            f"of {reader.GetNumberOfComponents()} value(s) each.",
        )
    check_size(path, shape)
    if reader.GetImageIO() == _NIFTI:
        placed = any(reader.GetMetaData(code) != "0" for code in ("qform_code", "sform_code"))
        _check_nifti_length(path, reader)
    else:
        with path.open("rb") as file:
            placed = _SPACING_FIELDS[reader.GetImageIO()] in file.read(65536)
    if not placed:
        raise FileError(
            path,
            "the header gives no orientation or spacing, so sides and millilitres "
            "would be guesses. Convert the scan again from DICOM.",
        )


def _check_nifti_length(path: Path, reader: sitk.ImageFileReader) -> None:
    """Raise EOFError for a file that is cut short, which ITK would fill with zeros."""
    voxel_bytes = int(reader.GetMetaData("bitpix")) // 8
    expected = float(reader.GetMetaData("vox_offset")) + math.prod(reader.GetSize()) * voxel_bytes
    with path.open("rb") as file:
        if volume_suffix(path) == ".nii":
            length = file.seek(0, os.SEEK_END)
        else:
            file.seek(-4, os.SEEK_END)
            if int.from_bytes(file.read(), "little") == expected % 2**32:
                return  # gzip's trailer vouches for the length, which saves unpacking twice.
            file.seek(0)
            length = gzip.GzipFile(fileobj=file).seek(0, os.SEEK_END)
    if length < expected:
        raise EOFError


def write_volume(
    path: Path, array: NDArray[Any], geometry: Geometry, description: str = ""
) -> None:
    """Write NIfTI, NRRD or MetaImage, by the suffix. A failure leaves the old file whole."""
    if not volume_suffix(path):
        raise FileError(path, f"expected a name that ends in {', '.join(FORMATS)}.")
    image = _to_itk(array, geometry)
    image.SetMetaData(_DESCRIPTION, description)
    # A folder, because .nhdr and .mhd name a second file that holds their voxels.
    with replacing_files(path.parent) as scratch:
        try:
            sitk.WriteImage(image, str(scratch / path.name), useCompression=True)
            _check_written(scratch / path.name, array)
        except (RuntimeError, EOFError, zlib.error, FileError) as error:
            raise OSError(
                errno.EIO, "Cannot be written; the disk may be full", str(path)
            ) from error


def _check_written(path: Path, array: NDArray[Any]) -> None:
    """ITK returns as usual from a write that ran out of space, so ask the disk, and read back."""
    for written in path.parent.iterdir():
        with written.open("ab", buffering=0) as file:
            length = file.tell()
            try:
                file.write(b"\0")
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(written)) from error
            file.truncate(length)
    if FORMATS[volume_suffix(path) or ""] == _NIFTI:
        reader = _reader(path)
        reader.ReadImageInformation()
        _check_nifti_length(path, reader)
    elif not np.array_equal(sitk.GetArrayFromImage(_reader(path).Execute()), array, equal_nan=True):
        raise EOFError


def resample(
    array: NDArray[Any],
    source: Geometry,
    target: Geometry,
    *,
    fill: float = 0,
    smooth: bool = False,
) -> NDArray[Any]:
    """Resample in patient space: linearly if `smooth`, otherwise from the nearest voxel."""
    origin, spacing, direction = _placement(target)
    image = sitk.Resample(
        _to_itk(array, source),
        size=target.shape[::-1],
        interpolator=sitk.sitkLinear if smooth else sitk.sitkNearestNeighbor,
        outputOrigin=origin,
        outputSpacing=spacing,
        outputDirection=direction,
        defaultPixelValue=fill,
    )
    return np.asarray(sitk.GetArrayFromImage(image))


def _placement(geometry: Geometry) -> tuple[tuple[float, ...], tuple[float, ...], list[float]]:
    direction = (geometry.axes / geometry.spacing)[::-1, ::-1].ravel().tolist()
    return geometry.origin[::-1], geometry.spacing[::-1], direction


def _to_itk(array: NDArray[Any], geometry: Geometry) -> sitk.Image:
    image = sitk.GetImageFromArray(array)
    origin, spacing, direction = _placement(geometry)
    image.SetOrigin(origin)
    image.SetSpacing(spacing)
    image.SetDirection(direction)
    return image
