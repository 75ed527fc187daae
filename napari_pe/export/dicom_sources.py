"""The scan's headers, made fit to derive new DICOM objects from."""

import re
from contextlib import suppress

import numpy as np
from pydicom import Dataset
from pydicom.uid import generate_uid

from napari_pe.base.errors import FileError
from napari_pe.base.warnings import muted_warnings
from napari_pe.imaging.scan import Scan, short_identity
from napari_pe.io.dicom.attributes import read_header

_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "PositionReferenceIndicator"),
)
_VALID = {
    "DA": r"\d{4}(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])",
    "TM": r"([01]\d|2[0-3])([0-5]\d([0-6]\d(\.\d{1,6})?)?)?",
}


_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID", "SOPInstanceUID")
_GEOMETRY = (
    *("Rows", "Columns", "NumberOfFrames", "ImagePositionPatient", "ImageOrientationPatient"),
    *("PixelSpacing", "SliceThickness", "SpacingBetweenSlices"),
)
_GEOMETRY_GROUPS = (
    *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
    *("PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence"),
)


def check_dicom(scan: Scan) -> None:
    """Refuse a scan that no DICOM object can be derived from."""
    if not scan.headers:
        raise FileError(scan.name, "DICOM export needs a scan that was read from DICOM.")


def source_images(scan: Scan, *, identified: bool) -> list[Dataset]:
    """Return the headers with absent tags empty, and an anonymiser's invalid values emptied.

    UIDs stay as they are, even placeholders, so that the export lies on its scan. Unless
    `identified`, nothing else but the geometry is kept, and the patient's ID is the scan's hash.
    """
    check_dicom(scan)
    images = [read_header(raw)[0] for raw in scan.headers]
    with muted_warnings():
        if not identified:
            images = [_anonymous(image, short_identity(scan.identity)) for image in images]
        for i, image in enumerate(images):
            for keyword in _UIDS:
                if not image.get(keyword):
                    seed = [scan.identity, keyword + str(i) * (keyword == "SOPInstanceUID")]
                    setattr(image, keyword, generate_uid(entropy_srcs=seed))
        _tidy(images[0])
    return images


def _anonymous(image: Dataset, pseudonym: str) -> Dataset:
    """Build a header from numbers alone, so that no tag that we forgot can carry a name."""
    bare = _geometry_of(image)
    for keyword in (*_UIDS, "SOPClassUID"):
        if re.fullmatch(r"[0-9.]+", uid := str(image.get(keyword, ""))):
            setattr(bare, keyword, uid)
    if image.get("LossyImageCompression") == "01":
        bare.LossyImageCompression = "01"
    bare.Modality, bare.PatientID = "CT", pseudonym
    bare.PatientIdentityRemoved = "YES"
    bare.DeidentificationMethod = "Only the geometry and the UIDs were kept"
    return bare


def _geometry_of(dataset: Dataset) -> Dataset:
    kept = Dataset()
    for keyword in _GEOMETRY:
        with suppress(KeyError, TypeError, ValueError):  # It is absent, or not a number.
            element = dataset[keyword]
            if np.isfinite(np.array(element.value, float)).all():
                kept.add(element)
    for keyword in _GEOMETRY_GROUPS:
        if keyword in dataset:
            setattr(kept, keyword, [_geometry_of(item) for item in dataset[keyword].value])
    return kept


def _tidy(image: Dataset) -> None:
    image.decode()
    for keyword in _MAY_BE_EMPTY:
        if keyword not in image:
            setattr(image, keyword, "")
    for element in image:
        if element.VR in _VALID and not re.fullmatch(_VALID[element.VR], str(element.value)):
            element.value = ""
    if image.PatientSex not in ("M", "F", "O"):
        image.PatientSex = ""
    for keyword in ("PatientSize", "PatientWeight"):
        if keyword in image and not image.get(keyword):
            delattr(image, keyword)
