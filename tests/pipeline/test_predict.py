"""The Python API."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import psutil
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from napari_pe import InputError, Model, PEError, predict, read_scan
from napari_pe.imaging.geometry import Geometry
from napari_pe.pipeline.opening import open_scan
from napari_pe.pipeline.predictor import Predictor
from napari_pe.segmentation import runtimes
from tests.files import image_of, write
from tests.io.test_read_volumes import ORIENTATIONS

QUICK = ["MobileNetV2-Adam", "MobileNetV2-SGDM"]


@pytest.fixture(scope="module")
def quick(slab):
    return predict(slab[0], members=QUICK, k=1, truth=slab[1])


def test_the_starter_finds_the_samples_clots_and_a_low_k_reaches_subsegmental_ones(sample):
    prediction = predict(sample.scan, truth=sample.truth)
    result = prediction.result()
    assert not result.in_training_set
    assert "Synthetic" in result.notes[0]
    assert result.truth["dice"] > 0.75
    assert result.truth["false_lesions"] <= 3
    labels, count = ndimage.label(np.isin(sample.levels, (1, 2, 3)), np.ones((3, 3, 3)))
    covered = np.bincount(labels[prediction.mask], minlength=count + 1) / np.bincount(
        labels.ravel()
    )
    assert (covered[1:] > 0.3).all()
    prediction.study.choose_k(2)
    assert prediction.mask[sample.levels == 4].any()


@pytest.mark.parametrize("orientation", ["RAS", "SPL"])
def test_results_lie_on_the_files_own_grid(slab, quick, tmp_path, orientation):
    path = write(tmp_path / "ct.nrrd", slab[0].hu, slab[0], orientation)
    folder = predict(path, members=QUICK, k=1).save(tmp_path / "out")
    assert folder == tmp_path / "out" / "ct"
    source = sitk.ReadImage(str(path))
    for name, labels in (("mask", quick.mask), ("votes", quick.votes)):
        saved = sitk.ReadImage(str(folder / f"{name}.nii.gz"))
        expected = sitk.DICOMOrient(image_of(labels, slab[0]), orientation)
        assert np.array_equal(sitk.GetArrayFromImage(saved), sitk.GetArrayFromImage(expected))
        for aspect in ("GetOrigin", "GetSpacing", "GetDirection"):
            assert getattr(saved, aspect)() == pytest.approx(getattr(source, aspect)(), abs=1e-4)
    result = json.loads((folder / "result.json").read_text())
    assert result["volume_ml"] == pytest.approx(quick.mask.sum() * 1.25 * 0.8 * 0.8 / 1000)
    assert result["volume_ml"] > 3
    assert (result["format_version"], result["k"], result["members"]) == (3, 1, QUICK)


def test_keeping_specks_gives_the_plain_vote(slab, quick):
    assert np.array_equal(predict(slab[0], members=QUICK, k=2, speck_mm3=0).mask, quick.votes >= 2)


def test_two_studies_of_one_name_never_share_a_folder(slab, quick, tmp_path):
    other = predict(replace(slab[0], hu=slab[0].hu[:, :, ::-1].copy()), members=QUICK[:1])
    first, second = quick.save(tmp_path), other.save(tmp_path)
    assert first != second
    assert (quick.save(tmp_path), other.save(tmp_path)) == (first, second)


def test_a_folder_that_holds_the_users_own_files_is_left_alone(quick, tmp_path):
    theirs = tmp_path / quick.study.scan.name / "mask.nii.gz"
    theirs.parent.mkdir()
    theirs.write_bytes(b"hours of work")
    assert quick.save(tmp_path) != theirs.parent
    assert theirs.read_bytes() == b"hours of work"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda hu: (hu + 1024) // 16, "not HU"),
        (lambda hu: hu + 1024, "not HU"),
        (lambda hu: np.full_like(hu, -1000), "no lungs"),
    ],
)
def test_an_unsuitable_scan_never_reads_as_no_candidates(coarse, tmp_path, change, cause):
    scan = read_scan(write(tmp_path / "ct.nii", change(coarse.scan.hu), coarse.scan))
    with pytest.raises(InputError, match=cause):
        predict(scan)


def test_a_killed_worker_is_reported_and_the_next_run_works(slab, quick):
    def kill(progress):
        for child in psutil.Process().children():
            if "LokyProcess" in " ".join(child.cmdline()):
                child.kill()

    with pytest.raises(PEError, match="killed or ran out of memory"):
        predict(slab[0], progress=lambda progress: progress.share and kill(progress))
    assert np.array_equal(predict(slab[0], members=QUICK, k=1).mask, quick.mask)


class Bright:
    """A stand-in for the networks, which marks whatever is bright in the middle plane."""

    edge = Model.load().card.thresholds.extend
    middle = int(np.abs(Model.load().card.encoding.offsets_mm).argmin())
    planes_at_once, windows_at_once = 4, 64

    def load(self, members, windows=False):
        pass

    def logits(self, members, inputs, windows=False):
        return [inputs[:, self.middle] * 20 + self.edge for _ in members]

    def anatomy_logits(self, volume):
        logits = np.zeros((1, 5, *volume.shape[2:]), np.float32)
        logits[:, 0] = 20
        return logits


@settings(max_examples=30)
@given(
    st.sampled_from(ORIENTATIONS),
    st.tuples(st.floats(0.5, 3), st.floats(0.5, 1), st.floats(0.5, 1)),
)
def test_any_orientation_and_spacing_gives_a_mask_on_the_same_anatomy(
    coarse, tmp_path_factory, orientation, spacing
):
    hu = np.full((20, 30, 40), -250, np.int16)
    hu[4:12, 5:15, 22:34], hu[-1, -1, 0] = 550, -1000
    scan = replace(coarse.scan, geometry=Geometry.upright(hu.shape, spacing, (-70, 20, 5)))
    folder = tmp_path_factory.mktemp("any")
    path = write(folder / "ct.mha", hu, scan, orientation)
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as here:
        patch.setattr(runtimes, "_runtime", lambda *_: Bright())
        predictor = Predictor.of(members=QUICK[:1], anyway=True)
        prediction = predictor.predict(lambda: open_scan(path), submit=here.submit)
    saved = sitk.ReadImage(str(prediction.save(folder) / "mask.nii.gz"))
    mask, bright = (
        sitk.GetArrayFromImage(saved) > 0,
        sitk.GetArrayFromImage(sitk.ReadImage(str(path))) > 0,
    )
    assert 2 * (mask & bright).sum() > 0.85 * (mask.sum() + bright.sum())
    centre = saved.TransformContinuousIndexToPhysicalPoint(np.argwhere(mask).mean(0)[::-1].tolist())
    assert centre[::-1] == pytest.approx(scan.geometry.to_patient((7.5, 9.5, 27.5)), abs=0.6)
    assert prediction.result().unsuitable == "no lungs were found in it"
    assert prediction.result().finding.endswith("on an unsuitable scan")
