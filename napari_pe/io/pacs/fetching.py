"""Fetching a series. It lies in a hidden folder until it is whole, and a retry resumes there."""

import threading
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from pydicom import Dataset

from napari_pe.base.errors import ActionError, InputError
from napari_pe.base.files import write_file
from napari_pe.base.warnings import muted_warnings
from napari_pe.io.dicom.series import SeriesChoice
from napari_pe.io.pacs.client import CUT, Pacs, ServerError
from napari_pe.io.pacs.instances import encoded, file_name, files_in, is_whole, key_of
from napari_pe.io.pacs.proposal import propose
from napari_pe.io.pacs.records import RemoteSeries, text_of

Progress = Callable[[int, int], None]
"""Called on any thread with how many images are here, and of how many. It may raise to stop."""
_ROUNDS = 3
"""A series that is still arriving at the server is followed this many times."""


def choice_of(series: RemoteSeries) -> SeriesChoice:
    """Return a series as it is offered to the user."""
    kind = series.modality * (series.modality != "CT")
    thickness = f"{series.thickness_mm:g} mm thick" if series.thickness_mm else ""
    words = f"{kind} {series.description}".strip()
    return SeriesChoice(series.number or series.uid, words, series.slices or 0, thickness)


def choose_series(listed: list[RemoteSeries], wanted: str | None = None) -> RemoteSeries:
    """Return the series with a number, a UID or a part of a description, or else the proposed."""
    if wanted is None:
        if proposed := propose(listed):
            return proposed
        raise ActionError("This study holds no CT series.")
    text = wanted.strip().casefold()
    named = [series for series in listed if text in (series.number, series.uid)]
    named = named or [series for series in listed if text in series.description.casefold()]
    if len(named) == 1:
        return named[0]
    offered = "; ".join(f"{choice_of(series)}, UID {series.uid}" for series in named or listed)
    raise InputError(f"{len(named)} of the study's series match {wanted!r}: {offered}.")


def folder_of(pacs: Pacs, series: RemoteSeries, parent: Path) -> Path:
    """Return the folder in `parent` that a series has once it is whole."""
    return parent / key_of(pacs.server.address, series.study_uid, series.uid)


def partial_of(folder: Path) -> Path:
    """Return where a series lies until it is whole."""
    return folder.with_name(f".{folder.name}")


def lock_of(folder: Path) -> FileLock:
    """Return the lock under which a series is fetched or deleted."""
    return FileLock(folder.with_name(f".{folder.name}.lock"))


def fetch_series(
    pacs: Pacs, series: RemoteSeries, parent: Path, progress: Progress = lambda done, total: None
) -> Path:
    """Fetch what `parent` lacks of a series, and return its folder there."""
    folder = folder_of(pacs, series, parent)
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with lock_of(folder):
        if folder.exists():
            if len(files_in(folder)) == series.instances:
                return folder
            folder.replace(partial_of(folder))  # The server has more by now, or does not say.
        _Transfer(pacs, series, partial_of(folder), progress).finish()
        partial_of(folder).replace(folder)
    return folder


class _Transfer:
    def __init__(self, pacs: Pacs, series: RemoteSeries, folder: Path, progress: Progress):
        self._pacs, self._series, self._folder, self._progress = pacs, series, folder, progress
        self._here = {path.name for path in files_in(folder)}
        self._total, self._lock = series.instances or 0, threading.Lock()

    def finish(self) -> None:
        try:
            if not self._here and self._total:
                self._retrieve(None)
                if len(self._here) == self._total == self._pacs.count_instances(self._series):
                    return
            self._fetch_missing()
        except ServerError as error:
            if not self._here:
                raise
            count = f"{len(self._here)} of {max(self._total, len(self._here))} images are here"
            raise ServerError(
                error.server, f"{error.problem} {count}; try again for the rest."
            ) from None

    def _fetch_missing(self) -> None:
        for _ in range(_ROUNDS):
            listed = {file_name(uid): uid for uid in self._pacs.list_instances(self._series)}
            counted = self._pacs.count_instances(self._series) or 0
            self._total, before = max(len(listed), counted), len(self._here)
            if missing := [uid for name, uid in listed.items() if name not in self._here]:
                self._retrieve(missing if self._here else None)
            elif listed and len(listed) >= counted:
                for name in self._here - listed.keys():  # The server has deleted these.
                    (self._folder / name).unlink()
                return
            elif len(self._here) < counted:  # It cuts its lists short, so ask for everything.
                self._retrieve(None)
            if len(listed) < counted == len(self._here):
                return
            if len(self._here) == before:
                raise ServerError(self._pacs.server, "did not send every image of the series.")
        raise ServerError(self._pacs.server, "is still receiving this series.")

    def _retrieve(self, uids: list[str] | None) -> None:
        before = len(self._here)
        try:
            self._pacs.retrieve(self._series, uids, self._keep)
        except ServerError:
            # If only the server's last word was lost, the caller's count of the images decides.
            if not before < len(self._here) == self._total:
                raise

    def _keep(self, dataset: Dataset) -> None:
        server, series = self._pacs.server, self._series
        if not is_whole(dataset):
            raise ServerError(server, CUT)
        uids = [text_of(dataset, f"{part}InstanceUID") for part in ("Study", "Series")]
        if uids != [series.study_uid, series.uid]:
            raise ServerError(server, "sent an image of another series than was asked for.")
        name = file_name(text_of(dataset, "SOPInstanceUID"))
        with muted_warnings():
            content = encoded(dataset)
        write_file(self._folder / name, content)
        with self._lock:
            self._here.add(name)
            self._progress(len(self._here), max(self._total, len(self._here)))
