"""The viewer's servers, its searches, and fetching the studies that they list."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_pe.base.errors import ActionError
from napari_pe.io.pacs.cache import Cache
from napari_pe.io.pacs.client import Matches, connect
from napari_pe.io.pacs.fetching import choice_of
from napari_pe.io.pacs.instances import key_of
from napari_pe.io.pacs.proposal import may_be_scan
from napari_pe.io.pacs.records import Query, RemoteSeries
from napari_pe.io.pacs.servers import PacsSettings, Server
from napari_pe.io.studies import StudyFiles
from napari_pe.session.opening import SeriesQuestion
from napari_pe.workflows.fetch_from_pacs import fetch_from_pacs

if TYPE_CHECKING:
    from napari_pe.session.session import Session

_IMAGES_PER_UPDATE = 10


@dataclass(frozen=True, kw_only=True)
class PacsStudy(StudyFiles):
    """A worklist's study that is on a server. It has no files until `PacsAccess.fetch`."""

    server: Server
    uid: str
    series_uid: str | None = None
    """The series that the reader chose in place of the proposed one."""

    def stamp(self, *, in_place: bool = False) -> str:
        """Return a hash of where it is, by which its review is found without fetching it."""
        return key_of(self.server.address, self.uid)


@dataclass(frozen=True)
class Reply:
    """What a server's form or the search form says of its last request."""

    text: str = ""
    error: Exception | None = None


class PacsAccess:
    """No connection opens until the reader tests or searches a server."""

    changed = Signal()

    def __init__(self, session: "Session"):
        self._session = session
        self.task = session.tasks.new(self._fail, self.changed.emit, threads=2)
        self.reply = Reply()
        self.last_search: tuple[str, Query] = ("", Query(date="today"))
        """The server's name, and what was asked."""
        self._more = False
        self._progress: dict[str, tuple[int, int]] = {}
        self._series: dict[str, list[RemoteSeries]] = {}
        self._closed = False

    def close(self) -> None:
        """Stop the transfers at their next image."""
        self._closed = True

    @property
    def settings(self) -> PacsSettings:
        """The settings as they are on the disk. Damaged ones are refused, not written over."""
        return PacsSettings.current()

    def cancel(self) -> None:
        """Drop the form's request, and forget its reply."""
        self.task.cancel()
        self._say("")

    def attempt(self, action: Callable[[], object]) -> None:
        """Run a form's action. Its refusal becomes `reply`."""
        self.cancel()
        try:
            action()
        except ActionError as error:
            self._fail(error)

    # Servers

    def test(self, server: Server, secret: str) -> None:
        """Log in and search for nobody. An empty `secret` means the one that is kept."""

        def check() -> str:
            with connect(server, secret) as client:
                client.check()
            return "The server answers, and lets you search."

        self.task.start(check, self._say)

    def save(
        self, old: Server | None, new: Server | None, secret: str, then: Callable[[], object]
    ) -> None:
        """Add, change or remove a server. A keyring may ask to be unlocked, so this is a task."""

        def change() -> None:
            from napari_pe.io.pacs.secrets import forget_secret, keep_secret

            settings = self.settings.replacing(old, new)
            if new and secret and new.login != "none":
                keep_secret(new, secret)
            settings.store()
            if old:
                forget_secret(old, unless_used_by=settings.servers)

        self.task.start(change, lambda _: self._then(then))

    def limit_cache(self, limit_gb: float, then: Callable[[], object]) -> None:
        """Set how much the cache may hold from the next transfer on."""
        self.task.start(
            lambda: self.settings.model_copy(update={"cache_gb": limit_gb}).store(),
            lambda _: self._then(then),
        )

    def tend_cache(self, *, clear: bool = False) -> None:
        """Say how much the cache holds, after emptying it if `clear`."""

        def tend() -> str:
            if clear:
                Cache().clear()
            return f"The cache holds {Cache().size_bytes() / 1e9:.2f} GB of scans."

        self.task.start(tend, self._say)

    # Studies

    def search(self, server: Server, query: Query, then: Callable[[], object]) -> None:
        """Make the studies that match the worklist, and `then` carry on, unless none does."""

        def find() -> Matches:
            with connect(server) as client:
                return client.find_studies(query)

        def receive(found: Matches) -> None:
            if not found.studies:
                self._say("No CT study matches." + " Try without a date." * bool(query.date))
                return
            self._more, root = found.more, Cache().root
            self._then(then)
            self._session.worklist.start(
                [PacsStudy(root, title=s.title, server=server, uid=s.uid) for s in found.studies]
            )

        self.last_search = server.name, query
        self.task.start(find, receive)

    @property
    def current(self) -> PacsStudy | None:
        """Where the open study came from, if from a server."""
        entry = self._session.worklist.current
        return entry.files if entry and isinstance(entry.files, PacsStudy) else None

    @property
    def has_more(self) -> bool:
        """Whether the worklist is a search's, and the server has more matches than it lists."""
        entries = self._session.worklist.entries
        return self._more and any(isinstance(entry.files, PacsStudy) for entry in entries[:1])

    def status(self, files: StudyFiles) -> str:
        """Say how far a study's transfer is, if one is under way."""
        progress = self._progress.get(files.uid) if isinstance(files, PacsStudy) else None
        return "Fetching {} of {}".format(*progress) if progress else ""

    def choose_series(self) -> None:
        """Ask which of the open study's series to open in place of this one."""
        session, entry, study = self._session, self._session.worklist.current, self.current
        if not (entry and study):
            session.refuse("This study did not come from a PACS search.")
            return

        def answer(key: str) -> None:
            entry.files = replace(study, series_uid=uids[key], series=None)
            session.worklist.open(entry)

        scans = list(filter(may_be_scan, self._series[study.uid]))
        distinct = len({series.number for series in scans}) == len(scans)
        choices = [
            choice_of(series if distinct else replace(series, number=str(place)))
            for place, series in enumerate(scans, 1)
        ]
        uids = {choice.key: series.uid for choice, series in zip(choices, scans, strict=True)}
        session.opening.series_needed.emit(SeriesQuestion(choices, answer))

    def fetch(self, files: StudyFiles) -> StudyFiles:
        """Return a study's files, which for one on a server takes a while. Call it in a task."""
        if not isinstance(study := files, PacsStudy):
            return files
        session = self._session

        def progress(done: int, total: int) -> None:
            if self._closed or not session.worklist.needs(study):
                raise ActionError("The transfer was stopped. Open the study again for the rest.")
            self._progress[study.uid] = done, total
            if done % _IMAGES_PER_UPDATE == 1:
                session.tasks.post(session.worklist.changed.emit)

        try:
            got = fetch_from_pacs(
                study.server, study.uid, series=study.series_uid, progress=progress
            )
        finally:
            self._progress.pop(study.uid, None)
        self._series[study.uid] = got.listed
        return StudyFiles(got.folder, series=study.series)

    def _then(self, then: Callable[[], object]) -> None:
        self.cancel()
        then()

    def _say(self, text: str) -> None:
        self.reply = Reply(text)
        self.changed.emit()

    def _fail(self, error: Exception) -> None:
        self.reply = Reply(error=error)
        self.changed.emit()
