"""A radiologist's job, through keys and widgets."""

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAbstractButton, QComboBox, QFileDialog, QLabel, QScrollArea

from napari_pe import read_mask
from napari_pe.viewer.canvas.annotations import letters
from napari_pe.viewer.canvas.overlays import FUSED, REVIEWED
from tests.files import image_of, write, write_dicom
from tests.studies import SADDLE


@pytest.fixture
def opened(user, made_up, store, tmp_path):
    def tags(file, z):
        file.PatientName, file.PatientID, file.SeriesDescription = "<b>Doe</b>^Jo", "4711", "CTPA"

    made_up.keep(store)
    user.drop(folder := write_dicom(tmp_path / "ct", made_up.scan, edit=tags))
    return folder


def findings(user):
    user.panel.show_tab("Findings")
    user.wait()
    form = user.panel.findings.form
    pairs = zip(form.labels, form.inputs, strict=True)
    return {label.text(): box.current_choice for label, box in pairs if box.value >= 0}


def test_from_the_first_candidate_to_the_report_and_back_again(
    user, opened, made_up, tmp_path, monkeypatch
):
    panel, review = user.panel, user.session.review
    assert panel.study.title.text().replace("\u200b", "") == "<b>Doe</b> Jo, 4711  ·  ct"
    assert panel.study.title.textFormat() == Qt.TextFormat.PlainText
    assert "CTPA" in panel.study.details.text()
    user.press("A")
    assert "No lesion is selected" in panel.messages.error.text()

    user.press("N")
    assert user.cells(panel.lesions)[0][:6] == ["1", "unreviewed", "both", "-", "4.80", "31"]
    assert made_up.mask(SADDLE)[user.session.view.cursor]
    place = made_up.scan.geometry.to_patient(user.session.view.cursor)
    assert user.viewer.scene.camera.center[1:] == pytest.approx(place[1:])
    user.press("L", "A", "R", "S", "U", "A", "Ctrl+Z")
    assert [row[1:3] for row in user.cells(panel.lesions)] == [
        ["accepted", "both"],
        ["rejected", "right"],
        ["unsure", "left"],
        ["unreviewed", "left"],
    ]
    assert panel.lesions.details.text().endswith(f"Seen by all but {review.study.voters[9]}.")
    user.press(*"OOOOO")
    assert [row[4] for row in user.cells(panel.lesions)] == ["4.80", "0.64", "0.64", "0.18"]

    user.press("W", "B", "[", "[")
    user.drag((18, 40, 50), (18, 40, 55))
    user.press("E")
    user.drag((18, 40, 50), (18, 40, 50))
    (painted,) = (row for row in review.lesions.rows if row.drawn)
    assert painted.points.tolist() == [[18, 40, x] for x in range(51, 56)]
    user.press("Shift+R")
    user.drag((18, 30, 70), (18, 45, 90))
    user.drag((18, 50, 90), (18, 50, 110))
    assert review.record.rv_lv_ratio == pytest.approx(50 / 40, abs=0.03)
    assert findings(user) == {
        "Exam *": "Positive",
        "Right-sided *": "Yes",
        "Left-sided *": "Yes",
        "Central *": "Yes",
        "RV/LV ratio *": "1 or more",
    }
    panel.findings.confirmed.click()

    user.press(".", "I")
    QTest.keyClicks(panel.report.note, "a <i>rare</i> run")
    user.press("Esc", "Ctrl+1")
    user.sign()
    assert (review.record.note, review.record.status) == ("a <i>rare</i> run", "Signed: positive")
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path / "out"))
    user.press("Ctrl+Shift+E")
    user.answer("Space", "Return")
    user.wait()
    (folder,) = (tmp_path / "out").iterdir()
    assert "4711" in (folder / "report.txt").read_text("utf-8")
    assert list(pd.read_csv(folder / "lesions.csv")["verdict"]).count("accepted") == 2
    assert {"report.pdf", "report.html", "seg.dcm", "sr.dcm"} < {f.name for f in folder.iterdir()}

    panel.show_tab("Read")
    rows = user.cells(panel.lesions)
    user.viewer.layers.clear()
    user.drop(opened.rename(tmp_path / "renamed"))
    assert (user.cells(panel.lesions), user.session.study.k) == (rows, 7)
    panel.show_tab("Report")
    assert panel.report.note.toPlainText() == "a <i>rare</i> run"
    assert findings(user)["RV/LV ratio"] == "1 or more"
    assert (user.session.study.waiting, user.session.inference.task.busy) == ((), False)


def test_the_views_are_linked_true_to_scale_and_the_right_way_round(user, opened, made_up):
    coronal, sagittal = user.panel.views.planes
    user.press("N", "N", "N", "N", "W")
    assert ["".join(letters(view.plane)) for view in (coronal, sagittal)] == [
        "HFRL",
        "HFAP",
    ]
    user.panel.toolbar.fill.setValue(70)
    picture = coronal.grab().toImage()
    orange = [
        (x, y)
        for x in range(picture.width())
        for y in range(0, picture.height(), 2)
        if (colour := picture.pixelColor(x, y)).red() > colour.blue() + 80
    ]
    offset = made_up.scan.geometry.to_patient((18, 71, 121)) - user.session.view.chest()[0]
    middle = np.array([coronal.width(), coronal.height()]) / 2
    expected = middle + np.array([offset[2], -offset[0]]) * coronal.scale
    assert np.mean(orange, axis=0) == pytest.approx(expected, abs=2.5)

    user.click(
        sagittal, sagittal.to_point(made_up.scan.geometry.to_patient((40, 30, 121))).toPoint()
    )
    assert user.session.view.cursor == (40, 30, 121)
    user.press("Down", "3")
    assert user.session.view.cursor[0] == 39
    assert user.canvas.layers.ct.contrast_limits == [-1350, 150]
    user.press("1", "H")
    assert [layer.name for layer in user.viewer.layers if layer.visible] == ["ct CT"]
    plain = user.pixels().mean()
    user.press("M")
    assert user.pixels().mean() > plain
    user.press("M", "H", "Q")
    assert (user.letters(), coronal.title) == ("HFRL", "Axial")

    user.press("D")
    pixels = user.pixels()
    rows, columns = np.nonzero(pixels[..., 0] > pixels[..., 2] + 60)
    # From the front, the lowest lesion is the one on the patient's left, and the screen's right.
    assert columns[rows.argmax()] > pixels.shape[1] * 0.6
    user.press("D")
    assert (user.canvas.layers.ct.visible, user.session.view.cursor) == (True, (39, 30, 121))


def test_naparis_save_writes_the_reviewed_mask_on_the_files_grid(user, made_up, store, tmp_path):
    made_up.keep(store)
    user.drop(write(tmp_path / "ct.nii", made_up.scan.hu, made_up.scan, "RAI"))
    user.press("N", "A", "R", "R", "R")
    user.viewer.layers[REVIEWED].name = "mine"
    for name in ("mask.nrrd", "mask.nii.gz"):
        user.viewer.layers["mine"].save(str(tmp_path / name))
        expected = sitk.DICOMOrient(image_of(made_up.mask(SADDLE), made_up.scan), "RAI")
        saved = sitk.GetArrayFromImage(sitk.ReadImage(str(tmp_path / name)))
        assert np.array_equal(saved, sitk.GetArrayFromImage(expected))
    user.viewer.layers.remove("mine")
    user.press("X")
    user.viewer.layers[FUSED].save(str(tmp_path / "fused.nrrd"))
    assert read_mask(tmp_path / "fused.nrrd", made_up.scan).sum() == 240 + 64 + 9
    assert user.session.review.lesions.summary().startswith("1 accepted")

    user.viewer.add_points(ndim=3)  # Its own keys now apply, and A selects points.
    user.press("A")
    assert user.session.review.lesions.summary().startswith("1 accepted")


def test_a_blind_worklist_shows_nothing_first_and_prepares_the_next(user, slab, tmp_path):
    scan, truth = slab
    for i in range(3):
        write(tmp_path / "list" / f"p{i}.nii", scan.hu[2:10] + i, scan)
        write(tmp_path / "list" / f"p{i}-truth.nii", truth[2:10], scan)
    (tmp_path / "list" / "p2.nii").write_text("damaged")
    user.press("Ctrl+B")
    user.drop(tmp_path / "list")
    user.wait()
    panel = user.panel
    assert user.cells(panel.worklist) == [[str(i + 1), f"p{i}", "New", "-"] for i in range(3)]
    assert [layer.name for layer in user.viewer.layers] == ["p0 CT"]
    user.press("F")
    assert not user.cells(panel.hunt)
    user.press("N")
    assert not user.cells(panel.lesions)

    user.press("Ctrl+2")
    count = len(user.cells(panel.lesions))
    assert count
    assert user.session.review.record.first_impression.blind
    user.press("Ctrl+1")
    user.sign()
    user.press("Shift+I")
    panel.show_tab("Worklist")
    assert user.cells(panel.worklist)[:2] == [
        ["1", "Study 1", "Signed: positive", str(count)],
        ["2", "Study 2", "New", "-"],
    ]
    assert (panel.study.title.text(), user.viewer.layers[0].name) == ("Patient hidden", "CT")

    runs = []
    user.session.changed.connect(lambda: runs.append(user.session.inference.task.busy))
    user.press("Ctrl+PgDown", "Shift+I")
    user.wait()
    assert (user.session.study.scan.name, user.session.study.waiting, any(runs)) == (
        "p1",
        (),
        False,
    )
    user.press("Ctrl+B")
    panel.show_tab("Worklist")
    assert user.cells(panel.worklist)[1][3] == str(
        user.session.study.fusion.candidates(user.session.study.k)
    )
    assert "p2.nii: cannot be read" in user.cells(panel.worklist)[2][2]


def test_nothing_is_clipped_at_either_size_and_every_control_has_a_tooltip(user, opened, made_up):
    user.session.study.set_truth(made_up.truth)
    user.press("N", "A", "F")
    user.canvas.chrome.fold(True)
    for size in ((1920, 1080), (1366, 768)):
        user.resize(*size)
        for tab in range(user.panel.tabs.count()):
            user.panel.show_tab(name := user.panel.tabs.tabText(tab))
            user.wait()
            page = user.panel.tabs.currentWidget()
            assert isinstance(page, QScrollArea)
            assert page.widget().size() == page.viewport().size(), (name, size)
        assert user.panel.window().height() <= size[1]
    for control in user.panel.findChildren(QAbstractButton) + user.panel.findChildren(QComboBox):
        if isinstance(control, QComboBox) or control.text() or control.property("drawing"):
            assert control.toolTip(), control
    user.press("F1")
    listed = [
        label.text()
        for label in user.panel.findChildren(QLabel)
        if label.window().windowTitle() == "Keys"
    ]
    assert "Accept the lesion" in listed
