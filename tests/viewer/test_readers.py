"""Readers, signatures and what the window may show, through keys and widgets."""

from dataclasses import replace

import numpy as np
import pytest
from app_model.types import KeyBinding
from qtpy.QtCore import QPoint
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAbstractButton, QApplication, QFileDialog, QLabel, QWidget

import napari_pe
from napari_pe.imaging.geometry import Geometry
from napari_pe.session.session import STILL_OPENING, Session
from napari_pe.viewer.canvas.overlays import OTHER_READ
from tests.files import write, write_dicom
from tests.studies import LEFT, SADDLE, row_at


@pytest.fixture
def worklist(made_up, store, tmp_path):
    """Two patients whose votes are stored, so that nothing needs to run."""
    for i in range(2):
        path = write(tmp_path / "list" / f"p{i}.nii", made_up.scan.hu + i, made_up.scan)
        made_up.keep(store, napari_pe.read_scan(path))
    return tmp_path / "list"


def test_keys_that_come_before_the_next_patient_is_drawn_sign_nobody(user, worklist, store):
    session = user.session
    user.viewer.window.resize(1366, 768)
    user.press("Ctrl+B")
    user.drop(worklist)
    user.press("Ctrl+PgDown", "Ctrl+2", "Ctrl+Return")

    def type_ahead():
        """A busy window handles the keys that have queued up along with the first frame."""
        if session.study and session.study.scan.name == "p1" and not errors:
            errors.append(None)
            user.panel.window().repaint()
            user.press("Ctrl+2", "Ctrl+Return")
            errors.append(session.error)

    errors = []
    session.study_changed.connect(type_ahead)
    type_ahead()
    user.wait()
    assert (errors[1], store.identities(), user.dialog()) == (STILL_OPENING, [], None)

    user.press("Ctrl+2", "Ctrl+Return")
    facts = user.dialog().facts
    assert facts.pop("Reader").startswith(f"{session.reader}, which is this computer's login")
    assert session.review.impression in user.dialog().report.toPlainText()
    assert facts == {
        "Patient": "p1  ·  number 2 of the worklist",
        "Conclusion": "Negative",
        "Lesions": "4 unreviewed",
        "Impression": " ".join(session.review.impression.split()),
        "Vote": f"{session.study.model_info.name}, at K = 6 of 10",
    }
    assert user.panel.window().geometry().contains(user.dialog().geometry())
    user.answer("Return")
    assert session.review.record.signed is None
    user.answer("Space", "Return")
    assert store.identities() == [session.study.scan.identity]
    assert napari_pe.current_session().review.record.status == "Signed: negative"


def test_a_second_reader_reads_blind_and_then_compares(user, worklist, made_up, store):
    first = made_up.review(store)
    for box in (SADDLE, LEFT):
        first.judge(row_at(first, box), "accepted")
    first.conclude("positive")
    first.sign(despite_unreviewed=True)
    user.press("Ctrl+B", "Shift+U")
    QTest.keyClicks(user.dialog().name.native, "Reader B")
    user.answer("Return")
    user.drop(worklist / "p0.nii")
    panel = user.panel
    user.press("Ctrl+1", "N", "A", "V")
    user.wait()
    assert (user.cells(panel.comparison), panel.comparison.readers.isVisible()) == ([], False)
    user.sign()
    user.wait()
    user.press("V")
    user.wait()
    assert panel.comparison.heading.text() == "1 disagreement with Reader A"
    assert user.cells(panel.comparison) == [
        ["verdict", "#4 unreviewed", "#4 accepted", "0.18", "19"]
    ]
    assert np.array_equal(user.viewer.layers[OTHER_READ].data, made_up.mask(SADDLE, LEFT))
    user.press("V")
    assert made_up.mask(LEFT)[user.session.view.cursor]
    user.press("Ctrl+Shift+Return")
    assert OTHER_READ not in user.viewer.layers
    assert store.review(made_up.scan.identity, "Reader A") == first.record


def test_a_reader_who_gives_their_name_late_keeps_their_verdicts(user, worklist):
    session = user.session
    user.resize(1366, 768)
    user.drop(worklist)
    assert user.panel.conclusion.next_button.isVisible()
    user.press("N", "A", "Shift+U")
    before = [(row.number, row.verdict) for row in session.review.lesions.rows]
    QTest.keyClicks(user.dialog().name.native, "Reader B")
    user.answer("Return")
    user.wait()
    assert session.review.record.reader == "Reader B"
    assert [(row.number, row.verdict) for row in session.review.lesions.rows] == before
    assert (1, "accepted") in before

    user.panel.report.identified.setChecked(True)
    user.press("Shift+U")
    QTest.keyClicks(user.dialog().name.native, "Reader C")
    user.answer("Return")
    user.wait()
    assert not session.review.record.history
    assert not user.panel.report.identified.isChecked()


def test_the_worklist_counts_what_was_signed(user, worklist):
    user.drop(worklist)
    user.session.choose_k(9)
    user.press("Ctrl+3")
    user.sign()
    user.wait()
    user.panel.show_tab("Worklist")
    assert [row[2:] for row in user.cells(user.panel.worklist)] == [
        ["Signed: indeterminate", "2"],
        ["New", "4"],
    ]


def test_the_first_caliper_ends_where_the_button_was_released(user, worklist):
    user.drop(worklist / "p0.nii")
    user.press("C")
    user.drag((25, 60, 60), (25, 60, 84), last_move=(25, 60, 64))
    assert user.session.review.record.calipers[0].mm == pytest.approx(48, abs=1)


def test_a_mask_opened_by_file_is_asked_about_and_the_truths_file_is_named(
    user, worklist, made_up, tmp_path, monkeypatch
):
    write(worklist / "p0-truth.nii", np.asarray(made_up.truth), made_up.scan)
    other = write(tmp_path / "other.nii", made_up.mask(LEFT), made_up.scan)
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(other), ""))
    user.drop(worklist / "p0.nii")
    (file,) = (a for a in user.panel.toolbar.open_menu.actions() if a.text().startswith("A file"))
    file.trigger()
    user.wait()
    user.answer("Return")
    assert np.array_equal(user.session.study.truth, made_up.truth)
    assert user.panel.study.details.text().endswith("Ground truth: p0-truth.nii. Mask 1: other.nii")
    assert np.array_equal(user.viewer.layers["Mask 1"].data, made_up.mask(LEFT))
    file.trigger()
    user.wait()
    as_truth = user.dialog().findChild(QAbstractButton)
    user.click(as_truth, QPoint(8, as_truth.height() // 2))
    user.answer("Return")
    assert np.array_equal(user.viewer.layers["Ground truth"].data, made_up.mask(LEFT))
    assert "Ground truth: other.nii" in user.panel.study.details.text()


def test_signing_works_from_a_drop_down_and_a_refusal_goes_with_its_cause(user, worklist):
    user.drop(worklist / "p0.nii")
    panel = user.panel
    user.press("Ctrl+1")
    panel.show_tab("Findings")
    exam = panel.findings.form.inputs[0].native
    exam.setFocus()
    user.press("N")
    assert (exam.currentText(), user.session.selection.lesion) == ("Negative", None)
    user.press("Ctrl+Return")
    assert "contradicts" in panel.messages.error.text()
    panel.show_tab("Findings")
    exam.setFocus()
    user.press("Up")
    assert (exam.currentText(), panel.messages.error.isVisible()) == ("Positive", False)
    user.sign()
    assert user.session.review.record.status == "Signed: positive"


def test_a_key_can_be_changed_and_stays_so(user, worklist):
    user.drop(worklist / "p0.nii")
    user.press("F1")
    keys = user.dialog()
    user.click(keys.buttons["lesion.next"])
    prompt = user.dialog()
    user.answer("A")
    user.qtbot.waitUntil(lambda: "Accept the lesion" in prompt.refusal.text(), timeout=60_000)
    user.press("J")
    user.qtbot.waitUntil(lambda: user.dialog() is keys, timeout=60_000)
    assert keys.buttons["lesion.next"].text() == "J"
    user.answer("Esc")
    user.press("N")
    assert user.session.selection.lesion is None
    user.press("J")
    assert user.session.selection.lesion.number == 1
    assert user.panel.keys.spelt("lesion.next") == "J"
    assert Session().preferences.keys == {"napari-pe.lesion.next": "J"}


def test_every_default_key_is_one_that_qt_knows_and_no_two_share_one(user):
    spelt = [user.panel.keys.spelt(name) for name in user.panel.keys.actions]
    assert len(set(spelt) - {"", "no key"}) == len(spelt)
    assert not any(map(user.panel.keys.taken_by_napari, user.panel.keys.bindings))
    with pytest.raises(napari_pe.InputError, match="napari's Open File"):
        user.panel.keys.rebind("lesion.next", KeyBinding.from_str("Ctrl+O"))


def test_hide_id_leaves_no_name_or_path_anywhere_in_the_window(
    user, made_up, coarse, store, tmp_path, monkeypatch
):
    mark, home = "Zzyzx", tmp_path / "Zzyzx-home"

    def tags(file, z):
        for keyword in ("PatientName", "PatientID", "SeriesDescription", "StudyDescription"):
            setattr(file, keyword, mark)

    def naming_the_patient():
        texts = [layer.name for layer in user.viewer.layers]
        for tab in range(user.panel.tabs.count()):
            user.panel.show_tab(user.panel.tabs.tabText(tab))
            QApplication.processEvents()
            for widget in user.panel.window().findChildren(QWidget):
                if widget.isVisible():
                    texts.append(widget.toolTip())
                    texts += [widget.text()] if isinstance(widget, QLabel | QAbstractButton) else []
        cells = [user.cells(section) for section in (user.panel.worklist, user.panel.hunt)]
        return [text for text in (*texts, str(cells)) if mark in text]

    def check():
        user.wait()
        user.session.set_anonymous(False)
        assert naming_the_patient()
        user.session.set_anonymous(True)
        assert not naming_the_patient()

    made_up.keep(store)
    write_dicom(home / f"{mark}-1", made_up.scan, edit=tags)
    write(home / f"{mark}-2.nii", made_up.scan.hu, made_up.scan)
    elsewhere = Geometry.upright(coarse.truth.shape, (1, 1, 1), (900, 900, 900))
    wrong_grid = write(
        home / f"{mark}-2-truth.nii", coarse.truth, replace(coarse.scan, geometry=elsewhere)
    )
    (home / f"{mark}-3.nii").write_text("damaged")
    (table := tmp_path / f"{mark}.csv").write_text(f"Study,{mark}\n{mark}-1,{mark}\n")
    write(home / f"{mark}-9-mask.nii", coarse.truth, coarse.scan)
    user.drop_on_panel(home, table)
    assert "taken as a mask" in user.panel.worklist.passed_over.text()
    user.session.opening.open_truth(
        write(tmp_path / f"{mark}.nii", made_up.mask(LEFT), made_up.scan)
    )
    check()
    user.press("Ctrl+1", "Ctrl+Return")
    assert not naming_the_patient()
    user.answer("Esc")
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(home))
    user.panel.show_tab("Masks")
    user.click(user.panel.mask_layers.save_button)
    user.wait()
    assert user.panel.messages.notice.text() == "Saved."
    user.press("Ctrl+PgDown")
    check()
    for path in (wrong_grid, home / f"{mark}-3.nii"):
        user.drop_on_panel(path)
        assert user.session.error
        check()
