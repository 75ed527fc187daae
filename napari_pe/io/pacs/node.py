"""A DICOM node (a storage SCP), which puts what its listed callers send into an inbox."""

import ipaddress
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self
from weakref import WeakKeyDictionary

from pynetdicom import build_context, evt

from napari_pe.base.errors import ActionError, explain
from napari_pe.base.warnings import muted_warnings
from napari_pe.io.pacs.associations import (
    NOT_UNDERSTOOD,
    OUT_OF_RESOURCES,
    SUCCESS,
    new_entity,
    reject_caller,
    storage_contexts,
    tune_socket,
)
from napari_pe.io.pacs.inbox import Delivery, Inbox
from napari_pe.io.pacs.instances import is_whole
from napari_pe.io.pacs.records import is_uid, text_of
from napari_pe.io.pacs.servers import check_title

_VERIFICATION = "1.2.840.10008.1.1"
_IDLE_SECONDS = 60


@dataclass(frozen=True)
class Caller:
    """Who may send: an AE title, from one IP address or from any."""

    title: str
    address: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `AE` or `AE@IP`."""
        title, at, address = text.partition("@")
        try:
            return cls(check_title(title), str(ipaddress.ip_address(address)) if at else None)
        except ValueError as error:
            raise ActionError(f"A caller is given as AE or AE@IP: {error}.") from None


@contextmanager
def listening(
    inbox: Inbox,
    callers: Iterable[Caller],
    title: str,
    address: tuple[str, int],
    warn: Callable[[str], None],
) -> Iterator[int]:
    """Receive in the background for the length of the block, and yield the port.

    `warn` is told, on any thread, of whoever and whatever is refused.
    """
    try:
        entity = new_entity(check_title(title), _IDLE_SECONDS)
    except ValueError as error:
        raise ActionError(f"The node's title cannot be used: {error}.") from None
    contexts = [build_context(_VERIFICATION), *storage_contexts()]
    handlers = _Handlers(inbox, set(callers), warn).by_event()
    try:
        server = entity.start_server(address, block=False, contexts=contexts, evt_handlers=handlers)
    except OSError as error:
        raise ActionError(
            "{}:{} cannot be listened on: {}".format(*address, explain(error))
        ) from None
    assert server is not None
    try:
        yield server.server_address[1]
    finally:
        entity.shutdown()


class _Handlers:
    def __init__(self, inbox: Inbox, callers: set[Caller], warn: Callable[[str], None]):
        self._inbox, self._callers, self._warn = inbox, callers, warn
        self._deliveries: WeakKeyDictionary[Any, Delivery] = WeakKeyDictionary()

    def by_event(self) -> list[Any]:
        return [
            (evt.EVT_CONN_OPEN, tune_socket),
            (evt.EVT_REQUESTED, self._admit),
            (evt.EVT_C_STORE, self._store),
            (evt.EVT_PDU_RECV, self._note_goodbye),
            (evt.EVT_ABORTED, self._note_end),
            (evt.EVT_CONN_CLOSE, self._note_end),
        ]

    def _admit(self, event: Any) -> None:
        requestor = event.assoc.requestor
        title = requestor.primitive.calling_ae_title.strip()
        if {Caller(title), Caller(title, requestor.address)} & self._callers:
            self._deliveries[event.assoc] = Delivery()
            # A sender that keeps an idle connection open is asked to close it in good order.
            event.assoc.network_timeout_response = "A-RELEASE"
        else:
            self._warn(f"Refused the caller {title!r} at {requestor.address}: it is not listed.")
            reject_caller(event)

    def _store(self, event: Any) -> int:
        delivery, uids, whole = self._deliveries[event.assoc], ["", "", ""], False
        with muted_warnings(), suppress(Exception):  # A damaged object can fail in any parser.
            uids = [text_of(event.dataset, f"{p}InstanceUID") for p in ("Study", "Series", "SOP")]
            whole = is_whole(event.dataset)
        if not (whole and all(map(is_uid, uids))):
            delivery.failed.update(delivery.series)  # It may have been a slice of any of them.
            self._warn("Refused an object that is cut short, or has no valid UIDs.")
            return NOT_UNDERSTOOD
        try:
            self._inbox.accept(delivery, (uids[0], uids[1], uids[2]), event.encoded_dataset())
        except OSError as error:
            self._warn(f"Refused an image, which the sender must send again. {explain(error)}")
            return OUT_OF_RESOURCES
        return SUCCESS

    def _note_goodbye(self, event: Any) -> None:
        """This runs before the goodbye is answered, so a sender that has left has been noted."""
        if event.pdu.pdu_type in (0x05, 0x06) and (delivery := self._deliveries.get(event.assoc)):
            self._inbox.end(delivery, orderly=True)

    def _note_end(self, event: Any) -> None:
        if delivery := self._deliveries.get(event.assoc):
            self._inbox.end(delivery, orderly=False)
