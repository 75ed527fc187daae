"""A signed read on its way to a PACS."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydicom import Dataset

from napari_pe.base.errors import ActionError, FileError
from napari_pe.export.dicom_read import REPORT, SEG, SR, UNSIGNED, documents_in, why_not_sendable
from napari_pe.io.dicom.attributes import damage_named, read_dataset
from napari_pe.io.pacs.client import ServerError, connect
from napari_pe.io.pacs.instances import is_whole
from napari_pe.io.pacs.records import RemoteStudy
from napari_pe.io.pacs.servers import Server
from napari_pe.review.journal import ReviewStore
from napari_pe.review.record import Delivery, ReviewRecord
from napari_pe.review.review import Review
from napari_pe.storage.reviews import REVIEW, Store

_KINDS = {"SEG": "the SEG", "SR": "the SR", "DOC": "the PDF", "OT": "a key image"}


@dataclass(frozen=True, eq=False)
class SignedRead:
    """A signed review with the DICOM objects that are sent for it."""

    record: ReviewRecord
    objects: list[Dataset]
    """The SR is last, as it refers to the SEG."""

    @classmethod
    def of(cls, review: Review) -> Self:
        """Make the objects of a review, refusing one that is unsigned or synthetic."""
        from napari_pe.export.folder import write_exports  # matplotlib and highdicom load slowly.

        if reason := why_not_sendable(review):
            raise ActionError(reason)
        with tempfile.TemporaryDirectory(prefix="napari-pe-") as scratch:
            write_exports(Path(scratch), review.as_signed(), identified=True)
            return cls.exported(Path(scratch))

    @classmethod
    def exported(cls, folder: Path) -> Self:
        """Read the folder of an identified export."""
        record = ReviewRecord.load(folder / REVIEW)
        if not record.signed:
            raise ActionError(UNSIGNED)
        if not (folder / REPORT).exists():
            raise FileError(
                folder,
                "this export is anonymous, or not of a patient's DICOM scan, so a PACS cannot "
                "file it. Export it with --identified, or send the scan's folder.",
            )
        objects = [_read(path) for path in (folder / SEG, *documents_in(folder), folder / SR)]
        if len({(one.StudyInstanceUID, one.ContentDate, one.ContentTime) for one in objects}) > 1:
            raise FileError(folder, "its DICOM files are not of one read. Export it again.")
        return cls(record, objects)

    def facts(self, server: Server) -> dict[str, str]:
        """Return `facts_of` the patient whom the objects name, and the server."""
        return facts_of(self.record, RemoteStudy.of(self.objects[0])) | {"Server": str(server)}

    def check_current(self, store: ReviewStore) -> None:
        """Refuse a read whose signature has been withdrawn since."""
        stored, history = (
            store.review(self.record.identity, self.record.reader),
            self.record.history,
        )
        later = stored and stored.history[-1:] and stored.history[-1].time > history[-1].time
        if stored and later and stored.signed != self.record.signed:
            raise ActionError("That signature has been withdrawn. Send the review as it is now.")

    def send(self, server: Server, store: ReviewStore) -> None:
        """Store the objects on a server. Doing so again makes no duplicate."""
        self.check_current(store)
        try:
            with connect(server) as pacs:
                self._note(server, store, whole=False)
                problems = pacs.store(self.objects)
        except ServerError as error:
            raise ServerError(
                server, f"{error.problem} The read may not be there whole; send it again."
            ) from None
        refused = {
            f"{_KINDS.get(one.Modality, 'an object')} ({problem})": None
            for one, problem in zip(self.objects, problems, strict=True)
            if problem
        }
        if refused:
            raise ServerError(
                server,
                f"refused {', '.join(refused)}. It holds {problems.count(None)} of the read's "
                f"{len(problems)} objects; sending again makes no duplicate.",
            )
        self._note(server, store, whole=True)

    def _note(self, server: Server, store: ReviewStore, *, whole: bool) -> None:
        signing = [event for event in self.record.history if event.action == "signed"][-1]
        delivery = Delivery(signed=signing.time, server=server.name, whole=whole)
        with suppress(OSError):  # An export can be sent from a machine with no reviews folder.
            store.note_delivery(self.record, delivery)


def left_on_servers(record: ReviewRecord, store: Store) -> str:
    """Say which servers were sent a withdrawn read, and not yet its correction. Else return ""."""
    withdrawn = {earlier.signed.time for earlier in record.withdrawn}
    sent = store.deliveries(record) if withdrawn else ()
    corrected = {one.server for one in sent if one.whole and one.signed not in withdrawn}
    stale = [one for one in sent if one.signed in withdrawn and one.server not in corrected]
    if not stale:
        return ""
    servers = " and ".join(sorted({one.server for one in stale}))
    where = "is still" if any(one.whole for one in stale) else "may still be"
    step = "Send" if record.signed else "Sign and send"
    return f"The withdrawn report {where} on {servers}, as signed. {step} a correction."


def facts_of(record: ReviewRecord, study: RemoteStudy) -> dict[str, str]:
    """Return what a reader confirms before a signed read is sent, by its headings."""
    signed = record.signed
    assert signed is not None
    earlier = "; ".join(map(str, reversed(record.withdrawn)))
    facts = {
        "Patient": study.patient,
        "Study": study.examination,
        "Read": f"{record.conclusion}, signed by {signed.reader}, {signed.when}",
        "Corrects": earlier
        and f"the read {earlier}. If that was sent, it stays on the PACS beside this one: "
        "only the administrator of the PACS can remove it.",
        "Sends": "the SEG, the SR, the PDF and the key images",
    }
    return {name: text for name, text in facts.items() if text}


def _read(path: Path) -> Dataset:
    if not path.is_file():
        raise FileError(path, "no such file. Export the review again.")
    with damage_named(path):
        dataset: Dataset = read_dataset(path)
        if not is_whole(dataset):
            raise EOFError
        dataset.decode()
        _ = dataset.StudyInstanceUID, dataset.ContentDate, dataset.ContentTime, dataset.Modality
    return dataset
