"""Decoding a placed series into one volume."""

import io
import math
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from pydicom import Dataset, FileMetaDataset, uid
from scipy import ndimage

from napari_pe.base.errors import FileError
from napari_pe.base.scratch import ascii_scratch
from napari_pe.imaging.scan import AIR_HU
from napari_pe.io.dicom.attributes import damage_named, read_dataset
from napari_pe.io.dicom.headers import Frame, PixelFormat
from napari_pe.io.dicom.stack import Stack
from napari_pe.io.frame import as_hu

_THREADS = 4
_PIXEL_DATA = b"\xe0\x7f\x10\0"
_PLAIN = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
_OTHER_NATIVE = (uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian)
_DENSEST_TISSUE_HU = 2000


def decode(path: Path, frames: list[Frame], stack: Stack) -> NDArray[np.int16]:
    """Return the series' HU on `stack.grid`."""
    by_file: dict[Path, list[tuple[Frame, int]]] = defaultdict(list)
    for frame, z in zip(frames, stack.slice_of, strict=True):
        by_file[frame.path].append((frame, z))
        if bool(frame.rescale) != bool(frames[0].rescale):
            lacking = frames[0] if frame.rescale else frame
            raise FileError(lacking.path, "it lacks the RescaleIntercept that its series has.")
    hu = np.empty((len(stack.levels), *frames[0].series.size), np.int16)
    filled = np.zeros(len(hu), bool)
    with ThreadPoolExecutor(_THREADS) as pool:
        decoded = pool.map(decode_frames, ([f for f, _ in placed] for placed in by_file.values()))
        for placed, planes in zip(by_file.values(), decoded, strict=True):
            for (_, z), plane in zip(placed, planes, strict=True):
                if filled[z] and not np.array_equal(hu[z], plane):
                    raise FileError(
                        path,
                        f"different images share the position z = {stack.levels[z]:.1f} "
                        "mm, as when phases or patients are mixed. Put one in a folder of its own.",
                    )
                hu[z], filled[z] = plane, True
    return hu if stack.even else _evenly_spaced(hu, stack)


def decode_frames(frames: Sequence[Frame]) -> list[NDArray[np.int16]]:
    """Return the HU of some frames of one file. MONOCHROME1 changes only how they are shown."""
    first, shape = frames[0], (frames[0].pixels.frames, *frames[0].series.size)
    if first.pixels.samples > 1:
        raise FileError(first.path, "a colour picture, not a scan.")
    with damage_named(first.path):
        if first.pixels.syntax in _PLAIN and first.pixels.allocated == 16:
            stored = _read_plain(first)[: math.prod(shape)]
        elif first.pixels.syntax in (*_PLAIN, *_OTHER_NATIVE):
            stored = read_dataset(first.path).pixel_array
        else:
            stored = _decompress(first)
        return [_to_hu(stored.reshape(shape)[frame.index], frame) for frame in frames]


def _read_plain(frame: Frame) -> NDArray[Any]:
    """Most files need no decoder: their pixels follow the header's last tag."""
    with frame.path.open("rb") as file:
        file.seek(len(frame.header))
        tag = file.read(8)
        if tag[4:] in (
            b"OW\0\0",
            b"OB\0\0",
        ):  # The bytes tell, since some files misname their syntax.
            tag += file.read(4)
        length = int.from_bytes(tag[-4:], "little")
        if not tag.startswith(_PIXEL_DATA) or length > frame.path.stat().st_size:
            raise EOFError
        return np.frombuffer(file.read(length), "<i2" if frame.pixels.signed else "<u2")


def _decompress(frame: Frame) -> NDArray[Any]:
    """Give GDCM the pixels under a header of ours, so that it neither rescales nor inverts them."""
    header = _bare_header(frame.pixels, frame.series.size)
    with ascii_scratch() as scratch:
        bare = scratch / "pixels.dcm"
        bare.write_bytes(header + frame.path.read_bytes()[len(frame.header) :])
        try:
            return np.asarray(sitk.GetArrayFromImage(sitk.ReadImage(bare, imageIO="GDCMImageIO")))
        except RuntimeError as error:
            syntax = frame.pixels.syntax
            raise FileError(
                frame.path,
                f"its pixels ({syntax.name if syntax.keyword else 'a private encoding'}) cannot be "
                "decoded. The file is cut short, or needs exporting without compression.",
            ) from error


@lru_cache(8)
def _bare_header(pixels: PixelFormat, size: tuple[int, int]) -> bytes:
    header = Dataset()
    header.file_meta = FileMetaDataset()
    header.file_meta.TransferSyntaxUID = pixels.syntax
    header.SOPClassUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    header.SOPInstanceUID = uid.generate_uid()
    header.SamplesPerPixel, header.PhotometricInterpretation = 1, "MONOCHROME2"
    header.NumberOfFrames, (header.Rows, header.Columns) = pixels.frames, size
    header.BitsAllocated, header.BitsStored = pixels.allocated, pixels.stored
    header.HighBit, header.PixelRepresentation = pixels.stored - 1, int(pixels.signed)
    content = io.BytesIO()
    header.save_as(content, enforce_file_format=True, implicit_vr=False, little_endian=True)
    return content.getvalue()


def _to_hu(stored: NDArray[Any], frame: Frame) -> NDArray[np.int16]:
    slope, intercept = frame.rescale or (1.0, 0.0)
    spare = 8 * stored.itemsize - frame.pixels.stored
    if spare < 0 or not np.isfinite([slope, intercept]).all():
        raise ValueError
    values = stored << spare >> spare if spare else stored
    if slope == 1 and intercept.is_integer():
        hu = as_hu(np.add(values, int(intercept), dtype=np.int32))
    else:
        hu = as_hu(values * slope + intercept)
    if padding := frame.pixels.padding:
        low, high = sorted(slope * end + intercept for end in padding)
        if high > AIR_HU:
            outside = (stored >= padding[0]) & (stored <= padding[1])
            hu[outside if low > _DENSEST_TISSUE_HU else _reaching_the_edge(outside)] = AIR_HU
    return hu


def _reaching_the_edge(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Some scanners pad with a value that tissue has too, such as 0 HU."""
    return np.asarray(~ndimage.binary_fill_holes(~mask))


def _evenly_spaced(hu: NDArray[np.int16], stack: Stack) -> NDArray[np.int16]:
    wanted = np.linspace(stack.levels[0], stack.levels[-1], stack.grid.shape[0])
    even = np.empty(stack.grid.shape, np.int16)
    for z, at in enumerate(np.interp(wanted, stack.levels, np.arange(len(hu)))):
        low = min(int(at), len(hu) - 2)
        even[z] = np.rint(hu[low] * (low + 1 - at) + hu[low + 1] * (at - low))
    return even
