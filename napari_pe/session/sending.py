"""Sending the open study's signed read to a PACS, once the reader has confirmed it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_pe.base.errors import ActionError
from napari_pe.export.dicom_read import why_not_sendable
from napari_pe.io.dicom.attributes import read_header
from napari_pe.io.pacs.records import RemoteStudy
from napari_pe.io.pacs.servers import Server
from napari_pe.pipeline.sending import SignedRead, facts_of
from napari_pe.review.review import Review

if TYPE_CHECKING:
    from napari_pe.session.session import Session

_BUSY = "The last read is still being sent."


@dataclass(frozen=True, eq=False)
class SendRequest:
    """What the reader is asked to confirm. The first of `servers` is the one proposed."""

    review: Review
    """A copy, which later actions leave as it is."""
    facts: dict[str, str]
    servers: list[Server]


@dataclass(frozen=True, eq=False)
class SendFailure:
    """A read that did not arrive whole. The reader may be at another study by now."""

    request: SendRequest
    server: Server
    error: Exception


class Sending:
    """One read is sent at a time, in the background."""

    changed = Signal()
    failed = Signal(object)
    """Carries a `SendFailure`."""

    def __init__(self, session: "Session"):
        self._session = session
        self.task = session.new_task()
        self.pending: SendRequest | None = None
        self._states: dict[tuple[str, str], str] = {}
        self._signatures: dict[tuple[str, str], object] = {}
        session.changed.connect(self._follow)

    def state(self, identity: str | None) -> str:
        """Say, in a word or two, what became of sending the reader's signed read of a study."""
        return self._states.get((identity or "", self._session.reader), "")

    def request(self) -> None:
        """Ask the reader to confirm, or say why the open review cannot be sent."""
        if self._session.check_input() and (review := self._session.review):
            self._session.attempt(lambda: self._ask(review))

    def cancel(self) -> None:
        """Drop the question."""
        self.pending = None
        self.changed.emit()

    def confirm(self, request: SendRequest, server: Server) -> None:
        """Send what was asked about, unless the question has lapsed."""
        if request is self.pending:
            self.cancel()
            self.send(request, server)

    def send(self, request: SendRequest, server: Server) -> None:
        """Send a read that the reader has confirmed, perhaps again after a failure."""
        session, record = self._session, request.review.record
        key = record.identity, request.review.reader

        def store() -> Exception | None:
            try:
                SignedRead.of(request.review).send(server, session.store)
            except Exception as error:  # Whatever it is, the reader must hear that nothing arrived.
                return error
            return None

        def receive(error: Exception | None) -> None:
            if key in self._states:
                self._states[key] = "not sent" if error else "sent"
            if error:
                session.report(error)
                self.failed.emit(SendFailure(request, server, error))
            else:
                session.notify(f"The read was sent to {server.name}.")

        if self.task.busy:
            self.failed.emit(SendFailure(request, server, ActionError(_BUSY)))
        else:
            self._states[key], self._signatures[key] = "sending…", record.signed
            self.task.start(store, receive)

    def _ask(self, review: Review) -> None:
        session = self._session
        if reason := why_not_sendable(review):
            raise ActionError(reason)
        if session.anonymous:
            raise ActionError("Sending names the patient to you first. Turn Hide ID off.")
        if self.task.busy:
            raise ActionError(_BUSY)
        if not (servers := list(session.pacs.settings.servers)):
            raise ActionError("No server is set up yet. Add one under Open > From a PACS.")
        source = session.pacs.current
        proposed = source.server.name if source else session.pacs.last_search[0]
        servers.sort(key=lambda server: server.name != proposed)
        study = RemoteStudy.of(read_header(review.study.scan.headers[0])[0])
        self.pending = SendRequest(review.snapshot(), facts_of(review.record, study), servers)
        self.changed.emit()

    def _follow(self) -> None:
        session, review = self._session, self._session.review
        if review:
            key = review.record.identity, review.reader
            if self._signatures.get(key) != review.record.signed:
                self._states.pop(key, None)
        current = review.record if review and session.accepts_input else None
        if self.pending and (self.pending.review.record != current or session.anonymous):
            self.cancel()
