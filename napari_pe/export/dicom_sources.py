"""The scan's headers, made fit to derive new DICOM objects from."""

import re

from pydicom import Dataset
from pydicom.uid import generate_uid

from napari_pe.base.errors import FileError
from napari_pe.base.warnings import muted_warnings
from napari_pe.imaging.scan import Scan
from napari_pe.io.dicom.headers import read_header

_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "PositionReferenceIndicator"),
)
_VALID = {
    "DA": r"\d{4}(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])",
    "TM": r"([01]\d|2[0-3])([0-5]\d([0-6]\d(\.\d{1,6})?)?)?",
}


def check_dicom(scan: Scan) -> None:
    if not scan.headers:
        raise FileError(scan.name, "DICOM export needs a scan that was read from DICOM.")


def source_images(scan: Scan) -> list[Dataset]:
    """Return the headers with absent tags empty, and an anonymiser's invalid values emptied.

    UIDs stay as they are, even placeholders, so that the export files with its scan.
    """
    check_dicom(scan)
    images = [read_header(raw)[0] for raw in scan.headers]
    with muted_warnings():
        for i, image in enumerate(images):
            for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"):
                if not image.get(keyword):
                    setattr(image, keyword, generate_uid(entropy_srcs=[scan.identity, keyword]))
            if i == 0:
                _tidy(image)
    return images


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
