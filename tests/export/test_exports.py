import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pydicom
import pytest
import SimpleITK as sitk

from napari_pe import InputError, Model, export_review, open_review, read_mask, read_scan
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.votes import Votes
from napari_pe.pipeline.opening import open_scan
from napari_pe.pipeline.prediction import Prediction, model_info_of
from napari_pe.review.record import Caliper
from napari_pe.review.review import Review
from napari_pe.review.study import Study
from tests.files import write, write_dicom
from tests.studies import LEFT, RIGHT, RIGHT_TOO, SADDLE, row_at

NOTE = '=HYPERLINK("x") <script>alert(1)</script> $x^{$ 肺'
NAME = "<b>Müller</b>^Jo"


def named(file, z):
    file.SpecificCharacterSet, file.PatientName, file.PatientID = "ISO_IR 100", NAME, "ID-4711"
    file.FrameOfReferenceUID = "1.2.840.99.2"


@pytest.fixture
def read(made_up, store, tmp_path):
    folder = write_dicom(
        tmp_path / "Mueller", made_up.scan, order=range(50)[::-1], edit=named, uid="1.2.840.99.1"
    )
    made_up.keep(store)
    review = open_review(folder)
    for box, verdict in ((SADDLE, "accepted"), (RIGHT, "unsure"), (LEFT, "rejected")):
        review.judge(row_at(review, box), verdict)
    review.measure(Caliper(kind="RV", start=(0, 0, 0), end=(0, 30, 40)))
    review.measure(Caliper(kind="LV", start=(0, 0, 0), end=(0, 0, 40)))
    review.write_note(NOTE)
    review.conclude("positive")
    review.sign(despite_unreviewed=True)
    return review


def segments(path, scan):
    """Read a SEG with pydicom alone, placing each frame by its own position."""
    file, dense = pydicom.dcmread(path), np.zeros(scan.hu.shape, int)
    shared = file.SharedFunctionalGroupsSequence[0]
    right, down = np.reshape(shared.PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3))
    row_mm, column_mm = shared.PixelMeasuresSequence[0].PixelSpacing
    frames = file.pixel_array.reshape(-1, file.Rows, file.Columns)
    for pixels, groups in zip(frames, file.PerFrameFunctionalGroupsSequence, strict=True):
        rows, columns = np.nonzero(pixels)
        places = np.array(groups.PlanePositionSequence[0].ImagePositionPatient)
        places = places + np.outer(rows, down * row_mm) + np.outer(columns, right * column_mm)
        at = np.rint((places[:, ::-1] - scan.geometry.origin) / scan.geometry.spacing).astype(int)
        (segment,) = (
            groups.get("SegmentIdentificationSequence") or shared.SegmentIdentificationSequence
        )
        dense[tuple(at.T)] = segment.ReferencedSegmentNumber
    return dense, file


def errors(path):
    if not shutil.which("dciodvfy"):
        pytest.skip("needs dciodvfy, from dicom3tools")
    done = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace")
    assert re.search(
        "^(Segmentation|ComprehensiveSR|CTImage|EncapsulatedPDF|SCImage)$", done.stderr, re.M
    )
    return {line for line in done.stderr.splitlines() if line.startswith("Error")}


def test_every_export_marks_the_unreviewed_and_keeps_text_as_text(read, made_up, tmp_path):
    folder, scan = export_review(read, tmp_path / "out"), read.study.scan
    labels = sitk.GetArrayFromImage(sitk.ReadImage(str(folder / "reviewed.nii.gz")))
    assert np.array_equal(
        labels, made_up.mask(SADDLE) + 2 * made_up.mask(RIGHT) + 3 * made_up.mask(RIGHT_TOO)
    )
    assert np.array_equal(read_mask(folder / "reviewed.nii.gz", scan), made_up.mask(SADDLE))

    table = pd.read_csv(folder / "lesions.csv")
    assert list(table["last_image"] - table["first_image"]) == list(
        table["last_slice"] - table["first_slice"]
    )
    assert list(table["verdict"]) == ["accepted", "unsure", "unreviewed", "rejected"]
    assert list(table["volume_ml"]) == [4.8, 0.64, 0.64, 0.18]
    assert set(table["note"]) == {f"'{NOTE}"}
    page = (folder / "report.html").read_text("utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert "<td>UNREVIEWED</td>" in page
    assert "RV/LV ratio 1.25" in page
    assert not re.search(r'(src|href)="(?!data:)', page)
    assert NOTE in (folder / "report.txt").read_text("utf-8")

    numbers, seg = segments(folder / "seg.dcm", scan)
    assert np.array_equal(
        numbers, made_up.mask(SADDLE) + 2 * made_up.mask(RIGHT) + 3 * made_up.mask(RIGHT_TOO)
    )
    assert seg.SegmentSequence[2].SegmentLabel == f"PE {row_at(read, RIGHT_TOO).number}: unreviewed"
    assert errors(folder / "seg.dcm") | errors(folder / "sr.dcm") == set()


def test_name_and_id_are_in_the_report_and_the_dicom_files_when_asked_for(read, tmp_path):
    folder = export_review(read, tmp_path, identified=True)
    assert "&lt;b&gt;Müller&lt;/b&gt; Jo, ID-4711" in (folder / "report.html").read_text("utf-8")
    for name in ("seg.dcm", "sr.dcm"):
        assert pydicom.dcmread(folder / name).PatientName == NAME
        assert errors(folder / name) == set()


def test_a_second_export_leaves_no_file_of_the_first(read, made_up, tmp_path):
    folder = export_review(read, tmp_path / "out")
    (folder / "letter.txt").write_text("the user's own")
    first = {path.name for path in folder.iterdir()}
    copy = open_review(write(tmp_path / "copy.nii", made_up.scan.hu, read.study.scan))
    copy.withdraw_signature()
    copy.conclude("indeterminate")
    assert export_review(copy, tmp_path / "out") == folder
    assert first - {path.name for path in folder.iterdir()} == {"seg.dcm", "sr.dcm"}
    assert "<dd>indeterminate</dd>" in (folder / "report.html").read_text("utf-8")


def test_an_enhanced_multiframe_scan_exports_without_its_patient(data, store, tmp_path):
    scan = read_scan(data / "dicom" / "enhanced-multiframe.dcm")
    review = Review(Study(scan, model_info_of(Model.load(), scan)), store)
    painted = np.zeros(scan.hu.shape, bool)
    painted[1, 20:30, 40:44] = True
    review.paint(Mask.from_dense(painted))
    path = export_review(review, tmp_path) / "seg.dcm"
    assert np.array_equal(read_mask(path, scan), painted)
    assert pydicom.dcmread(path).PatientName == ""


def test_a_review_with_nothing_in_it_exports(made_up, store, tmp_path):
    scan = read_scan(write_dicom(tmp_path / "ct", made_up.scan))
    folder = export_review(Review(Study(scan, made_up.model_info), store), tmp_path)
    assert pd.read_csv(folder / "lesions.csv").empty
    assert not read_mask(folder / "seg.dcm", scan).any()
    assert "this is a draft" in (folder / "report.html").read_text("utf-8")


def test_a_moved_study_keeps_its_review_and_a_namesake_has_none(read, made_up, tmp_path):
    moved = (tmp_path / "Mueller").rename(tmp_path / "elsewhere")
    assert open_review(moved).record == read.record
    assert {file.suffix for file in moved.iterdir()} == {".dcm"}
    twin = write_dicom(
        tmp_path / "Mueller", made_up.scan, hu=made_up.scan.hu + 1, uid="1.2.840.99.1"
    )
    with pytest.raises(InputError, match="no review of it"):
        open_review(twin)


def prediction_of(scan, mask):
    origin = model_info_of(Model.load(), scan)
    study = Study(scan, origin)
    study.use_model(origin, Votes.from_masks(dict.fromkeys(origin.members, mask)))
    return Prediction(study, "none")


@pytest.mark.parametrize("patient", ["PAT031", "PAT032"])
def test_a_real_scans_seg_reads_back_equal_and_adds_no_error(fumpe, tmp_path, patient):
    opened = open_scan(fumpe / patient)
    prediction = prediction_of(opened.scan, opened.truth)
    prediction.write(tmp_path, dicom_seg=True)
    assert prediction.mask.any() == (patient == "PAT031")
    assert np.array_equal(segments(tmp_path / "seg.dcm", opened.scan)[0], prediction.mask)
    assert np.array_equal(read_mask(tmp_path / "seg.dcm", opened.scan), prediction.mask)
    assert errors(tmp_path / "seg.dcm") <= errors(opened.scan.files[0])


def test_a_real_scans_anonymous_export_is_valid_and_lies_on_it(fumpe, store, tmp_path):
    opened = open_scan(fumpe / "PAT031")
    folder = export_review(Review(prediction_of(opened.scan, opened.truth).study, store), tmp_path)
    numbers = segments(folder / "seg.dcm", opened.scan)[0]
    assert (numbers > 0)[np.asarray(opened.truth)].mean() > 0.99
    assert errors(folder / "seg.dcm") <= errors(opened.scan.files[0])


def test_a_prone_scans_seg_is_on_the_same_anatomy_and_fits_no_other_scan(made_up, tmp_path):
    def prone(file, z):
        file.ImageOrientationPatient = [-1, 0, 0, 0, -1, 0]
        file.ImagePositionPatient = made_up.scan.geometry.to_patient((z, 127, 169))[::-1].tolist()

    turned = made_up.scan.hu[:, ::-1, ::-1]
    scan = read_scan(write_dicom(tmp_path / "ct", made_up.scan, hu=turned, edit=prone))
    prediction_of(scan, made_up.truth).write(tmp_path, dicom_seg=True)
    assert np.array_equal(segments(tmp_path / "seg.dcm", scan)[0], made_up.truth)
    nifti = read_scan(write(tmp_path / "ct.nii", scan.hu, scan, "RAI"))
    assert np.array_equal(read_mask(tmp_path / "seg.dcm", nifti), made_up.truth)
    moved = replace(scan.geometry, affine=scan.geometry.affine * 1.1)
    with pytest.raises(InputError, match="not a mask of"):
        read_mask(tmp_path / "seg.dcm", replace(scan, geometry=moved, source=moved))
    with pytest.raises(InputError, match="read from DICOM"):
        prediction_of(nifti, Mask.empty(scan.hu.shape)).write(tmp_path, dicom_seg=True)


def test_a_signed_review_exports_what_was_signed_whatever_is_shown_since(read, tmp_path):
    def exported(review):
        folder = export_review(review, tmp_path / "out")
        mask = sitk.GetArrayFromImage(sitk.ReadImage(str(folder / "reviewed.nii.gz")))
        return (folder / "lesions.csv").read_text("utf-8"), np.flatnonzero(mask).tolist()

    signed, study = exported(read), read.study
    study.tick(study.voters[:4])
    study.choose_k(1)
    read.store.save_view(study, read.reader, shown=True)
    assert len(read.lesions.having("unreviewed")) > 1
    assert exported(read) == exported(open_review(study.scan)) == signed
    study.use_model(study.model_info.model_copy(update={"identity": "abc"}))
    assert exported(read) == signed
    read.withdraw_signature()
    assert exported(read) != signed
