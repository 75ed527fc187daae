"""Windows by imitation: files that are held open, paths that ITK cannot open, and line ends."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from pydicom import uid

from napari_pe import Model, TabularModel, read_scan
from napari_pe.base import files
from napari_pe.base.errors import explain
from napari_pe.base.tables import write_table
from napari_pe.consensus.mask import Mask
from napari_pe.io.volume_files import FORMATS, write_volume
from napari_pe.segmentation.model import STARTER
from napari_pe.tabular.model import SHIPPED
from tests.commands import ROOT
from tests.export.test_exports import prediction_of
from tests.io.made_up import CLOT, FIRST, GRID, HU, SCAN, assert_is_the_scan, nifti, series


@pytest.fixture
def held(monkeypatch):
    """Maps a file's name to how many more times it can be neither replaced nor moved."""
    names, replace = {}, os.replace

    def unless_held(source, target):
        for path in map(Path, (source, target)):
            if path.exists() and names.get(path.name):
                names[path.name] -= 1
                raise PermissionError(13, "Access is denied", str(source), None, str(target))
        replace(source, target)

    monkeypatch.setattr(os, "replace", unless_held)
    monkeypatch.setattr(files, "_WAITS_SECONDS", (0,) * len(files._WAITS_SECONDS))
    return names


def test_a_file_that_is_open_for_a_moment_is_replaced_and_one_in_excel_is_named(held, tmp_path):
    path = tmp_path / "scores.csv"
    path.write_text("old")
    held[path.name] = 5
    write_table(pd.DataFrame({"a": [1]}), path)
    assert (path.read_bytes(), held[path.name]) == (b"a\n1\n", 0)
    held[path.name] = 999
    with pytest.raises(PermissionError) as refusal:
        write_table(pd.DataFrame({"a": [2]}), path)
    assert explain(refusal.value).startswith(f"{path}: It is open in another program")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"a\n1\n"]


def test_a_result_with_one_file_open_stays_whole(held, tmp_path):
    folder = prediction_of(SCAN, Mask.from_dense(CLOT)).save(tmp_path)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    held["votes.nii.gz"] = 999
    with pytest.raises(PermissionError) as refusal:
        prediction_of(SCAN, Mask.from_dense(FIRST)).save(tmp_path)
    assert refusal.value.filename == str(folder / "votes.nii.gz")
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_training_goes_on_while_its_loss_log_is_open(held, tmp_path):
    from napari_pe.training.curves import Curves
    from napari_pe.training.fit import Fit
    from napari_pe.training.recipe import Stage
    from tests.segmentation.test_accelerators import Feed, learner

    (log := tmp_path / "log.json").touch()
    held[log.name] = 2 * (len(files._WAITS_SECONDS) + 1)
    Fit(
        {"one": learner()}, Stage(steps=101, phantom_share=0, mining_rounds=0), log, 0, "cpu", 1
    ).run(Feed(), 1)
    assert (Curves.load(log).done, held[log.name]) == (101, 0)


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A user's folder with the scratch folder in it, under a name that ITK cannot open."""

    def ascii_only(function):
        def guarded(*arguments, **options):
            if not all(str(one).isascii() for one in arguments if isinstance(one, str | Path)):
                raise RuntimeError("sitk::ERROR: The file does not exist.")
            return function(*arguments, **options)

        return guarded

    for owner, name in (
        (sitk, "ReadImage"),
        (sitk, "WriteImage"),
        (sitk.ImageFileReader, "SetFileName"),
    ):
        monkeypatch.setattr(owner, name, ascii_only(getattr(owner, name)))
    for folder in ("Jürgen 李/Temp", "Public"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "Jürgen 李" / "Temp"))
    monkeypatch.setenv("PUBLIC", str(tmp_path / "Public"))
    yield tmp_path / "Jürgen 李"
    assert not list((tmp_path / "Public").iterdir())


@pytest.mark.parametrize("suffix", FORMATS)
def test_each_format_is_written_and_read_under_any_name(home, suffix):
    write_volume(home / f"Größe{suffix}", HU, GRID)
    assert_is_the_scan(read_scan(home / f"Größe{suffix}"))


def test_compressed_dicom_is_read_from_a_zip_and_its_result_saved_under_any_name(home):
    folder = series(home / "肺", edit=lambda file, z: file.compress(uid.JPEGLSLossless))
    assert_is_the_scan(scan := read_scan(shutil.make_archive(folder, "zip", folder)))
    saved = prediction_of(scan, Mask.from_dense(CLOT)).save(home / "out", dicom_seg=True)
    assert np.array_equal(read_scan(saved / "mask.nii.gz").hu, CLOT)


def test_a_name_that_the_code_page_lacks_can_be_printed(tmp_path):
    command = [sys.executable, "-m", "napari_pe", "info", nifti(tmp_path / "肺.nii")]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert rb"\u80ba" in done.stdout


def test_changed_line_ends_make_no_other_model(tmp_path):
    for shipped in (STARTER, SHIPPED):
        copy = Path(shutil.copytree(shipped, tmp_path / shipped.name))
        for path in (*copy.glob("*.json"), *copy.glob("*.txt")):
            path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert Model.load(tmp_path / STARTER.name).identity == Model.load().identity
    model = TabularModel.load(tmp_path / SHIPPED.name)
    forms = model.valid_forms[:20]
    assert model.ask_learners(forms) == pytest.approx(model.score(forms), abs=1e-4)


@pytest.mark.skipif(not (shutil.which("git") and (ROOT / ".git").exists()), reason="needs a clone")
def test_a_clone_with_windows_settings_has_the_same_bytes(tmp_path):
    def git(*words):
        return subprocess.run(["git", *words], cwd=ROOT, check=True, capture_output=True).stdout

    patterns = ("napari_pe/models/*.json", "*.txt", "*.csv", "tests/released/*.json", ".ci/*")
    names = git("ls-files", *patterns).decode().splitlines()
    git("-c", "core.autocrlf=true", "checkout-index", f"--prefix={tmp_path.as_posix()}/", *names)
    assert "napari_pe/models/rsna/lightgbm.txt" in names
    for name in names:
        assert (tmp_path / name).read_bytes() == git("cat-file", "blob", f":{name}"), name
