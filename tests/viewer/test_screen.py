"""The screen as our launcher opens it, and a whole read on it."""

from dataclasses import replace

import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QDockWidget

from napari_pe.consensus.mask import Mask
from napari_pe.consensus.votes import Votes
from napari_pe.viewer.canvas.overlays import ANATOMY, FUSED
from napari_pe.viewer.canvas.scene_3d import ARTERIES
from tests.files import write

SIZES = {(1920, 1080): 0.7, (1366, 768): 0.6}


def tabs(user):
    bar = user.panel.tabs
    return [bar.tabText(i) for i in range(bar.count()) if bar.isTabVisible(i)]


def click_cell(user, table, row, column=0, keys=Qt.KeyboardModifier.NoModifier):
    at = table.visualRect(table.model().index(row, column)).center()
    QTest.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, keys, at)


def verdicts(user):
    return "".join(
        row[1][0] if row[1] != "unreviewed" else "-" for row in user.cells(user.panel.lesions)
    )


def test_the_images_get_the_room_and_ten_candidates_take_ten_keys(user, made_up, store, tmp_path):
    cubes = made_up.mask(*(np.s_[10 + 2 * i, 40:44, 40 : 42 + i] for i in range(10)))
    votes = Votes.from_masks(dict.fromkeys(made_up.votes.members, Mask.from_dense(cubes)))
    replace(made_up, votes=votes).keep(store)
    panel, window, chrome = user.panel, user.panel.window(), user.canvas.chrome
    docks = [dock for dock in window.findChildren(QDockWidget) if dock.isVisible()]
    assert len(docks) == 3  # In a user's own napari, theirs are left alone.
    chrome.fold(True)
    user.drop(write(tmp_path / "ct.nii", made_up.scan.hu, made_up.scan))
    assert tabs(user) == ["Read", "Report", "Findings", "Masks"]
    for size, share in SIZES.items():
        user.resize(*size)
        assert (window.width(), window.height()) == size
        side = panel.views
        assert panel.layout().count() == 2  # napari has added no stretch.
        views = user.canvas.main_view, *side.planes, side.along, side.across
        assert sum(view.width() * view.height() for view in views) >= share * np.prod(size)
        for part in (panel.vote.slider, panel.lesions.table, panel.conclusion.sign):
            assert part.visibleRegion().boundingRect() == part.rect()
    for name in tabs(user)[::-1]:
        panel.show_tab(name)
        assert panel.vote.slider.isVisible()
    assert [layer.name for layer in user.viewer.layers] == ["ct CT", FUSED]
    user.toggle(member := votes.members[3], "show")
    assert [layer.name for layer in user.viewer.layers] == ["ct CT", member, FUSED]
    user.toggle(member, "show")
    user.click(panel.keys.buttons["view.napari"])
    assert all(dock.isVisible() for dock in docks)
    assert [layer.name for layer in user.viewer.layers][1:-1] == [*votes.members, FUSED]
    panel.show_tab("Read")
    user.press("Shift+N")

    assert panel.conclusion.next_button.text().startswith("10 to judge")
    user.click(panel.conclusion.next_button)
    seen = []
    for key in "AARUARRARA":
        seen.append(user.session.view.cursor[0])
        user.press(key)
    assert (verdicts(user), seen) == ("aaruarrara", list(range(28, 8, -2)))
    user.press("Ctrl+Z", "Ctrl+Z", "Ctrl+Z", "Ctrl+Z")
    assert (verdicts(user), user.session.view.cursor[0]) == ("aaruar----", 16)
    table, keys = panel.lesions.table, Qt.KeyboardModifier
    click_cell(user, table, 5)
    click_cell(user, table, 7, keys=keys.ShiftModifier)
    click_cell(user, table, 6, keys=keys.ControlModifier)
    user.press("A")
    assert verdicts(user) == "aaruaa-a--"
    user.press("Shift+Z", "R")
    assert verdicts(user) == "aaruaararr"
    user.press("Ctrl+Z")
    assert verdicts(user) == "aaruaa-a--"
    user.session.selection.select(table.rows[-1])
    table.setMaximumHeight(100)
    user.wait()
    assert table.viewport().rect().contains(table.visualRect(table.currentIndex()))


def test_from_opening_to_a_signed_report_with_corrections_and_calipers(
    user, with_anatomy, store, tmp_path
):
    scan, (*_, saddle) = with_anatomy.scan, sorted(with_anatomy.truth.split(), key=len)
    rest = with_anatomy.votes.voxels.where(~with_anatomy.votes.voxels.inside(saddle))
    votes = Votes.from_masks(dict.fromkeys(with_anatomy.votes.members, rest))
    replace(with_anatomy, votes=votes).keep(store)
    user.canvas.chrome.fold(True)
    user.resize(1366, 768)
    user.drop(write(tmp_path / "ct.nii", scan.hu, scan))
    panel, review, layers = user.panel, user.session.review, user.canvas.layers
    assert (layers.shown(ANATOMY), layers.get(FUSED).contour) == (False, 1)
    panel.toolbar.fill.setValue(40)
    assert (layers.get(FUSED).opacity, layers.get(FUSED).contour) == (0.4, 0)

    # The liver's cube is cut in two, and everything that the vote found is rejected.
    z, y, x = (side.start for side in with_anatomy.liver)
    count = len(review.lesions.rows)
    user.session.view.go_to((z + 2, y + 2, x + 2), centre=True)
    user.press("Shift+S")
    user.drag((z + 2, y - 3, x + 1.5), (z + 2, y + 8, x + 1.5))
    assert len(review.lesions.rows) == count + 1
    assert len(user.session.selection.lesion.voxels) == 5 * 5 * 3
    user.press("Shift+Z", "R")

    seed = with_anatomy.review(store, "Reader B").lesions.rows[0].centre
    user.session.view.go_to(seed, centre=True)
    user.press("Shift+A")
    user.drag(seed, seed)
    (grown,) = review.lesions.having("accepted")
    assert (grown.level, grown is user.session.selection.lesion) == ("central", True)
    assert grown.voxels.inside(saddle).sum() > 0.6 * len(saddle)
    assert panel.views.across.title == "Across the artery"
    for view in (panel.views.along, panel.views.across):
        places = scan.geometry.to_patient(grown.points)
        pixels = view.to_pixels([place for place in places if view.plane.holds(place)])
        assert ((pixels > 0) & (pixels < (view.width(), view.height()))).all()
    place = user.session.view.place
    user.session.view.glide_to(place + 60 * panel.views.along.plane.normal)
    assert panel.views.along.title == "Off the lesion"
    user.session.view.glide_to(place)
    user.press("K", "D")
    assert (ARTERIES in user.viewer.layers, len(review.record.key_images)) == (True, 1)
    user.press("D")
    assert ARTERIES not in user.viewer.layers

    proposed, main = user.session.calipers.proposed, user.canvas.main_view
    user.click(panel.folds["calipers"].heading)
    assert user.cells(panel.calipers)[0][0] == "Pulmonary trunk (proposed)"
    click_cell(user, panel.calipers.table, 0)
    start, end = (main.to_point(at).toPoint() for at in (proposed.start, proposed.end))
    user.drag_in(main, end, end + (end - start))
    assert review.record.caliper("trunk").mm == pytest.approx(2 * proposed.mm, abs=1)
    user.press("C")
    user.drag_in(main, QPoint(100, 100), QPoint(200, 100))
    click_cell(user, panel.calipers.table, 1, 2)
    QTest.keyClicks(user.dialog().name.native, "<b>node")
    user.answer("Return")
    click_cell(user, panel.calipers.table, 0, 3)
    assert [row[0] for row in user.cells(panel.calipers)] == [
        "<b>node",
        "Pulmonary trunk (proposed)",
    ]

    assert panel.lesions.table.viewport().height() >= 6 * panel.lesions.table.rowHeight(0)
    assert not panel.tabs.currentWidget().verticalScrollBar().isVisible()

    user.press("Ctrl+1", "Shift+T", "Ctrl+A", "Del")
    assert panel.report.impression.toPlainText() == ""
    QTest.keyClicks(panel.report.impression, "A saddle.")
    user.press("Esc")
    user.sign()
    user.press("Ctrl+Shift+K")
    user.wait()
    assert review.record.signed.impression == "A saddle."
    assert all(words in QApplication.clipboard().text() for words in ("A saddle.", "<b>node"))
    assert tabs(user)[-1] == "Compare"
    user.press("N")
    for name in ("lesion.accept", "conclude.negative", "tool.brush", "edit.undo"):
        assert not panel.keys.buttons[name].isEnabled()
    assert panel.calipers.table.isColumnHidden(3)
