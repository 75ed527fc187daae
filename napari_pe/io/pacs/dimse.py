"""DIMSE: C-FIND, C-GET or C-MOVE, and C-STORE, through pynetdicom."""

import socket
import time
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from pydicom import Dataset, uid
from pynetdicom import AE, build_context, build_role, evt
from pynetdicom.association import Association
from pynetdicom.presentation import PresentationContext

from napari_pe.base.errors import ActionError
from napari_pe.base.warnings import muted_warnings
from napari_pe.io.pacs.associations import (
    OUT_OF_RESOURCES,
    SUCCESS,
    SYNTAXES,
    keep_replies,
    new_entity,
    reject_caller,
    storage_contexts,
    tune_socket,
)
from napari_pe.io.pacs.client import (
    CUT,
    DUPLICATE,
    UID_OF,
    Keep,
    Level,
    ListCutShort,
    Pacs,
    ServerError,
    connection_problem,
    keys_of,
    silence,
    store_problem,
)
from napari_pe.io.pacs.records import RemoteSeries
from napari_pe.io.pacs.servers import Server

_FIND, _MOVE, _GET = (uid.UID(f"1.2.840.10008.5.1.4.1.2.2.{n}") for n in (1, 2, 3))
"""The study root's query and retrieve services."""
_PENDING = (0xFF00, 0xFF01)
_UNKNOWN_DESTINATION, _CANCELLED = 0xA801, 0xFE00
_REJECTION_PDU = 3
_UIDS_AT_ONCE = 200
_SCANS = (uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage)
_OTHERS = (
    *(uid.SegmentationStorage, uid.RTStructureSetStorage, uid.EncapsulatedPDFStorage),
    *(uid.ComprehensiveSRStorage, uid.Comprehensive3DSRStorage, uid.EnhancedSRStorage),
    uid.SecondaryCaptureImageStorage,
)
_PLAIN: list[str] = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]


class Dimse(Pacs):
    """A DIMSE client. Its searches share one association, and each transfer has its own."""

    def __init__(self, server: Server):
        super().__init__(server)
        self._entity: AE = new_entity(server.own_title, server.timeout_seconds)
        self._searching: Association | None = None

    def close(self) -> None:
        if self._searching:
            self._searching.release()
            self._searching = None

    def retrieve(self, series: RemoteSeries, only: Sequence[str] | None, keep: Keep) -> None:
        failures: list[BaseException] = []

        def receive(event: Any) -> int:
            try:
                with muted_warnings():
                    event.dataset.file_meta = event.file_meta
                    keep(event.dataset)
            except BaseException as error:  # pynetdicom would swallow it, and go on.
                failures.append(error)
                return OUT_OF_RESOURCES
            return SUCCESS

        self.close()  # A server may allow a caller only one association.
        moving = bool(self.server.move_port)
        with (self._moving if moving else self._getting)([(evt.EVT_C_STORE, receive)]) as link:
            for request in _requests(series, only):
                with self._alive():
                    replies = (
                        link.send_c_move(request, self.server.own_title, _MOVE)
                        if moving
                        else link.send_c_get(request, _GET)
                    )
                for status, _ in self._answered(replies):
                    if failures:
                        raise failures[0]
                    if status not in (*_PENDING, SUCCESS):
                        raise ServerError(self.server, self._retrieve_problem(status))

    def store(self, datasets: Sequence[Dataset]) -> list[str | None]:
        kinds = dict.fromkeys(dataset.SOPClassUID for dataset in datasets)
        contexts = [build_context(kind, _PLAIN) for kind in kinds]
        with self._association(contexts, "takes none of these kinds of object.") as link:
            taken = {context.abstract_syntax for context in link.accepted_contexts}
            return [
                self._store(link, dataset) if dataset.SOPClassUID in taken else store_problem(0x122)
                for dataset in datasets
            ]

    def _store(self, link: Association, dataset: Dataset) -> str | None:
        def send() -> Iterator[tuple[Dataset, None]]:
            with self._alive(), muted_warnings():
                reply = link.send_c_store(dataset)
            yield reply, None

        ((status, _),) = self._answered(send())
        warning = status >> 12 == 0xB
        return None if warning or status in (SUCCESS, DUPLICATE) else store_problem(status)

    def _find(
        self, level: Level, filters: Mapping[str, str], fields: Sequence[str], most: int | None
    ) -> Generator[Dataset]:
        if not (self._searching and self._searching.is_established):
            self._searching = self._associate([build_context(_FIND, _PLAIN)], "offers no C-FIND.")
        link, status = self._searching, _PENDING[0]
        request = _identifier(level, dict.fromkeys((UID_OF[level], *fields)) | dict(filters))
        try:
            with self._alive():
                replies = link.send_c_find(request, _FIND)
            for status, match in self._answered(replies):
                if status == _CANCELLED:
                    raise ListCutShort(self.server, "cut its list of matches short.")
                if status not in (*_PENDING, SUCCESS):
                    raise ServerError(self.server, f"refused the search (status {status:04X}).")
                if match is not None:
                    yield match
        finally:
            if status in _PENDING:  # The caller has enough, and many servers ignore C-CANCEL.
                link.abort()

    def _answered(self, replies: Iterable[tuple[Dataset, Any]]) -> Iterator[tuple[int, Any]]:
        """Yield each reply's status and match. pynetdicom gives an empty one for no answer."""
        since = time.monotonic()
        for reply, match in replies:
            if "Status" not in reply:
                waited = time.monotonic() - since >= 0.9 * self.server.timeout_seconds
                raise ServerError(self.server, silence(self.server) if waited else CUT)
            yield int(reply.Status), match
            since = time.monotonic()

    @contextmanager
    def _alive(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError:  # The association has ended since the last request.
            raise ServerError(self.server, CUT) from None

    def _retrieve_problem(self, status: int) -> str:
        title, port = self.server.own_title, self.server.move_port
        if status == _UNKNOWN_DESTINATION:
            return f"does not know where {title} is. Have it listed there, with port {port}."
        hint = f" It must know {title} as this machine's port {port}." if port else ""
        return f"did not send every image (status {status:04X}).{hint}"

    @contextmanager
    def _getting(self, handlers: list[Any]) -> Iterator[Association]:
        """Offer each syntax by itself, so that the server need not convert what it holds."""
        contexts = [
            build_context(_GET, _PLAIN),
            *(build_context(kind, syntax) for kind in _SCANS for syntax in SYNTAXES),
            *(build_context(kind, _PLAIN) for kind in _OTHERS),
        ]
        roles = [build_role(kind, scp_role=True) for kind in (*_SCANS, *_OTHERS)]
        lacking = "offers no C-GET. Give a port for C-MOVE."
        with self._association(contexts, lacking, handlers, roles) as link:
            if _GET not in (context.abstract_syntax for context in link.accepted_contexts):
                raise ServerError(self.server, lacking)
            yield link

    @contextmanager
    def _moving(self, handlers: list[Any]) -> Iterator[Association]:
        """Listen for the length of the transfer, on the address that the server reaches us at."""
        with ExitStack() as stack:
            contexts = [build_context(_MOVE, _PLAIN)]
            link = stack.enter_context(self._association(contexts, "offers no C-MOVE."))
            listener = new_entity(self.server.own_title, self.server.timeout_seconds)
            listener.require_called_aet = True

            def admit(event: Any) -> None:
                if event.assoc.requestor.address != link.acceptor.address:
                    reject_caller(event)

            guards = [(evt.EVT_CONN_OPEN, tune_socket), (evt.EVT_REQUESTED, admit)]
            try:
                listener.start_server(
                    (link.requestor.address, self.server.move_port or 0),
                    block=False,
                    contexts=storage_contexts(),
                    evt_handlers=[*guards, *handlers],
                )
            except OSError as error:
                raise ActionError(
                    f"Port {self.server.move_port} cannot be opened for C-MOVE: {error.strerror}."
                ) from None
            stack.callback(listener.shutdown)
            yield link

    @contextmanager
    def _association(
        self,
        contexts: list[PresentationContext],
        lacking: str,
        handlers: Sequence[Any] = (),
        roles: Sequence[Any] = (),
    ) -> Iterator[Association]:
        link = self._associate(contexts, lacking, handlers, roles)
        try:
            yield link
        except BaseException:
            link.abort()
            raise
        link.release()

    def _associate(
        self,
        contexts: list[PresentationContext],
        lacking: str,
        handlers: Sequence[Any] = (),
        roles: Sequence[Any] = (),
    ) -> Association:
        """`lacking` is the problem with a server that accepts none of the `contexts`."""
        server, opened, heard = self.server, list[float](), set[int]()
        noted: list[Any] = [
            (evt.EVT_CONN_OPEN, lambda _: opened.append(time.monotonic())),
            (evt.EVT_CONN_OPEN, keep_replies),
            # pynetdicom misses a rejection if the server hangs up right after it.
            (evt.EVT_PDU_RECV, lambda event: heard.add(event.pdu.pdu_type)),
        ]
        try:
            link = self._entity.associate(
                server.host,
                server.port,
                contexts,
                server.title,
                max_pdu=self._entity.maximum_pdu_size,
                ext_neg=list(roles),
                tls_args=(server.tls_context(), server.host) if server.uses_tls else None,
                evt_handlers=[*noted, (evt.EVT_CONN_OPEN, tune_socket), *handlers],
            )
            if not opened:
                self._connect_plainly()
        except OSError as error:
            raise ServerError(server, connection_problem(error, server)) from None
        if link.is_established:
            return link
        if _REJECTION_PDU in heard:
            problem = (
                f"refused the login. Check its AE title, and that it knows {server.own_title}."
            )
        elif link.rejected_contexts:
            problem = lacking
        else:
            waited = opened and time.monotonic() - opened[0] >= 0.9 * server.timeout_seconds
            unknown = f"{CUT} Check its port, and that it knows {server.own_title}."
            problem = silence(server) if waited else unknown
        raise ServerError(server, problem)

    def _connect_plainly(self) -> None:
        """Raise the reason why a connection fails, which pynetdicom only logs."""
        server = self.server
        with socket.create_connection((server.host, server.port), server.timeout_seconds) as plain:
            if server.uses_tls:
                server.tls_context().wrap_socket(plain, server_hostname=server.host).close()


def _identifier(level: Level, values: Mapping[str, Any]) -> Dataset:
    request = Dataset()
    request.QueryRetrieveLevel = level
    if not str(list(values.values())).isascii():
        request.SpecificCharacterSet = "ISO_IR 192"
    with muted_warnings():
        for keyword, value in values.items():
            setattr(request, keyword, value)
    return request


def _requests(series: RemoteSeries, only: Sequence[str] | None) -> Iterator[Dataset]:
    if only is None:
        yield _identifier("SERIES", keys_of(series))
        return
    for start in range(0, len(only), _UIDS_AT_ONCE):
        uids = list(only[start : start + _UIDS_AT_ONCE])
        yield _identifier("IMAGE", {**keys_of(series), "SOPInstanceUID": uids})
