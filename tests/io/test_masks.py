from dataclasses import replace

import numpy as np
import pytest
from scipy.io import savemat

from napari_pe import InputError, read_mask, read_scan
from napari_pe.imaging.geometry import Geometry
from napari_pe.pipeline.opening import open_scan
from tests.files import cropped, write, write_dicom


@pytest.mark.parametrize(
    ("patient", "slices", "spacing", "voxels", "ml", "lesions", "median_hu"),
    [
        ("PAT029", 197, (1.0, 0.650), 42_840, 18.12, 4, 75),
        ("PAT031", 268, (1.0, 0.674), 20_974, 9.52, 6, 89),
        ("PAT032", 155, (1.5, 0.586), 0, 0, 0, None),
        ("PAT034", 189, (1.0, 0.709), 35_717, 17.95, 7, 46),
    ],
)
def test_fumpe_scans_find_their_truth_and_it_lies_on_clot(
    fumpe, patient, slices, spacing, voxels, ml, lesions, median_hu
):
    opened = open_scan(fumpe / patient)
    scan, truth = opened.scan, opened.truth
    assert scan.hu.shape == (slices, 512, 512)
    assert scan.geometry.spacing[:2] == pytest.approx(spacing, abs=5e-4)
    assert len(truth) == voxels
    assert round(len(truth) * scan.geometry.voxel_mm3 / 1000, 2) == ml
    assert len(set(truth.components())) == lesions
    assert (np.median(scan.hu.ravel()[truth.indices]) if voxels else None) == median_hu


def fumpe_layout(root, phantom, order):
    folder = write_dicom(root / "CT_scans" / "PAT001", phantom.scan, order=order, name="D{}.dcm")
    (root / "GroundTruth").mkdir()
    mask = phantom.truth[order].transpose(1, 2, 0).astype(np.uint8)
    savemat(root / "GroundTruth" / "PAT001.mat", {"Mask": mask})
    return folder


@pytest.mark.parametrize(
    "order", [np.arange(25), np.arange(25)[::-1], np.random.default_rng(1).permutation(25)]
)
def test_a_mat_mask_follows_the_file_names(coarse, tmp_path, order):
    folder = fumpe_layout(tmp_path, coarse, order)
    assert coarse.truth.any()
    for path in (folder, folder / "D3.dcm"):
        assert np.array_equal(open_scan(path).truth, coarse.truth)


def test_a_damaged_truth_is_refused_if_asked_for_and_noted_if_not(coarse, tmp_path):
    folder = fumpe_layout(tmp_path, coarse, np.arange(25))
    mat = tmp_path / "GroundTruth" / "PAT001.mat"
    mat.write_bytes(mat.read_bytes()[:300])
    opened = open_scan(folder)
    assert opened.truth is None
    assert opened.scan.notes[0].startswith("No ground truth")
    with pytest.raises(InputError, match="damaged"):
        open_scan(folder, mat)


def test_a_mat_mask_is_not_guessed_onto_a_volume_file(coarse, tmp_path):
    fumpe_layout(tmp_path, coarse, np.arange(25))
    scan = read_scan(write(tmp_path / "ct.nii", coarse.scan.hu, coarse.scan))
    with pytest.raises(InputError, match="order of its DICOM files"):
        read_mask(tmp_path / "GroundTruth" / "PAT001.mat", scan)


@pytest.mark.parametrize(
    ("name", "orientation", "encode"),
    [
        ("m.nii.gz", "RAS", lambda levels: levels > 0),
        ("m.nrrd", "PIR", lambda levels: (levels > 0) * np.uint8(255)),
        ("m.mha", "LPI", lambda levels: (levels > 0) * np.float32(1)),
        ("m.nii", "SLA", lambda levels: levels * np.int32(256)),
    ],
)
def test_any_encoding_and_orientation_is_the_same_mask(coarse, tmp_path, name, orientation, encode):
    scan = read_scan(write(tmp_path / "ct.nii", coarse.scan.hu, coarse.scan, "RPI"))
    path = write(tmp_path / name, encode(coarse.levels), coarse.scan, orientation)
    assert np.array_equal(read_mask(path, scan), coarse.truth)


def test_a_dicom_series_can_be_a_mask(coarse, tmp_path):
    write_dicom(tmp_path, coarse.scan, hu=coarse.truth.astype(np.int16), order=range(25)[::-1])
    assert np.array_equal(read_mask(tmp_path, coarse.scan), coarse.truth)


def test_a_finer_or_cropped_mask_is_aligned_in_patient_space(coarse, tmp_path):
    grid = coarse.scan.geometry
    finer = Geometry.upright((75, *grid.shape[1:]), (10 / 3, 4, 5), grid.to_patient((-1 / 3, 0, 0)))
    path = write(
        tmp_path / "f.nii", coarse.truth.repeat(3, 0), replace(coarse.scan, geometry=finer)
    )
    assert np.array_equal(read_mask(path, coarse.scan), coarse.truth)
    part, truth = cropped(coarse, slice(10, 16))
    mask = read_mask(write(tmp_path / "c.nii", truth, part), coarse.scan)
    assert np.array_equal(mask[10:16], truth)
    assert mask.sum() == truth.sum() > 0


def test_another_patients_mask_and_a_scan_are_refused_as_truth(coarse, tmp_path):
    moved = Geometry.upright(coarse.truth.shape, (10, 4, 5), (-400, -120, -170))
    other = write(tmp_path / "other.nii", coarse.truth, replace(coarse.scan, geometry=moved))
    with pytest.raises(InputError, match=r"not a mask of .*-400\.0.*but the scan has"):
        read_mask(other, coarse.scan)
    with pytest.raises(InputError, match="not a mask of clot"):
        read_mask(write(tmp_path / "ct.nii", coarse.scan.hu, coarse.scan), coarse.scan)
