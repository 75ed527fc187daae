"""The one interface to a PACS, whichever protocol it speaks."""

import ssl
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Literal, Self

from pydicom import Dataset

from napari_pe.base.errors import ActionError, PEError
from napari_pe.io.pacs.proposal import may_be_scan
from napari_pe.io.pacs.records import (
    IMAGE_FIELDS,
    SERIES_FIELDS,
    STUDY_FIELDS,
    Query,
    RemoteSeries,
    RemoteStudy,
    is_uid,
    text_of,
)
from napari_pe.io.pacs.servers import Server

MAX_STUDIES = 500
Level = Literal["STUDY", "SERIES", "IMAGE"]
UID_OF: dict[Level, str] = {
    "STUDY": "StudyInstanceUID",
    "SERIES": "SeriesInstanceUID",
    "IMAGE": "SOPInstanceUID",
}
Keep = Callable[[Dataset], None]
"""Takes each object that arrives, on any thread. What it raises ends the transfer."""
CUT = "cut the connection."
DUPLICATE = 0x0111
"""The status by which a server says that it holds an object already."""


class ServerError(PEError):
    """A server failed or refused. `problem` is fixed words and numbers: no secret, no patient."""

    def __init__(self, server: Server, problem: str):
        super().__init__(server, problem)
        self.server, self.problem = server, problem

    def __str__(self) -> str:
        return f"{self.server} {self.problem}"

    @property
    def anonymous(self) -> str:
        return str(self)


class ListCutShort(ServerError):
    """A server has more matches than it is willing to list."""


def connection_problem(error: BaseException, server: Server) -> str:
    """Word why a connection failed. A library's own message would quote the search's address."""
    causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return (
                f"has a certificate that is not trusted ({cause.verify_message.rstrip('.')}). "
                "Check the address, or name its certificate authority."
            )
    if any(isinstance(cause, TimeoutError) for cause in causes):
        return silence(server)
    if any(isinstance(c, ssl.SSLError) and not isinstance(c, ssl.SSLEOFError) for c in causes):
        return "did not agree on TLS. It may not use TLS there, or want a certificate of ours."
    for cause in causes:
        lost = isinstance(cause, ConnectionResetError | BrokenPipeError | ssl.SSLEOFError)
        if isinstance(cause, OSError) and isinstance(cause.strerror, str) and not lost:
            return f"could not be reached: {cause.strerror}."
    return CUT


def silence(server: Server) -> str:
    """Word a timeout."""
    return f"did not answer within {server.timeout_seconds:g} s."


def store_problem(status: int) -> str:
    """Word the status with which a server refused an object."""
    known = {0x0122: "it does not take this kind of object", 0x0124: "not authorised"}
    words = "out of space or resources" if status >> 8 == 0xA7 else known.get(status, "refused")
    return f"{words}, status {status:04X}"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


@dataclass(frozen=True)
class Matches:
    """A search's studies, the newest first. With `more`, the server has others that match too."""

    studies: list[RemoteStudy]
    more: bool


class Pacs(ABC):
    """A client of one server. It connects when it is first asked something."""

    def __init__(self, server: Server):
        self.server = server

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def check(self) -> None:
        """Refuse a server that cannot be reached, logged in to or searched. It finds nobody."""
        self._all("STUDY", {"StudyInstanceUID": "2.25.0"}, (), 1)

    def find_studies(self, query: Query, most: int = MAX_STUDIES) -> Matches:
        """Search for CT studies."""
        found, more = dict[str, RemoteStudy](), False
        for filters in query.spellings():
            try:
                with closing(self._find("STUDY", filters, STUDY_FIELDS, most + 1)) as matches:
                    for count, match in enumerate(islice(matches, most + 1), 1):
                        more |= count > most
                        if filters == query.filters() or query.fits(match):
                            found[text_of(match, "StudyInstanceUID")] = RemoteStudy.of(match)
            except ListCutShort:
                more = True
        studies = sorted(found.values(), key=lambda study: (study.date, study.time), reverse=True)
        return Matches(studies[:most], more or len(studies) > most)

    def find_series(self, study_uid: str) -> list[RemoteSeries]:
        """Return a study's series. Where several may be scans, each has an image's details."""
        if not is_uid(study_uid):
            raise ActionError("Expected a study's UID, such as 1.2.840.1. `pacs find` lists them.")
        matches = self._all("SERIES", {"StudyInstanceUID": study_uid}, SERIES_FIELDS)
        if not matches:
            raise ServerError(self.server, "has no study with that UID.")
        found = [RemoteSeries.of(study_uid, match) for match in matches]
        scans = list(filter(may_be_scan, found))
        for i, series in enumerate(found):
            if series in scans and (len(scans) > 1 or series.instances == 1):
                images = self._all("IMAGE", keys_of(series), IMAGE_FIELDS, 1)
                found[i] = RemoteSeries.of(study_uid, matches[i], *images)
        return sorted(found, key=lambda series: series.number.zfill(12))

    def count_instances(self, series: RemoteSeries) -> int | None:
        """Return how many objects a series has now, if the server tells."""
        matches = self._all("SERIES", keys_of(series), SERIES_FIELDS)
        found = (RemoteSeries.of(series.study_uid, match) for match in matches)
        return next((one.instances for one in found if one.uid == series.uid), None)

    def list_instances(self, series: RemoteSeries) -> list[str]:
        """Return the UID of every object in a series, or none if the server will not list all."""
        try:
            matches = self._all("IMAGE", keys_of(series), ("SOPInstanceUID",))
        except ListCutShort:
            return []
        return [text_of(match, "SOPInstanceUID") for match in matches]

    @abstractmethod
    def retrieve(self, series: RemoteSeries, only: Sequence[str] | None, keep: Keep) -> None:
        """Hand each object of a series to `keep`, or `only` those with these UIDs."""

    @abstractmethod
    def store(self, datasets: Sequence[Dataset]) -> list[str | None]:
        """Send objects, and return for each why it was refused. One that it has already is not."""

    @abstractmethod
    def close(self) -> None:
        """Close the connections."""

    @abstractmethod
    def _find(
        self, level: Level, filters: Mapping[str, str], fields: Sequence[str], most: int | None
    ) -> Generator[Dataset]:
        """Yield a search's matches. The caller needs at `most` so many."""

    def _all(
        self,
        level: Level,
        filters: Mapping[str, str],
        fields: Sequence[str],
        most: int | None = None,
    ) -> list[Dataset]:
        with closing(self._find(level, filters, fields, most)) as found:
            matches = {text_of(match, UID_OF[level]): match for match in islice(found, most)}
        if level != "STUDY" and not all(map(is_uid, matches)):
            raise ServerError(self.server, "lists a series or an image without a valid UID.")
        return list(matches.values())


def keys_of(series: RemoteSeries) -> dict[str, str]:
    """Return the attributes by which a request names a series."""
    return {"StudyInstanceUID": series.study_uid, "SeriesInstanceUID": series.uid}


def connect(server: Server, secret: str | None = None) -> Pacs:
    """Return a client. Without `secret`, a login's is taken from the keyring or environment."""
    if server.is_web:
        from napari_pe.io.pacs.dicomweb import DicomWeb
        from napari_pe.io.pacs.secrets import secret_of

        return DicomWeb(server, secret or secret_of(server))
    from napari_pe.io.pacs.dimse import Dimse

    return Dimse(server)
