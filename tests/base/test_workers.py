import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

PARENT = """
import os, time
from napari_pe.base.workers import Workers

workers = Workers()
pid = workers.submit(os.getpid).result()
workers.submit(time.sleep, {seconds})
print(pid, flush=True)
time.sleep(600)
"""


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize("seconds", [0, 600], ids=["idle", "busy"])
def test_workers_end_with_a_killed_parent_that_nobody_has_waited_for(seconds):
    command = [sys.executable, "-c", PARENT.format(seconds=seconds)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        try:
            worker = int(parent.stdout.readline())
            children = psutil.Process(parent.pid).children(recursive=True)
        finally:
            psutil.Process(parent.pid).kill()
        assert worker in [child.pid for child in children]
        deadline = time.monotonic() + 30
        while (left := list(filter(alive, children))) and time.monotonic() < deadline:
            time.sleep(0.1)
        for child in left:
            child.kill()
    assert not left


def test_a_multiprocessing_child_that_used_a_worker_ends_at_once(tmp_path):
    (script := tmp_path / "script.py").write_text("""
import multiprocessing
from napari_pe.base.workers import Workers
workers = Workers()
def job():
    assert workers.submit(int).result() == 0
if __name__ == "__main__":
    (child := multiprocessing.get_context("spawn").Process(target=job)).start()
    child.join()
    raise SystemExit(child.exitcode)
""")
    subprocess.run([sys.executable, script], check=True, timeout=120)
