"""A review as it is stored. docs/formats.md describes the file."""

import hashlib
import json
import math
from typing import Any, Literal, Self

from pydantic import AwareDatetime, ValidationInfo, model_validator

from napari_pe.base.files import Record, VersionedFile
from napari_pe.imaging.geometry import Shape, Triple
from napari_pe.review.marks import MarkRun

Conclusion = Literal["positive", "negative", "indeterminate"]
CaliperKind = Literal["distance", "RV", "LV"]


class Event(Record):
    """Who did what and when, and what the models showed them: `k` of `voters`, or nothing."""

    action: str
    reader: str
    time: AwareDatetime
    model: str = ""
    model_identity: str = ""
    k: int = 0
    voters: int = 0

    @property
    def when(self) -> str:
        return self.time.strftime("%Y-%m-%d %H:%M %z")


class Signature(Event):
    """It also holds the rest of what decides the unreviewed rows."""

    members: tuple[str, ...]
    speck_mm3: float


class Caliper(Record):
    """Its ends are (z, y, x) in patient space, in mm."""

    kind: CaliperKind
    start: Triple
    end: Triple

    @property
    def mm(self) -> float:
        return math.dist(self.start, self.end)

    @property
    def label(self) -> str:
        return f"{'' if self.kind == 'distance' else self.kind + ' '}{self.mm:.1f} mm"


class Impression(Record):
    conclusion: Conclusion
    blind: bool
    """False if the study had been shown with its candidates or its truth before."""


class ReviewRecord(VersionedFile):
    identity: str
    shape: Shape
    conclusion: Conclusion | None = None
    first_impression: Impression | None = None
    note: str = ""
    calipers: tuple[Caliper, ...] = ()
    findings: dict[str, float | str | None] = {}  # noqa: RUF012
    """By the name of the form's field: a number, a choice's label, or None for missing."""
    findings_checked: bool = False
    signed: Signature | None = None
    history: tuple[Event, ...] = ()
    marks: tuple[MarkRun, ...] = ()
    checksum: str = ""

    @model_validator(mode="before")
    @classmethod
    def _whole(cls, content: Any, info: ValidationInfo) -> Any:
        if info.context and info.context["stored"] and content.get("checksum") != _digest(content):
            raise ValueError("it does not match its checksum, so it was damaged or edited")
        return content

    def sealed(self) -> Self:
        return self.model_copy(update={"checksum": _digest(self.model_dump(mode="json"))})

    @property
    def status(self) -> str:
        return f"Signed: {self.conclusion}" if self.signed else "Started" if self.history else "New"

    @property
    def has_first_impression(self) -> bool:
        """Whether blind mode may show this study's candidates."""
        return bool(self.first_impression or self.signed)

    @property
    def rv_lv_ratio(self) -> float | None:
        lengths = {caliper.kind: caliper.mm for caliper in self.calipers}
        return lengths["RV"] / lengths["LV"] if lengths.get("RV") and lengths.get("LV") else None

    @property
    def measurements(self) -> str:
        ratio = [f"RV/LV {self.rv_lv_ratio:.2f}"] if self.rv_lv_ratio else []
        return ", ".join([*ratio, *(caliper.label for caliper in self.calipers)])


def _digest(content: dict[str, Any]) -> str:
    rest = {key: value for key, value in content.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()[:16]
