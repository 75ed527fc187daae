"""The DICOM node, fed by dcmtk's storescu."""

import errno
import os
import re
import subprocess
import sys
import threading
import warnings
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from subprocess import DEVNULL, PIPE
from types import SimpleNamespace

import psutil
import pydicom
import pytest
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian
from pynetdicom import AE

from napari_pe import InputError, open_review, read_scan, receive
from napari_pe.base.errors import WorkerError
from napari_pe.io.cohorts import find_studies
from napari_pe.io.pacs.associations import tune_socket
from napari_pe.io.pacs.inbox import Delivery, Inbox
from napari_pe.pipeline import receiving
from napari_pe.pipeline.predictor import Predictor
from napari_pe.storage.results import ResultFolder
from tests.commands import ROOT
from tests.io.pacs.studies import thresholded, write_study
from tests.orthanc import LOOPBACK, storescu

pytestmark = pytest.mark.usefixtures("dicom_tools")
WAIT = 120


@pytest.fixture
def searched(monkeypatch):
    """Puts a threshold in the model's place, and lists the slices of each scan that it is given."""
    sizes = []

    def predict(predictor, read):
        sizes.append(len(read().scan.hu))
        return thresholded(predictor, read)

    monkeypatch.setattr(Predictor, "predict", predict)
    return sizes


@contextmanager
def node(out, callers=("SCANNER",)):
    ports, studies, stop, warned = SimpleQueue(), SimpleQueue(), threading.Event(), []
    told = {"on_listening": ports.put, "on_study": studies.put, "on_warning": warned.append}
    options = {"port": 0, "quiet_seconds": 0.05, "stop": stop, **told}
    (thread := threading.Thread(target=receive, args=(out, callers), kwargs=options)).start()
    try:
        port = ports.get(timeout=WAIT)
        yield SimpleNamespace(port=port, next=lambda: studies.get(timeout=WAIT), warned=warned)
    finally:
        stop.set()
        thread.join()


def sending(port, files):
    """Send files, and return the association, which is still open."""
    entity = AE("SCANNER")
    entity.add_requested_context(CTImageStorage, ExplicitVRLittleEndian)
    link = entity.associate(LOOPBACK, port)
    tune_socket(SimpleNamespace(assoc=link))
    assert [link.send_c_store(file).Status for file in files] == [0] * len(files)
    return link


def full_disk(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def assert_nothing_listed(out):
    with pytest.raises(InputError, match="no whole study"):
        find_studies(out, lambda passed: None)


def test_studies_are_listed_likeliest_first_and_open_with_their_votes(
    coarse, phantoms, searched, tmp_path
):
    sent = {n: write_study(tmp_path / str(n), coarse.scan, 50 + n, marked=n) for n in (0, 20, 1)}
    first_patient = [phantoms / name for name in ("scout", "thick", "1", "plain")]
    with node(out := tmp_path / "in") as running:
        assert storescu(running.port, *sent.values(), *first_patient) == 0
        assert all(running.next().finished for _ in range(4))
        assert storescu(running.port, sent[20]) == 0
    assert len(searched) == 4
    listed = find_studies(out)
    assert [re.search(r"ID-\d+", s.title)[0] for s in listed] == ["ID-70", "ID-1", "ID-51", "ID-50"]
    assert read_scan(listed[1].path).files[0].read_bytes().count(b"APPLIED") == 1
    study = open_review(listed[0].path).study
    assert study.scan.identity == read_scan(sent[20]).identity
    assert (study.share_searched, len(study.fusion.fuse(study.k))) == (1, 20)
    assert len(ResultFolder.all_in(out / "results")) == 4


def test_half_a_series_is_not_searched_until_the_rest_has_come(phantoms, searched, tmp_path):
    files = sorted((phantoms / "2").iterdir())
    with node(tmp_path) as running:
        link = sending(running.port, files[:-3])
        assert storescu(running.port, phantoms / "3") == 0
        assert "ID-3" in running.next().title
        link.abort()
        assert "cut off" in running.next().incomplete
        assert storescu(running.port, files[-1]) == 0
        assert "2 slices are missing" in running.next().incomplete
        passed = []
        assert len(find_studies(tmp_path, passed.append)) == len(passed) == 1
        assert storescu(running.port, *files[-3:]) == 0
        assert running.next().triage_score > 0
    assert searched == [len(files)] * 2


def test_a_sender_that_pauses_between_connections_is_waited_for(
    phantoms, searched, tmp_path, monkeypatch
):
    looked, unfinished = threading.Event(), receiving._unfinished
    monkeypatch.setattr(receiving, "PATIENCE", 10**5)
    monkeypatch.setattr(receiving, "_unfinished", lambda scan: (unfinished(scan), looked.set())[0])
    files = sorted((phantoms / "2").iterdir())
    with node(tmp_path) as running:
        assert storescu(running.port, *files[: len(files) // 2]) == 0
        assert looked.wait(WAIT)
        assert_nothing_listed(tmp_path)
        assert storescu(running.port, *files[len(files) // 2 :]) == 0
        assert running.next().finished
    assert searched == [len(files)]


def test_a_late_image_takes_its_study_off_the_list_until_it_is_searched_again(
    phantoms, searched, tmp_path
):
    *files, late = sorted((phantoms / "2").iterdir())
    with node(tmp_path) as running:
        assert storescu(running.port, *files) == 0
        assert running.next().finished
        link = sending(running.port, [late])
        assert_nothing_listed(tmp_path)
        link.release()
        assert running.next().finished
    assert searched == [len(files), len(files) + 1]


def test_an_image_that_is_not_on_the_disk_is_not_acknowledged(
    phantoms, searched, tmp_path, monkeypatch
):
    *files, last = sorted((phantoms / "2").iterdir())

    with node(tmp_path) as running:
        link = sending(running.port, files)
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full_disk)
            assert link.send_c_store(last).Status == 0xA700
        link.release()
        assert "an image was refused" in running.next().incomplete
        assert "No space left" in running.warned[0]
        assert storescu(running.port, last) == 0
        assert running.next().finished
    assert searched == [len(files) + 1]


def test_a_search_that_fails_is_tried_again_and_a_refusal_is_listed(
    phantoms, tmp_path, monkeypatch
):
    faults = [InputError("it holds no contrast."), WorkerError("The worker died.")]

    def fail(predictor, read):
        raise faults.pop()

    monkeypatch.setattr(Predictor, "predict", fail)
    with node(tmp_path) as running:
        assert storescu(running.port, phantoms / "2") == 0
        assert running.next().problem == "it holds no contrast."
    assert "tried again. The worker died" in running.warned[0]
    assert len(find_studies(tmp_path)) == 1


def test_only_listed_callers_are_taken_and_nothing_of_theirs_names_a_file(
    coarse, phantoms, searched, tmp_path
):
    odd = {"PatientName": "../name", "PatientID": "../../id", "SeriesDescription": "/tmp/series"}
    folder = write_study(tmp_path / "sent", coarse.scan, 60, **odd)
    out = tmp_path / "node" / "in"
    with node(out, ["SCANNER@127.0.0.1", "FAR@192.0.2.1"]) as running:
        for title in ("STRANGER", "FAR"):
            assert storescu(running.port, folder, title=title) != 0
        assert all("is not listed" in line for line in running.warned)
        assert list(out.rglob("*.dcm")) == []
        link, image = sending(running.port, []), pydicom.dcmread(min(folder.iterdir()))
        with warnings.catch_warnings(action="ignore"):
            image.SeriesInstanceUID = "../../uid"
            assert link.send_c_store(image).Status == 0xC000
        link.release()
        assert storescu(running.port, folder) == 0
        assert running.next().finished
        with pytest.raises(InputError, match="another `napari-pe receive`"):
            receive(out, ["SCANNER"], port=0)
    assert list(out.parent.iterdir()) == [out]
    assert all(re.fullmatch(r"[0-9a-f]{20}(\.dcm)?", p.name) for p in (out / "scans").rglob("*"))
    with pytest.raises(InputError, match="List who may send"):
        receive(out, [], port=0)


def test_the_command_survives_a_kill_and_searches_with_a_real_model(phantoms, tmp_path):
    @contextmanager
    def command(quiet):
        options = ["--out", tmp_path, "--allow", "SCANNER", "--port", "0", "--quiet", quiet]
        options += ["--model", ROOT / "tests/released/0.2.0/model"]
        arguments = [sys.executable, "-m", "napari_pe", "receive", *options]
        with subprocess.Popen(arguments, stdout=PIPE, stderr=DEVNULL, text=True) as process:
            (watchdog := threading.Timer(3 * WAIT, process.kill)).start()
            try:
                yield process, int(process.stdout.readline().split(":")[1])
            finally:
                watchdog.cancel()
                process.kill()

    files = sorted((phantoms / "2").iterdir())
    with command("1000") as (process, port):
        bound = [c.laddr.ip for c in psutil.Process(process.pid).net_connections()]
        assert bound == [LOOPBACK]
        assert storescu(port, phantoms / "3") == 0
        link = sending(port, files[:-2])
    link.abort()
    assert len(list(tmp_path.rglob("*.dcm"))) == 2 * len(files) - 2
    with command("0.05") as (process, port):
        said = process.stdout.readline() + process.stdout.readline()
        assert "triage score" in said
        assert "not whole" in said
        assert len(find_studies(tmp_path, lambda passed: None)) == 1
        assert storescu(port, *files[-2:]) == 0
        assert "triage score" in process.stdout.readline()
    scans = {read_scan(study.path).identity for study in find_studies(tmp_path)}
    assert scans == {read_scan(phantoms / name).identity for name in "23"}


def test_a_series_stays_cut_if_the_disk_had_no_room_even_for_a_marker(tmp_path, monkeypatch):
    def deliver(uid):
        with suppress(OSError):
            inbox.accept(delivery := Delivery(), ("1.1", "1.2", uid), b"image")
        inbox.end(delivery, orderly=True)
        return [arrival.cut for study in inbox.waiting() for arrival in inbox.arrivals(study)]

    inbox = Inbox(tmp_path)
    assert deliver("1.3") == [False]
    with monkeypatch.context() as patch:
        patch.setattr(Path, "touch", full_disk)
        assert deliver("1.4") == [True]
    assert deliver("1.4") == [False]
