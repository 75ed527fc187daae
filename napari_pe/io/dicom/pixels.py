"""Decoding a placed series into one volume."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from napari_pe.base.errors import FileError
from napari_pe.io.dicom.headers import Frame
from napari_pe.io.dicom.stack import Stack
from napari_pe.io.frame import as_hu

_THREADS = 4


def decode(path: Path, frames: list[Frame], stack: Stack) -> NDArray[np.int16]:
    """Return the series' HU on `stack.grid`."""
    by_file: dict[Path, list[tuple[Frame, int]]] = defaultdict(list)
    for frame, z in zip(frames, stack.slice_of, strict=True):
        by_file[frame.path].append((frame, z))
    hu = np.empty((len(stack.levels), *frames[0].series.size), np.int16)
    filled = np.zeros(len(hu), bool)
    with ThreadPoolExecutor(_THREADS) as pool:
        decoded = pool.map(decode_file, (placed[0][0] for placed in by_file.values()))
        for placed, planes in zip(by_file.values(), decoded, strict=True):
            for frame, z in placed:
                if filled[z] and not np.array_equal(hu[z], planes[frame.index]):
                    raise FileError(
                        path,
                        f"different images share the position z = {stack.levels[z]:.1f} "
                        "mm, as when phases or patients are mixed. Put one in a folder of its own.",
                    )
                hu[z], filled[z] = planes[frame.index], True
    return hu if stack.even else _evenly_spaced(hu, stack)


def decode_file(frame: Frame) -> NDArray[np.int16]:
    """Return a file's HU as (frame, row, column). GDCM decodes all but the plainest."""
    if plain := frame.raw_pixels:
        count = frame.series.size[0] * frame.series.size[1]
        start = len(frame.header) + plain.offset
        stored = np.fromfile(frame.path, "<i2" if plain.signed else "<u2", count, offset=start)
        if len(stored) == count:
            stored = stored << plain.spare_bits >> plain.spare_bits
            return as_hu(np.add(stored, plain.intercept, dtype=np.int32)).reshape(
                1, *frame.series.size
            )
    try:
        image = sitk.ReadImage(str(frame.path), imageIO="GDCMImageIO")
    except RuntimeError as error:
        raise FileError(
            frame.path,
            f"its pixels ({frame.syntax}) cannot be decoded. "
            "The file is cut short, or needs exporting without compression.",
        ) from error
    if image.GetNumberOfComponentsPerPixel() > 1:
        raise FileError(frame.path, "a colour picture, not a scan.")
    return as_hu(sitk.GetArrayViewFromImage(image))


def _evenly_spaced(hu: NDArray[np.int16], stack: Stack) -> NDArray[np.int16]:
    wanted = np.linspace(stack.levels[0], stack.levels[-1], stack.grid.shape[0])
    even = np.empty(stack.grid.shape, np.int16)
    for z, at in enumerate(np.interp(wanted, stack.levels, np.arange(len(hu)))):
        low = min(int(at), len(hu) - 2)
        even[z] = np.rint(hu[low] * (low + 1 - at) + hu[low + 1] * (at - low))
    return even
