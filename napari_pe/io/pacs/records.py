"""What a search asks for, and the studies and series that come back."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta
from fnmatch import fnmatchcase
from typing import Any, Self

from pydicom import Dataset
from pydicom.multival import MultiValue

from napari_pe.base.errors import ActionError
from napari_pe.base.warnings import muted_warnings

STUDY_FIELDS = (
    *("StudyInstanceUID", "PatientName", "PatientID", "PatientBirthDate", "AccessionNumber"),
    *("StudyDate", "StudyTime", "StudyDescription", "ModalitiesInStudy"),
)
SERIES_FIELDS = (
    *("SeriesInstanceUID", "SeriesNumber", "SeriesDescription", "Modality"),
    "NumberOfSeriesRelatedInstances",
)
IMAGE_FIELDS = (
    *("SOPInstanceUID", "ImageType", "ImageOrientationPatient", "SliceThickness"),
    *("ContrastBolusAgent", "ConvolutionKernel", "BodyPartExamined", "NumberOfFrames"),
)
_DAYS_AGO = {"today": 0, "yesterday": 1}


def text_of(dataset: Dataset, keyword: str) -> str:
    """Return an attribute as one printable line, which is empty if it is absent or unreadable."""
    value: Any = None
    with muted_warnings(), suppress(Exception):  # A bad value can fail in any converter.
        value = dataset.get(keyword)
    values = value if isinstance(value, MultiValue) else [] if value is None else [value]
    line = "".join(c if c.isprintable() else " " for c in " ".join(map(str, values)))
    return " ".join(line.split())


def name_of(dataset: Dataset) -> str:
    """Return the patient's name, the family name first."""
    return " ".join(text_of(dataset, "PatientName").replace("^", " ").split())


def date_of(dataset: Dataset, keyword: str) -> str:
    """Return a date as YYYY-MM-DD, or "" if there is none."""
    parts = re.fullmatch(r"(\d{4})(\d\d)(\d\d)", text_of(dataset, keyword))
    return "-".join(parts.groups()) if parts else ""


def is_uid(text: str) -> bool:
    """Say whether text is a UID, and so is safe to put in a request."""
    return bool(re.fullmatch(r"[0-9]+(\.[0-9]+)+", text)) and len(text) <= 64


@dataclass(frozen=True)
class Query:
    """A search for CT studies. They must match everything that is given."""

    date: str = ""
    """YYYY-MM-DD, `today` or `yesterday`, or a range FROM..TO of which one end may be open."""
    name: str = ""
    """The start of the family name, and then perhaps of the given name after a comma."""
    patient_id: str = ""
    accession: str = ""

    def filters(self) -> dict[str, str]:
        """Return the search as DICOM's attributes."""
        name = "^".join(f"{part.strip().rstrip('*')}*" for part in re.split("[,^]", self.name))
        filters = {
            "StudyDate": _date_range(self.date.strip().lower()),
            "PatientName": name if self.name.strip() else "",
            "PatientID": self.patient_id.strip(),
            "AccessionNumber": self.accession.strip(),
        }
        if any("\\" in value or not value.isprintable() for value in filters.values()):
            raise ActionError("A search cannot hold a backslash or a control character.")
        return {key: value for key, value in filters.items() if value} | {"ModalitiesInStudy": "CT"}

    def spellings(self) -> list[dict[str, str]]:
        """Return `filters`, and wider ones for servers that mind case or garble other characters.

        The matches of the wider ones must be narrowed with `fits`.
        """
        cases = (self.name, self.name.upper(), self.name.title())
        exact = [replace(self, name=name).filters() for name in cases]
        plain = [{key: _plain(value) for key, value in filters.items()} for filters in exact]
        found = [*exact, *(filters for filters in plain if "*" not in filters.values())]
        return [filters for i, filters in enumerate(found) if filters not in found[:i]]

    def fits(self, match: Dataset) -> bool:
        """Say whether a study has the name, in any case, the ID and the accession number."""
        return all(
            fnmatchcase(text_of(match, key).casefold(), value.casefold().replace("[", "[[]"))
            for key, value in self.filters().items()
            if key in ("PatientName", "PatientID", "AccessionNumber")
        )


def _plain(value: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "*", value)


def _date_range(text: str) -> str:
    def day(word: str) -> str:
        if word in _DAYS_AGO:
            return (date.today() - timedelta(_DAYS_AGO[word])).strftime("%Y%m%d")
        return word and date.fromisoformat(word).strftime("%Y%m%d")

    with suppress(ValueError):
        ends = [day(word.strip()) for word in text.split("..")]
        if len(ends) == 1 or (len(ends) == 2 and any(ends) and ends[0] <= (ends[1] or ends[0])):
            return "-".join(ends)
    raise ActionError("Expected a date such as 2026-03-31 or today, or a range FROM..TO.")


@dataclass(frozen=True)
class RemoteStudy:
    """A study on a server. Any field but `uid` may be empty."""

    uid: str
    patient_name: str = ""
    patient_id: str = ""
    born: str = ""
    accession: str = ""
    date: str = ""
    time: str = ""
    description: str = ""

    @classmethod
    def of(cls, match: Dataset) -> Self:
        """Read a search's match, or any object of the study."""
        clock = re.match(r"(\d\d)(\d\d)", text_of(match, "StudyTime"))
        return cls(
            uid=text_of(match, "StudyInstanceUID"),
            patient_name=name_of(match),
            patient_id=text_of(match, "PatientID"),
            born=date_of(match, "PatientBirthDate"),
            accession=text_of(match, "AccessionNumber"),
            date=date_of(match, "StudyDate"),
            time=":".join(clock.groups()) if clock else "",
            description=text_of(match, "StudyDescription"),
        )

    @property
    def patient(self) -> str:
        """The name, the ID and the date of birth, as one line."""
        born = self.born and f"born {self.born}"
        return ", ".join(filter(None, (self.patient_name, self.patient_id, born))) or "no name"

    @property
    def examination(self) -> str:
        """The date, the description and the accession number, as one line."""
        accession = self.accession and f"accession {self.accession}"
        return ", ".join(filter(None, (self.date, self.description, accession)))

    @property
    def title(self) -> str:
        """What a worklist calls it."""
        when = f"{self.date} {self.time}".strip()
        parts = self.patient_name, self.patient_id, when, self.description, self.accession
        return ", ".join(filter(None, parts)) or self.uid


@dataclass(frozen=True)
class RemoteSeries:
    """A series of a study. The fields from `thickness_mm` on are those of one of its images."""

    study_uid: str
    uid: str
    number: str = ""
    description: str = ""
    modality: str = ""
    instances: int | None = None
    thickness_mm: float | None = None
    frames: int = 1
    image_type: str = ""
    axial: bool = True
    contrast_agent: str = ""
    kernel: str = ""
    body_part: str = ""

    @classmethod
    def of(cls, study_uid: str, match: Dataset, image: Dataset | None = None) -> Self:
        """Read a search's match, and perhaps the attributes of one image."""
        image = image or Dataset()
        count, frames, thickness = (
            _numbers(match, "NumberOfSeriesRelatedInstances"),
            _numbers(image, "NumberOfFrames"),
            _numbers(image, "SliceThickness"),
        )
        cosines = _numbers(image, "ImageOrientationPatient")
        return cls(
            study_uid=study_uid,
            uid=text_of(match, "SeriesInstanceUID"),
            number=text_of(match, "SeriesNumber"),
            description=text_of(match, "SeriesDescription"),
            modality=text_of(match, "Modality"),
            instances=int(count[0]) if count else None,
            thickness_mm=thickness[0] if thickness else None,
            frames=int(frames[0]) if frames else 1,
            image_type=text_of(image, "ImageType"),
            axial=len(cosines) != 6 or max(abs(cosines[2]), abs(cosines[5])) < 0.6,
            contrast_agent=text_of(image, "ContrastBolusAgent"),
            kernel=text_of(image, "ConvolutionKernel"),
            body_part=text_of(image, "BodyPartExamined"),
        )

    @property
    def slices(self) -> int | None:
        """How many images it has, counting each frame."""
        return self.instances and self.instances * self.frames


def _numbers(dataset: Dataset, keyword: str) -> list[float]:
    words = text_of(dataset, keyword).split()
    plain = all(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?", word) for word in words)
    return list(map(float, words)) if plain else []
