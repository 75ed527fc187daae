"""The viewer's start, a K step, scrolling and memory, in a 1920 x 1080 window.

A K step is timed until the lesion list is painted and the canvas is ready to draw, and its peer
until the latter. speed.py runs this.
"""

import gc
import itertools
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import psutil
from common import gigabytes, large_phantom, median_seconds, row, seconds
from qtpy.QtWidgets import QApplication, QOpenGLWidget
from scipy import ndimage

from napari_pe import Scan
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.votes import Votes
from napari_pe.pipeline.opening import open_scan
from napari_pe.session.opening import OpenRequest
from napari_pe.session.searcher import Searcher
from napari_pe.session.session import Session
from napari_pe.viewer.launch import open_window

START = """
import os, napari, psutil
from qtpy.QtWidgets import QApplication
viewer = napari.Viewer()
{}
QApplication.processEvents()
for child in psutil.Process().children():
    child.kill()
os._exit(0)
"""
starts = [
    [
        seconds(lambda a=added: subprocess.run([sys.executable, "-c", START.format(a)], check=True))
        for added in ("viewer.window.add_plugin_dock_widget('napari-pe')", "")
    ]
    for _ in range(3)
]
row(
    "the viewer's start, against bare napari",
    "no scan",
    *map(statistics.median, zip(*starts, strict=True)),
    cost=True,
)

panel = open_window(Session(searcher=Searcher("cpu")))
session, viewer, peak = panel.session, panel.canvas.viewer, 0.0
viewer.window.resize(1920, 1080)


def wait() -> None:
    global peak
    while session.tasks.busy:
        QApplication.processEvents()
        peak = max(peak, gigabytes(psutil.Process()))
        time.sleep(0.05)
    QApplication.processEvents()


def show(scan: Scan, truth: np.ndarray | None, votes: Votes | None = None) -> None:
    session.opening.open(OpenRequest(lambda: open_scan(scan, truth)))
    wait()
    if votes:
        session.study.use_model(session.study.model_info, votes)


def step(action: Callable[[int], object], repeats: int = 20) -> float:
    def once(i: int) -> float:
        taken = seconds(lambda: action(i))
        QApplication.processEvents()
        return taken

    return statistics.median(map(once, range(repeats)))


def k_step(name: str, truth: np.ndarray) -> None:
    """Every K is new to the lesion list: nothing is taken from an earlier step."""
    study, ks = session.study, itertools.cycle(range(1, 11))
    panel.show_tab("Read")

    def choose(_: int) -> None:
        session.review._forget_lesions()
        study.choose_k(next(ks))
        panel.truth.refresh()
        panel.lesions.table.grab()

    ours, votes = step(choose), study.fusion.vote_map()
    plain = viewer.add_labels(np.zeros_like(votes), scale=panel.canvas.layers.ct.scale, units="mm")

    def rewrite(_: int) -> None:
        plain.data = (mask := votes >= next(ks)).view(np.uint8)
        np.count_nonzero(mask & truth), np.count_nonzero(mask)
        ndimage.find_objects(ndimage.label(mask, np.ones((3, 3, 3)))[0])

    row(
        "a K step, against rewriting, scoring and labelling", name, ours, median_seconds(rewrite, 1)
    )
    viewer.layers.remove(plain)


def threshold_step(name: str) -> None:
    """The two kinds of step take turns, once the threshold's controls have been opened."""
    session.threshold.open_controls(True)
    wait()
    ks, steps = itertools.cycle(range(1, 11)), itertools.cycle(session.study.threshold_steps)

    def shown(choose: Callable[[int], None], value: int) -> None:
        session.review._forget_lesions()
        choose(value)
        panel.lesions.table.grab()

    moves = (session.threshold.choose, steps), (session.choose_k, ks)
    times = [[step(lambda _, c=c, v=v: shown(c, next(v)), 1) for c, v in moves] for _ in range(39)]
    medians = map(statistics.median, zip(*times, strict=True))
    row("a threshold step, against a K step", name, *medians, cost=True)
    session.threshold.open_controls(False)


def scrolling() -> tuple[float, float]:
    """Return the seconds until a slice is ready to draw, and until it and our panel are drawn."""
    middle, canvas = session.view.cursor[0], panel.window().findChild(QOpenGLWidget)

    def scroll(i: int) -> None:
        viewer.dims.set_current_step(0, middle + i % 10 - 5)

    return step(scroll), step(lambda i: (scroll(i), canvas.grabFramebuffer(), panel.grab()))


scan, truth = large_phantom(300)
show(scan, None)
alone = scrolling()
show(scan, truth)
session.inference.run()
wait()
votes, run_peak = session.study.finished, peak
for until, *times in zip(("until ready to draw", "with drawing"), scrolling(), alone, strict=True):
    row("scrolling, against the CT alone", until, *times, cost=True)

after = []
for i in range(1, 21):
    show(replace(scan, hu=scan.hu + i), truth, votes)
    gc.collect()
    after.append(gigabytes(psutil.Process()))

show(scan, truth, votes)
k_step(scan.name, truth)
threshold_step(scan.name)
specks = np.zeros(truth.shape, bool)
specks[20:280:13, 100:400:30, 100:400:30] = True
specks = Mask.from_dense(ndimage.maximum_filter(specks, (3, 4, 4)))
show(scan, truth, Votes.from_masks(dict.fromkeys(votes.members, specks)))
k_step(f"{session.study.fusion.candidates(1):,} candidates", truth)
for slices in (200, 2000):  # The same clots, in a shorter and a longer scan.
    scan, shape = large_phantom(slices)[0], (slices, 512, 512)
    kept, clot = votes.voxels.slice_numbers() < 200, np.zeros(shape, bool)
    clot[:200] = truth[:200]
    show(
        scan, clot, Votes(votes.members, Mask(shape, votes.voxels.indices[kept]), votes.bits[kept])
    )
    k_step(scan.name, clot)
print(f"\nViewer and worker peak at {run_peak:.2f} GB on 300 slices.", end=" ")
print(f"After the 2nd and the 20th study in turn they hold {after[1]:.2f} and {after[-1]:.2f} GB.")
panel.canvas.close()
viewer.close()
