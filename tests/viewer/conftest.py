import gc

import pytest
from qtpy.QtCore import QEvent, QMimeData, QPoint, QPointF, Qt, QUrl
from qtpy.QtGui import QDropEvent, QKeySequence, QMouseEvent, QWheelEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QDialog

from napari_pe.session.inference import Inference
from napari_pe.viewer.launch import show_panel
from tests.files import write

LEFT, NO_BUTTON = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton
NO_KEY = Qt.KeyboardModifier.NoModifier


class User:
    """Works a real window through its widgets."""

    def __init__(self, viewer, qtbot):
        self.viewer, self.qtbot = viewer, qtbot
        self.panel = show_panel(viewer)
        self.session, self.canvas = self.panel.session, self.panel.canvas
        self.activate(self.panel.window())

    def activate(self, window):
        """Xvfb has no window manager to do this."""
        window.activateWindow()
        self.qtbot.waitUntil(window.isActiveWindow, timeout=60_000)

    def dialog(self):
        """Return the newest dialog that is open, or None."""
        shown = [dialog for dialog in self.panel.findChildren(QDialog) if dialog.isVisible()]
        return shown[-1] if shown else None

    def answer(self, *keys):
        """Press keys in the open dialog, and return to the main window if that closes it."""
        self.activate(self.dialog())
        self.press(*keys)
        self.activate(self.dialog() or self.panel.window())

    def sign(self):
        """Sign, with any unreviewed candidates."""
        self.press("Ctrl+Return")
        self.answer(*["Space"] * bool(self.session.signing.pending.unreviewed), "Return")

    def drop_on_panel(self, *paths):
        files = QMimeData()
        files.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        action, button = Qt.DropAction.CopyAction, Qt.MouseButton.LeftButton
        self.panel.dropEvent(
            QDropEvent(QPointF(), action, files, button, Qt.KeyboardModifier.NoModifier)
        )
        self.wait()

    def press(self, *keys):
        for key in keys:
            target = QApplication.focusWidget() or self.panel
            QTest.keySequence(target, QKeySequence(key))
        QApplication.processEvents()

    def drag(self, start, end, last_move=None):
        """Drag between two voxels in the main view. A busy machine reports no later move."""
        camera, shown = self.viewer.scene.camera, list(self.viewer.dims.displayed)
        canvas = self.canvas.surface

        def over(voxel):
            place = self.session.study.scan.geometry.to_patient(voxel)[shown]
            down, across = (place - camera.center[-2:]) * camera.zoom
            down *= 1 if camera.orientation2d[0] == "down" else -1
            return QPoint(round(canvas.width() / 2 + across), round(canvas.height() / 2 + down))

        self.drag_in(self.canvas.main_view, over(start), over(end), via=over(last_move or end))

    def drag_in(self, view, start, end, button=LEFT, via=None):
        """Drag between two points of a view."""
        QTest.mousePress(self._under_mouse(view), button, pos=start)
        if start != end:
            self.hover(view, via or (start + end) / 2, button)
        QTest.mouseRelease(self._under_mouse(view), button, pos=end)
        QApplication.processEvents()

    def hover(self, view, point, held=NO_BUTTON):
        at = QPointF(point)
        move = QMouseEvent(QEvent.Type.MouseMove, at, at, NO_BUTTON, held, NO_KEY)
        QApplication.sendEvent(self._under_mouse(view), move)

    def wheel(self, view, *turns):
        """Turn the wheel over a view. A notch is 120."""
        at, phase = QPointF(view.rect().center()), Qt.ScrollPhase.NoScrollPhase
        for turn in turns:
            event = QWheelEvent(at, at, QPoint(), QPoint(0, turn), NO_BUTTON, NO_KEY, phase, False)
            QApplication.sendEvent(self._under_mouse(view), event)

    def double_click(self, view):
        QTest.mouseDClick(self._under_mouse(view), LEFT)
        self.wait()

    def _under_mouse(self, view):
        assert view.isVisible()
        return self.canvas.surface if view is self.canvas.main_view else view

    def cells(self, section):
        model = section.table.model()
        columns = range(model.columnCount())
        return [[model.index(r, c).data() for c in columns] for r in range(model.rowCount())]

    def click(self, widget, at=None):
        assert widget.isVisible()
        QTest.mouseClick(widget, Qt.MouseButton.LeftButton, pos=at or widget.rect().center())

    def toggle(self, member, column="vote"):
        self.panel.show_tab("Masks")
        box = getattr(self.panel.members.table.rows[member], column)
        self.click(box, QPoint(8, box.height() // 2))

    def drop(self, path):
        """Drop a file on the canvas, which napari hands to the reader."""
        self.viewer.open(path, plugin="napari-pe")
        self.wait()

    def run(self, only=None):
        self.panel.show_tab("Masks")
        for member in self.session.study.ticked if only else ():
            if member not in only:
                self.toggle(member)
        self.click(self.panel.members.run_button)
        self.wait()

    def wait(self):
        session = self.session
        self.qtbot.waitUntil(
            lambda: not session.tasks.busy and (session.accepts_input or not session.review),
            timeout=400_000,
        )
        self.qtbot.wait(20)

    def drag_k(self, k):
        """Drag the slider's handle to over the legend's cell for `k`."""
        slider, legend = self.panel.vote.slider, self.panel.vote.legend

        def over(k):
            x = round((k - 0.5) * legend.width() / legend.voters)
            return QPoint(x + legend.x() - slider.x(), slider.height() // 2)

        QTest.mousePress(slider, Qt.MouseButton.LeftButton, pos=over(slider.value()))
        QTest.mouseMove(slider, over(k))
        self.qtbot.wait(20)
        QTest.mouseRelease(slider, Qt.MouseButton.LeftButton, pos=over(k))

    def resize(self, width, height):
        self.panel.window().resize(width, height)
        self.qtbot.wait(50)
        self.wait()

    def letters(self):
        overlays = self.viewer.canvas.overlays
        edges = ("top_center", "bottom_center", "middle_left", "middle_right")
        return "".join(overlays[f"napari_pe_{edge}"].text for edge in edges)

    def pixels(self):
        return self.viewer.screenshot(flash=False)[..., :3].astype(int)


@pytest.fixture(autouse=True)
def quick_collections():
    """napari collects garbage for each layer that goes. Spare it what is there already."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def user(make_napari_viewer, qtbot, napari_pe_plugin, monkeypatch):
    monkeypatch.setattr(Inference, "warm_up", lambda _: None)  # Most tests need no worker.
    viewer = make_napari_viewer(show=True)
    viewer.window.resize(1920, 1080)
    user = User(viewer, qtbot)
    yield user
    user.canvas.close()


@pytest.fixture
def napari_pe_plugin(npe2pm):
    from importlib.resources import files

    npe2pm.register(str(files("napari_pe") / "napari.yaml"))


@pytest.fixture(scope="session")
def slab_files(slab, tmp_path_factory):
    folder = tmp_path_factory.mktemp("slab")
    scan, truth = slab
    return write(folder / "ct.nii", scan.hu, scan, "RAI"), write(folder / "truth.nrrd", truth, scan)
