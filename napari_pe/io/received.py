"""The worklist of a folder that `napari-pe receive` fills."""

from pathlib import Path
from typing import Self

from pydantic import AwareDatetime

from napari_pe.base.errors import FileError
from napari_pe.base.files import Record, VersionedFile
from napari_pe.io.studies import OnPassedOver, PassedOver, StudyFiles

WORKLIST = "received.json"


class ReceivedStudy(Record):
    """How far a node is with one study."""

    key: str
    """A hash of its UID, which names its folders."""
    time: AwareDatetime
    title: str = ""
    """The patient and the examination."""
    scan: str | None = None
    """The folder of its proposed series, within the node's, once that is whole."""
    triage_score: float | None = None
    candidates: int | None = None
    problem: str = ""
    """Why it has not been searched."""
    incomplete: str = ""
    """Why one of its series is not taken as whole."""
    finished: bool = False
    """Whether nothing is left to try until more of it is sent."""


class ReceivedList(VersionedFile):
    """`received.json`. The highest triage scores are first, and the unsearched last."""

    studies: tuple[ReceivedStudy, ...] = ()

    def having(self, study: ReceivedStudy) -> Self:
        """Return the list with a study added or replaced."""
        studies = [*(other for other in self.studies if other.key != study.key), study]
        studies.sort(key=lambda s: (s.triage_score is None, -(s.triage_score or 0), s.time))
        return self.model_copy(update={"studies": tuple(studies)})


def received_studies(folder: Path, passed_over: OnPassedOver) -> list[StudyFiles]:
    """Return the whole studies in a node's folder, the likeliest positives first."""
    found = []
    for study in ReceivedList.load(folder / WORKLIST).studies:
        if study.scan and (folder / study.scan).is_dir():
            found.append(StudyFiles(folder / study.scan, title=study.title))
        elif study.scan or study.incomplete:
            reason = study.incomplete or "more of it is arriving."
            passed_over(PassedOver(folder / study.key, reason))
    if not found:
        raise FileError(folder, "no whole study has been received yet.")
    return found
