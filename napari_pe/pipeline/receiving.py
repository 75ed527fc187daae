"""From a DICOM node's inbox to its worklist: each study is searched once it is whole."""

import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Any

from napari_pe.base.errors import FileError, InputError, PEError, explain
from napari_pe.imaging.scan import Scan
from napari_pe.io.dicom.attributes import read_header
from napari_pe.io.dicom.series import SeveralSeries
from napari_pe.io.pacs.inbox import Arrival, Inbox
from napari_pe.io.pacs.instances import files_in
from napari_pe.io.pacs.proposal import may_be_scan, propose
from napari_pe.io.pacs.records import RemoteSeries, RemoteStudy, text_of
from napari_pe.io.read import read_scan
from napari_pe.io.received import WORKLIST, ReceivedList, ReceivedStudy
from napari_pe.io.studies import StudyFiles
from napari_pe.pipeline.opening import OpenedStudy
from napari_pe.pipeline.prediction import Prediction
from napari_pe.review.readers import reader_name
from napari_pe.storage.reviews import Store

RESULTS = "results"
PATIENCE = 10
"""A series that looks unfinished, and a search that failed, wait this many quiet periods."""
_CUT = "a transfer was cut off, or an image was refused. Send the study again."
Predict = Callable[[Callable[[], OpenedStudy]], Prediction]


class Receiver:
    """Searches an inbox's studies in turn, each once nothing has come for `quiet_seconds`.

    `tell` hears of each study's outcome, and `warn` of faults.
    """

    def __init__(
        self,
        inbox: Inbox,
        predict: Predict,
        store: Store,
        quiet_seconds: float,
        tell: Callable[[ReceivedStudy], None],
        warn: Callable[[str], None],
    ):
        self._inbox, self._predict, self._store = inbox, predict, store
        self._quiet, self._tell, self._warn = quiet_seconds, tell, warn
        self._path = inbox.root / WORKLIST
        self._list = ReceivedList.load(self._path) if self._path.exists() else ReceivedList()
        self._list.save(self._path)
        self._postponed: dict[str, tuple[float, float]] = {}
        """For a study, when it was last added to, and when to look at it again if it still is."""
        finished = {study.key for study in self._list.studies if study.finished}
        for key in set(inbox.settled_studies()) - finished:
            inbox.wake(key)

    def step(self) -> bool:
        """Look at the study that has waited longest, and say whether any was due."""
        now = time.monotonic()
        for key, heard in self._inbox.waiting().items():
            since, until = self._postponed.get(key, (None, 0))
            if now < (until if since == heard else heard + self._quiet):
                continue
            self._postponed.pop(key, None)
            try:
                self._look_at(key, heard)
            except Exception as error:  # One study must not stop the node.
                self._warn(f"{key}: it will be tried again. {explain(error, anonymous=True)}")
                self._postponed[key] = heard, time.monotonic() + PATIENCE * self._quiet
            if key not in self._postponed:
                self._inbox.rest(key, heard)
            return True
        return False

    def _look_at(self, key: str, heard: float) -> None:
        arrivals = {}
        new = ReceivedStudy(key=key, time=datetime.now().astimezone())
        for arrival in self._inbox.arrivals(key):
            files = files_in(arrival.folder)
            header = read_header(files[0])[0]
            arrivals[replace(RemoteSeries.of("", header, header), instances=len(files))] = arrival
            new = _with(new, title=RemoteStudy.of(header).title)
        old = next((study for study in self._list.studies if study.key == key), new)
        if any(arrival.cut and may_be_scan(series) for series, arrival in arrivals.items()):
            self._note_incomplete(old, new, _CUT)
        elif (proposed := propose(arrivals)) is None:
            if self._inbox.settle(key, heard):
                self._note(_with(new, problem="it holds no CT series.", finished=True))
        elif (best := arrivals[proposed]).settled and old.finished and old.scan == self._name(best):
            if self._inbox.settle(key, heard) and old.incomplete:
                self._note(_with(old, incomplete=""))
        else:
            self._take(best, old, _with(new, time=old.time), heard)

    def _take(self, best: Arrival, old: ReceivedStudy, new: ReceivedStudy, heard: float) -> None:
        listed, scan = _with(new, scan=self._name(best)), None
        try:
            scan = read_scan(best.folder)
        except SeveralSeries:
            listed = _with(listed, problem="its series has several phases. Open it, and choose.")
        except FileError as error:
            self._note_incomplete(old, new, error.problem)
            return
        patient_until = heard + PATIENCE * self._quiet
        if scan and not best.settled and time.monotonic() < patient_until and _unfinished(scan):
            self._postponed[new.key] = heard, patient_until
            return
        self._save(
            listed
        )  # Before the move, so that a kill cannot leave an old score on new files.
        if not self._inbox.settle(new.key, heard):
            return
        if scan:
            listed = self._search(scan, best, listed)
        if self._inbox.settled_place(best.folder).exists():  # Or else more of it has come.
            self._note(_with(listed, finished=True))

    def _search(self, scan: Scan, best: Arrival, listed: ReceivedStudy) -> ReceivedStudy:
        folder = self._inbox.settled_place(best.folder)
        scan = replace(scan, path=folder, files=tuple(folder / file.name for file in scan.files))
        stamp = StudyFiles(folder).stamp()
        try:
            prediction = self._predict(lambda: OpenedStudy(scan, None))
        except InputError as error:
            return _with(listed, problem=_cause(error))
        study = prediction.study
        prediction.write(self._inbox.root / RESULTS / listed.key)
        self._store.keep_votes(study)
        self._store.save_view(study, reader_name(None), shown=False)
        self._store.remember(stamp, scan.identity)
        candidates = study.fusion.candidates(study.k)
        return _with(listed, triage_score=study.triage_score, candidates=candidates)

    def _name(self, arrival: Arrival) -> str:
        return self._inbox.settled_place(arrival.folder).relative_to(self._inbox.root).as_posix()

    def _note_incomplete(self, old: ReceivedStudy, new: ReceivedStudy, reason: str) -> None:
        """A series that was searched stays listed, if it is not the one that has changed."""
        stays = old.scan and (self._inbox.root / old.scan).is_dir()
        self._note(_with(old if stays else new, incomplete=reason))

    def _note(self, study: ReceivedStudy) -> None:
        self._save(study)
        self._tell(study)

    def _save(self, study: ReceivedStudy) -> None:
        (changed := self._list.having(study)).save(self._path, durable=True)
        self._list = changed


def _with(study: ReceivedStudy, **changes: Any) -> ReceivedStudy:
    return study.model_copy(update=changes)


def _cause(error: PEError) -> str:
    return error.problem if isinstance(error, FileError) else explain(error)


def _unfinished(scan: Scan) -> bool:
    """Say whether the images' numbers, or the lungs, suggest that more is to come."""
    if len(scan.headers) == 1:
        return False
    tags = ["InstanceNumber", "ImagesInAcquisition"]
    headers = [read_header(raw, tags)[0] for raw in scan.headers]
    said = (text_of(header, tag) for header in headers for tag in tags)
    if max((int(word) for word in said if word.isdecimal()), default=0) > len(headers):
        return True
    return scan.thorax is None or scan.thorax.cut_off
