"""Opening studies and masks, and what arrives late."""

import subprocess
import sys
import threading

import numpy as np
import pytest

from napari_pe.io.studies import StudyFiles
from napari_pe.pipeline import opening
from napari_pe.session.opening import OpenRequest
from napari_pe.session.session import Session
from tests.files import write


def test_the_session_needs_no_qt():
    code = (
        "from napari_pe import current_session; import sys, napari_pe.session.session as s;"
        "s.Session().close();"
        "assert not {'qtpy', 'napari', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_no_way_in_reads_on_the_sessions_thread(model, store, patients, monkeypatch):
    threads, read = set(), opening.read_scan
    monkeypatch.setattr(
        opening, "read_scan", lambda *a: threads.add(threading.current_thread()) or read(*a)
    )
    session = Session(model, store=store)
    monkeypatch.setattr(session.inference, "run", lambda: None)
    for patient, way_in in zip(
        patients,
        (
            lambda path: session.opening.open_files([path]),
            lambda path: session.opening.open_study(StudyFiles(path)),
            lambda path: session.worklist.start([StudyFiles(path)]),
        ),
        strict=True,
    ):
        way_in(patient.path)
        session.tasks.wait(60)
        assert session.study.scan.identity == patient.identity
    session.close()
    assert threading.current_thread() not in threads


@pytest.mark.parametrize("first_is", ["waiting", "read", "slower"])
def test_a_study_dropped_while_another_loads_stays(rig, session, patients, first_is):
    session.opening.open_files([patients[0].path])
    if first_is == "read":
        rig.work()
    session.opening.open_files([patients[1].path])
    if first_is == "slower":
        rig.work(1)
        rig.deliver()
    shown = []
    session.study_changed.connect(lambda: shown.append(session.study and session.study.scan.name))
    rig.finish()
    assert (session.study.scan.name, "p0" in shown) == ("p1", False)


def test_a_study_dropped_while_a_worklist_is_looked_up_stays(rig, session, patients):
    session.worklist.start([StudyFiles(patient.path) for patient in patients[:2]])
    session.opening.open_files([patients[2].path])
    rig.finish()
    assert session.study.scan.name == "p2"


def test_a_late_result_never_lands_on_the_next_study(rig, session, patients, store):
    rig.request(patients[0])
    rig.work()
    rig.deliver()
    search, rig.jobs = rig.jobs, []
    session.opening.open(OpenRequest(lambda: patients[1].opened))
    rig.work()  # The next study is queued first, and the last one's votes right behind it.
    rig.jobs = search
    rig.work()
    assert rig.searcher.runs == ["p0"]
    rig.finish()
    study = session.study
    assert (study.scan.name, study.voters, len(study.votes.voxels)) == ("p1", (), 0)
    assert not list((store.root / patients[1].identity).glob("votes-*"))


def test_a_mask_alone_is_the_truth_only_once_the_user_says_so(rig, session, patients, tmp_path):
    patient, asked = patients[0], []
    path = write(tmp_path / "other.nii", patient.counts > 0, patient.opened.scan)
    session.opening.mask_read.connect(asked.append)
    rig.request(patient)
    session.opening.open_files([path])  # The scan is still being read.
    rig.settle()
    assert session.study.truth is patient.opened.truth
    session.use_mask(asked[0], as_truth=False)
    assert (session.study.truth, session.masks) == (patient.opened.truth, asked)
    session.use_mask(asked[0], as_truth=True)
    assert np.array_equal(session.study.truth, patient.counts > 0)
    assert session.truth_file == path

    rig.open(patients[1])
    session.use_mask(asked[0], as_truth=True)
    assert (session.study.truth, session.masks) == (patients[1].opened.truth, [])


def test_a_result_is_saved_before_the_worker_is_up(rig, session, patients, model, store, tmp_path):
    rig.open(patients[0])
    later = type(rig)(model, store, patients)
    later.open(patients[0])
    assert (later.session.inference.device, later.searcher.runs) == (None, [])
    later.session.outputs.save_result(tmp_path)
    later.finish()
    assert (tmp_path / "p0" / "result.json").is_file()
    assert later.session.notice == f"Saved to {tmp_path / 'p0'}."
