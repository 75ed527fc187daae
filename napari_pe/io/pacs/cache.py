"""The private folder in which fetched scans lie, the least recently used leaving first."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from filelock import Timeout

from napari_pe.base.folders import cache_folder
from napari_pe.io.pacs.client import Pacs
from napari_pe.io.pacs.fetching import Progress, fetch_series, folder_of, lock_of, partial_of
from napari_pe.io.pacs.records import RemoteSeries
from napari_pe.io.pacs.servers import PacsSettings


class Cache:
    """It deletes only what it has fetched, and nothing that is being fetched."""

    def __init__(self) -> None:
        self.root = cache_folder() / "scans"

    def fetch(
        self, pacs: Pacs, series: RemoteSeries, progress: Progress = lambda done, total: None
    ) -> Path:
        """Return a whole series' folder. It stays, even if it alone is over the limit."""
        limit = PacsSettings.current().cache_gb * 1e9
        folder = folder_of(pacs, series, self.root)
        try:
            os.utime(fetch_series(pacs, series, self.root, progress))
        finally:
            self._shrink(limit, [f for f in self._folders() if not f.name.endswith(folder.name)])
        return folder

    def size_bytes(self) -> int:
        """Return how much of the disk it takes."""
        return sum(map(_size, self._folders()))

    def clear(self) -> None:
        """Delete every scan. Reviews are kept elsewhere, and stay."""
        self._shrink(-1, self._folders())

    def _shrink(self, limit: float, folders: list[Path]) -> None:
        size = self.size_bytes()
        for folder in folders:
            if size <= limit:
                return
            whole = folder.with_name(folder.name.lstrip("."))
            with suppress(Timeout, FileNotFoundError), lock_of(whole).acquire(timeout=0):
                size -= _size(folder)
                shutil.rmtree(folder.replace(partial_of(whole)))  # Half of it must never show.

    def _folders(self) -> list[Path]:
        """Return the whole and the partial series, the oldest first."""
        used = {}
        for path in self.root.glob("*"):
            with suppress(FileNotFoundError):
                if re.fullmatch(r"\.?[0-9a-f]{20}", path.name):
                    used[path] = path.stat().st_mtime_ns
        return sorted(used, key=used.__getitem__)


def _size(folder: Path) -> int:
    with suppress(FileNotFoundError):  # Another window is changing it.
        return sum(entry.stat().st_size for entry in folder.iterdir())
    return 0
