"""The folder into which a DICOM node receives, and what tells that a series has all come.

DICOM has no word for "that was the last image". A series lies in `.arriving/STUDY/SERIES` with a
marker for each connection that has added to it, and only an orderly goodbye removes that. So a cut
connection, a refused image and a killed node all leave a marker, until the series is sent again.
"""

import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from napari_pe.io.pacs.instances import file_name, files_in, key_of, save_durably, sync_folder

_ARRIVING, SCANS = ".arriving", "scans"
_MARKER = ".open-"


@dataclass(eq=False)
class Delivery:
    """What one connection has sent."""

    marker: str = field(default_factory=lambda: _MARKER + uuid.uuid4().hex)
    series: dict[Path, list[Path]] = field(default_factory=dict)
    """Each folder that it has sent to, with the markers that earlier, cut connections left."""
    failed: set[Path] = field(default_factory=set)
    ended: bool = False


@dataclass(frozen=True)
class Arrival:
    """A series in the inbox."""

    folder: Path
    settled: bool
    """Whether it has been taken as whole, and so lies in `scans`."""
    cut: bool


class Inbox:
    """Safe to use from several threads. A study is named by `key_of` its UID."""

    def __init__(self, root: Path):
        self.root, self._lock = root, threading.Lock()
        self._open: set[Delivery] = set()
        self._refused: set[Path] = set()
        """The series that lack an image which we refused. A full disk may hold no marker."""
        self._heard: dict[str, float] = {}
        """When each study that awaits a look was last added to."""
        for folder in (root, root / _ARRIVING, root / SCANS):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for scratch in root.glob(f"{_ARRIVING}/*/*/.*.dcm"):  # A kill left these half written.
            scratch.unlink()
        for study in self._studies_in(_ARRIVING):
            self.wake(study)

    def accept(self, delivery: Delivery, uids: tuple[str, str, str], content: bytes) -> None:
        """Put an object on the disk, or raise. `uids` are its study's, its series' and its own."""
        study, series, name = key_of(uids[0]), key_of(uids[1]), file_name(uids[2])
        folder, settled = (self.root / part / study / series for part in (_ARRIVING, SCANS))
        try:
            with self._lock:
                with suppress(FileNotFoundError):
                    if (settled / name).read_bytes() == content:
                        return
                if folder not in delivery.series:
                    self._begin(delivery, folder, settled)
            save_durably(folder / name, content)
        except BaseException:
            delivery.failed.add(folder)
            self._refused.add(folder)
            raise

    def end(self, delivery: Delivery, *, orderly: bool) -> None:
        """Note that a connection is over. Only its first end counts."""
        with self._lock:
            if delivery.ended:
                return
            delivery.ended = True
            self._open.discard(delivery)
            for folder, earlier in delivery.series.items():
                self._heard[folder.parent.name] = time.monotonic()
                if orderly and folder not in delivery.failed:
                    self._refused.discard(folder)
                    for marker in (*earlier, folder / delivery.marker):
                        marker.unlink(missing_ok=True)

    def wake(self, study: str) -> None:
        """Have a study looked at, as if something had come for it now."""
        with self._lock:
            self._heard[study] = time.monotonic()

    def waiting(self) -> dict[str, float]:
        """Return when each study was last added to, the oldest first, but for those under way."""
        with self._lock:
            busy = self._under_way()
            heard = sorted(self._heard.items(), key=lambda item: item[1])
        return {study: when for study, when in heard if study not in busy}

    def settled_studies(self) -> list[str]:
        """Return the studies of which some series is whole."""
        return self._studies_in(SCANS)

    def arrivals(self, study: str) -> list[Arrival]:
        """Return a study's series."""
        with self._lock:
            return [
                Arrival(folder, part == SCANS, self._is_cut(folder))
                for part in (SCANS, _ARRIVING)
                for folder in sorted((self.root / part / study).glob("*/"))
                if files_in(folder)
            ]

    def settle(self, study: str, heard: float) -> bool:
        """Take a study's uncut series as whole, unless more has come since the time `heard`."""
        with self._lock:
            if not self._unchanged(study, heard):
                return False
            for folder in (self.root / _ARRIVING / study).glob("*/"):
                if not self._is_cut(folder):
                    (self.root / SCANS / study).mkdir(exist_ok=True)
                    folder.replace(self.settled_place(folder))
            with suppress(OSError):  # It is not empty, or was never there.
                (self.root / _ARRIVING / study).rmdir()
            return True

    def settled_place(self, folder: Path) -> Path:
        """Return where a series lies once it is whole."""
        return self.root / SCANS / folder.parent.name / folder.name

    def rest(self, study: str, heard: float) -> None:
        """Leave a study alone until more comes for it, unless more has since the time `heard`."""
        with self._lock:
            if self._unchanged(study, heard):
                del self._heard[study]

    def _begin(self, delivery: Delivery, folder: Path, settled: Path) -> None:
        live = {other.marker for other in self._open}
        earlier = [path for path in folder.glob(f"{_MARKER}*") if path.name not in live]
        self._heard[folder.parent.name] = time.monotonic()
        folder.parent.mkdir(exist_ok=True)
        if settled.exists():  # It was not whole after all.
            settled.replace(folder)
        folder.mkdir(exist_ok=True)
        (folder / delivery.marker).touch()
        for parent in (folder, *folder.parents[:3]):
            sync_folder(parent)
        delivery.series[folder] = earlier
        if not delivery.ended:
            self._open.add(delivery)

    def _is_cut(self, folder: Path) -> bool:
        return folder in self._refused or any(folder.glob(f"{_MARKER}*"))

    def _unchanged(self, study: str, heard: float) -> bool:
        return self._heard.get(study) == heard and study not in self._under_way()

    def _under_way(self) -> set[str]:
        return {folder.parent.name for delivery in self._open for folder in delivery.series}

    def _studies_in(self, part: str) -> list[str]:
        return sorted(folder.name for folder in (self.root / part).glob("[!.]*/"))
