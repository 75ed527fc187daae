"""Each gesture in each view, with the voxel and the millimetre that it must give."""

import numpy as np
import pytest
from qtpy.QtCore import QLineF, QPoint, QPointF, QRectF, Qt

from napari_pe.viewer.canvas.annotations import (
    corner_words,
    crosshair,
    place_labels,
    scale_mm,
)
from tests.files import write_dicom
from tests.studies import SADDLE

LEFT, RIGHT, MIDDLE = (
    Qt.MouseButton.LeftButton,
    Qt.MouseButton.RightButton,
    Qt.MouseButton.MiddleButton,
)
SCREEN = {0: ((0, 1, 0), (0, 0, 1)), 1: ((-1, 0, 0), (0, 0, 1)), 2: ((-1, 0, 0), (0, 1, 0))}
"""For each plane, the patient's (z, y, x) that must run down the screen, and to its right."""


@pytest.fixture
def opened(user, made_up, store, tmp_path):
    def from_the_head(file, z):
        file.InstanceNumber = 50 - z

    made_up.keep(store)
    user.drop(write_dicom(tmp_path / "ct", made_up.scan, edit=from_the_head))


def all_views(user):
    side = user.panel.views
    return [user.canvas.main_view, *side.planes, side.along, side.across]


@pytest.mark.usefixtures("opened")
def test_the_mouse_is_the_same_in_every_view(user, made_up):
    state, grid, hu = user.session.view, made_up.scan.geometry, made_up.scan.hu
    for axis, view in zip((0, 1, 2, None, None), all_views(user), strict=True):
        user.press("1", "W")
        user.session.selection.select(saddle := user.session.review.lesions.rows[0])
        middle = view.to_point(home := grid.to_patient(saddle.centre)).toPoint()
        assert (middle - view.rect().center()).manhattanLength() / view.scale < 5
        plane = view.plane
        down, right = np.array(SCREEN[axis]) if axis is not None else (plane.down, plane.right)
        assert plane.axis == axis
        # The saddle's 58 mm, with a margin, fill the view along it.
        span = 69.6 if view is user.panel.views.along else {0: 190, None: 36}.get(axis, 130)
        assert min(view.width(), view.height()) / view.scale == pytest.approx(span)

        # A click 10 mm down and 8 mm to the right of the lesion.
        step = QPoint(round(8 * view.scale), round(10 * view.scale))
        user.drag_in(view, middle + step, middle + step)
        assert state.cursor == grid.nearest(home + 10 * down + 8 * right)
        assert state.window == (-250, 450)
        user.session.selection.select(saddle)

        user.wheel(view, 60, 60, 120, 120, -120)  # A touchpad sends parts of a notch.
        moved = grid.to_patient(state.cursor) - home
        if axis is None:
            assert moved == pytest.approx(2 * 2 * plane.normal, abs=2.5)
            assert state.place - home == pytest.approx(2 * 2 * plane.normal)
        else:
            assert moved == pytest.approx(2 * np.eye(3)[axis] * grid.spacing)
        cursor = state.cursor

        user.drag_in(view, middle, middle + QPoint(50, -20))
        assert (state.window, state.cursor) == ((60 - 400, 60 + 400), cursor)
        assert user.canvas.layers.ct.contrast_limits == [-340, 460]

        at, scale = middle + QPoint(20, 30), view.scale
        under = view.to_patient(QPointF(at))
        user.drag_in(view, at, at + QPoint(0, -100), RIGHT)
        assert view.scale == pytest.approx(scale * 2**0.5)
        assert view.to_patient(QPointF(at)) == pytest.approx(under, abs=0.01)
        user.drag_in(view, at, at + QPoint(-30, 15), MIDDLE)
        moved = (30 * right - 15 * down) / view.scale
        assert view.to_patient(QPointF(at)) == pytest.approx(under + moved, abs=0.01)
        assert state.cursor == cursor

        user.hover(view, at)
        corners = "\n".join(corner_words(view, view.plane).values())
        assert f"{hu[grid.nearest(under + moved)]} HU" in corners
        assert scale_mm(view) * view.scale <= view.width() / 5

        user.press("C")
        user.drag_in(view, middle, middle + QPoint(60, -80))
        caliper = user.session.review.record.calipers[-1]
        course = (60 * right - 80 * down) / view.scale
        assert np.subtract(caliper.end, caliper.start) == pytest.approx(course, abs=0.01)
        user.drag_in(view, middle + QPoint(62, -79), middle + QPoint(30, -40))
        assert user.session.review.record.calipers[-1].mm == pytest.approx(50 / view.scale)
        user.press("Ctrl+Z", "Ctrl+Z")
        assert not user.session.review.record.calipers


@pytest.mark.usefixtures("opened")
def test_layouts_corners_and_the_way_back_from_3d(user, made_up):
    main, coronal, sagittal, along, _ = views = all_views(user)
    state, (middle, size) = user.session.view, user.session.view.chest()
    assert main.to_patient(QPointF(main.width() / 2, main.height() / 2))[1:] == pytest.approx(
        middle[1:]
    )
    filled = size[1:] * main.scale / (main.height(), main.width())
    assert filled.max() == pytest.approx(0.97, abs=0.01)

    user.press("N", "0", "0")
    assert list(corner_words(main, main.plane).values()) == [
        "Axial\nIm 20\nMIP 5 mm",
        "W 700  L 100",
    ]
    assert user.viewer.dims.thickness == (5, 5, 5)
    user.press("M")
    for view in views:  # The saddle is 60 mm long, so the usual gap would not clear it.
        points = view.to_pixels(made_up.scan.geometry.to_patient(np.argwhere(made_up.mask(SADDLE))))
        box = QRectF(QPointF(*points.min(axis=0)), QPointF(*points.max(axis=0)))
        arms = crosshair(view, view.plane)
        assert [box.contains(arm.p1()) for arm in arms] == [False] * 4

    user.press("6")
    user.qtbot.waitUntil(lambda: np.ptp([view.width() for view in views[:3]]) < 13, timeout=60_000)
    user.press("5")
    user.double_click(sagittal)
    assert (main.plane.axis, [view.isVisible() for view in views[1:]]) == (2, [False] * 4)
    user.double_click(main)
    assert (main.plane.axis, state.layout, coronal.isVisible()) == (0, "large", True)
    user.press("N")
    small = along.width()
    user.double_click(along)
    assert (along.width() > 1.9 * small, coronal.isVisible()) == (True, False)

    user.press("5", "Q")
    user.wait()
    user.drag_in(main, QPoint(300, 300), QPoint(300, 200), RIGHT)
    camera = user.viewer.scene.camera
    before = camera.zoom, *camera.center[1:], *state.cursor
    user.press("D", "D")
    assert (camera.zoom, *camera.center[1:], *state.cursor) == pytest.approx(before)
    assert user.letters() == "HFRL"


def test_calipers_labels_never_overlap_nor_leave_the_view():
    rng, bounds = np.random.default_rng(0), QRectF(0, 0, 400, 300)
    for _ in range(40):
        crowd = rng.uniform(0, (400, 300)) + rng.normal(0, 8, (5, 2, 2))
        lines = [QLineF(*ends.ravel()) for ends in crowd]
        boxes = place_labels(lines, [QRectF(0, 0, 120, 16)] * 5, bounds)
        assert all(map(bounds.contains, boxes))
        assert [sum(map(box.intersects, boxes)) for box in boxes] == [1] * 5
