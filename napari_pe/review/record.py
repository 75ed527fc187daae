"""A review as it is stored. docs/formats.md describes the file."""

import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import AwareDatetime, Field, ValidationInfo, model_validator

from napari_pe.anatomy.contrast import Phase
from napari_pe.anatomy.measures import Side
from napari_pe.anatomy.tree import Level
from napari_pe.base.files import Migration, Record, VersionedFile
from napari_pe.imaging.geometry import Shape, Triple
from napari_pe.review.marks import MarkRun, Verdict
from napari_pe.review.outside import VoterInfo
from napari_pe.review.study import Blinding

Conclusion = Literal["positive", "negative", "indeterminate"]
CaliperKind = Literal["distance", "RV", "LV", "trunk", "aorta"]
CALIPER_NAMES: dict[CaliperKind, str] = {
    "RV": "RV",
    "LV": "LV",
    "trunk": "Pulmonary trunk",
    "aorta": "Aorta",
}
"""A review has at most one caliper of each of these kinds, and any number of distances."""
MAX_NAME = 60
MAX_CAPTION = 200
REPORT_WORDING = 2
"""The version of the report's sentences that is signed today."""
FindingValues = dict[str, float | str | None]
"""A form of findings, by its fields' names: a number, a choice's label, or None for missing."""


class Event(Record):
    """Who did what and when, and what the models showed them: `k` of `voters`, or nothing."""

    action: str
    reader: str
    time: AwareDatetime
    model: str = ""
    model_identity: str = ""
    k: int = 0
    voters: int = 0
    threshold_step: int = 0
    outside: tuple[VoterInfo, ...] = ()
    """Those of the voters that were not the model's."""

    @property
    def when(self) -> str:
        """The time, to the minute."""
        return self.time.strftime("%Y-%m-%d %H:%M %z")


class SignedLesion(Record):
    """A row of the lesion list as it was signed. `Candidate` describes the fields."""

    number: int
    verdict: Verdict
    side: Side
    level: Level | None
    drawn: bool
    adjoins: bool
    diameter_mm: float
    mean_hu: float
    votes: int
    seen_by: tuple[str, ...]
    centre: Shape
    runs: tuple[tuple[int, int], ...]
    """Its voxels, as runs of a flat index and a length."""
    in_artery: bool | None = None
    conviction: float = 0.0


class AnatomyFigures(Record):
    """What the anatomy says of the whole study. Each is None where no arteries were found."""

    trunk_mm: float | None
    trunk_hu: float | None
    atrium_hu: float | None = None
    phase: Phase | None
    share_beyond: float | None
    """The share of the arterial tree, from 0 to 1, at or beyond the lesions that count as clot."""

    def __str__(self) -> str:
        figures = (self.trunk_mm, "mm"), (self.trunk_hu, "HU")
        trunk = ", ".join(f"{value:.0f} {unit}" for value, unit in figures if value is not None)
        return trunk and f"Pulmonary trunk: {trunk}."


class Signature(Event):
    """The signing event, with the vote, lesions, figures and words that the reader was shown."""

    members: tuple[str, ...]
    speck_mm3: float
    lesions: tuple[SignedLesion, ...] | None = None
    """None in a signature of 0.2.0, whose list is worked out from its votes by 0.2.0's rules."""
    anatomy: AnatomyFigures | None = None
    impression: str | None = None
    """The reader's own or the draft. None in a signature of 0.2.0, which had no impression."""
    cautions: tuple[str, ...] | None = None
    """The notes on the scan and its contrast. None in a signature of 0.2.0."""
    wording: int = 1
    """The version of the report's sentences, so that it is always rebuilt as it was signed."""


class Withdrawn(Record):
    """A signature that has been withdrawn, and the conclusion that it had."""

    signed: Event
    conclusion: str

    def __str__(self) -> str:
        concluded = f" (conclusion: {self.conclusion})" if self.conclusion else ""
        return f"signed by {self.signed.reader} on {self.signed.when}{concluded}"


class Delivery(Record):
    """A signed read that was sent to a server. Unless `whole`, any part of it may be there."""

    signed: AwareDatetime
    server: str
    whole: bool


class Caliper(Record):
    """A measured distance. Its ends are (z, y, x) in patient space, in mm."""

    kind: CaliperKind
    start: Triple
    end: Triple
    text: str = Field(default="", max_length=MAX_NAME)
    """The reader's own name for a distance."""

    @property
    def name(self) -> str:
        """What it measures, which is empty for a distance with no name."""
        return CALIPER_NAMES.get(self.kind, self.text)

    def named(self, name: str) -> "Caliper":
        """Return it under another name. One of CALIPER_NAMES, in any case, gives it that kind."""
        name = " ".join(name.split())
        for kind, known in CALIPER_NAMES.items():
            if name.casefold() in (kind.casefold(), known.casefold()):
                return Caliper(kind=kind, start=self.start, end=self.end)
        return Caliper(kind="distance", start=self.start, end=self.end, text=name)

    @property
    def mm(self) -> float:
        """Its length."""
        return math.dist(self.start, self.end)

    @property
    def label(self) -> str:
        """Its name and length, as in "RV 41.0 mm"."""
        return f"{self.name} {self.mm:.1f} mm".lstrip()


class KeyImage(Record):
    """A view that the reader chose for the report."""

    axis: Literal[0, 1, 2]
    """The axis that its plane cuts across: 0 is axial, 1 coronal and 2 sagittal."""
    centre: Shape
    """The voxel in its middle."""
    window: tuple[float, float]
    """The HU of black and of white."""
    slab_mm: float = Field(default=0, ge=0)
    """The thickness of a MIP, or 0 for one slice."""
    field_mm: float | None = Field(default=None, gt=0)
    """The side of the square that it shows, or None for the whole plane."""
    caption: str = Field(default="", max_length=MAX_CAPTION)


class Impression(Record):
    """The report's impression in the reader's own words."""

    text: str
    draft: str
    """The draft when it was last edited. If the draft differs now, the findings have changed."""


class FirstImpression(Record):
    """A reader's conclusion from before blind mode showed them the votes."""

    conclusion: Conclusion
    blind: bool
    """False if this reader had been shown the study with its candidates or its truth before."""


def _with_owner(content: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had one review for all readers. It goes to whoever signed or last changed it."""
    last = content.get("signed") or (content.get("history") or [{"reader": ""}])[-1]
    content |= {"reader": last["reader"], "format_version": 2}
    return content | {"checksum": _digest(content)}


class ReviewRecord(VersionedFile):
    """One reader's review of one study: `review.json`."""

    format_version: int = 2
    migrations: ClassVar[Mapping[int, Migration]] = {1: _with_owner}

    identity: str
    """The study's."""
    reader: str
    """The review's owner."""
    shape: Shape
    conclusion: Conclusion | None = None
    first_impression: FirstImpression | None = None
    note: str = ""
    impression: Impression | None = None
    """None while the report takes the draft."""
    calipers: tuple[Caliper, ...] = ()
    key_images: tuple[KeyImage, ...] = ()
    findings: FindingValues = {}  # noqa: RUF012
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
        """Return the record with the checksum of its content."""
        return self.model_copy(update={"checksum": _digest(self.model_dump(mode="json"))})

    @property
    def status(self) -> str:
        """How far the read is, in a word or two."""
        return f"Signed: {self.conclusion}" if self.signed else "Started" if self.history else "New"

    @property
    def wording(self) -> int:
        """The version of its report's sentences."""
        return self.signed.wording if self.signed else REPORT_WORDING

    @property
    def withdrawn(self) -> list[Withdrawn]:
        """The earlier signatures, the oldest first."""
        found, conclusion = [], ""
        for event in self.history:
            what, _, said = event.action.partition(": ")
            if what in ("conclusion", "first impression"):
                conclusion = said
            elif what == "signed":
                found.append(Withdrawn(signed=event, conclusion=conclusion))
        return found[:-1] if self.signed else found

    def blinding(self, blind_mode: bool) -> Blinding:
        """Return what is hidden from this review's reader."""
        if self.signed or not blind_mode:
            return Blinding.NONE
        return Blinding.REFERENCE if self.first_impression else Blinding.FULL

    def caliper(self, kind: CaliperKind) -> Caliper | None:
        """Return the caliper of one of the kinds in CALIPER_NAMES, if it has been measured."""
        return next((caliper for caliper in self.calipers if caliper.kind == kind), None)

    @property
    def rv_lv_ratio(self) -> float | None:
        """The right ventricle's width over the left's, once both are measured."""
        lengths = {caliper.kind: caliper.mm for caliper in self.calipers}
        return lengths["RV"] / lengths["LV"] if lengths.get("RV") and lengths.get("LV") else None

    @property
    def measurements(self) -> str:
        """The ratio and the calipers, as one line."""
        ratio = [f"RV/LV {self.rv_lv_ratio:.2f}"] if self.rv_lv_ratio else []
        return ", ".join([*ratio, *(caliper.label for caliper in self.calipers)])


def _digest(content: dict[str, Any]) -> str:
    rest = {key: value for key, value in content.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()[:16]
