"""Masks as editors and networks really write them land on the right voxels, or are refused."""

import highdicom as hd
import numpy as np
import pytest
from pydicom import Dataset, uid
from scipy import ndimage

from napari_pe import InputError, export_review, read_mask, read_scan
from napari_pe.imaging.geometry import Geometry
from napari_pe.pipeline.opening import open_dropped, open_truth
from tests.files import write, write_dicom
from tests.io.made_up import CLOT, FIRST, GRID, SCAN, SECOND, X, Z, nifti, seg, series, slicer
from tests.studies import LEFT, SADDLE, row_at


def part(start, shape, finer=1):
    """The grid that begins at a voxel of the scan, with each voxel cut into `finer` a side."""
    origin = GRID.to_patient(np.add(start, (1 / finer - 1) / 2))
    return Geometry.from_axes(shape, GRID.axes / finer, origin)


def test_slicers_layers_are_joined_wherever_their_grid_begins_and_ends(tmp_path):
    def read(layers, start, finer=1):
        for axis in range(3):
            layers = [layer.repeat(finer, axis) for layer in layers]
        grid = part(start, layers[0].shape, finer)
        return read_mask(slicer(tmp_path / "m.seg.nrrd", layers, grid), SCAN)

    assert np.array_equal(read([FIRST, SECOND], (0, 0, 0)), CLOT)
    assert np.array_equal(read([FIRST[3:6, 6:11, 5:10]], (3, 6, 5)), FIRST)
    assert np.array_equal(read([np.pad(CLOT, 3)], (-3, -3, -3)), CLOT)
    assert np.array_equal(read([np.pad(CLOT[2:], ((0, 9), (0, 0), (0, 0)))], (2, 0, 0)), CLOT)
    for finer in (2, 3):
        assert np.array_equal(read([FIRST[2:, 5:], SECOND[2:, 5:]], (2, 5, 0), finer), CLOT)
    assert not read([np.zeros((1, 1, 1))], (-99, 0.3, 0)).any()
    with pytest.raises(InputError, match="marks places outside of the scan"):
        read([np.pad(CLOT, 3, constant_values=True)], (-3, -3, -3))


def test_slicers_isotropic_grid_is_resampled(tmp_path):
    grid = Geometry.upright((40, 30, 30), (0.5, 0.5, 0.5), GRID.to_patient((1.13, 4.2, 3.1)))
    places = np.rint(GRID.to_indices(grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1))))
    fine = FIRST[tuple(np.moveaxis(places.astype(int), -1, 0))]
    assert np.array_equal(read_mask(slicer(tmp_path / "m.seg.nrrd", [fine], grid), SCAN), FIRST)


@pytest.mark.parametrize("save", [lambda p, v, g: slicer(p.with_suffix(".nrrd"), [v], g), nifti])
@pytest.mark.parametrize(
    "grid",
    [
        part((3, 0, 0), GRID.shape),
        part((0, 7.4, 0), GRID.shape),
        Geometry.upright(GRID.shape, (2.5, 0.7, 0.6), GRID.origin),
    ],
    ids=["another start", "another place", "another field of view"],
)
def test_another_scans_mask_is_refused_though_its_marks_lie_inside(tmp_path, save, grid):
    with pytest.raises(InputError, match="not a mask of this scan"):
        read_mask(save(tmp_path / "m.nii", FIRST, grid), SCAN)


@pytest.fixture
def ct(tmp_path):
    return series(tmp_path / "ct")


def read_seg(ct, file, **options):
    file.save_as(ct.parent / "seg.dcm")
    return read_mask(ct.parent / "seg.dcm", read_scan(ct), **options)


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
@pytest.mark.parametrize("spacing", [None, 2.5, 1.0, 5.0, 0, -2.5])
def test_each_frame_of_a_seg_lands_by_its_position(ct, kind, spacing):
    specks = CLOT & np.isin(Z, (3, 5, 13))
    pixels = np.where(specks, 0.9, 0.2 * CLOT) if kind == "FRACTIONAL" else specks.astype(np.uint8)
    file = seg(ct, pixels, kind)
    file.pop("PixelPaddingValue", None)
    file.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].SpacingBetweenSlices = spacing
    assert np.array_equal(read_seg(ct, file), specks)
    assert np.array_equal(read_mask(ct.parent / "seg.dcm", SCAN), specks)


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (2, 1, 0)])
@pytest.mark.parametrize("finer", [1, 2])
def test_a_seg_on_a_grid_of_its_own_lands_on_the_scan(ct, order, finer):
    pixels = CLOT[2:, 4:].repeat(finer, 0).repeat(finer, 1).repeat(finer, 2)
    affine = part((2, 4, 0), pixels.shape, finer).affine[[2, 1, 0, 3]]
    volume = hd.Volume(pixels.astype(np.uint8), affine, "PATIENT", frame_of_reference_uid="1.2.9")
    assert np.array_equal(read_seg(ct, seg(ct, volume.permute_spatial_axes(order))), CLOT)
    assert np.array_equal(read_mask(ct.parent / "seg.dcm", SCAN), CLOT)


def rtstruct(path, squares, name="GTV", shift=0.0):
    """Each square is (z, top, left, bottom, right), and takes in those rows and columns."""
    file, region, drawn = Dataset(), Dataset(), Dataset()
    file.SOPClassUID, file.SOPInstanceUID = uid.RTStructureSetStorage, "1.2.7"
    file.Modality, region.ROINumber, region.ROIName = "RTSTRUCT", 4, name
    drawn.ReferencedROINumber, drawn.ContourSequence = 4, []
    for z, *sides in squares:
        top, left, bottom, right = np.add(sides, (-0.5, -0.5, 0.5, 0.5))
        corners = [(z + shift, y, x) for y, x in ((top, left), (top, right), (bottom, right))]
        contour = Dataset()
        contour.ContourGeometricType = "CLOSED_PLANAR"
        points = GRID.to_patient([*corners, (z + shift, bottom, left)])[:, ::-1]
        contour.ContourData = points.round(3).ravel().tolist()
        drawn.ContourSequence.append(contour)
    file.StructureSetROISequence, file.ROIContourSequence = [region], [drawn]
    file.save_as(path, implicit_vr=True, enforce_file_format=True)
    return path


def test_an_rtstructs_contours_are_filled_and_an_inner_one_is_a_hole(tmp_path):
    squares, expected = [*((z, 6, 5, 10, 9) for z in (3, 4, 5)), (4, 8, 7, 8, 7)], FIRST.copy()
    expected[4, 8, 7] = False
    assert np.array_equal(read_mask(rtstruct(tmp_path / "rs.dcm", squares), SCAN), expected)
    with pytest.raises(InputError, match="RTSTRUCT do not lie in its slices"):
        read_mask(rtstruct(tmp_path / "rs.dcm", squares, shift=0.4), SCAN)
    with pytest.raises(InputError, match=r"not all clot.*4 \(lung"):
        read_mask(rtstruct(tmp_path / "rs.dcm", squares, "Lung_L"), SCAN)


NOISE = np.random.default_rng(0).random(GRID.shape)
CHANCES = np.where(CLOT, 0.52 + 0.48 * NOISE, 1e-6 + 0.48 * NOISE * (X < 20))
ENCODINGS = {
    "0 to 1": (CHANCES.astype(np.float32), CLOT),
    "0 to 255": (np.rint(CHANCES * 255).astype(np.uint8), CLOT),
    "0 to 255 as floats": (CHANCES * 255, CLOT),
    "0 to 255 in two steps": (np.where(CLOT, 250, 3).astype(np.uint8), CLOT),
    "0 to 255 and nowhere likely": ((NOISE * 40 * (X < 3)).astype(np.uint8), CLOT & False),
    "one number a clot": (np.where(FIRST, 1, SECOND * 2).astype(np.int16), CLOT),
    "overshooting": (np.where(CLOT, 1.08, -0.07), CLOT),
    "NaN outside": (np.where(CLOT, 1, np.nan), CLOT),
    "per cent": (np.rint(CHANCES * 100), "Expected labels, or probabilities"),
    "1 and 255": (np.where(FIRST, 1, SECOND * 255).astype(np.uint8), "not all clot"),
    "logits": (np.where(CLOT, 5.0, -5.0), "values run from -5 to 5"),
    "half of the scan": ((X < 18).astype(np.uint8), "marks 50% of the scan"),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("as_file", [False, True])
def test_one_rule_reads_the_values_of_files_and_arrays(tmp_path, encoding, as_file):
    values, expected = ENCODINGS[encoding]
    truth = nifti(tmp_path / "m.nii", values) if as_file else values
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            open_truth(truth, SCAN)
    else:
        assert np.array_equal(open_truth(truth, SCAN), expected)


@pytest.mark.parametrize("other", ["arteries", "lungs", "a thin wall"])
def test_labels_that_are_not_all_clot_are_listed_and_one_can_be_chosen(sample, tmp_path, other):
    box = np.s_[90:120]
    clot, anatomy = sample.truth[box], sample.anatomy[box]
    grid = Geometry.upright(clot.shape, sample.scan.geometry.spacing)
    scan = read_scan(nifti(tmp_path / "ct.nii", sample.scan.hu[box], grid))
    rest = {
        "arteries": anatomy == 2,
        "lungs": anatomy == 1,
        "a thin wall": ndimage.binary_dilation(clot, iterations=3),
    }[other]
    path = write(tmp_path / "m.nii", np.where(clot, 1, 2 * rest).astype(np.uint8), scan)
    with pytest.raises(InputError, match=r"not all clot.* 1 \([\d.]+ mL\), 2 \("):
        read_mask(path, scan)
    assert np.array_equal(read_mask(path, scan, labels=1), clot)
    with pytest.raises(InputError, match="has no label 7"):
        read_mask(path, scan, labels=7)


def test_segments_that_are_named_as_anatomy_are_not_clot(ct, tmp_path):
    names = ["Embolus in the left artery", "Pulmonary vein of Jo Doe"]
    path = slicer(tmp_path / "m.seg.nrrd", [FIRST, SECOND], names=names)
    file = seg(ct, np.stack([FIRST, SECOND], -1), names=names)
    for read in (lambda **o: read_mask(path, SCAN, **o), lambda **o: read_seg(ct, file, **o)):
        with pytest.raises(InputError, match=r"1 \(embol.*2 \(vein") as refusal:
            read()
        assert "Doe" not in str(refusal.value)
        assert np.array_equal(read(labels=[1]), FIRST)


def test_only_the_accepted_segments_of_an_exported_review_are_truth(made_up, store, tmp_path):
    scan = read_scan(write_dicom(tmp_path / "ct", made_up.scan))
    review = made_up.review(store, scan=scan)
    review.judge(row_at(review, SADDLE), "accepted")
    review.judge(row_at(review, LEFT), "unsure")
    assert review.lesions.having("unreviewed")
    folder = export_review(review, tmp_path / "out")
    assert np.array_equal(read_mask(folder / "seg.dcm", scan), made_up.mask(SADDLE))


def test_a_mask_that_is_dropped_with_its_scan_is_known_as_one(tmp_path):
    scan, tight = nifti(tmp_path / "ct.nii"), np.s_[3:6, 6:11, 5:10]
    masks = {
        slicer(tmp_path / "layers.nrrd", [FIRST, SECOND]): CLOT,
        nifti(tmp_path / "tight.nii", FIRST[tight], part((3, 6, 5), FIRST[tight].shape)): FIRST,
        nifti(tmp_path / "chances.nii", np.where(CLOT, 250, NOISE * 20).astype(np.uint8)): CLOT,
    }
    for path, expected in masks.items():
        assert np.array_equal(open_dropped([path, scan]).truth, expected)
