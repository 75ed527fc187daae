"""The DICOM files of a read, as other programs see them."""

import json
import shutil
import subprocess
import sysconfig

import highdicom as hd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from napari_pe import export_review, read_scan
from napari_pe.export.key_images import caliper_images, key_images
from napari_pe.review.pictures import VERDICT_COLOURS
from napari_pe.workflows.export_reviews import export_reviews
from tests.export.test_exports import NAME, errors, read, segments  # noqa: F401
from tests.files import write_dicom
from tests.studies import LEFT, RIGHT, RIGHT_TOO, SADDLE, row_at


@pytest.fixture
def signed(read):  # noqa: F811
    return read


def dcmqi(tool, *arguments):
    program = shutil.which(tool, path=sysconfig.get_path("scripts"))
    subprocess.run([program, *arguments], check=True, capture_output=True)


def dcmqi_groups(folder):
    dcmqi(
        "tid1500reader", "--inputDICOM", folder / "sr.dcm", "--outputMetadata", folder / "sr.json"
    )
    return json.loads((folder / "sr.json").read_text("utf-8")).get("Measurements") or []


def section(report, meaning):
    (found,) = (i for i in report.ContentSequence if name_of(i) == meaning)
    return found.get("ContentSequence", [])


def name_of(item):
    return item.ConceptNameCodeSequence[0].CodeMeaning


def dicom_files(folder):
    return {path.name: pydicom.dcmread(path) for path in folder.glob("*.dcm")}


def uids(folder):
    files = dicom_files(folder).values()
    return {uid for file in files for uid in (file.SOPInstanceUID, file.SeriesInstanceUID)}


def test_an_empty_draft_exports_quietly_and_says_why_it_has_no_pdf_object(
    made_up, store, tmp_path, caplog
):
    scan = read_scan(write_dicom(tmp_path / "ct", made_up.scan))
    review = made_up.review(store, scan=scan)
    review.judge(review.lesions.rows, "rejected")
    (done,) = export_reviews(tmp_path / "ct", tmp_path / "out", identified=True, reviews=store.root)
    assert set(dicom_files(done.folder)) == {"seg.dcm", "sr.dcm"}
    assert done.remark.startswith("No report.dcm was written. ")
    assert "empty image" not in caplog.text


def test_dcmqi_reads_each_lesions_values_under_the_right_headings(signed, made_up, tmp_path):
    signed.withdraw_signature()
    signed.judge(row_at(signed, LEFT), "accepted")
    signed.set_level(row_at(signed, LEFT), "segmental")
    folder = export_review(signed, tmp_path / "out", identified=True)
    groups = dcmqi_groups(folder)
    numbers, seg = segments(folder / "seg.dcm", signed.study.scan)
    # As Slicer does: the headings are the first group's, and the nth group is the nth segment's.
    headings = [item["quantity"]["CodeMeaning"] for item in groups[0]["measurementItems"]]
    assert [h.lower() for h in headings] == ["volume", "long axis", "mean attenuation coefficient"]
    assert len(groups) == len(seg.SegmentSequence) == 4
    for box, finding, verdict, ml in [
        (SADDLE, "embolism", "accepted", 4.8),
        (RIGHT, "Uncertain lesion", "unsure", 0.64),
        (RIGHT_TOO, "Unreviewed candidate", "unreviewed", 0.64),
        (LEFT, "embolism", "accepted", 0.18),
    ]:
        (number,) = np.unique(numbers[box])
        group, segment = groups[number - 1], seg.SegmentSequence[number - 1]
        values = [float(item["value"]) for item in group["measurementItems"]]
        hu = round(made_up.scan.hu[box].mean())
        assert values == [ml, round(row_at(signed, box).diameter_mm, 1), hu]
        assert group["ReferencedSegment"] == number
        assert group["TrackingUniqueIdentifier"] == segment.TrackingUID
        assert group["Finding"]["CodeMeaning"] == finding
        assert segment.SegmentedPropertyTypeCodeSequence[0].CodeMeaning == finding
        said = [item["conceptValue"]["CodeMeaning"] for item in group["qualitativeEvaluations"]]
        assert said == [verdict, *["segmental"] * (box is LEFT)]

    read_back = hd.sr.srread(folder / "sr.dcm").content.get_volumetric_roi_measurement_groups()
    sides = [group.finding_sites[0].laterality.meaning for group in read_back]
    named = [sides[numbers[box].max() - 1] for box in (SADDLE, RIGHT, LEFT)]
    assert named == ["Bilateral", "Right", "Left"]


def test_dcmqi_reads_the_seg_with_each_verdicts_colour(signed, tmp_path):
    folder = export_review(signed, tmp_path / "out")
    dcmqi("segimage2itkimage", "--inputDICOM", folder / "seg.dcm", "--outputDirectory", tmp_path)
    described = json.loads((tmp_path / "meta.json").read_text("utf-8"))["segmentAttributes"]
    colours = {
        segment["SegmentLabel"].split()[-1]: segment["recommendedDisplayRGBValue"]
        for segments_of_file in described
        for segment in segments_of_file
    }
    assert set(colours) == {"accepted", "unsure", "unreviewed"}
    for verdict, rgb in colours.items():
        assert np.abs(np.subtract(rgb, list(bytes.fromhex(VERDICT_COLOURS[verdict][1:])))).max() < 9
    images = [sitk.GetArrayFromImage(sitk.ReadImage(str(p))) for p in tmp_path.glob("*.nrrd")]
    assert sum(map(np.count_nonzero, images)) == (4800 + 640 + 640) / 20


def test_the_sr_lists_the_images_and_keeps_the_studys_items_outside_the_groups(signed, tmp_path):
    report = pydicom.dcmread(export_review(signed, tmp_path / "out") / "sr.dcm")
    (library,) = section(report, "Image Library")
    images = [item for item in library.ContentSequence if item.ValueType == "IMAGE"]
    listed = {item.ReferencedSOPSequence[0].ReferencedSOPInstanceUID for item in images}
    assert listed == {pydicom.dcmread(path).SOPInstanceUID for path in signed.study.scan.files}
    measured = {
        name_of(item): item.MeasuredValueSequence[0].NumericValue
        for item in section(report, "Derived Imaging Measurements")
    }
    assert measured == {
        "Accepted volume": 4.8,
        "RV diameter": 50,
        "LV diameter": 40,
        "RV LV ratio": 1.25,
    }
    conclusion, impression = section(report, "Qualitative Evaluations")
    assert impression.TextValue == signed.record.signed.impression
    assert conclusion.ConceptCodeSequence[0].CodeMeaning == "positive"


def test_a_negative_read_has_no_group_and_codes_no_embolism(signed, tmp_path):
    signed.withdraw_signature()
    for row in signed.lesions.rows:
        signed.judge(row, "rejected")
    signed.conclude("negative")
    signed.sign()
    folder = export_review(signed, tmp_path / "out", identified=True)
    assert dcmqi_groups(folder) == []
    for name in ("seg.dcm", "sr.dcm"):
        coded = (
            e.value for e in pydicom.dcmread(folder / name).iterall() if e.keyword == "CodeMeaning"
        )
        assert not [meaning for meaning in coded if "embolism" in meaning.lower()]
        assert errors(folder / name) == set()


def test_uids_follow_from_the_signature_and_a_correction_names_what_it_replaces(signed, tmp_path):
    first, again = (export_review(signed, tmp_path / out, identified=True) for out in "ab")
    assert uids(first) == uids(again)
    pictures = [*key_images(signed), *caliper_images(signed)]
    assert len(uids(first)) == 4 + 3 + len(pictures)
    for number, picture in enumerate(pictures, 1):
        image = pydicom.dcmread(first / f"key-image-{number}.dcm")
        assert np.array_equal(image.pixel_array, picture.rgb)
        assert picture.technique in image.ImageComments
    one, other = (dicom_files(out)["sr.dcm"].ContentSequence for out in (first, again))
    assert one == other
    assert uids(first).isdisjoint(uids(export_review(signed, tmp_path / "anonymous")))

    signed.withdraw_signature()
    signed.judge(row_at(signed, RIGHT), "rejected")
    assert export_review(signed, tmp_path / "b", identified=True) == again
    assert set(dicom_files(again)) == {"seg.dcm", "sr.dcm"}
    assert uids(first).isdisjoint(uids(again))

    signed.sign(despite_unreviewed=True)
    export_review(signed, tmp_path / "b", identified=True)
    assert uids(first).isdisjoint(uids(again))
    old, new = dicom_files(first), dicom_files(again)
    for name in ("sr.dcm", "report.dcm"):
        assert "PredecessorDocumentsSequence" not in old[name]
        (series,) = new[name].PredecessorDocumentsSequence[0].ReferencedSeriesSequence
        assert series.SeriesInstanceUID == old[name].SeriesInstanceUID
        assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == old[name].SOPInstanceUID
    for name, file in new.items():
        assert (file.PatientName, file.StudyInstanceUID) == (NAME, "1.2.840.99.1")
        assert "corrected" in file.SeriesDescription
        assert errors(again / name) == set()
    report = new["report.dcm"]
    pdf = report.EncapsulatedDocument[: report.EncapsulatedDocumentLength]
    assert pdf == (again / "report.pdf").read_bytes()
