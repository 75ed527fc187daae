import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.io import savemat

from napari_pe import InputError, make_phantom, predict, train
from napari_pe.segmentation.card import Card
from napari_pe.segmentation.training.pack import About, Case
from napari_pe.segmentation.training.patches import cut_patch
from napari_pe.segmentation.training.recipe import Recipe
from tests.files import cropped, write_dicom


@pytest.fixture(scope="module")
def recipe():
    """The starter's recipe, cut down to two tiny members that need no download."""
    tiny = {
        "encoder": "resnet18",
        "widths": [8, 8],
        "without": ["layer1", "layer2", "layer3", "layer4"],
    }
    return Recipe(
        **Recipe.named("starter").model_dump()
        | {
            "encoding": {"pixel_mm": 2, "channels": [{"offset_mm": 0, "level": 100, "width": 700}]},
            "thresholds": {"seed": 0, "extend": -1},
            "backbones": {"Tiny": {"architecture": tiny, "imagenet": False}},
            "optimisers": {
                "Adam": {"kind": "adam", "rate": 0.02, "weight_decay": 0},
                "SGDM": {"kind": "sgdm", "rate": 0.2, "weight_decay": 0},
            },
            "warm_up": {"steps": 10, "phantom_share": 1, "mining_rounds": 0},
            "training": {"steps": 120, "phantom_share": 0, "mining_rounds": 2},
            "patch_pixels": 32,
            "batch": 6,
            "mining_slices": 4,
            "phantom_seeds": [5],
        }
    )


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    root = tmp_path_factory.mktemp("cohort")
    (root / "GroundTruth").mkdir()
    for seed in (1, 2):
        scan, truth = cropped(make_phantom(seed, spacing=(3, 2, 2)), slice(38, 50))
        write_dicom(root / "CT_scans" / f"P{seed}", scan)
        savemat(root / "GroundTruth" / f"P{seed}.mat", {"Mask": truth.transpose(1, 2, 0)})
    return root


@pytest.fixture(scope="module")
def model(cohort, recipe):
    return train(cohort, cohort / "own", recipe=recipe, credit="Made up.", device="cpu")


def test_a_trained_folder_predicts_an_unseen_scan_and_holds_no_images(model, slab):
    assert predict(slab[0], model=model.folder, truth=slab[1], k=1).result().truth["fnr"] < 0.7
    assert {path.suffix for path in model.folder.iterdir()} == {".json", ".onnx", ".safetensors"}
    assert os.fsencode(sys.prefix) not in (model.folder / "Tiny.onnx").read_bytes()
    assert [row.patient for row in model.card.held_out] == ["P1", "P2"]
    assert model.card.credit == "Made up."


def test_no_fold_trains_on_the_patient_that_it_scores(model, cohort):
    folds = sorted((cohort / "own-work").glob("fold-*"))
    assert len(folds) == 2
    for fold in folds:
        scored = {path.name.split(".")[0] for path in fold.glob("*.votes.npz")}
        trained = {patient.name for patient in Card.load(fold / "card.json").patients}
        assert trained == {"P1", "P2"} - scored != set()


def test_a_run_resumes_from_its_pack_without_the_readers(model, cohort, recipe):
    work = cohort / "own-work"
    (work / "final" / "Tiny-SGDM.safetensors").unlink()
    kept = (work / "final" / "Tiny-Adam.safetensors").stat().st_mtime_ns
    recipe.save(cohort / "recipe.json")
    script = (
        "import sys; sys.modules['SimpleITK'] = sys.modules['pydicom'] = None; import napari_pe;"
        "napari_pe.train('own-work/pack', 'again', work='own-work', recipe='recipe.json',"
        "device='cpu')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=cohort, check=True)
    assert (work / "final" / "Tiny-Adam.safetensors").stat().st_mtime_ns == kept
    retrained = (cohort / "again" / "Tiny-SGDM.safetensors").read_bytes()
    assert retrained == (model.folder / "Tiny-SGDM.safetensors").read_bytes()


def test_training_neither_overwrites_a_model_nor_mixes_runs(model, cohort, recipe):
    with pytest.raises(InputError, match="already exists"):
        train(cohort, model.folder, recipe=recipe)
    other = recipe.model_copy(update={"seed": 1})
    with pytest.raises(InputError, match="another recipe or cohort"):
        train(cohort, cohort / "other", work=cohort / "own-work", recipe=other)


def test_a_patchs_target_lies_on_its_clot_however_it_is_turned(tmp_path):
    truth = np.zeros((30, 60, 70), bool)
    truth[10:18, 20:34, 30:50] = True
    about = About(name="a", identity="a", spacing=(2, 0.7, 0.7), searched=((0, 30),) * 3)
    case = Case.write(tmp_path, about, np.where(truth, 50, 400).astype(np.int16), truth)
    recipe, rng = Recipe.named("starter"), np.random.default_rng(0)
    middle = [channel.offset_mm for channel in recipe.encoding.channels].index(0)
    for _ in range(30):
        inputs, target = cut_patch(case, np.array([14, 22, 46]), recipe, rng)
        if (target > 0.9).sum() > 20:
            assert (
                inputs[middle][target[0] > 0.9].mean()
                < inputs[middle][target[0] < 0.1].mean() - 0.3
            )
