"""Many studies, here and on a cluster."""

import subprocess
import sys
from contextlib import ExitStack, chdir

import numpy as np
import pandas as pd
import pytest
from distributed import Client

from napari_pe import InputError, predict_cohort
from napari_pe.pipeline import cohort
from tests.commands import documented, run
from tests.files import write

QUICK = ["MobileNetV2-Adam", "ResNet18-Adam"]


@pytest.fixture(scope="module")
def home(slab, tmp_path_factory):
    """Eight studies with one name, and a damaged one."""
    root = tmp_path_factory.mktemp("home")
    for i in range(8):
        write(root / "studies" / str(i) / "ct.nii", np.roll(slab[0].hu[2:10], i, axis=2), slab[0])
    (root / "studies" / "3" / "bad.nii").write_text("nothing")
    return root


@pytest.fixture(scope="module")
def local(home):
    return predict_cohort(home / "studies", home / "local", members=QUICK)


def masks(out):
    summary = pd.read_csv(out / "summary.csv").dropna(subset="identity")
    return {
        row.scan: (out / row.study / "mask.nii.gz").read_bytes() for row in summary.itertuples()
    }


def test_namesakes_get_their_own_folders_and_a_bad_study_is_listed(home, local):
    summary = pd.read_csv(home / "local" / "summary.csv")
    assert summary["status"].value_counts().to_dict() == {"done": 8, "failed": 1}
    assert "bad.nii: cannot be read" in summary["error"].dropna().item()
    assert len(set(masks(home / "local").values())) == 8


def test_only_what_changed_is_run_again(slab, tmp_path):
    def statuses(**options):
        outcomes = predict_cohort(tmp_path / "in", tmp_path / "out", members=QUICK, **options)
        return [outcome.status for outcome in outcomes]

    for name in "abc":
        write(tmp_path / "in" / f"{name}.nii", slab[0].hu[5:7], slab[0])
    assert statuses() == ["done"] * 3
    write(tmp_path / "in" / "b.nii", slab[0].hu[4:6], slab[0])
    (tmp_path / "out" / "c" / "votes.nii.gz").unlink()
    assert statuses() == ["skipped", "done", "done"]
    assert list(pd.read_csv(tmp_path / "out" / "summary.csv")["status"])[3:] == ["earlier"]
    assert statuses(k=1) == ["done"] * 3
    (tmp_path / "out" / "summary.csv").write_text("my own notes")
    with pytest.raises(InputError, match="not written by napari-pe"):
        statuses()


@pytest.fixture
def cluster(tmp_path):
    def start(*words):
        command = [sys.executable, "-m", "dask", *words, "--no-dashboard", "--host", "127.0.0.1"]
        command += ["--scheduler-file", str(tmp_path / "scheduler.json")]
        process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        start("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")
        workers = [start("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        with Client(
            scheduler_file=str(tmp_path / "scheduler.json"), set_as_default=False
        ) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield address, workers


def test_a_cluster_that_loses_a_worker_gives_the_local_masks_once_each(
    home, local, cluster, monkeypatch
):
    (address, workers), written, write_files = cluster, [], cohort._write

    def write_and_kill(*arguments):
        if not written:
            workers[0].kill()
        written.append(write_files(*arguments))
        return written[-1]

    monkeypatch.setattr(cohort, "_write", write_and_kill)
    command = documented("napari-pe predict studies --out results --scheduler")
    with chdir(home):
        said = run([*command[:-1], address], "--member", QUICK[0], "--member", QUICK[1], code=1)
    assert "8 finished, 1 failed" in said
    assert len(written) == len(set(written)) == 8
    assert masks(home / "results") == masks(home / "local")
