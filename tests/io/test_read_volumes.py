import itertools
import struct

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from napari_pe import InputError, read_mask, read_scan
from napari_pe.io.frame import to_source
from tests.files import image_of, write

ORIENTATIONS = [
    "".join(letters)
    for axes in itertools.permutations(("LR", "PA", "SI"))
    for letters in itertools.product(*axes)
]


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha"])
def test_all_48_orientations_give_one_picture_and_go_back_to_their_own_grid(
    coarse, tmp_path, suffix
):
    for orientation in ORIENTATIONS:
        scan = read_scan(write(tmp_path / f"ct{suffix}", coarse.scan.hu, coarse.scan, orientation))
        assert np.array_equal(scan.hu, coarse.scan.hu)
        assert scan.identity == coarse.scan.identity
        expected = sitk.DICOMOrient(image_of(coarse.levels, coarse.scan), orientation)
        assert np.array_equal(to_source(coarse.levels, scan), sitk.GetArrayFromImage(expected))


def test_names_with_spaces_accents_and_capitals_open(coarse, tmp_path):
    path = write(tmp_path / "Müller 肺" / "CT 1.nii.gz", coarse.scan.hu, coarse.scan)
    scan = read_scan(path.rename(path.with_name("CT 1.NII.GZ")))
    assert scan.name == "CT 1"
    assert np.array_equal(scan.hu, coarse.scan.hu)


def test_padding_becomes_air_and_floats_are_rounded(coarse, tmp_path):
    values = coarse.scan.hu + np.float32(0.3)
    values[0, 0, :3] = -3024, -2000, np.nan
    hu = read_scan(write(tmp_path / "ct.nrrd", values, coarse.scan)).hu
    assert hu[0, 0, :3].tolist() == [-1024] * 3
    assert np.array_equal(hu[1:], coarse.scan.hu[1:])


@given(angles=st.tuples(*[st.floats(0.05, 3)] * 3))
def test_an_oblique_scan_keeps_each_thing_in_its_place_and_size(tmp_path_factory, angles):
    block = np.zeros((20, 24, 28), np.uint8)
    block[3:11, 5:13, 14:24] = 1
    folder = tmp_path_factory.getbasetemp()
    for name, array in (("ct", block * np.int16(1000) - 1000), ("mask", block)):
        image = sitk.GetImageFromArray(array)
        image.SetSpacing((0.8, 1.0, 1.2))
        image.SetDirection(sitk.Euler3DTransform((0, 0, 0), *angles).GetMatrix())
        sitk.WriteImage(image, str(folder / f"oblique-{name}.mha"))
    scan = read_scan(folder / "oblique-ct.mha")
    mask = read_mask(folder / "oblique-mask.mha", scan)
    centre = image.TransformContinuousIndexToPhysicalPoint((18.5, 8.5, 6.5))[::-1]
    for found in (mask, scan.hu > -500):
        assert scan.geometry.to_patient(np.argwhere(found).mean(0)) == pytest.approx(
            centre, abs=0.6
        )
        assert found.sum() * scan.geometry.voxel_mm3 == pytest.approx(640 * 0.96, rel=0.12)
    assert (to_source(mask.view(np.uint8), scan) & block).sum() > 0.85 * block.sum()


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("kept", [0, 0.001, 0.7])
def test_a_file_that_is_cut_short_is_refused(coarse, tmp_path, suffix, kept):
    path = write(tmp_path / f"ct{suffix}", coarse.scan.hu, coarse.scan)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(InputError, match=f"ct{suffix}: .*cut short"):
        read_scan(path)


@pytest.mark.parametrize(
    ("offset", "values", "cause"),
    [(42, (30000, 30000, 30000), "over the limit"), (252, (0, 0), "no orientation or spacing")],
)
def test_a_nifti_header_that_cannot_be_trusted_is_refused(coarse, tmp_path, offset, values, cause):
    path = write(tmp_path / "ct.nii", coarse.scan.hu, coarse.scan)
    content = bytearray(path.read_bytes())
    struct.pack_into(f"<{len(values)}h", content, offset, *values)
    path.write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_scan(path)


def test_what_is_not_one_volume_is_refused(tmp_path):
    sitk.WriteImage(sitk.Image([4, 4, 4, 2], sitk.sitkInt16), str(tmp_path / "phases.nii"))
    (tmp_path / "notes.txt").write_text("not a scan")
    (tmp_path / "empty").mkdir()
    for name, cause in {
        "phases.nii": "expected one 3D volume",
        "notes.txt": "not a scan",
        "empty": "no DICOM images",
        "absent": "no such file",
    }.items():
        with pytest.raises(InputError, match=cause):
            read_scan(tmp_path / name)


def test_a_lossy_copy_is_another_study_but_the_same_patient(coarse, sample, tmp_path):
    noisy = coarse.scan.hu + np.random.default_rng(0).integers(0, 2, coarse.scan.hu.shape, np.int16)
    copy = read_scan(write(tmp_path / "copy.nii", noisy, coarse.scan))
    assert copy.identity != coarse.scan.identity
    assert copy.resembles(coarse.scan.fingerprint)
    assert not copy.resembles(sample.scan.fingerprint)
