"""SimpleITK: NRRD and MetaImage files, and resampling. It is only ever given ASCII paths."""

import errno
import math
import os
import re
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from napari_pe.base.errors import FileError
from napari_pe.base.files import replacing_files
from napari_pe.base.scratch import ascii_scratch
from napari_pe.imaging.geometry import Geometry
from napari_pe.io.limits import (
    DAMAGED,
    UNPLACED,
    check_grid,
    check_length,
    check_size,
    describe_shape,
)
from napari_pe.io.volume import SlicerSegment, Volume, VolumeHeader

_NRRD, _META = "NrrdImageIO", "MetaImageIO"
_READERS = {".nrrd": _NRRD, ".nhdr": _NRRD, ".mha": _META, ".mhd": _META}
_HEADER_BYTES = 2**18
# ITK reads any other space of NRRD's as if it were DICOM's.
_PLACED = {
    _NRRD: rb"(?ims)(?=.*^space directions:)(?=.*^space: *(LPS|[RL]AS|left-\w+-sup|right-ant))",
    _META: rb"(?s).*ElementSpacing",
}
_UNIT = re.compile(rb'^(?:space units:|DistanceUnits *=) *"?([^"\s]*)', re.M)
_MM_BY_UNIT = {b"": 1, b"?": 1, b"mm": 1, b"cm": 10, b"m": 1000, b"um": 0.001}
_DATA_FILE = re.compile(rb"^(data ?file: *|ElementDataFile *= *)(?!LOCAL\s)(\S[^\r\n]*)", re.M)
_COMPRESSED = re.compile(rb"^(encoding: *gz|CompressedData *= *True)", re.M | re.I)
_SKIPS = re.compile(rb"^(byte|line) ?skip: *[-1-9]", re.M)
_END_OF_HEADER = re.compile(rb"\ANRRD.*?\n\r?\n|ElementDataFile *= *LOCAL\s*?\n", re.S)
_DESCRIPTION = "ITK_FileNotes"

# ITK's warnings would repeat on the terminal what our errors say.
sitk.ProcessObject.SetGlobalWarningDisplay(False)


def read_itk(path: Path) -> Volume:
    """Read NRRD or MetaImage, in mm whatever unit the header names."""
    with path.open("rb") as file:
        text = file.read(_HEADER_BYTES)
    data = _data_file(path, text)
    if _READERS[path.suffix.lower()] == _META and not re.search(rb"NDims *= *[1-9]\s", text):
        raise FileError(path, DAMAGED)  # ITK would crash.
    try:
        with _under_ascii_name(path, text, data) as readable:
            reader = _reader(readable)
            reader.ReadImageInformation()
            grid = _grid(path, reader, text)
            values = math.prod(grid.shape) * reader.GetNumberOfComponents()
            if (data or path).is_file():
                check_length(path, values, (data or path).stat().st_size, compressed=True)
            image = reader.Execute()
        if _COMPRESSED.search(text) and not _SKIPS.search(text) and (data or path).is_file():
            start = None if data else _END_OF_HEADER.search(text)
            _check_stream(data or path, start.end() if start else 0, image)
    except (RuntimeError, ValueError, zlib.error) as error:
        raise FileError(path, DAMAGED) from error
    fields = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys() if key.isascii()}
    header = VolumeHeader(fields.get(_DESCRIPTION, ""), _segments(path, fields))
    return Volume(sitk.GetArrayFromImage(image), grid, header)


def _check_stream(path: Path, start: int, image: sitk.Image) -> None:
    """ITK ignores the checksum of compressed voxels, and returns whatever damage made of them."""
    voxels = sitk.GetArrayViewFromImage(image).ravel().view(np.uint8)
    with path.open("rb") as file:
        file.seek(-8, os.SEEK_END)
        trailer = file.read()
        if trailer[:4] == zlib.crc32(voxels.data).to_bytes(4, "little") or (
            trailer[4:] == zlib.adler32(voxels.data).to_bytes(4, "big")
        ):
            return
        # The file's bytes may be in another order than the array's, so unpack them again.
        file.seek(start)
        stream, total, length = zlib.decompressobj(zlib.MAX_WBITS + 32), 0, 0
        while chunk := stream.unused_data or file.read(2**14):
            if stream.eof:
                if not chunk.startswith(b"\x1f\x8b"):  # Parallel gzip writes several streams.
                    break
                stream = zlib.decompressobj(zlib.MAX_WBITS + 32)
            part = np.frombuffer(stream.decompress(chunk), np.uint8)
            total, length = total + int(part.sum(dtype=np.uint64)), length + len(part)
    if not stream.eof or (total, length) != (int(voxels.sum(dtype=np.uint64)), len(voxels)):
        raise zlib.error


def _reader(path: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(_READERS[path.suffix.lower()])
    return reader


def _data_file(path: Path, text: bytes) -> Path | None:
    """Return the second file that holds the voxels of a `.nhdr` or `.mhd`."""
    named = _DATA_FILE.search(text)
    return path.parent / named[2].strip().decode(errors="replace") if named else None


def _naming(text: bytes, data_file: str) -> bytes:
    return _DATA_FILE.sub(lambda field: field[1] + data_file.encode(), text, 1)


@contextmanager
def _under_ascii_name(path: Path, text: bytes, data: Path | None) -> Iterator[Path]:
    if str(path).isascii() and str(data).isascii():
        yield path
        return
    with ascii_scratch() as scratch:
        copy = scratch / f"volume{path.suffix.lower()}"
        if data:
            shutil.copyfile(data, scratch / "voxels")
            copy.write_bytes(_naming(path.read_bytes(), "voxels"))
        else:
            shutil.copyfile(path, copy)
        yield copy


def _grid(path: Path, reader: sitk.ImageFileReader, text: bytes) -> Geometry:
    shape = reader.GetSize()[::-1]
    if len(shape) != 3:
        raise FileError(path, f"expected one 3D volume, but found {describe_shape(shape)} voxels.")
    check_size(path, shape)
    check_size(path, (*shape, reader.GetNumberOfComponents()))
    if not re.match(_PLACED[reader.GetImageIO()], text):
        raise FileError(path, UNPLACED)
    unit = _UNIT.search(text)
    if (mm := _MM_BY_UNIT.get(unit[1].lower() if unit else b"")) is None:
        raise FileError(path, "its spacing is in an unknown unit. Expected mm, cm, m or um.")
    axes = mm * np.reshape(reader.GetDirection(), (3, 3)) * reader.GetSpacing()
    grid = Geometry.from_axes(shape, axes[::-1, ::-1], np.multiply(mm, reader.GetOrigin()[::-1]))
    check_grid(path, grid)
    return grid


def _segments(path: Path, fields: dict[str, str]) -> tuple[SlicerSegment, ...]:
    """Before version 4.11, Slicer gave each segment a layer of its own and did not say so."""
    segments: list[SlicerSegment] = []
    while f"{(own := f'Segment{len(segments)}_')}ID" in fields:
        try:
            layer = int(
                fields.get(f"{own}Layer", 0 if f"{own}LabelValue" in fields else len(segments))
            )
            value = int(fields.get(f"{own}LabelValue", 1))
        except ValueError as error:
            raise FileError(path, DAMAGED) from error
        segments.append(SlicerSegment(layer, value, fields.get(f"{own}Name", "")))
    return tuple(segments)


def write_itk(path: Path, array: NDArray[Any], grid: Geometry, description: str = "") -> None:
    """Write NRRD or MetaImage, by the suffix. A failure leaves the old files whole."""
    image = _to_itk(array, grid)
    image.SetMetaData(_DESCRIPTION, description)
    with ascii_scratch() as scratch, replacing_files(path.parent) as new:
        written = scratch / f"volume{path.suffix.lower()}"
        try:
            sitk.WriteImage(image, str(written), useCompression=True)
            _check_written(written, array)
        except (RuntimeError, OSError) as error:
            raise OSError(
                errno.EIO, "Cannot be written; the disk may be full", str(path)
            ) from error
        content = written.read_bytes()
        if data := _data_file(written, content[:_HEADER_BYTES]):
            name = path.stem + data.name.removeprefix(written.stem)
            (new / name).write_bytes(data.read_bytes())
            content = _naming(content, name)
        (new / path.name).write_bytes(content)


def _check_written(path: Path, array: NDArray[Any]) -> None:
    """ITK returns as usual from a write that ran out of space, so ask the disk, and read back."""
    for written in path.parent.iterdir():
        with written.open("ab", buffering=0) as file:
            length = file.tell()
            file.write(b"\0")
            file.truncate(length)
    if not np.array_equal(sitk.GetArrayFromImage(_reader(path).Execute()), array, equal_nan=True):
        raise OSError


def resample(
    array: NDArray[Any],
    source: Geometry,
    target: Geometry,
    *,
    fill: float = 0,
    smooth: bool = False,
) -> NDArray[Any]:
    """Resample in patient space: linearly if `smooth`, otherwise from the nearest voxel."""
    return _resampled(_to_itk(array, source), target, fill, smooth)


def resample_planes(
    array: NDArray[Any], source: Geometry, planes: Sequence[Geometry]
) -> NDArray[Any]:
    """Resample labels onto planes that each have a grid of their own, and stack those."""
    image = _to_itk(array, source)
    return np.concatenate([_resampled(image, plane, 0, smooth=False) for plane in planes])


def _resampled(image: sitk.Image, target: Geometry, fill: float, smooth: bool) -> NDArray[Any]:
    origin, spacing, direction = _placement(target)
    image = sitk.Resample(
        image,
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
