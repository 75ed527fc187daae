import shutil

import numpy as np
import pydicom
import pytest

from napari_pe import InputError, read_scan
from tests.files import write_dicom

SLICES = 25


@pytest.mark.parametrize(
    "order",
    [range(SLICES), range(SLICES)[::-1], np.random.default_rng(0).permutation(SLICES)],
    ids=["towards the head", "towards the feet", "shuffled"],
)
def test_order_and_spacing_come_from_positions(coarse, tmp_path, order):
    scan = read_scan(write_dicom(tmp_path / "ct", coarse.scan, order=order))
    assert scan.identity == coarse.scan.identity
    assert scan.geometry.spacing == pytest.approx((10, 4, 5))
    assert scan.notes == ()


def test_a_prone_patient_is_turned_to_the_patient_frame(coarse, tmp_path):
    def prone(file, z):
        file.ImageOrientationPatient = [-1, 0, 0, 0, -1, 0]
        last = np.array(coarse.scan.hu.shape[1:]) - 1
        file.ImagePositionPatient = coarse.scan.geometry.to_patient((z, *last))[::-1].tolist()

    turned = coarse.scan.hu[:, ::-1, ::-1]
    scan = read_scan(write_dicom(tmp_path, coarse.scan, hu=turned, edit=prone))
    assert scan.identity == coarse.scan.identity


def test_each_slice_has_its_own_slope_and_intercept(coarse, tmp_path):
    def rescale(file, z):
        file.RescaleSlope, file.RescaleIntercept = 0.5, -1024 - z
        file.PixelData = ((coarse.scan.hu[z] + 1024 + z) * 2).astype("<i2").tobytes()

    scan = read_scan(write_dicom(tmp_path, coarse.scan, edit=rescale))
    assert np.array_equal(scan.hu, coarse.scan.hu)


def test_rounded_positions_and_cosines_are_neither_gaps_nor_tilt(coarse, tmp_path):
    def rounded(file, z):
        file.ImagePositionPatient[2] = round(z * 0.625, 1)
        file.ImageOrientationPatient = [0.9999, 0.0004, 0, 0, 1, -0.0003]

    scan = read_scan(write_dicom(tmp_path, coarse.scan, edit=rounded))
    assert np.array_equal(scan.hu, coarse.scan.hu)
    assert scan.geometry.spacing[0] == pytest.approx(0.625)


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        ({7, 8, 9}, "3 slices are missing between z = -65.0 and -25.0 mm"),
        ({1}, "1 slice is missing between z = -125.0 and -105.0 mm"),
        ({23}, "1 slice is missing"),
        ({10, 12}, "1 slice is missing"),
    ],
)
def test_missing_slices_are_refused_by_place(coarse, tmp_path, lost, message):
    with pytest.raises(InputError, match=message):
        read_scan(write_dicom(tmp_path, coarse.scan, order=sorted(set(range(SLICES)) - lost)))


def test_a_change_of_spacing_is_evened_out(coarse, tmp_path):
    scan = read_scan(write_dicom(tmp_path, coarse.scan, order=[*range(12), *range(12, SLICES, 2)]))
    assert scan.geometry.matches(coarse.scan.geometry)
    assert np.array_equal(scan.hu[::2], coarse.scan.hu[::2])
    assert "evened out" in scan.notes[0]


def test_duplicates_are_ignored_but_phases_are_refused(coarse, tmp_path):
    write_dicom(tmp_path, coarse.scan, order=[*range(SLICES), 3, 4])
    assert read_scan(tmp_path).identity == coarse.scan.identity
    write_dicom(tmp_path, coarse.scan, hu=coarse.scan.hu + 40, name="late{}.dcm")
    with pytest.raises(InputError, match="different images share the position"):
        read_scan(tmp_path)


def test_the_scan_is_found_among_scouts_and_stray_files(coarse, tmp_path):
    write_dicom(tmp_path / "DICOM" / "2", coarse.scan, uid="1.2.2", name="IM{}")
    write_dicom(tmp_path / "DICOM" / "1", coarse.scan, uid="1.2.1", order=[0, 1])
    (tmp_path / "README.txt").write_text("viewer instructions")
    (tmp_path / "DICOM" / "2" / "._IM1.dcm").write_bytes(b"resource fork")
    assert read_scan(tmp_path).identity == coarse.scan.identity


@pytest.mark.parametrize("uids", [("0", "0"), ("1.2.1", "1.2.2")])
def test_two_series_are_never_merged_and_one_file_chooses(coarse, tmp_path, uids):
    write_dicom(tmp_path / "a", coarse.scan, uid=uids[0], hu=coarse.scan.hu + 9)
    write_dicom(tmp_path / "b", coarse.scan, uid=uids[1])
    with pytest.raises(InputError, match=r"holds 2 series.* 2 \(25 slices, 10 mm apart"):
        read_scan(tmp_path)
    scan = read_scan(tmp_path / "b" / "D0007.dcm")
    assert (scan.name, scan.identity) == ("b", coarse.scan.identity)


@pytest.mark.parametrize("tag", ["PixelSpacing", "ImagePositionPatient", "ImageOrientationPatient"])
def test_no_geometry_is_made_up(coarse, tmp_path, tag):
    with pytest.raises(InputError, match=f"no usable {tag}"):
        read_scan(write_dicom(tmp_path, coarse.scan, edit=lambda file, z: delattr(file, tag)))


@pytest.mark.parametrize("kept", [0, 100, 200, 400, 600, 4000])
def test_a_last_slice_that_is_cut_short_is_named_and_not_dropped(coarse, tmp_path, kept):
    last = write_dicom(tmp_path, coarse.scan) / f"D{SLICES:04}.dcm"
    last.write_bytes(last.read_bytes()[:kept])
    with pytest.raises(InputError, match=rf"{last.name}: .*cut short"):
        read_scan(tmp_path)


def test_mr_opens_but_is_marked(coarse, tmp_path):
    write_dicom(tmp_path, coarse.scan, edit=lambda file, z: setattr(file, "Modality", "MR"))
    assert str(read_scan(tmp_path).unsuitable) == "it is MR, not CT"


def test_every_transfer_syntax_gives_the_plain_files_hu(data, tmp_path):
    def read(name):
        """Make a series of a slice, by a second copy with one digit of its position changed."""
        source = data / "dicom" / "syntaxes" / f"{name}.dcm"
        (tmp_path / name).mkdir(exist_ok=True)
        shutil.copyfile(source, tmp_path / name / "1.dcm")
        file = pydicom.dcmread(source)
        file.ImagePositionPatient[2] = round(file.ImagePositionPatient[2] + 1, 3)
        file.save_as(tmp_path / name / "2.dcm")
        return read_scan(tmp_path / name).hu

    plain = read("plain")
    syntaxes = [path.stem for path in (data / "dicom" / "syntaxes").glob("*.dcm")]
    assert len(syntaxes) == 11
    for name in syntaxes:
        lossy = {"jpeg2000-lossy": 5, "jpeg-extended": 36}
        assert np.abs(read(name) - plain).max() <= lossy.get(name, 0), name


def test_enhanced_multiframe_has_its_frames_hu_and_spacing(data):
    path = data / "dicom" / "enhanced-multiframe.dcm"
    scan = read_scan(path)
    assert scan.geometry.spacing == pytest.approx((10, 0.388672, 0.388672))
    assert np.array_equal(
        np.sort(scan.hu, None), np.sort(pydicom.dcmread(path).pixel_array, None) - np.int32(1024)
    )


def test_a_tilted_uneven_series_puts_each_pixel_where_its_header_says(data):
    folder = data / "dicom" / "tilted-uneven"
    scan = read_scan(folder)
    file = pydicom.dcmread(folder / "12.dcm")
    rows, columns = np.mgrid[100:400:3, 100:400:3].reshape(2, -1)
    right, down = np.reshape(file.ImageOrientationPatient, (2, 3)) * float(file.PixelSpacing[0])
    points = np.array(file.ImagePositionPatient) + np.outer(columns, right) + np.outer(rows, down)
    at = np.rint((points[:, ::-1] - scan.geometry.origin) / scan.geometry.spacing).astype(int)
    expected = np.maximum(file.pixel_array[rows, columns] + file.RescaleIntercept, -1024)
    assert np.corrcoef(scan.hu[tuple(at.T)], expected)[0, 1] > 0.9
    assert len(scan.notes) == 2


@pytest.mark.parametrize(("signed", "bits"), [(0, 12), (1, 12), (0, 16), (1, 16)])
def test_plain_pixels_are_what_pydicom_reads_whatever_is_in_their_spare_bits(
    coarse, tmp_path, signed, bits
):
    def noise(file, z):
        file.PixelRepresentation, file.BitsStored, file.HighBit = signed, bits, bits - 1
        file.PixelData = np.random.default_rng(z).bytes(len(file.PixelData))

    scan = read_scan(write_dicom(tmp_path, coarse.scan, order=range(3), edit=noise))
    stored = pydicom.dcmread(tmp_path / "D0002.dcm").pixel_array.astype(int)
    assert np.array_equal(scan.hu[1], np.clip(stored - 1024, -1024, 32767))
