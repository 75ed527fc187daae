"""A planted clot changes what the screen flags."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from napari_pe import predict
from napari_pe.consensus.mask import Mask
from napari_pe.pipeline import planting
from napari_pe.pipeline.planting import plant_one, runner
from napari_pe.segmentation.runtimes.devices import Device
from napari_pe.segmentation.search import Search
from tests.screened import MEMBERS, UNFLAGGED_SPOT, screened_model, spotted_chest


@pytest.mark.parametrize("everywhere", [False, True])
def test_a_planted_copy_has_the_votes_and_flags_of_a_whole_search(everywhere, monkeypatch):
    (scan, _), model = spotted_chest(), screened_model()
    hu = scan.hu.copy()
    hu[UNFLAGGED_SPOT][1, 1, 1] = 3500
    planted = SimpleNamespace(voxels=Mask.from_dense(hu != scan.hu))
    planter = SimpleNamespace(clot_at=lambda *_, **__: planted)
    monkeypatch.setattr(planting, "with_planted", lambda *_: hu)
    monkeypatch.setattr(planting, "_planter", lambda *_, **__: planter)
    monkeypatch.setattr(planting, "anatomy_of", lambda *_: None)
    study = predict(scan, model=model, everywhere=everywhere).study
    study.found_anatomy = object()
    with ThreadPoolExecutor(1) as here:
        finish = runner(here.submit, Device("cpu", "CPU"))
        opened, clot = plant_one(study, model, finish, (0, 0, 0), 100)
        whole = finish(Search.of(opened.scan, model, everywhere=everywhere), MEMBERS).votes
    spliced = opened.saved_vote.votes
    assert clot.inside(spliced.voxels).all()
    assert np.array_equal(spliced.voxels.indices, whole.voxels.indices)
    if everywhere:
        assert spliced.screened is None
    else:
        assert np.array_equal(spliced.screened.tiles, whole.screened.tiles)
        assert (study.screened.share_of(clot), spliced.screened.share_of(clot)) == (0, 1)
