"""Adding voters in a real window."""

import numpy as np
import pytest
from qtpy.QtCore import QPoint
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAbstractButton

from napari_pe.viewer.canvas.overlays import ERRORS, TRUTH
from tests.files import write
from tests.studies import SADDLE, TINY, UNSEEN, K
from tests.voters.graphs import save_card, threshold_graph


@pytest.fixture
def opened(user, made_up, store, tmp_path):
    scan = write(tmp_path / "ct.nii", made_up.scan.hu, made_up.scan)
    write(tmp_path / "ct-truth.nii", np.asarray(made_up.truth), made_up.scan)
    made_up.keep(store)
    user.drop_on_panel(scan)
    user.panel.show_tab("Masks")
    return user.session.study


def name_it(user, name):
    user.activate(user.dialog())
    user.dialog().name.native.selectAll()
    QTest.keyClicks(user.dialog().name.native, name)
    user.answer("Return")
    user.wait()


def choose(user, entry):
    menu = user.panel.members.voters_button.menu()
    menu.popup(QPoint(200, 200))
    (action,) = (one for one in menu.actions() if one.text() == entry)
    user.click(menu, menu.actionGeometry(action).center())


def test_a_mask_a_layer_a_network_and_a_folder_each_get_a_row_a_layer_and_a_tile(
    user, opened, made_up, tmp_path
):
    panel, scan = user.panel, made_up.scan
    user.resize(1366, 768)
    assert (panel.vote.legend.k_star, panel.vote.k_star_button.text()) == (K, "K*")
    labels = made_up.mask(SADDLE) * 2 + (scan.hu < -600).astype(np.uint8) * ~made_up.mask(SADDLE)
    user.drop_on_panel(write(tmp_path / "labels.nrrd", labels.astype(np.uint8), scan, "RAI"))
    choices = user.dialog().labels.native
    user.click(choices.viewport(), choices.visualItemRect(choices.item(1)).center())
    user.click(user.dialog().accept_button)
    user.wait()
    role = user.dialog().findChildren(QAbstractButton)[2]
    user.click(role, QPoint(8, role.height() // 2))
    name_it(user, "file")

    layer = user.viewer.add_labels(made_up.mask(TINY).astype(np.uint8), name="Drawn")
    choose(user, "Add the layer Drawn…")
    name_it(user, "drawn")
    assert "does not lie on the scan" in user.session.error
    user.viewer.layers.remove(layer)
    user.viewer.layers.selection.active = user.canvas.layers.ct
    buttons = user.canvas.main_window.findChildren(QAbstractButton)
    user.click(next(one for one in buttons if "new labels layer" in one.toolTip()))
    layer = user.viewer.layers.selection.active
    layer.name, layer.data[TINY] = "Labels", 1
    choose(user, "Add the layer Labels…")
    name_it(user, "drawn")

    save_card(tmp_path / "net.json")
    user.drop(threshold_graph(tmp_path / "net.onnx"))
    name_it(user, "net")
    user.drop_on_panel(write(tmp_path / "masks" / "ct.nii", made_up.mask(UNSEEN), scan).parent)
    name_it(user, "folder")

    added = ["file", "drawn", "net", "folder"]
    assert list(opened.voters[10:]) == list(panel.members.table.rows)[-4:] == added
    for name, box in (("file", SADDLE), ("drawn", TINY), ("folder", UNSEEN)):
        own = made_up.mask(box)
        assert np.array_equal(user.canvas.layers.get(name).data, own)
        dice = 2 * own.sum() / (own.sum() + len(made_up.truth))
        assert float(panel.members.table.rows[name].dice.text()) == pytest.approx(dice, abs=0.006)
    assert len(opened.votes.of("net")) > 0
    assert (panel.vote.slider.maximum(), panel.vote.slider.value()) == (14, 8)
    assert not panel.vote.legend.k_star
    assert "*" not in panel.vote.k_star_button.text()

    panel.show_tab("Hunt")
    user.wait()
    layers, tile = user.canvas.layers, panel.hunt.grid.tiles["file"]
    user.session.view.go_to([side.start for side in SADDLE])
    user.click(tile)
    assert {key for key in (*opened.voters, TRUTH, ERRORS) if layers.shown(key)} == {"file", TRUTH}
    user.click(tile)
    assert (layers.shown("file"), layers.shown(ERRORS)) == (False, True)

    panel.show_tab("Masks")
    for name in added:
        choose(user, f"Remove {name}")
    assert (panel.vote.legend.k_star, opened.k, layers.get("net")) == (K, K, None)
