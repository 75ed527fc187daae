"""A write that runs out of space raises, and leaves what was there. A file size limit stands in."""

from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from napari_pe import TabularModel, evaluate, export_review, read_scan
from napari_pe.base.errors import explain
from napari_pe.base.report import Report
from napari_pe.base.tables import write_table
from napari_pe.io.volume_files import FORMATS, read_volume, write_volume
from napari_pe.pipeline.prediction import Prediction
from tests.files import write, write_dicom

resource = pytest.importorskip("resource")


@contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def assert_fails_and_keeps_the_old(folder, write_again, limits=None):
    """By default, let the space end within each file that is over 100 bytes, and at its start."""
    before = contents(folder)
    sizes = [len(content) for content in before.values() if content]
    for limit in limits or sorted({0, *(size - 100 for size in sizes if size > 100)}):
        with pytest.raises(OSError, match=r"too large|may be full") as failure, room_for(limit):
            write_again()
        assert contents(folder) == before
        assert explain(failure.value).startswith(str(folder))
        assert "/." not in explain(failure.value)


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_volume(coarse, tmp_path, suffix):
    def write_again():
        write_volume(tmp_path / f"ct{suffix}", coarse.scan.hu, coarse.scan.geometry)

    write_again()
    assert np.array_equal(read_volume(tmp_path / f"ct{suffix}")[0], coarse.scan.hu)
    size = max(path.stat().st_size for path in tmp_path.iterdir())
    assert_fails_and_keeps_the_old(tmp_path, write_again, [0, 200, size // 2, size - 5, size - 1])


@pytest.mark.parametrize("kind", ["table", "page", "votes", "tabular model", "result", "export"])
def test_every_other_output(made_up, store, tmp_path, kind):
    review = made_up.review(store, scan=read_scan(write_dicom(tmp_path / "ct", made_up.scan)))
    out, page = tmp_path / "out", Report("Title")
    page.figure(Figure(), "Blank")
    write_again = {
        "table": lambda: write_table(pd.DataFrame({"n": range(99)}), out / "table.csv"),
        "page": lambda: page.save(out / "page.html"),
        "votes": lambda: made_up.votes.save(out / "votes.npz"),
        "tabular model": lambda: TabularModel.load().save(out),
        "result": lambda: Prediction(review.study, "none").save(out, dicom_seg=True),
        "export": lambda: export_review(review, out),
    }[kind]
    write_again()
    assert_fails_and_keeps_the_old(out, write_again)


def test_an_evaluations_tables_stay_one_set(coarse, tmp_path):
    for name, array in {"in/a": coarse.scan.hu, "in/a-truth": coarse.truth}.items():
        write(tmp_path / f"{name}.nii", array, coarse.scan)
    write(tmp_path / "tool" / "a.nii", coarse.truth, coarse.scan)
    evaluate(tmp_path / "in", tmp_path / "out", masks=tmp_path / "tool")
    before = {path: path.read_bytes() for path in (tmp_path / "out").glob("*.*")}
    with pytest.raises(OSError, match=r"report\.html"), room_for(10_000):
        evaluate(tmp_path / "in", tmp_path / "out", masks=tmp_path / "tool", identified=True)
    assert {path: path.read_bytes() for path in (tmp_path / "out").glob("*.*")} == before
