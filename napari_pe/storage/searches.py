"""Where each scan's search was saved, so that another command need not search it again.

A job's key starts with the hash of its search: the scan's files, the model and the members. The
notes here only say where to look. A result is trusted by its own key alone.
"""

from contextlib import suppress
from pathlib import Path

from napari_pe.base.errors import InputError
from napari_pe.base.files import VersionedFile
from napari_pe.base.folders import cache_folder
from napari_pe.storage.results import ResultFolder

_MOST_FOLDERS = 8


class _Note(VersionedFile):
    folders: tuple[str, ...]


def search_of(key: str) -> str:
    """Return the hash of the search in a job's key."""
    return key.partition("-")[0]


def note_search(folder: ResultFolder) -> None:
    """Note where a cohort job's result lies. If that fails, only time is lost."""
    with suppress(InputError, OSError, ValueError):
        search, new = search_of(folder.provenance().key), folder.path.absolute()
        known = [one.path for one in noted_searches(search)]
        if new not in known:
            kept = [new, *filter(Path.is_dir, known)][:_MOST_FOLDERS]
            _path(search).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _Note(folders=tuple(map(str, kept))).save(_path(search))


def noted_searches(search: str) -> list[ResultFolder]:
    """Return where a search was saved, the latest first. Any may have been replaced since."""
    with suppress(InputError):
        return [ResultFolder(Path(folder)) for folder in _Note.load(_path(search)).folders]
    return []


def _path(search: str) -> Path:
    return cache_folder() / "searches" / f"{search}.json"
