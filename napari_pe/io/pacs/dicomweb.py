"""DICOMweb: QIDO-RS, WADO-RS and STOW-RS, through dicomweb-client."""

import ssl
import sys
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import requests
from dicomweb_client.api import DICOMwebClient
from pydicom import Dataset
from requests.adapters import HTTPAdapter

from napari_pe.base.errors import ActionError, PEError
from napari_pe.base.warnings import muted_warnings
from napari_pe.io.pacs.client import (
    DUPLICATE,
    UID_OF,
    Keep,
    Level,
    Pacs,
    ServerError,
    connection_problem,
    store_problem,
)
from napari_pe.io.pacs.records import RemoteSeries, text_of
from napari_pe.io.pacs.servers import Server

_SMALL_PAGE = 100
_CONNECTIONS, _READ_BYTES = 4, 2**16
_AS_STORED = (("application/dicom", "*"),)
"""Without this a server would decompress every image before it sends it."""
_NOT_DICOM = "sent a reply that is cut short or is not DICOMweb."
_REFUSED_OBJECT = (400, 403, 409, 413, 415, 500, 507)


class _VerifiedTls(HTTPAdapter):
    """Uses our context, as requests' own would not know a hospital's authority."""

    def __init__(self, context: ssl.SSLContext):
        self._context = context
        super().__init__()

    def build_connection_pool_key_attributes(
        self, request: Any, verify: Any, cert: Any = None
    ) -> Any:
        host, _ = super().build_connection_pool_key_attributes(request, True, None)
        return host, {"ssl_context": self._context, "cert_reqs": "CERT_REQUIRED"}


class _Session(requests.Session):
    """Talks to the named server and no other: it takes no proxy and follows no redirect."""

    def __init__(self, server: Server, secret: str):
        super().__init__()
        self.trust_env, self.max_redirects = False, 0
        if server.uses_tls:
            self.mount("https://", _VerifiedTls(server.tls_context()))
        if server.login == "password":
            self.auth = requests.auth.HTTPBasicAuth(server.user.encode(), secret.encode())
        elif server.login == "token":
            if not (secret.isascii() and secret.strip().isprintable()):
                raise ActionError("The token holds characters that no token has. Copy it again.")
            self.headers["Authorization"] = f"Bearer {secret.strip()}"

    def prepare_request(self, request: Any) -> Any:
        request.headers.pop("Host", None)  # dicomweb-client's lacks the port.
        request.url = request.url.replace("%2A", "*")  # Debian's Orthanc 1.10 decodes no escape.
        return super().prepare_request(request)


class DicomWeb(Pacs):
    """A DICOMweb client."""

    def __init__(self, server: Server, secret: str):
        super().__init__(server)
        self._session = _Session(server, secret)
        self._client, self._uploader = map(self._new_client, (_READ_BYTES, sys.maxsize))

    def close(self) -> None:
        self._session.close()

    def retrieve(self, series: RemoteSeries, only: Sequence[str] | None, keep: Keep) -> None:
        where = series.study_uid, series.uid
        if only is None:
            for dataset in self._stream(series):
                keep(dataset)
            return

        def fetch(uid: str) -> None:
            with self._errors_worded():
                dataset = self._client.retrieve_instance(*where, uid, _AS_STORED)
            keep(dataset)

        pool = ThreadPoolExecutor(_CONNECTIONS)
        try:
            list(pool.map(fetch, only))
        finally:
            pool.shutdown(cancel_futures=True)

    def store(self, datasets: Sequence[Dataset]) -> list[str | None]:
        with self._errors_worded():
            return list(map(self._store, datasets))

    def _new_client(self, chunk_bytes: int) -> DICOMwebClient:
        """It reads replies in such chunks, and chunks larger uploads, which some servers refuse."""
        client = DICOMwebClient(
            self.server.address,
            self._session,
            chunk_size=chunk_bytes,
            permissive_uid=True,
            timeout=self.server.timeout_seconds,
        )
        client.set_http_retry_params(retry=False)
        return client

    def _stream(self, series: RemoteSeries) -> Iterator[Dataset]:
        with self._errors_worded():
            parts = iter(self._client.iter_series(series.study_uid, series.uid, _AS_STORED))
        while True:
            with self._errors_worded():
                dataset = next(parts, None)
            if dataset is None:
                return
            yield dataset

    def _store(self, dataset: Dataset) -> str | None:
        try:
            reply = self._uploader.store_instances([dataset])
        except requests.HTTPError as error:
            if error.response is None or error.response.status_code not in _REFUSED_OBJECT:
                raise
            reply = Dataset()
            with suppress(Exception):  # The reply may be any page.
                reply = Dataset.from_json(error.response.json())
            if not reply.get("FailedSOPSequence"):
                return f"HTTP {error.response.status_code}"
        if failed := reply.get("FailedSOPSequence"):
            status = int(failed[0].get("FailureReason") or 0x0110)
            return None if status == DUPLICATE else store_problem(status)
        # A login page answers 200 too, so only a receipt counts.
        receipts = reply.get("ReferencedSOPSequence") or ()
        stored = dataset.SOPInstanceUID in (r.get("ReferencedSOPInstanceUID") for r in receipts)
        return None if stored else "it gave no receipt"

    def _find(
        self, level: Level, filters: Mapping[str, str], fields: Sequence[str], most: int | None
    ) -> Generator[Dataset]:
        """Ask for all at once, and then for further pages until one brings nothing new.

        A server may shorten any page. Small pages would lose studies on Orthanc 1.10, whose second
        page is empty when a modality is asked for.
        """
        rest, limit, offset, seen = dict(filters), most, 0, set[str]()
        path = [rest.pop(UID_OF[above]) for above in list(UID_OF)[: list(UID_OF).index(level)]]
        search: Any = {
            "STUDY": self._client.search_for_studies,
            "SERIES": self._client.search_for_series,
            "IMAGE": self._client.search_for_instances,
        }[level]
        while True:
            with self._errors_worded():
                try:
                    page = search(*path, None, limit, offset, fields, rest)
                except requests.HTTPError as error:
                    too_many = error.response is not None and error.response.status_code == 400
                    if not (too_many and limit and limit > _SMALL_PAGE):
                        raise
                    limit = _SMALL_PAGE
                    continue
                matches = {text_of(one, UID_OF[level]): one for one in map(_parsed, page)}
            if not (new := [match for uid, match in matches.items() if uid not in seen]):
                return
            yield from new
            seen.update(matches)
            offset += len(page)

    @contextmanager
    def _errors_worded(self) -> Iterator[None]:
        try:
            with muted_warnings():
                yield
        except (PEError, MemoryError):
            raise
        except Exception as error:  # A wrong reply can fail anywhere in the parsers.
            raise ServerError(self.server, self._problem(error)) from None

    def _problem(self, error: Exception) -> str:
        if isinstance(error, requests.HTTPError) and error.response is not None:
            status = error.response.status_code
            error.response.close()
            if status in (401, 403) and self.server.login == "none":
                return f"wants a login (HTTP {status})."
            if status in (401, 403):
                return f"refused the login (HTTP {status}). Check the {self.server.login}."
            hint = " Check the address's path, which may end in /dicom-web." * (status == 404)
            return f"answered with the error HTTP {status}.{hint}"
        if isinstance(error, requests.TooManyRedirects):
            return "redirects to another address. Give that one, if you trust it."
        if isinstance(error, requests.RequestException) and not isinstance(error, ValueError):
            return connection_problem(error, self.server)
        return _NOT_DICOM


def _parsed(match: dict[str, Any]) -> Dataset:
    """Read a match's attributes one by one, so that a malformed one costs only itself."""
    dataset = Dataset()
    for tag, element in match.items():
        int(tag, 16)  # Any other JSON is refused.
        with suppress(Exception):
            dataset.update(Dataset.from_json({tag: element}))
    return dataset
