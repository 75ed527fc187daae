"""A viewer that is killed loses no finished action."""

import json
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from napari_pe import open_review, read_scan
from tests.files import write

KILLS = int(os.environ.get("NAPARI_PE_KILLS", "3"))
"""Each costs a viewer's start. The docs give the command for 50."""


@pytest.mark.skipif(sys.platform != "linux", reason="forks, to import napari only once")
def test_every_finished_action_is_there_after_a_kill_at_a_random_moment(made_up, store, tmp_path):
    made_up.keep(store)
    scan = read_scan(path := write(tmp_path / "ct.nii", made_up.scan.hu, made_up.scan))
    chance, reader = random.Random(0), Path(__file__).with_name("restless_reader.py")
    command = [sys.executable, reader, path]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        finished = 0
        for _ in range(KILLS):
            print(chance.uniform(0.05, 0.5), file=server.stdin, flush=True)
            answer = server.stdout.readline()
            assert answer, "the program that starts the viewers has ended"
            code, actions = json.loads(answer)
            assert code == -signal.SIGKILL, "the viewer ended before it was killed"
            assert actions, "the viewer never acted"
            count, checksum = actions[-1]
            record = open_review(scan).record
            assert int(count) > finished
            finished = len(record.history)
            assert record.checksum == checksum or finished == int(count) + 1
