"""From a study in a PACS to a folder of DICOM files."""

from dataclasses import dataclass
from pathlib import Path

from napari_pe.io.pacs.cache import Cache
from napari_pe.io.pacs.client import connect
from napari_pe.io.pacs.fetching import Progress, choose_series, fetch_series
from napari_pe.io.pacs.records import RemoteSeries
from napari_pe.io.pacs.servers import Server, find_server


@dataclass(frozen=True)
class Fetched:
    """A whole series on the disk, and all those of its study."""

    folder: Path
    series: RemoteSeries
    listed: list[RemoteSeries]


def fetch_from_pacs(
    server: Server | str,
    study_uid: str,
    out: str | Path | None = None,
    *,
    series: str | None = None,
    progress: Progress = lambda done, total: None,
) -> Fetched:
    """Fetch one series of a study into a folder of `out`, or else of the cache.

    `series` is its number, its UID or a part of its description. By default it is the thinnest
    contrast series of the chest. After a failure, the same call fetches only what is missing.
    """
    with connect(find_server(server)) as pacs:
        listed = pacs.find_series(study_uid)
        chosen = choose_series(listed, series)
        if out is None:
            folder = Cache().fetch(pacs, chosen, progress)
        else:
            folder = fetch_series(pacs, chosen, Path(out).expanduser().absolute(), progress)
    return Fetched(folder, chosen, listed)
