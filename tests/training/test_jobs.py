"""Single jobs of a training run."""

import numpy as np

from napari_pe import make_phantom
from napari_pe.consensus.mask import Mask
from napari_pe.segmentation.runtimes.devices import choose_device
from napari_pe.training.jobs import Trainer
from napari_pe.training.pack import Case
from napari_pe.training.recipe import Recipe


def test_a_case_with_its_own_labels_needs_no_anatomy_network(tmp_path):
    phantom = make_phantom(7, spacing=(4, 4, 4))
    truth = Mask.from_dense(phantom.truth)
    case = Case.of(phantom.scan, truth, tmp_path / "case", crop=True, labels=phantom.anatomy)
    trainer = Trainer(Recipe.named("default"), choose_device("cpu"), 1)
    trainer.find_anatomy(tmp_path / "found", tmp_path / "no-weights", case, label=True)
    assert np.any(Case(case.folder, found=tmp_path / "found").anatomy.maps)
