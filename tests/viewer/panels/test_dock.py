import json
import shutil
from dataclasses import replace
from threading import Event

import numpy as np
import psutil
import pytest
from qtpy.QtWidgets import QFileDialog

from napari_pe import make_phantom, predict
from napari_pe.pipeline import opening
from napari_pe.segmentation.model import STARTER
from napari_pe.viewer.canvas.overlays import FUSED, TRUTH
from napari_pe.viewer.launch import show_panel
from tests.files import write, write_dicom

A, B = "MobileNetV2-Adam", "MobileNetV2-SGDM"


def test_ticking_runs_only_the_new_member_and_unticking_runs_nothing(
    user, slab, slab_files, tmp_path, monkeypatch
):
    from napari_pe.segmentation.search import Search

    runs, run = [], Search.run
    monkeypatch.setattr(
        Search, "run", lambda s, who, *a, **k: runs.append(who) or run(s, who, *a, **k)
    )
    user.drop_on_panel(*reversed(slab_files))
    user.run(only=[A])
    user.toggle(B)
    user.wait()
    study, table = user.session.study, user.panel.members.table
    assert study.voters == (A, B)
    user.toggle(A)
    assert study.voters == (B,)
    assert float(table.rows[A].agreement.text()) < float(table.rows[B].agreement.text())
    user.toggle(A)
    assert runs == [(A,), (B,)]
    user.toggle(B, "show")
    assert user.viewer.layers[B].visible

    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    user.click(user.panel.mask_layers.save_button)
    user.wait()
    headless = predict(slab_files[0], members=[A, B], truth=slab_files[1])
    saved = json.loads((tmp_path / "ct" / "result.json").read_text())
    assert saved == json.loads(headless.result().model_dump_json())


def test_cancel_keeps_what_is_done_says_so_and_run_finishes_it(user, slab_files):
    user.drop(slab_files[0])
    members, study = user.panel.members, user.session.study
    study.fusion_changed.connect(
        stop := lambda: study.share_searched and members.run_button.click()
    )
    user.run()
    study.fusion_changed.disconnect(stop)
    assert members.status.text() == f"Stopped at {int(100 * study.share_searched)}%"
    assert 0 < study.share_searched < 1
    assert f"only {int(100 * study.share_searched)}%" in user.panel.vote.remark.text()
    assert not user.panel.mask_layers.save_button.isEnabled()
    user.run()
    assert (members.status.text(), study.share_searched) == ("Done", 1)


def test_a_study_dropped_while_another_loads_stays(user, slab, slab_files, tmp_path, monkeypatch):
    other = write(tmp_path / "other.nii", slab[0].hu[:, :, ::-1].copy(), slab[0])
    read, reading, overtaken, done = opening.read_scan, Event(), Event(), Event()

    def slowly(path, *more):
        if path == slab_files[0]:
            reading.set()
            overtaken.wait(60)
            done.set()
        return read(path, *more)

    monkeypatch.setattr(opening, "read_scan", slowly)
    user.session.opening.open_files([slab_files[0]])
    assert reading.wait(60)
    user.drop(other)
    overtaken.set()
    assert done.wait(60)
    user.qtbot.wait(500)
    assert [layer.name for layer in user.viewer.layers] == ["other CT"]


def test_the_viewer_outlives_its_worker(user, slab_files):
    user.drop(slab_files[0])
    with pytest.MonkeyPatch.context() as patch:
        # The worker is sent this in place of its first slab.
        patch.setattr("napari_pe.segmentation.search.mark_slab", lambda *_: psutil.Process().kill())
        user.press("F5")
        user.qtbot.waitUntil(lambda: bool(user.session.error), timeout=120_000)
        user.wait()
    assert "killed" in user.panel.messages.error.text()
    user.run(only=[A])
    assert user.panel.members.status.text() == "Done"
    assert not user.panel.messages.error.isVisible()


def test_bad_input_is_explained_and_the_open_study_stays(user, slab_files, coarse, tmp_path):
    user.drop_on_panel(slab_files[1])
    assert "Open its scan first" in user.panel.messages.error.text()
    user.drop_on_panel(*slab_files)
    study, truth = user.session.study, user.session.study.truth
    for path, cause in {
        write_dicom(tmp_path / "gap", coarse.scan, order=[0, 1, 2, 3, 6, 7, 8]): "2 slices are",
        write(tmp_path / "mask.nii", coarse.truth, coarse.scan): "not a mask of",
    }.items():
        user.drop_on_panel(path)
        assert cause in user.panel.messages.error.text()
        assert (user.session.study, study.truth) == (study, truth)


def test_all_the_files_of_a_series_open_it_once(user, coarse, tmp_path):
    files = sorted(write_dicom(tmp_path / "ct", coarse.scan).iterdir())
    user.drop_on_panel(*files)
    study = user.session.study
    assert study.scan.identity == coarse.scan.identity
    for file in files[1:3]:
        user.drop(file)
    assert user.session.study is study


def test_layers_and_the_panel_may_be_deleted_without_loss(user, slab_files, qtbot):
    user.drop_on_panel(*slab_files)
    user.run(only=[A, B])
    user.drag_k(2)
    finding, layers = user.panel.vote.finding.text(), user.viewer.layers
    layers[TRUTH].name = "renamed"
    layers.remove(FUSED)
    user.viewer.window.remove_dock_widget(user.panel)
    user.panel.deleteLater()
    qtbot.wait(20)
    user.session.study.choose_k(2)
    user.panel = show_panel(user.viewer)
    qtbot.wait(20)
    assert user.panel.vote.finding.text() == finding
    user.panel.show_tab("Masks")
    user.panel.mask_layers.toggles[FUSED].click()
    assert [layer.name for layer in layers if layer.visible] == ["ct CT", FUSED, "renamed"]
    layers.remove("ct CT")
    assert (len(layers), user.panel.study.title.text(), user.letters()) == (
        0,
        "No scan is open",
        "",
    )


def test_another_model_loads_the_same_way_and_clears_the_old_votes(user, slab_files, tmp_path):
    folder = shutil.copytree(STARTER, tmp_path / "own")
    card = user.session.inference.model.card
    two = tuple(member for member in card.members if member.name in (A, B))
    card.model_copy(
        update={"name": "own", "members": two, "screen": None, "screening": None, "k_star": 2}
    ).save(folder / "card.json")
    user.drop(slab_files[0])
    user.run(only=[A])
    user.session.inference.load_model(folder)
    user.wait()
    assert [layer.name for layer in user.viewer.layers] == ["ct CT"]
    user.run()
    assert "at K = 2 of 2" in user.panel.vote.finding.text()
    assert user.panel.members.model.text().startswith("own: trained on")


@pytest.mark.parametrize(("order", "letters"), [((0, 1, 2), "APRL"), ((1, 0, 2), "HFRL")])
def test_the_patients_right_is_on_the_screens_left(user, coarse, tmp_path, order, letters):
    hu = np.full_like(coarse.scan.hu, -1000)
    hu[10:, :36, :20] = 1000  # Towards the head, the front and the patient's right.
    scan = replace(coarse.scan, hu=hu)
    user.drop(write_dicom(tmp_path, scan, order=range(25)[::-1]) / "D0001.dcm")
    user.viewer.dims.order = order
    user.viewer.fit_to_view()
    assert user.letters() == letters
    white = user.pixels().min(axis=2) > 250
    assert (np.median(np.argwhere(white), axis=0) < np.array(white.shape) / 2).all()
    user.viewer.scene.camera.orientation2d = ("down", "left")
    assert user.letters()[2:] == "LR"


def test_the_sample_is_marked_synthetic_and_shows_in_3d(user):
    user.viewer.open_sample("napari-pe", "phantom")
    user.wait()
    assert [layer.name for layer in user.viewer.layers] == ["synthetic-phantom-0 CT", TRUTH]
    assert "Synthetic" in user.panel.study.cautions.text()
    user.panel.show_tab("Findings")
    user.wait()
    assert user.panel.findings.score.text().startswith("Expect clot on")
    assert "SYNTHETIC" in user.viewer.canvas.overlays["napari_pe_top_right"].text
    user.viewer.dims.ndisplay = 3
    assert user.letters() == ""
    user.viewer.dims.ndisplay = 2
    assert user.letters() == "APRL"
    assert not user.viewer.layers[TRUTH].editable


def test_a_folder_with_two_series_asks_which(user, coarse, tmp_path, tmp_path_factory):
    for number, name, step in ((3, "<b>Lung</b>", 2), (7, "CTPA", 1)):

        def tags(file, z, number=number, name=name):
            file.SeriesNumber, file.SeriesDescription = number, name
            file.StudyInstanceUID = "1.2.3"

        hu, order = coarse.scan.hu + number, range(0, 25, step)
        write_dicom(
            tmp_path / str(number),
            coarse.scan,
            hu=hu,
            order=order,
            uid=f"1.2.3.{number}",
            edit=tags,
        )
    mask = write(tmp_path_factory.mktemp("masks") / "mask.nii", coarse.truth, coarse.scan)
    user.drop_on_panel(tmp_path, mask)
    assert (
        user.dialog().series.native.itemText(0)
        == "Series 3 (<b>Lung</b>, 13 slices, 20 mm apart, 4.00 mm pixels)"
    )
    user.answer("Return")
    user.wait()
    assert np.array_equal(user.session.study.scan.hu, coarse.scan.hu + 7)
    assert np.array_equal(user.session.study.truth, coarse.truth)
    assert "series 7 CTPA" in user.panel.study.details.text()


def test_a_scan_without_contrast_is_refused_until_the_reader_insists(user, tmp_path):
    scan = make_phantom(3, spacing=(4, 2, 2), contrast_hu=45).scan
    user.drop(write(tmp_path / "plain.nii", scan.hu, scan))
    user.run(only=[A])
    assert "hold no contrast" in user.panel.messages.error.text()
    assert (user.session.study.voters, user.panel.members.run_button.text()) == ((), "Run anyway")
    user.run()
    assert user.panel.vote.finding.text().endswith("on an unsuitable scan")


def test_an_earlier_models_votes_stay_until_the_reader_runs_this_one(
    user, made_up, store, tmp_path
):
    study = made_up.review(store).study
    study.use_model(
        made_up.model_info.model_copy(update={"name": "old", "identity": "ab"}), made_up.votes
    )
    store.save_votes(made_up.scan.identity, study.model_info, made_up.votes)
    store.save_view(study, user.session.reader, shown=True)
    user.drop(write(tmp_path / "ct.nii", made_up.scan.hu, made_up.scan))
    user.panel.show_tab("Masks")
    assert user.panel.members.model.text().startswith("old: ")
    user.press("N", "A", "F5")
    user.session.inference.tick([A])
    user.wait()
    assert user.session.study.model_info.name == "starter"
    assert user.session.review.lesions.summary().startswith("1 accepted (4.80 mL)")
