"""For each line of input, open a viewer that reviews without pause, and kill it after that long.

Each is answered with one line of JSON: the viewer's exit code, and the review's number of events
and checksum after each action. A viewer may die in the middle of a write, so it reports through a
pipe of its own, and never to this program's output.
"""

import itertools
import json
import os
import select
import signal
import sys
import time
import traceback
from pathlib import Path

import napari._qt.qt_main_window  # noqa: F401
from qtpy.QtCore import QTimer

from napari_pe.session.session import Session
from napari_pe.session.tools import stroke
from napari_pe.viewer.launch import open_window, run

SECONDS_TO_START = 300


def review_without_pause(report):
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
        record = session.review.record
        os.write(report, f"{len(record.history)} {record.checksum}\n".encode())

    panel.show_tab("Read")
    session.opening.open_files([Path(sys.argv[1])])
    timer = QTimer(timeout=act)
    timer.start(0)
    run()


def kill_a_viewer(seconds):
    reports, report = os.pipe()
    if not (viewer := os.fork()):
        try:
            os.setpgid(0, 0)
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
            review_without_pause(report)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    os.setpgid(viewer, viewer)
    os.close(report)
    select.select([reports], [], [], SECONDS_TO_START)  # Until it acts, or dies.
    time.sleep(seconds)
    os.killpg(viewer, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(viewer, 0)[1])
    os.set_blocking(reports, False)  # A process that it started may still hold the other end.
    with os.fdopen(reports, "rb") as pipe:
        *whole, _cut = (pipe.read() or b"").decode().split("\n")
    return code, [line.split() for line in whole]


for line in sys.stdin:
    print(json.dumps(kill_a_viewer(float(line))), flush=True)
