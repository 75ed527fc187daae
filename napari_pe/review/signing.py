"""What must hold before a review can be signed."""

from enum import Enum

from napari_pe.base.errors import ActionError
from napari_pe.review.marks import Marks
from napari_pe.review.record import Conclusion, FindingValues, ReviewRecord
from napari_pe.review.study import Blinding, Study

_CLOT_FIELDS = ("rightsided_pe", "leftsided_pe", "central_pe")


class Obstacle(Enum):
    """Why a review cannot be signed. Each value is the sentence for the reader."""

    SIGNED = "This review is signed. Withdraw the signature to change it."
    PLANTED = "A copy with a planted clot cannot be reviewed, signed or exported."
    NO_CONCLUSION = "Choose a conclusion before signing."
    ACCEPTED_BUT_NEGATIVE = "A negative conclusion cannot be signed with accepted lesions."
    BLINDED = "Blind mode hides this study's candidates. Give a first impression, then sign."
    UNFINISHED = (
        "The search is not finished. Run the ticked members to the end, or untick them, then sign."
    )
    FINDINGS_DISAGREE = "The Findings form contradicts the conclusion. Change one, then sign."
    IMPRESSION_OUTDATED = (
        "The findings have changed since the impression was written. "
        "Edit it, or go back to the draft, then sign."
    )


class UnreviewedCandidates(ActionError):
    """Signing needs the reader's confirmation, because some candidates have no verdict."""

    def __init__(self, count: int):
        super().__init__(count)
        self.count = count

    def __str__(self) -> str:
        return f"Unreviewed candidates: {self.count}. Judge them, or confirm that they stay so."


def find_obstacle(
    record: ReviewRecord, marks: Marks, study: Study, findings: FindingValues
) -> Obstacle | None:
    """Return the first reason why a review cannot be signed, if there is one."""
    if study.scan.planted:
        return Obstacle.PLANTED
    if record.signed:
        return Obstacle.SIGNED
    if record.conclusion is None:
        return Obstacle.NO_CONCLUSION
    if record.conclusion == "negative" and len(marks.having("accepted")):
        return Obstacle.ACCEPTED_BUT_NEGATIVE
    if study.blinding is Blinding.FULL:
        return Obstacle.BLINDED
    if study.waiting:
        return Obstacle.UNFINISHED
    return Obstacle.FINDINGS_DISAGREE if _contradict(findings, record.conclusion) else None


def _contradict(findings: FindingValues, conclusion: Conclusion) -> bool:
    said = {name: value.casefold() for name, value in findings.items() if isinstance(value, str)}
    clot = any(said.get(field) == "yes" for field in _CLOT_FIELDS)
    return said.get("exam", conclusion) != conclusion or (clot and conclusion == "negative")
