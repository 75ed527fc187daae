"""Where each scan's latest search was saved, so that another command need not search it again.

A job's key starts with the hash of its search: the scan's files, the model and the members. The
notes here only say where to look. A result is trusted by its own key alone.
"""

from contextlib import suppress
from pathlib import Path

from napari_pe.base.errors import InputError
from napari_pe.base.files import VersionedFile
from napari_pe.base.folders import cache_folder
from napari_pe.storage.results import ResultFolder


class _Note(VersionedFile):
    folder: str


def search_of(key: str) -> str:
    """Return the hash of the search in a job's key."""
    return key.partition("-")[0]


def note_search(folder: ResultFolder) -> None:
    """Note where a cohort job's result lies. If that fails, only time is lost."""
    with suppress(InputError, OSError, ValueError):
        path = _path(search_of(folder.provenance().key))
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _Note(folder=str(folder.path.absolute())).save(path)


def noted_search(search: str) -> ResultFolder | None:
    """Return where a search was saved last. Another result may have replaced it since."""
    with suppress(InputError):
        return ResultFolder(Path(_Note.load(_path(search)).folder))
    return None


def _path(search: str) -> Path:
    return cache_folder() / "searches" / f"{search}.json"
