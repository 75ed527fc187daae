"""A K step, scrolling, a change of findings and memory, on 300 slices of 512 x 512.

On a machine without a screen: xvfb-run python benchmarks/viewer.py
"""

import itertools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import napari
import numpy as np
import psutil
from common import median_seconds, write_large_phantom
from qtpy.QtWidgets import QApplication

from napari_pe.viewer.launch import show_panel
from napari_pe.viewer.layers import FUSED

viewer = napari.Viewer()
viewer.window.resize(1920, 1080)
panel = show_panel(viewer)
session, peak = panel.session, 0


def wait(done: Callable[[], object]) -> float:
    global peak
    start, me = time.perf_counter(), psutil.Process()
    while not done():
        QApplication.processEvents()
        peak = max(peak, sum(p.memory_info().rss for p in (me, *me.children(recursive=True))))
        time.sleep(0.05)
    return time.perf_counter() - start


def report(name: str, action: Callable[[int], object]) -> tuple[float, float]:
    """Print the ms that an action takes by itself, and with the window drawn again."""
    alone = 1000 * median_seconds(action, 20)
    drawn = 1000 * median_seconds(lambda i: (action(i), QApplication.processEvents()), 20)
    print(f"| {name} | {alone:.1f} | {drawn:.1f} |")
    return alone, drawn


with tempfile.TemporaryDirectory() as folder:
    paths = list(write_large_phantom(Path(folder)))
    began = time.perf_counter()
    session.open_files(paths)
    wait(lambda: session.study)
    print(f"Open: {time.perf_counter() - began:.1f} s")
session.run()
first = wait(lambda: session.study.voters)
print(
    f"First overlay: {first:.1f} s; all ten: {first + wait(lambda: not session.running.busy):.1f} s"
)
print(f"Peak memory, viewer and worker: {peak / 1e9:.2f} GB\n")

print("| Step | ms | ms, with drawing |\n| --- | --- | --- |")
ks, fused = itertools.cycle(range(1, 11)), session.layers.get(FUSED)
ours = report("K, with all figures", lambda _: panel.vote.slider.setValue(next(ks)))
votes = session.study.fusion.vote_map()
fused.visible = False
plain = viewer.add_labels(np.zeros_like(votes), scale=fused.scale, units=fused.units)
theirs = report(
    "K, by rewriting a label layer, with no figures",
    lambda _: setattr(plain, "data", (votes >= next(ks)).view(np.uint8)),
)
viewer.layers.remove(plain)
fused.visible = True
report("Scrolling, default layers", lambda i: viewer.dims.set_current_step(0, 150 + i))
for layer in viewer.layers:
    layer.visible = layer is session.layers.ct
report("Scrolling, all but the CT hidden", lambda i: viewer.dims.set_current_step(0, 150 + i))
panel.tabs.setCurrentIndex(1)
findings = session.findings
for field, value in enumerate((0, 1, 1, 1, 0, 0, 0, 0, 0, 0)):
    findings.edit(field, value)


def change_finding(i: int) -> None:
    findings.edit(4, i % 2)
    while findings.scoring.busy:
        QApplication.processEvents()
        time.sleep(0.001)


report("A change in a full form, until its score and bars are there", change_finding)
print(f"\nK step: {theirs[0] / ours[0]:.1f}x faster, {theirs[1] / ours[1]:.1f}x with drawing")
session.close()
viewer.close()
