"""Scans as archives and converters really write them give the right voxels, or a clear refusal."""

import gzip
import shutil
import zipfile

import nibabel
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.fileset import FileSet

from napari_pe import InputError, read_mask, read_scan
from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Geometry
from napari_pe.imaging.suitability import why_unsuitable
from napari_pe.io.cohorts import find_studies
from napari_pe.io.frame import as_hu
from tests.export.test_exports import prediction_of
from tests.files import write
from tests.io.made_up import CLOT, GRID, HU, X, Y, assert_is_the_scan, nifti, nrrd, ras, series


@pytest.mark.parametrize(
    ("shift", "slices"),
    [(0, 16), (1.25, 16), (-0.4, 16), (0, 5), (11.0, 6), (30.0, 16)],
    ids=["same places", "halfway", "just before", "shorter", "shorter and offset", "overlapping"],
)
@pytest.mark.parametrize(
    "told_by",
    [{"AcquisitionNumber": 2}, {"SeriesDescription": "late"}, "folder", "numbers", "names"],
    ids=str,
)
def test_two_passes_are_offered_and_never_interleaved(tmp_path, shift, slices, told_by):
    series(tmp_path / "a")
    tags, later = told_by if isinstance(told_by, dict) else {}, HU[:slices] + 300
    folder, first = ("b", 1) if told_by == "folder" else ("a", 101)
    if told_by == "names":
        tags = {"edit": lambda file, z: setattr(file, "InstanceNumber", z + 1)}
    series(tmp_path / folder, hu=later, shift=shift, first=first, **tags)
    with pytest.raises(InputError, match="holds 2 series"):
        read_scan(tmp_path)
    assert_is_the_scan(read_scan(tmp_path, 1))
    assert np.array_equal(read_scan(tmp_path, 2).hu, later)


def test_passes_that_each_come_in_slabs_are_two(tmp_path):
    for i in (0, 1):

        def slabs(file, z, i=i):
            file.AcquisitionNumber = 4 * i + z // 4

        series(tmp_path, hu=HU + i, shift=i, first=1 + 100 * i, edit=slabs)
    assert_is_the_scan(read_scan(tmp_path, "phase 1"))
    assert np.array_equal(read_scan(tmp_path, "phase 2").hu, HU + 1)


@pytest.mark.parametrize("tag", ["SeriesDescription", "AcquisitionNumber"])
@pytest.mark.parametrize(
    "value",
    [lambda z: z > 13, lambda z: z // 4, lambda z: z, lambda z: z == 7, lambda z: 5 < z < 9],
)
def test_a_tag_that_changes_along_one_pass_drops_no_slice(tmp_path, tag, value):
    series(tmp_path, edit=lambda file, z: setattr(file, tag, str(int(value(z)))))
    assert_is_the_scan(read_scan(tmp_path))


def test_a_last_slice_with_an_odd_header_is_named_and_not_dropped(tmp_path):
    series(tmp_path, edit=lambda file, z: z == 15 and delattr(file, "ImageOrientationPatient"))
    with pytest.raises(InputError, match=r"001-16\.dcm: it lies where the next slice would"):
        read_scan(tmp_path)


NO_PLACE = dict.fromkeys(("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"))


@pytest.mark.parametrize(
    "tags",
    [
        {"SOPClassUID": uid.SecondaryCaptureImageStorage, "SeriesInstanceUID": "1.2.4", **NO_PLACE},
        {"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"], "SeriesInstanceUID": "1.2.4"},
        NO_PLACE,
        {"Modality": "PT", "SeriesInstanceUID": "1.2.4"},
        {"Modality": "MR", "SeriesInstanceUID": "1.2.4", "BitsAllocated": None, "PixelData": None},
    ],
    ids=["captures", "saved screens", "pages within the series", "PET", "spectra"],
)
def test_only_a_real_ct_series_is_a_candidate(tmp_path, tags):
    series(tmp_path)
    series(tmp_path, hu=HU[:4] + 1, first=90, **tags)
    assert_is_the_scan(read_scan(tmp_path))


@pytest.mark.parametrize("kept", ["nothing", "the meta group"])
@pytest.mark.parametrize("implicit", [False, True])
def test_files_without_a_preamble_open(tmp_path, kept, implicit):
    for path in list(series(tmp_path / "ct").iterdir()):
        file = pydicom.dcmread(path)
        path.unlink()
        file.preamble = None
        if kept == "nothing":
            del file.file_meta
        elif implicit:
            file.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
        file.save_as(path.with_suffix(""), implicit_vr=implicit, little_endian=True)
    assert_is_the_scan(read_scan(tmp_path / "ct"))
    nifti(tmp_path / "other.nii")
    assert [study.name for study in find_studies(tmp_path)] == ["ct", "other"]


def test_a_dicomdir_opens_its_disc(tmp_path):
    disc = FileSet()
    for path in series(tmp_path / "ct", SeriesNumber=1, StudyID="1", PatientID="1").iterdir():
        disc.add(path)
    disc.write(tmp_path / "disc")
    disc._stage["t"].cleanup()
    assert_is_the_scan(scan := read_scan(tmp_path / "disc" / "DICOMDIR"))
    assert scan.name == find_studies(tmp_path / "disc" / "DICOMDIR")[0].name == "disc"


@pytest.mark.parametrize("syntax", [None, uid.RLELossless, uid.JPEGLSLossless])
@pytest.mark.parametrize(
    "tags", [{"PhotometricInterpretation": "MONOCHROME1"}, {"SpacingBetweenSlices": 0}], ids=str
)
def test_tags_that_are_not_about_hu_change_none(tmp_path, syntax, tags):
    series(tmp_path, edit=lambda file, z: syntax and file.compress(syntax), **tags)
    assert_is_the_scan(read_scan(tmp_path))


@pytest.mark.parametrize(
    ("stored", "tag", "signed"),
    [
        (63536, ("US", 63536), 0),
        (63536, ("SS", -2000), 0),
        (4095, ("US", 4095), 0),
        (32767, ("SS", 32767), 1),
        (int(HU[8, 15, 18]) + 1024, None, 1),
    ],
    ids=["high", "high but written as signed", "the top of 12 bits", "signed", "one of tissue's"],
)
def test_declared_padding_is_air(tmp_path, stored, tag, signed):
    outside = X + Y < 6

    def pad(file, z):
        file.PixelRepresentation = signed
        file.PixelData = (
            np.where(outside[z], stored, HU[z] + np.int32(1024)).astype("<u2").tobytes()
        )
        file.add_new("PixelPaddingValue", *(tag or ("SS", stored)))

    hu = read_scan(series(tmp_path, edit=pad)).hu
    assert (hu[outside] == -1024).all()
    assert np.array_equal(hu[:, 6:-1, 1:-1], HU[:, 6:-1, 1:-1])


@pytest.mark.parametrize(
    ("tags", "named"),
    [
        ({"RescaleType": "MGML"}, "RescaleType MGML"),
        ({"RescaleType": "100ug/cm3"}, "RescaleType 100UG/CM3"),
        ({"RescaleType": "Jo Doe"}, "an unknown RescaleType"),
        (
            {"RescaleType": "HU", "ImageType": ["DERIVED", "SECONDARY", "IODINE"]},
            "ImageType IODINE",
        ),
        ({"RescaleType": "HU"}, None),
        ({"RescaleType": "US"}, None),
    ],
)
def test_what_is_not_hu_is_unsuitable_by_name(tmp_path, tags, named):
    scan = read_scan(series(tmp_path, **tags))
    assert f"it has {named}," in why_unsuitable(scan) if named else scan.unsuitable is None


def test_the_named_nifti_is_read_whatever_lies_beside_it_and_however_it_is_packed(tmp_path):
    nifti(tmp_path / "ct.nii", HU + 1)
    assert_is_the_scan(read_scan(nifti(tmp_path / "ct.nii.gz")))
    assert_is_the_scan(read_scan(tmp_path / "ct.nii"), HU + 1)
    assert_is_the_scan(read_scan(shutil.copy(tmp_path / "ct.nii.gz", tmp_path / "packed.nii")))
    assert_is_the_scan(read_scan(shutil.copy(tmp_path / "ct.nii", tmp_path / "not.nii.gz")), HU + 1)


def test_nifti_2_scaled_values_and_a_spare_axis_are_read(tmp_path):
    assert_is_the_scan(read_scan(nifti(tmp_path / "2.nii", kind=nibabel.Nifti2Image)))
    assert_is_the_scan(read_scan(nifti(tmp_path / "4d.nii", HU[None])))
    stored = nifti(
        tmp_path / "scaled.nii",
        ((HU + 1024) * 2).astype(np.uint16),
        edit=lambda image: image.header.set_slope_inter(0.5, -1024),
    )
    assert_is_the_scan(read_scan(stored))


def test_a_changed_byte_in_a_gzipped_nifti_is_caught(tmp_path):
    content = bytearray(gzip.compress(nifti(tmp_path / "ct.nii").read_bytes(), 0))
    content[5000] ^= 1
    (tmp_path / "ct.nii.gz").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read_scan(tmp_path / "ct.nii.gz")


@pytest.mark.parametrize("sform_code", [1, 2])
def test_the_sform_places_a_nifti_unless_the_qform_has_the_other_side(tmp_path, sform_code):
    def read(qform):
        def forms(image):
            image.set_qform(qform, 1)
            image.set_sform(ras(), sform_code)

        return read_scan(nifti(tmp_path / "ct.nii", edit=forms))

    assert read(ras()).notes == ()
    for other in (ras() + np.eye(4, k=3) * 30, ras() * (2, 2, 2, 1), ras() * (1, 1, -1, 1)):
        assert_is_the_scan(scan := read(other))
        assert "The sform was used" in scan.notes[0]
    for mirrored in ((-1, 1, 1, 1), (-1, -1, 1, 1)):
        with pytest.raises(InputError, match="sform and its qform disagree on left and right"):
            read(ras() * mirrored)


def test_units_are_turned_into_mm(tmp_path):
    def scaled(factor):
        return Geometry.from_axes(GRID.shape, GRID.axes * factor, np.multiply(GRID.origin, factor))

    def in_metres(image):
        image.header.set_xyzt_units("meter")

    units = 'space units: "cm" "cm" "cm"'
    assert_is_the_scan(read_scan(nrrd(tmp_path / "cm.nrrd", [HU], scaled(0.1), units)))
    assert_is_the_scan(read_scan(nifti(tmp_path / "m.nii", HU, scaled(1e-3), edit=in_metres)))
    assert_is_the_scan(read_scan(nifti(tmp_path / "misnamed.nii", edit=in_metres)))
    tiny = read_scan(nrrd(tmp_path / "unnamed.nrrd", [HU], scaled(0.1)))
    assert "spacing is 0.25 x 0.09 x 0.075 mm" in why_unsuitable(tiny)


def test_an_nrrds_space_gives_its_sides_or_a_refusal(tmp_path):
    flip = np.array([1, -1, -1])
    as_ras = Geometry.from_axes(GRID.shape, GRID.axes * flip[:, None], GRID.origin * flip)
    for space in ("right-anterior-superior", "RAS"):
        assert_is_the_scan(read_scan(nrrd(tmp_path / "ct.nrrd", [HU], as_ras, space=space)))
    with pytest.raises(InputError, match="sides and millilitres would be guesses"):
        read_scan(nrrd(tmp_path / "ct.nrrd", [HU], space="3D-right-handed"))


def test_spacing_that_is_ten_times_too_large_is_refused_by_name(coarse, tmp_path):
    grid = Geometry.upright(coarse.truth.shape, (100, 40, 50))
    with pytest.raises(InputError, match="spacing of 100 x 40 x 50 mm"):
        read_scan(nifti(tmp_path / "ct.nii", coarse.scan.hu, grid))


@pytest.mark.parametrize("inner", ["series.zip", "ct.nii"])
def test_a_scan_that_is_packed_inside_a_zip_is_named(coarse, tmp_path, inner):
    write(tmp_path / "ct.nii", coarse.scan.hu, coarse.scan)
    shutil.make_archive(tmp_path / "series", "zip", series(tmp_path / "ct"))
    with zipfile.ZipFile(tmp_path / "outer.zip", "w") as outer:
        outer.write(tmp_path / inner, inner)
    with pytest.raises(InputError, match=f"outer.zip.{inner}: this lies inside"):
        read_scan(tmp_path / "outer.zip")


@pytest.mark.parametrize("kind", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_each_type_of_integer_becomes_hu(kind):
    low, high = np.iinfo(kind).min, np.iinfo(kind).max
    assert as_hu(np.array([low, high], kind)).tolist() == [max(low, -1024), min(high, 32767)]


def test_a_sheared_niftis_result_lies_on_its_own_grid(tmp_path):
    axes = GRID.axes.copy()
    axes[1, 0] = 0.7
    path = nifti(
        tmp_path / "ct.nii", np.where(CLOT, 500, HU), Geometry.from_axes(HU.shape, axes, 0)
    )
    scan = read_scan(path)
    centre = scan.geometry.to_patient(np.argwhere(scan.hu > 100).mean(axis=0))
    assert centre == pytest.approx(axes @ np.argwhere(CLOT).mean(axis=0), abs=0.5)
    truth = read_mask(nifti(tmp_path / "truth.nii", CLOT, scan.source), scan)
    folder = prediction_of(scan, Mask.from_dense(truth)).save(tmp_path / "out")
    mask = nibabel.load(folder / "mask.nii.gz")
    assert np.allclose(mask.affine, nibabel.load(path).affine)
    assert (mask.get_fdata().T != CLOT).sum() < 0.25 * CLOT.sum()  # Resampled twice.


@pytest.mark.parametrize("tilt", [0, 0.3])
@pytest.mark.parametrize("order", [range(16), [*range(8), 8, 10, 12, 14]], ids=["even", "uneven"])
def test_the_results_of_a_tilted_or_uneven_series_lie_on_its_own_slices_too(tmp_path, tilt, order):
    def tilted(file, z):
        file.ImageOrientationPatient = np.round(
            [1, 0, 0, 0, np.cos(tilt), np.sin(tilt)], 6
        ).tolist()

    clot = np.zeros_like(CLOT)
    clot[3:12, 5:12, 6:15] = True
    hu = np.where(clot, 1000, -1000).astype(np.int16)
    scan = read_scan(series(tmp_path / "ct", hu=hu, order=order, edit=tilted))
    prediction = prediction_of(scan, Mask.from_dense(scan.hu > 0))
    folder, expected = prediction.save(tmp_path / "out", dicom_seg=True), clot[list(order)]
    slices = [pydicom.dcmread(file).ImagePositionPatient for file in scan.files]
    seg, marked = pydicom.dcmread(folder / "seg.dcm"), np.zeros_like(expected)
    for frame, pixels in zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True):
        apart = np.abs(np.subtract(slices, frame.PlanePositionSequence[0].ImagePositionPatient))
        assert apart.max(axis=1).min() < 0.01
        marked[apart.max(axis=1).argmin()] = pixels
    assert (marked != expected).sum() <= 0.15 * bool(tilt) * expected.sum()
    assert np.argwhere(marked).mean(0) == pytest.approx(np.argwhere(expected).mean(0), abs=0.5)
    assert (read_mask(folder / "seg.dcm", scan) & prediction.mask).sum() > 0.8 * expected.sum()
    if own := tilt or len(order) < 16:
        on_slices = nibabel.load(folder / "mask-slices.nii.gz")
        assert np.array_equal(on_slices.get_fdata().T, marked)
        assert bool(on_slices.header["sform_code"]) == (len(order) == 16)
    assert (folder / "mask-slices.nii.gz").exists() == bool(own)
