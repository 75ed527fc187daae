"""The docs' commands and snippets run as they stand, on a few slices of the sample."""

import re
import shutil
import subprocess
import sys
from contextlib import chdir
from importlib.metadata import metadata

import pytest

from napari_pe import predict
from napari_pe.review.review import Review
from tests.commands import PAGES, ROOT, blocks, commands_of, run
from tests.files import write

# These train, need a cluster or open a window. Their own tests take them from the docs.
ELSEWHERE = r"napari-pe (train|reproduce|view|demo|predict .* --scheduler)"
QUICKER = {"train": ("--evaluations", 1), "evaluate": ("--evaluations", 1, "--repeats", 1)}


@pytest.fixture
def home(slab, store, tmp_path):
    scan, truth = slab
    shutil.copytree(ROOT / "sample_data", tmp_path / "sample_data")
    for i, path in enumerate(["sample_data/phantom", "studies/a", "studies/b"]):
        write(tmp_path / f"{path}.nii.gz", scan.hu[4:8] + i, scan)
        write(tmp_path / f"{path}-truth.nii.gz", truth[4:8], scan)
        write(tmp_path / "other-tool" / f"{path.split('/')[1]}.nii.gz", truth[5:9], scan)
    with chdir(tmp_path):
        yield tmp_path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_commands_and_snippets_run_and_its_links_lead_somewhere(page, home, store):
    text = page.read_text("utf-8")
    if "export" in "".join(blocks(page, "(?:sh|python)")):
        Review(predict("sample_data/phantom.nii.gz").study, store).conclude("positive")
    for command in commands_of(page):
        if not re.match(ELSEWHERE, " ".join(command)):
            run(command, *QUICKER.get(command[2], ()) if command[1] == "tabular" else ())
    for snippet in blocks(page, "python"):
        exec(snippet, {})
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / (target or page.name)
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_manifest_is_valid_and_the_hub_has_its_metadata():
    command = [sys.executable, "-m", "npe2", "validate", "napari-pe", "--imports"]
    assert "valid!" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    about = metadata("napari-pe")
    assert "Framework :: napari" in about.get_all("Classifier")
    assert all(about[field] for field in ("Summary", "Author", "License-Expression", "Keywords"))
