"""The UIDs and dates of the DICOM objects that are derived from a scan."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pydicom import Dataset
from pydicom.uid import UID, generate_uid

from napari_pe.base.software import NAME
from napari_pe.review.record import ReviewRecord

_SERIES_NUMBERS = {"seg": 9001, "sr": 9002, "pdf": 9003, "key images": 9004}


@dataclass(frozen=True)
class Edition:
    """One state of a read, from which all of its objects take their UIDs.

    A signature always gives the same UIDs, so a PACS that is sent it twice holds it once. A draft's
    are new each time. `replaces` are the editions of the signatures that were withdrawn.
    """

    seed: str = field(default_factory=generate_uid)
    time: datetime = field(default_factory=datetime.now)
    state: str = "draft"
    replaces: tuple["Edition", ...] = ()

    @classmethod
    def of(cls, record: ReviewRecord, source: Dataset, *, identified: bool) -> "Edition":
        """Return the edition of a review of the series that `source` is an image of."""
        scan = f"{record.identity} {source.StudyInstanceUID} {source.SeriesInstanceUID}"
        signings = [event for event in record.history if event.action == "signed"]
        if not (record.signed and signings):
            return cls()
        *earlier, last = (
            cls(f"{scan} {identified} {event.reader} {event.time.isoformat()}", event.time)
            for event in signings
        )
        return cls(last.seed, last.time, "corrected" if earlier else "signed", tuple(earlier))

    def uid(self, name: str) -> UID:
        """Return the UID of something in this edition."""
        return generate_uid(entropy_srcs=[self.seed, "|", name])

    def new_instance(self, kind: str, subject: str, number: int = 1) -> dict[str, Any]:
        """Return highdicom's arguments for an object. Each `kind` has a series of its own."""
        return {
            "series_instance_uid": self.uid(kind),
            "series_number": _SERIES_NUMBERS[kind],
            "series_description": f"{subject}, {self.state} (research)",
            "sop_instance_uid": self.uid(f"{kind} {number}"),
            "instance_number": number,
            "manufacturer": NAME,
            "specific_character_set": "ISO_IR 192",
        }

    def stamp(self, dataset: Dataset) -> None:
        """Date an object, so that a PACS lists a correction after what it replaces."""
        for part in ("InstanceCreation", "Series", "Content"):
            setattr(dataset, f"{part}Date", self.time.strftime("%Y%m%d"))
            setattr(dataset, f"{part}Time", self.time.strftime("%H%M%S"))

    def refer_to_replaced(self, document: Dataset, kind: str) -> None:
        """List the earlier editions of a document as its predecessors, the newest first."""
        if not self.replaces:
            return
        study = Dataset()
        study.StudyInstanceUID, study.ReferencedSeriesSequence = document.StudyInstanceUID, []
        for edition in reversed(self.replaces):
            series, instance = Dataset(), Dataset()
            instance.ReferencedSOPClassUID = document.SOPClassUID
            instance.ReferencedSOPInstanceUID = edition.uid(f"{kind} 1")
            series.SeriesInstanceUID, series.ReferencedSOPSequence = edition.uid(kind), [instance]
            study.ReferencedSeriesSequence.append(series)
        document.PredecessorDocumentsSequence = [study]
