"""The command, in a process of its own."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.files import write, write_dicom

ROOT = Path(__file__).parents[2]


def python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, **options
    )


def napari_pe(*arguments, **options):
    return python("-m", "napari_pe", *arguments, **options)


def test_info_prints_json(coarse, tmp_path):
    facts = json.loads(napari_pe("info", write_dicom(tmp_path, coarse.scan), "--json").stdout)
    assert facts["shape"] == [25, 64, 68]
    assert facts["spacing_mm"] == [10, 4, 5]
    assert (facts["hu_min"], facts["hu_max"]) == (coarse.scan.hu.min(), coarse.scan.hu.max())
    assert facts["notes"] == []


def test_predict_carries_on_past_a_bad_scan_and_fails(slab, tmp_path):
    good = write(tmp_path / "[good].nii", slab[0].hu, slab[0])
    (tmp_path / "bad.nii").write_text("nothing")
    done = napari_pe(
        *("predict", tmp_path / "bad.nii", good, "--out", tmp_path / "out"),
        *("--member", "mobilenetv2-adam"),
    )
    assert done.returncode == 1
    assert re.fullmatch(r"Error: .*bad\.nii: cannot be read.*\n", done.stderr)
    assert re.match(r"\[good\]: \d+ candidates?, [\d.]+ mL at K = 1 of 1", done.stdout)
    written = {path.name for path in (tmp_path / "out" / "[good]").iterdir()}
    volumes = {"mask.nii.gz", "votes.nii.gz", "anatomy.nii.gz"}
    sparse = {"members.npz", "probabilities.npz", "anatomy.npz", "hu.npz"}
    assert written == volumes | sparse | {"result.json", "run.json"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["info", "absent"], "absent: no such file"),
        (["predict", "ct.nii", "--out", "o", "--k", "11"], "K must be from 1 to 10"),
        (["predict", "ct.nii", "--out", "o", "--member", "vgg"], "No member is named vgg"),
        (["predict", "ct.nii", "--out", "o", "--model", "."], "not a model folder"),
        (["predict", "ct.nii", "--out", "ct.nii/o"], "ct.nii"),
        (["train", ".", "--out", "m"], "no mask was found"),
    ],
)
def test_a_refusal_is_one_plain_line(coarse, tmp_path, arguments, cause):
    write(tmp_path / "ct.nii", coarse.scan.hu, coarse.scan)
    done = napari_pe(*arguments, cwd=tmp_path)
    assert done.returncode == 1
    assert len(done.stderr.splitlines()) == 1
    assert cause in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can be without a display")
def test_the_viewer_says_when_there_is_no_display():
    bare = {k: v for k, v in os.environ.items() if "DISPLAY" not in k and k != "QT_QPA_PLATFORM"}
    assert "no display" in napari_pe("demo", env=bare).stderr


def test_the_readmes_script_runs_as_it_stands_without_loading_torch(slab, tmp_path):
    script = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1]
    write(tmp_path / "sample_data" / "phantom.nii.gz", slab[0].hu, slab[0])
    (tmp_path / "script.py").write_text(f"{script}import sys\nassert 'torch' not in sys.modules")
    done = python("script.py", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "results" / "phantom" / "mask.nii.gz").is_file()


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_full_run_opens_no_network_connection(slab, tmp_path):
    def connections(*command):
        trace = [
            "strace",
            "-f",
            "--seccomp-bpf",
            "-e",
            "trace=connect,sendto,sendmsg",
            "-o",
            tmp_path / "trace",
        ]
        subprocess.run([*trace, sys.executable, *command], check=True, capture_output=True)
        return (tmp_path / "trace").read_text().count("AF_INET")

    own = "import socket as s; l = s.create_server(('127.0.0.1', 0))\n"
    own += "s.create_connection(l.getsockname())"
    assert connections("-c", own) == 1
    scan = write_dicom(tmp_path / "ct", slab[0])
    assert (
        connections("-m", "napari_pe", "predict", scan, "--dicom-seg", "--out", tmp_path / "out")
        == 0
    )
    assert (tmp_path / "out" / "ct" / "seg.dcm").is_file()
