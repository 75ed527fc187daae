"""The commands that open a window, in today's docs and in each release's."""

import shutil

import pytest

from napari_pe import predict_cohort
from napari_pe.review.study import Blinding
from napari_pe.viewer import launch
from tests.commands import run
from tests.test_docs import RELEASED, TODAY, home  # noqa: F401

# test_pacs.py opens what the page on the PACS does.
EXAMPLES = [
    page
    for docs in (TODAY, *RELEASED.values())
    for name, page in docs["pages"].items()
    if name != "pacs"
]
VIEWS = sorted({tuple(c) for page in EXAMPLES for c in page["commands"] if c[1] == "view"})


@pytest.mark.usefixtures("home")
def test_each_opens_what_it_names(user, monkeypatch, own_tabular_folder):
    shutil.copytree(own_tabular_folder, "results/risk")
    monkeypatch.setattr(launch, "open_window", lambda *_: user.panel)
    monkeypatch.setattr(launch, "run", user.wait)
    predict_cohort("studies", "evaluation", k=10)
    assert len(VIEWS) >= 3
    for command in VIEWS:
        user.viewer.layers.clear()
        user.session.set_blind(False)
        run(list(command))
        assert not user.session.error
        if "--voter" in command:
            assert user.session.study.voters[-1] == "mine"
        if "--tabular-model" in command:
            assert user.session.findings.model.card.fields[0].label == "Age"
        if "--results" in command:
            assert user.session.hunt.cohort is not None
        else:
            assert (user.session.blinding is Blinding.FULL) == ("--blind" in command)
