"""From a PACS and back in a real window, against a real Orthanc."""

import threading
from queue import SimpleQueue

import pytest
from qtpy.QtTest import QTest

from napari_pe import read_scan, receive
from napari_pe.io.pacs.cache import Cache
from napari_pe.io.pacs.servers import PacsSettings, Server
from napari_pe.pipeline.opening import open_scan
from napari_pe.pipeline.predictor import Predictor
from napari_pe.viewer import launch
from tests.commands import documented, run
from tests.io.pacs.conftest import dicom_tools, orthanc, own_keyring, phantoms  # noqa: F401
from tests.io.pacs.relay import relayed
from tests.io.pacs.studies import MARKED_HU, study_uid, thresholded, write_study
from tests.orthanc import storescu
from tests.session.rig import Patient, Searcher


@pytest.fixture
def server(orthanc):  # noqa: F811
    return orthanc


@pytest.fixture
def searcher(user, phantoms):  # noqa: F811
    """Marks what `write_study` marked, in the model's place."""
    opened = (open_scan(folder) for folder in phantoms.iterdir() if folder.name != "scout")
    patients = [Patient(one, 10 * (one.scan.hu == MARKED_HU).astype("u1"), None) for one in opened]
    user.session.inference.searcher = Searcher(patients)
    return user.session.inference.searcher


def fill(field, words):
    field.native.selectAll()
    QTest.keyClicks(field.native, words)


def answered(user):
    user.qtbot.waitUntil(lambda: not user.session.pacs.task.busy, timeout=60_000)
    return user.dialog() and user.dialog().reply.text().replace("\u200b", "")


def search(user, date):
    user.press("Ctrl+F")
    fill(user.dialog().date, date)
    user.answer("Return")
    said = answered(user)
    user.activate(user.dialog() or user.panel.window())
    user.wait()
    return said


def statuses(user):
    user.panel.show_tab("Worklist")
    return [row[2] for row in user.cells(user.panel.worklist)]


def test_set_up_search_read_sign_and_send(user, server, searcher, own_keyring):  # noqa: F811
    user.resize(1366, 768)
    user.press("Ctrl+F")
    finder = user.dialog()
    assert not finder.accept_button.isEnabled()
    user.click(finder.add)
    form = user.dialog()
    fill(form.name, "Main")
    fill(form.address, "pacs")
    user.click(form.test)
    assert "expected http(s)://" in answered(user)
    fill(form.address, server.dimse.replace("ORTHANC", "OTHER"))
    user.click(form.test)
    assert "refused the login" in answered(user)
    fill(form.address, server.web)
    form.login.value = "password"
    fill(form.user, "reader")
    fill(form.secret, "correct-horse")
    user.click(form.test)
    assert "The server answers" in answered(user)
    user.click(form.accept_button)
    answered(user)
    assert list(own_keyring.secrets.values()) == ["correct-horse"]
    assert "correct-horse" not in PacsSettings.path().read_text()
    user.answer("Escape")

    assert search(user, "1999-01-01").startswith("No CT study matches.")
    user.answer("Escape")
    assert not search(user, "2026-03-01..2026-03-02")
    rows = user.cells(user.panel.worklist)
    assert [row[1].split(", ")[:2] for row in rows] == [
        ["Phantom 2", "ID-2"],
        ["Phantom 1", "ID-1"],
    ]
    assert searcher.runs == ["2", "1"]

    user.press("Ctrl+P")
    assert "Only a signed read" in user.session.error
    user.press("N", "A", "Ctrl+1")
    user.sign()
    user.press("Ctrl+P")
    assert user.session.sending.pending.facts["Patient"] == "Phantom 2, ID-2"
    assert user.dialog().server.current_choice == f"Main ({server.web})"
    user.answer("Escape")
    assert server.modalities(study_uid(2)) == []
    user.press("Ctrl+P")
    user.answer("Return")
    user.wait()
    assert set(server.modalities(study_uid(2))) == {"DOC", "OT", "SEG", "SR"}
    assert statuses(user) == ["Signed: positive, sent", "New"]

    user.press("Ctrl+PgDown")
    user.wait()
    assert (user.session.study.share_searched, searcher.runs) == (1, ["2", "1"])
    user.press("Ctrl+Shift+F")
    user.dialog().series.value = "4"
    user.answer("Return")
    user.wait()
    assert searcher.runs[-1] == "thick"

    search(user, "2026-03-01..2026-03-02")
    assert user.session.worklist.current.number == 2
    user.press("Ctrl+F")
    user.click(user.dialog().cache)
    answered(user)
    assert Cache().size_bytes() > 0
    user.click(user.dialog().clear)
    assert "0.00 GB" in answered(user)
    assert Cache().size_bytes() == 0
    user.answer("Escape")
    user.click(user.dialog().edit)
    user.click(user.dialog().remove)
    answered(user)
    assert (PacsSettings.current().servers, own_keyring.secrets) == ((), {})
    user.answer("Escape")


def test_a_cut_transfer_and_a_failed_send_are_shown_and_tried_again(user, server, searcher):
    with relayed(server, "dimse") as relay:
        PacsSettings(servers=(Server(name="Main", address=relay.address),)).store()
        relay.budget = 150_000
        search(user, "2026-03-03")
        assert user.session.study is None
        assert "cut the connection" in statuses(user)[0]
        relay.budget = float("inf")
        table = user.panel.worklist.table
        user.click(table.viewport(), table.visualRect(table.model().index(0, 1)).center())
        user.wait()
        user.press("N", "A", "Ctrl+1")
        user.sign()

        user.press("Shift+I", "Ctrl+P")
        assert "Turn Hide ID off" in user.session.error
        user.press("Shift+I", "Ctrl+P")
        user.session.review.withdraw_signature()
        assert user.dialog() is None
        user.activate(user.panel.window())
        user.sign()

        relay.budget = 0
        user.press("Ctrl+P")
        user.answer("Return")
        user.wait()
        assert statuses(user) == ["Signed: positive, not sent"]
        relay.budget = float("inf")
        user.click(user.dialog().accept_button)
        user.wait()
        assert statuses(user) == ["Signed: positive, sent"]
        assert "SR" in server.modalities(study_uid(3))


@pytest.mark.usefixtures("dicom_tools")
def test_a_nodes_folder_opens_at_its_likeliest_study_with_nothing_left_to_run(
    user, coarse, tmp_path, monkeypatch
):
    monkeypatch.setattr(Predictor, "predict", thresholded)
    monkeypatch.setattr(launch, "open_window", lambda *_: user.panel)
    monkeypatch.setattr(launch, "run", user.wait)
    monkeypatch.chdir(tmp_path)
    sent = [write_study(tmp_path / str(n), coarse.scan, 80 + n, marked=n) for n in (1, 9)]
    told, stop = SimpleQueue(), threading.Event()
    options = {"port": 0, "quiet_seconds": 0.05, "on_listening": told.put, "on_study": told.put}
    node = threading.Thread(target=lambda: receive("received", ["SCANNER"], stop=stop, **options))
    node.start()
    try:
        assert storescu(told.get(timeout=120), *sent) == 0
        assert all(told.get(timeout=120).finished for _ in sent)
    finally:
        stop.set()
        node.join()
    user.session.inference.searcher = Searcher([])
    run(documented("napari-pe view received"))
    assert user.session.study.scan.identity == read_scan(sent[1]).identity
    assert (user.session.study.share_searched, user.session.error) == (1, "")
    names = [row[1].split(",")[0] for row in user.cells(user.panel.worklist)]
    assert names == ["Phantom 89", "Phantom 81"]
