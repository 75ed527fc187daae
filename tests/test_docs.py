"""The commands and snippets of the docs, and of each release's, run on a little of the sample."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import chdir
from importlib.metadata import metadata

import pytest

from napari_pe import predict
from napari_pe.review.review import Review
from tests.commands import PAGES, ROOT, run
from tests.files import write
from tests.released.interface import interface

# These train, need a server or open a window. Their own tests take them from the docs.
ELSEWHERE = (
    r"napari-pe (pacs|receive|plant|train|reproduce|view|demo|predict .* --scheduler"
    r"|tabular .* --results)"
)
QUICKER = {"train": ("--evaluations", 1), "evaluate": ("--evaluations", 1, "--repeats", 1)}
RELEASED = {
    path.parent.name: json.loads(path.read_text("utf-8"))
    for path in sorted(ROOT.glob("tests/released/*/interface.json"), reverse=True)
}
TODAY = interface()


@pytest.fixture
def home(slab, store, tmp_path):
    scan, truth = slab
    shutil.copytree(ROOT / "sample_data", tmp_path / "sample_data")
    for i, path in enumerate(["sample_data/phantom", "studies/a", "studies/b"]):
        write(tmp_path / f"{path}.nii.gz", scan.hu[2:10] + i, scan)
        write(tmp_path / f"{path}-truth.nii.gz", truth[2:10], scan)
        write(tmp_path / "other-tool" / f"{path.split('/')[1]}.nii.gz", truth[3:11], scan)
    write(tmp_path / "normal-chests" / "c.nii.gz", scan.hu[2:10] + 3, scan)
    with chdir(tmp_path):
        yield tmp_path


def examples_to_run():
    """Each page of today, and each of a release that shows something that no later one does."""
    pages = dict(TODAY["pages"])
    for release, released in RELEASED.items():
        for name, old in released["pages"].items():
            later = [page for title, page in pages.items() if title.split()[0] == name]
            shown = [example for page in later for kind in page for example in page[kind]]
            if any(example not in shown for kind in old for example in old[kind]):
                pages[f"{name} of {release}"] = old
    return [pytest.param(page, id=name) for name, page in pages.items() if any(page.values())]


@pytest.mark.parametrize("page", examples_to_run())
def test_a_pages_commands_and_snippets_run(page, home, store):
    if "export" in str(page):
        Review(predict("sample_data/phantom.nii.gz").study, store).conclude("positive")
    if ["napari-pe", "readers"] in (command[:2] for command in page["commands"]):
        shutil.copytree(ROOT / "tests/released/0.2.0/reviews", "reviews")
    for command in page["commands"]:
        if not re.match(ELSEWHERE, " ".join(command)):
            run(command, *QUICKER.get(command[2], ()) if command[1] == "tabular" else ())
    for snippet in page["snippets"]:
        exec(snippet, {})


@pytest.mark.parametrize("release", RELEASED)
@pytest.mark.parametrize("kind", ["options", "arguments"])
def test_every_option_name_and_argument_of_a_release_is_still_there(kind, release):
    for name, old in RELEASED[release][kind].items():
        assert set(old) <= set(TODAY[kind][name]), name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_links_lead_somewhere(page):
    text = page.read_text("utf-8")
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
