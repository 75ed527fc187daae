"""What a series' header says of its study and patient."""

import re
import warnings
from dataclasses import dataclass

import pydicom

from napari_pe.imaging.scan import Scan

_YEARS = {"": 1, "Y": 1, "M": 1 / 12, "W": 7 / 365.25, "D": 1 / 365.25}


@dataclass(frozen=True)
class Tags:
    study_uid: str = ""
    age: float | None = None
    sex: str = ""


def read_tags(scan: Scan) -> Tags:
    """Return the tags of a DICOM scan. An age of 0 is an anonymiser's, so it is None."""
    if not scan.files:
        return Tags()
    with warnings.catch_warnings(action="ignore"):
        header = pydicom.dcmread(scan.files[0], stop_before_pixels=True)
        uid, age, sex = (
            str(header.get(tag) or "").strip().upper()
            for tag in ("StudyInstanceUID", "PatientAge", "PatientSex")
        )
    written = re.fullmatch(r"(\d{1,3})([YMWD]?)", age)
    years = round(int(written[1]) * _YEARS[written[2]], 2) if written else 0
    return Tags(uid, years or None, sex)
