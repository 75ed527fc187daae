"""Reading a DICOM SEG as one mask."""

from pathlib import Path

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom.misc import is_dicom

from napari_pe.base.errors import FileError, InputError
from napari_pe.base.warnings import muted_warnings
from napari_pe.imaging.geometry import Geometry
from napari_pe.imaging.scan import Scan
from napari_pe.io.dicom.headers import read_header, valid_uid
from napari_pe.io.itk import check_size


def is_segmentation(path: Path) -> bool:
    """Say whether a path is a DICOM SEG file."""
    return path.is_file() and is_dicom(path) and read_header(path)[0].get("Modality") == "SEG"


def read_segments(path: Path, scan: Scan) -> tuple[NDArray[np.bool_], Geometry]:
    """Return all the segments together, on a grid that spans the frames that the file holds."""
    import highdicom

    header = read_header(path)[0]
    own = read_header(scan.headers[0])[0] if scan.headers else pydicom.Dataset()
    with muted_warnings():
        frames = [str(dataset.get("FrameOfReferenceUID", "")) for dataset in (header, own)]
    if all(map(valid_uid, frames)) and frames[0] != frames[1]:
        raise FileError(path, "not a mask of this scan. Their frames of reference differ.")
    try:
        with muted_warnings():
            segmentation = highdicom.seg.segread(path)
            geometry = segmentation.get_volume_geometry()
            assert geometry is not None
            check_size(path, (*geometry.spatial_shape, segmentation.number_of_segments))
            volume = segmentation.get_volume()
    except InputError:
        raise
    except Exception as error:  # Damage can fail anywhere in pydicom or highdicom.
        raise FileError(path, "this DICOM SEG is damaged, or not one 3D volume.") from error
    marked = (volume.array >= 0.5).any(axis=-1)
    return marked, Geometry.from_axes(
        marked.shape, volume.affine[2::-1, :3], volume.affine[2::-1, 3]
    )
