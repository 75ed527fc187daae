"""The viewer's start, steps, stalls and memory, in a 1920 x 1080 window. speed.py runs this.

A step of scrolling or of a window drag is timed from the mouse's event until the window has been
drawn; the artery's views wait until scrolling rests. A K step is timed until the lesion list is
painted and the canvas is ready to draw, and its peer until the latter. A stall is the longest that
the GUI thread leaves a due timer waiting.
"""

import compileall
import gc
import itertools
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import napari
import numpy as np
import psutil
from common import gigabytes, large_phantom, median_seconds, row, seconds, written
from qtpy.QtCore import QEvent, QEventLoop, QPoint, QPointF, Qt, QTimer
from qtpy.QtGui import QMouseEvent, QWheelEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QOpenGLWidget, QWidget
from scipy import ndimage

import napari_pe
from napari_pe import Scan, read_scan
from napari_pe.anatomy.maps import Anatomy
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.votes import Votes
from napari_pe.io.pacs.records import Query
from napari_pe.io.pacs.servers import Server
from napari_pe.io.studies import StudyFiles
from napari_pe.pipeline.opening import open_scan
from napari_pe.review.pictures import PLANES
from napari_pe.session.opening import OpenRequest
from napari_pe.session.searcher import Searcher
from napari_pe.session.session import Session
from napari_pe.viewer.canvas.layers import ct_settings
from napari_pe.viewer.launch import open_window

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests import orthanc
from tests.io.pacs.studies import write_study

SIZE, STEPS = (1920, 1080), 20
LEFT, NO_BUTTON = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton
NO_KEY = Qt.KeyboardModifier.NoModifier
UNTIL_DRAWN = """
import os, sys, psutil
from qtpy.QtWidgets import QApplication
def leave(*_):
    QApplication.processEvents()
    for child in psutil.Process().children():
        child.kill()
    os._exit(0)
QApplication.exec = QApplication.exec_ = leave
"""
STARTS = {
    "": "import napari; viewer = napari.Viewer(); napari.run()",
    "`napari-pe view`": "from napari_pe.cli import main; sys.argv[1:] = ['view']; main()",
    "napari, then its Plugins menu": "import napari; viewer = napari.Viewer(); "
    "viewer.window.add_plugin_dock_widget('napari-pe'); napari.run()",
}


def starts() -> None:
    compileall.compile_dir(Path(napari_pe.__file__).parent, quiet=1)  # As pip has done napari.

    def start(program: str) -> float:
        command = [sys.executable, "-c", UNTIL_DRAWN + program]
        return seconds(lambda: subprocess.run(command, check=True))

    turns = [[start(program) for program in STARTS.values()] for _ in range(3)]
    bare, *ours = map(statistics.median, zip(*turns, strict=True))
    for way, taken in zip(list(STARTS)[1:], ours, strict=True):
        row("the viewer's start, against bare napari", way, taken, bare, cost=True)


def drawn_step(surface: QOpenGLWidget, action: Callable[[int], object]) -> float:
    """Return the median seconds from an action until the window's next frame is on the screen."""
    frames: list[None] = []
    connection = surface.frameSwapped.connect(lambda: frames.append(None))

    def once(i: int) -> float:
        QTest.qWait(20)
        frames.clear()
        start = time.perf_counter()
        action(i)
        while not frames:
            QApplication.processEvents()
        QApplication.processEvents()  # Whatever that frame has asked to be drawn again.
        return time.perf_counter() - start

    taken = statistics.median(map(once, range(STEPS)))
    surface.frameSwapped.disconnect(connection)
    return taken


def to_and_fro(i: int) -> int:
    return 1 if i // 5 % 2 else -1


def bare_steps(folder: Path, voxel: tuple[int, ...]) -> tuple[list[float], float]:
    """Return bare napari's step through each plane of the CT alone, and its step of the window."""
    viewer, scan = napari.Viewer(), read_scan(folder)
    viewer.window.resize(*SIZE)
    ct, dims = viewer.add_image(scan.hu, **ct_settings(scan.geometry)), viewer.dims
    surface, dims.current_step = viewer.window.main_menu.window().findChild(QOpenGLWidget), voxel
    window = drawn_step(surface, lambda i: setattr(ct, "contrast_limits", (-250 - i, 451 + i)))
    scrolls = []
    for axis in range(3):
        dims.order = (axis, *(other for other in range(3) if other != axis))
        viewer.reset_view()

        def page(i: int, axis: int = axis) -> None:
            dims.set_current_step(axis, dims.current_step[axis] + to_and_fro(i))

        scrolls.append(drawn_step(surface, page))
    viewer.close()
    return scrolls, window


class Window:
    """Our viewer, as the launcher opens it."""

    def __init__(self) -> None:
        self.panel = open_window(Session(searcher=Searcher("cpu")))
        self.session, self.canvas = self.panel.session, self.panel.canvas
        self.canvas.viewer.window.resize(*SIZE)
        self.peak_gb = 0.0
        gc.freeze()  # As the command does.
        self.wait()

    def wait(
        self, action: Callable[[], object] = lambda: None, until: Callable[[], object] | None = None
    ) -> float:
        """Act, and run the event loop until all is done and drawn. Return its longest stall."""
        session, loop, ticks = self.session, QEventLoop(), [time.perf_counter()]

        def tick() -> None:
            ticks.append(time.perf_counter())
            drawn = session.accepts_input or not session.review
            if until() if until else drawn and not session.tasks.busy:
                loop.quit()

        def weigh() -> None:
            self.peak_gb = max(self.peak_gb, gigabytes(psutil.Process()))

        timers = QTimer(interval=2, timeout=tick), QTimer(interval=500, timeout=weigh)
        action()
        for timer in timers:
            timer.start()
        loop.exec()
        assert not session.error, session.error
        return float(np.diff(ticks).max())

    def show(self, scan: Scan, truth: np.ndarray, votes: Votes | None = None) -> None:
        self.wait(lambda: self.session.opening.open(OpenRequest(lambda: open_scan(scan, truth))))
        if votes:
            self.session.study.use_model(self.session.study.model_info, votes)

    def close(self) -> None:
        self.canvas.close()
        self.canvas.viewer.close()

    def scroll(self, view: QWidget) -> float:
        at, phase = QPointF(view.rect().center()), Qt.ScrollPhase.NoScrollPhase

        def turn(i: int) -> None:
            notch = QPoint(0, 120 * to_and_fro(i))
            event = QWheelEvent(at, at, QPoint(), notch, NO_BUTTON, NO_KEY, phase, False)
            QApplication.sendEvent(view, event)

        return drawn_step(self.canvas.surface, turn)

    def drag_window(self, view: QWidget) -> float:
        def move(i: int) -> None:
            at = QPointF(70 + i, 60)
            event = QMouseEvent(QEvent.Type.MouseMove, at, at, NO_BUTTON, LEFT, NO_KEY)
            QApplication.sendEvent(view, event)

        QTest.mousePress(view, LEFT, pos=QPoint(60, 60))
        taken = drawn_step(self.canvas.surface, move)
        QTest.mouseRelease(view, LEFT, pos=QPoint(60, 60))
        return taken

    def vote_step(self, choose: Callable[[int], object]) -> float:
        """Time a change of the vote, with the figures and a lesion list that is new each time."""

        def change(i: int) -> None:
            self.session.review._forget_lesions()
            choose(i)
            self.panel.truth.refresh()
            self.panel.lesions.table.grab()

        def once(i: int) -> float:
            taken = seconds(lambda: change(i))
            QApplication.processEvents()
            return taken

        self.panel.show_tab("Read")
        return statistics.median(map(once, range(12)))

    def k_step(self) -> float:
        return self.vote_step(lambda i: self.session.choose_k(1 + i % 10))


def steps(window: Window, name: str, bare_scrolls: list[float], bare_window: float) -> float:
    """Print the steps in each view, and return that of scrolling the main one."""
    views = window.canvas.surface, *window.panel.views.planes
    scrolls = [window.scroll(view) for view in views]
    for plane, ours, theirs in zip(PLANES, scrolls, bare_scrolls, strict=True):
        on = f"{name}, {plane.lower()}"
        row("scrolling, against the CT alone in bare napari", on, ours, theirs, cost=True)
    for plane, view in zip(PLANES, views, strict=True):
        on, ours = f"{name}, {plane.lower()}", window.drag_window(view)
        row("a window drag, against the same", on, ours, bare_window, cost=True)
    return scrolls[0]


def threshold_step(window: Window, name: str) -> None:
    """The threshold's controls are open, so every step's vote has been worked out ahead."""
    session, steps = window.session, window.session.study.threshold_steps
    window.wait(lambda: session.threshold.open_controls(True))
    k_step = window.k_step()
    session.choose_k(None)
    ours = window.vote_step(lambda i: session.threshold.choose(steps[i % len(steps)]))
    row("a threshold step, against a K step", name, ours, k_step, cost=True)
    session.threshold.open_controls(False)


def export(window: Window, out: Path) -> float:
    """Accept all, sign, and return the export's longest stall."""
    session = window.session
    session.choose_k(None)
    session.act(lambda review: review.judge(review.lesions.rows, "accepted"))
    session.act(lambda review: review.conclude("positive"))
    window.wait(lambda: session.act(lambda review: review.sign()))
    return window.wait(lambda: session.outputs.export_review(out, identified=False))


def fetch(window: Window, folder: Path, scratch: Path) -> float:
    """Return the longest stall from searching a local PACS until its one study is drawn."""
    session, before = window.session, window.session.review
    with orthanc.running(scratch) as server:
        server.load(folder)
        stall = window.wait(
            lambda: session.pacs.search(Server(address=server.web), Query(name="P"), lambda: None),
            lambda: session.error or (session.review is not before and session.accepts_input),
        )
    window.wait(session.inference.task.cancel)
    return stall


def next_study(window: Window, folders: list[Path], name: str) -> float:
    """Cold, a study is read and searched. The worklist has done both for the next one.

    Return the longest stall while the next one opens.
    """
    session, studies = window.session, [StudyFiles(folder) for folder in folders]

    def until_voted(action: Callable[[], object]) -> tuple[float, float]:
        before = session.review

        def voted() -> bool:
            drawn = session.review is not before and session.accepts_input
            return bool(session.error or (drawn and not session.study.waiting))

        start, stall = time.perf_counter(), window.wait(action, voted)
        return time.perf_counter() - start, stall

    cold, _ = until_voted(lambda: session.worklist.start(studies))
    window.wait()
    ours, stall = until_voted(session.worklist.open_next)
    row("a worklist's next study with its votes, against opening it cold", name, ours, cold)
    return stall


def k_step(window: Window, name: str, truth: np.ndarray) -> None:
    ours, votes = window.k_step(), window.session.study.fusion.vote_map()
    viewer, scale = window.canvas.viewer, window.canvas.layers.ct.scale
    plain = viewer.add_labels(np.zeros_like(votes), scale=scale, units="mm")
    ks = itertools.cycle(range(1, 11))

    def rewrite(_: int) -> None:
        plain.data = (mask := votes >= next(ks)).view(np.uint8)
        np.count_nonzero(mask & truth), np.count_nonzero(mask)
        ndimage.find_objects(ndimage.label(mask, np.ones((3, 3, 3)))[0])

    row(
        "a K step, against rewriting, scoring and labelling", name, ours, median_seconds(rewrite, 1)
    )
    viewer.layers.remove(plain)


def k_steps(votes: Votes, anatomy: Anatomy) -> tuple[float, float]:
    """Return the GB that are held after the 2nd and the 10th study in turn."""
    window, (scan, truth), after = Window(), large_phantom(300), []
    for i in range(10):
        window.show(replace(scan, hu=scan.hu + i), truth, votes)
        gc.collect()
        after.append(gigabytes(psutil.Process()))
    study = window.session.study
    study.use_model(study.model_info, votes, anatomy=anatomy)
    k_step(window, f"{scan.name}, with the anatomy's sides and levels", truth)
    specks = np.zeros(truth.shape, bool)
    specks[20:280:13, 100:400:30, 100:400:30] = True
    specks = Mask.from_dense(ndimage.maximum_filter(specks, (3, 4, 4)))
    window.show(scan, truth, Votes.from_masks(dict.fromkeys(votes.members, specks)))
    k_step(window, f"{window.session.study.fusion.candidates(1):,} candidates", truth)
    for slices in (200, 2000):  # The same clots, in a shorter and a longer scan.
        scan, shape = large_phantom(slices)[0], (slices, 512, 512)
        kept, clot = votes.voxels.slice_numbers() < 200, np.zeros(shape, bool)
        clot[:200] = truth[:200]
        voxels = Mask(shape, votes.voxels.indices[kept])
        window.show(scan, clot, Votes(votes.members, voxels, votes.bits[kept]))
        k_step(window, scan.name, clot)
    window.close()
    return after[1], after[-1]


def read(
    name: str, folders: list[Path], truth: Path, bare: tuple
) -> tuple[Votes, Anatomy, float, float]:
    """Return the first study's votes and anatomy, and the peak GB with it and with a worklist."""
    window, scratch = Window(), truth.parent
    session, first = window.session, StudyFiles(folders[0], truth)
    stalls = {"opening": window.wait(lambda: session.opening.open_study(first))}
    stalls["searching"] = window.wait(session.inference.run)
    votes, anatomy, alone = session.study.finished, session.study.anatomy, window.peak_gb
    scroll = steps(window, name, *bare)
    session.selection.select(session.review.lesions.rows[0])
    on, ours = "axial, with its crosshair", window.scroll(window.canvas.surface)
    row("scrolling at a lesion, against the same", on, ours, bare[0][0], cost=True)
    threshold_step(window, name)
    stalls["exporting"] = export(window, scratch / "exported")
    stalls["opening another"] = next_study(window, folders[1:3], name)
    with_worklist = window.peak_gb  # From here on the server would count too.
    if orthanc.INSTALLED:
        stalls["fetching"] = fetch(window, folders[3], scratch)
    for during, stall in stalls.items():
        row("the longest stall, against a scroll step", during, stall, scroll, cost=True)
    window.close()
    return votes, anatomy, alone, with_worklist


def main(scratch: Path) -> None:
    starts()
    scan, truth = large_phantom(300)
    folders = [write_study(scratch / f"study-{i}", scan, i) for i in range(4)]
    truth_file = written(replace(scan, hu=truth.astype(np.uint8), name="truth"), scratch)
    middle = int(truth.sum(axis=(1, 2)).argmax()), 256, 256
    # Each window has a new process, so that its imports and its memory are a user's.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
        bare = fresh.submit(bare_steps, folders[0], middle).result()
        votes, anatomy, *peaks = fresh.submit(read, scan.name, folders, truth_file, bare).result()
        held = fresh.submit(k_steps, votes, anatomy).result()
    print(
        "\nOn 300 slices, viewer and worker peak at {:.2f} GB, and at {:.2f} GB after an export "
        "and with a worklist. "
        "After the 2nd and the 10th study in turn they hold {:.2f} and {:.2f} GB.".format(
            *peaks, *held
        )
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
