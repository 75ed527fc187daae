"""What a series' header says of its study and patient."""

import hashlib
import re
from dataclasses import dataclass

from napari_pe.base.warnings import muted_warnings
from napari_pe.imaging.scan import Scan
from napari_pe.io.dicom.headers import read_header

_YEARS = {"": 1, "Y": 1, "M": 1 / 12, "W": 7 / 365.25, "D": 1 / 365.25}


@dataclass(frozen=True)
class Tags:
    study_uid: str = ""
    age: float | None = None
    sex: str = ""
    patient_name: str = ""
    patient_id: str = ""
    date: str = ""
    series: str = ""

    @property
    def patient(self) -> str:
        return ", ".join(filter(None, (self.patient_name, self.patient_id)))

    @property
    def patient_key(self) -> str:
        """A hash of the ID, unless that is an anonymiser's, which many patients share."""
        shared = re.fullmatch(r"[0x]*|anon\D*|unknown|none|patient", self.patient_id, re.I)
        return "" if shared else hashlib.sha256(self.patient_id.encode()).hexdigest()[:16]

    @property
    def examination(self) -> str:
        age = f"{self.age:g} years" if self.age else ""
        return ", ".join(filter(None, (self.sex, age, self.date, self.series)))


def read_tags(scan: Scan) -> Tags:
    """Return the tags of a DICOM scan. A value of 0 is an anonymiser's, so it counts as absent."""
    if not scan.headers:
        return Tags()
    header = read_header(scan.headers[0])[0]

    def text(tag: str) -> str:
        with muted_warnings():
            value = " ".join(str(header.get(tag) or "").replace("^", " ").split())
        return "" if value == "0" else value

    written = re.fullmatch(r"(\d{1,3})([YMWD]?)", text("PatientAge").upper())
    years = round(int(written[1]) * _YEARS[written[2]], 2) if written else 0
    date = re.fullmatch(r"(\d{4})(\d\d)(\d\d)", text("StudyDate"))
    series = " ".join(filter(None, (text("SeriesNumber"), text("SeriesDescription"))))
    return Tags(
        study_uid=text("StudyInstanceUID"),
        age=years or None,
        sex=text("PatientSex").upper(),
        patient_name=text("PatientName"),
        patient_id=text("PatientID"),
        date="-".join(date.groups()) if date else "",
        series=series and f"series {series}",
    )
