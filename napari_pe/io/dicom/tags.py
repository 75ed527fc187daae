"""What a series' header says of its study and patient."""

import hashlib
import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from napari_pe.base.archives import is_zip, unpack
from napari_pe.base.errors import InputError
from napari_pe.base.warnings import muted_warnings
from napari_pe.imaging.scan import Scan
from napari_pe.io.dicom.attributes import read_header
from napari_pe.io.dicom.headers import disc_of, files_under
from napari_pe.io.dicom.series import find_series
from napari_pe.io.volume_files import volume_suffix

_YEARS = {"": 1, "Y": 1, "M": 1 / 12, "W": 7 / 365.25, "D": 1 / 365.25}


@dataclass(frozen=True)
class Tags:
    """The few tags that are shown or looked up. Each is "" or None where the header has none."""

    study_uid: str = ""
    age: float | None = None
    sex: str = ""
    patient_name: str = ""
    patient_id: str = ""
    date: str = ""
    series: str = ""
    accession: str = ""
    description: str = ""

    @property
    def patient(self) -> str:
        """The name and ID, as one line."""
        return ", ".join(filter(None, (self.patient_name, self.patient_id)))

    @property
    def own_id(self) -> str:
        """The patient's ID, or "" if it is an anonymiser's, which many patients share."""
        shared = re.fullmatch(r"[0x]*|anon\D*|unknown|none|patient", self.patient_id, re.I)
        return "" if shared else self.patient_id

    @property
    def patient_key(self) -> str:
        """A hash of `own_id`, or "". IDs can be tried against it, so it is not anonymous."""
        return self.own_id and hashlib.sha256(self.own_id.encode()).hexdigest()[:16]

    @property
    def examination(self) -> str:
        """Sex, age, date and series, as one line. It can identify the patient."""
        age = f"{self.age:g} years" if self.age else ""
        return ", ".join(filter(None, (self.sex, age, self.date, self.series)))


def read_tags(scan: Scan) -> Tags:
    """Return the tags of a DICOM scan. A value of 0 is an anonymiser's, so it counts as absent."""
    return _tags_of(scan.headers[0]) if scan.headers else Tags()


def own_file_number(scan: Scan) -> int | None:
    """Return the place of one of a DICOM scan's files among all those at its path."""
    with suppress(OSError, ValueError, InputError):
        if scan.path and scan.files:
            return files_under(disc_of(scan.path)).index(scan.files[0])
    return None


def read_patient_id(path: Path, series: str | None = None, own_file: int | None = None) -> str:
    """Return `Tags.own_id` of the scan at a path, from headers alone. Only DICOM has one.

    With its `own_file_number`, from when the files were as they are now, only one is read.
    """
    if path.is_file() and volume_suffix(path):
        return ""
    if own_file is not None and own_file < len(files := files_under(disc_of(path))):
        return _tags_of(read_header(files[own_file])[1]).own_id
    with tempfile.TemporaryDirectory(prefix="napari-pe-") as scratch:
        if is_zip(path):
            unpack(path, Path(scratch))
            path = Path(scratch)
        return _tags_of(find_series(path, series)[0].header).own_id


def _tags_of(raw: bytes) -> Tags:
    header = read_header(raw)[0]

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
        accession=text("AccessionNumber"),
        description=text("StudyDescription"),
    )
