"""For each line of input, open a viewer that reviews without pause, and kill it after that long.

After each action it prints the review's number of events and its checksum.
"""

import itertools
import os
import signal
import sys
import time
from pathlib import Path

import napari._qt.qt_main_window  # noqa: F401
from qtpy.QtCore import QTimer

from napari_pe.session.session import Session
from napari_pe.session.tools import stroke
from napari_pe.viewer.launch import open_window, run


def review_without_pause(started):
    panel = open_window(Session())
    session, turns = panel.session, itertools.count()

    def act():
        if not session.accepts_input:
            return
        turn = next(turns)
        panel.keys.run("lesion.next")
        if turn % 3 == 2:
            place = (5, 20 + turn % 50, os.getpid() % 150)
            session.act(lambda r: r.paint(stroke(r.study.scan.geometry, place, place, 6)))
        else:
            accepted = session.selection.lesion.verdict == "accepted"
            panel.keys.buttons["lesion.reject" if accepted else "lesion.accept"].click()
        print(len(session.review.record.history), session.review.record.checksum, flush=True)
        if turn == 0:
            os.write(started, b".")

    panel.show_tab("Read")
    session.opening.open_files([Path(sys.argv[1])])
    timer = QTimer(timeout=act)
    timer.start(0)
    run()


for line in sys.stdin:
    waiting, started = os.pipe()
    if not (viewer := os.fork()):
        os.setpgid(0, 0)
        review_without_pause(started)
        os._exit(1)
    os.close(started)
    os.read(waiting, 1)
    time.sleep(float(line))
    os.killpg(viewer, signal.SIGKILL)
    os.waitpid(viewer, 0)
    print("killed", flush=True)
