"""Nothing in a cohort is dropped, merged or scored stale without a word."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from napari_pe import evaluate, failures, read_scan
from napari_pe.consensus.mask import Mask
from napari_pe.io.cohorts import find_studies
from napari_pe.pipeline.listing import labelled_studies
from tests.commands import run
from tests.export.test_exports import prediction_of
from tests.io.made_up import CLOT, FIRST, HU, SECOND, nifti, nrrd, series


def survey(root):
    unused = []
    found = [study.path.relative_to(root).as_posix() for study in find_studies(root, unused.append)]
    return found, {what.path.relative_to(root).as_posix(): what.reason for what in unused}


def test_a_study_is_found_whatever_it_is_called_and_the_rest_is_listed(tmp_path):
    series(tmp_path / "RS", StudyInstanceUID="1.2.1")
    series(tmp_path, order=[0], StudyInstanceUID="1.2.2")
    for folder in ("labels", "elsewhere"):
        (tmp_path / folder).mkdir()
    (tmp_path / "elsewhere" / "result.json").write_text("{}")
    for name in ("a.nii", "case_GT.nii", "labels/b.nii", "elsewhere/c.nii", "RS/copy.nii"):
        nifti(tmp_path / name)
    for name in ("a-truth.nii", "a_seg.nii", "lost_mask.nii", "elsewhere/mask.nii.gz"):
        nifti(tmp_path / name, CLOT)
    (tmp_path / "d.7z").touch()
    found, unused = survey(tmp_path)
    assert found == ["a.nii", "case_GT.nii", "elsewhere/c.nii", "labels/b.nii", "RS"]
    words = {"001-01.dcm": "stray DICOM", "RS/copy.nii": "among DICOM", "d.7z": "not read"}
    words |= dict.fromkeys(("a_seg.nii", "lost_mask.nii"), "taken as a mask")
    assert unused.keys() == words.keys()
    assert all(words[name] in reason for name, reason in unused.items())


def test_two_patients_with_one_study_uid_are_two_studies(tmp_path):
    for patient in "ab":
        series(tmp_path / patient, PatientID=patient)
    assert survey(tmp_path) == (["a", "b"], {})


def test_what_is_passed_over_is_logged_where_nobody_asks_for_it(tmp_path, caplog):
    for name, values in {"imagesTr/a_0000": HU, "labelsTr/a": CLOT, "imagesTs/b_0000": HU}.items():
        (tmp_path / name).parent.mkdir()
        nifti(tmp_path / f"{name}.nii", values)
    assert [study.name for study in labelled_studies(tmp_path)] == ["a_0000"]
    assert ["b_0000.nii: it is in nnU-Net's test set" in line for line in caplog.messages] == [True]


def test_cad_pe_finds_its_masks_as_its_archives_unpack(tmp_path):
    for folder in ("images/images", "rs/rs"):
        (tmp_path / folder).mkdir(parents=True)
    nrrd(tmp_path / "images/images/001.nrrd", [HU])
    truth = nrrd(tmp_path / "rs/rs/0001RefStd.nrrd", [CLOT])
    assert [study.truth for study in labelled_studies(tmp_path)] == [truth]
    assert survey(tmp_path)[1] == {}


@pytest.mark.parametrize("mask", ["Ground truth", "Segmentation", "mask_file", "GT"])
@pytest.mark.parametrize("patient", ["MRN", "Subject", "Patient ID", "participant_id"])
def test_columns_are_understood_or_named_as_unused(tmp_path, mask, patient):
    rows = (
        f"Image,Label,{mask},{patient},Site\na.nii,1,m.nii,7,x\nb.nii,0,NA,N/A,x\na.nii,1,m.nii,7,y"
    )
    (tmp_path / "list.csv").write_text(rows)
    unused = []
    studies = find_studies(tmp_path / "list.csv", unused.append)
    assert [(s.truth, s.patient) for s in studies] == [(tmp_path / "m.nii", "7"), (None, "")]
    reasons = [what.reason for what in unused]
    assert reasons == ["these columns are not used: Label, Site.", "row 4 repeats row 2."]


@pytest.fixture
def cohort(tmp_path):
    """One scan, of which another tool has found the first clot."""
    for folder in ("in", "tool"):
        (tmp_path / folder).mkdir()
    nifti(tmp_path / "in" / "a.nii")
    nifti(tmp_path / "in" / "a-truth.nii", FIRST)
    nifti(tmp_path / "tool" / "a.nii", FIRST)
    return tmp_path


def test_two_masks_of_one_scan_are_two_rows_of_one_patient(cohort):
    nifti(cohort / "in" / "both.nii", (FIRST + 2 * (SECOND & ~FIRST)).astype(np.uint8))
    rows = "scan,mask,clot labels,note\na.nii,a-truth.nii,,\na.nii,both.nii,2,x\n"
    (table := cohort / "in" / "list.csv").write_text(rows)
    for status in ("done", "skipped"):
        options = "--masks", cohort / "tool", "--out", cohort / "out"
        assert "columns are not used: note" in run(["", "evaluate"], table, *options)
        studies = pd.read_csv(cohort / "out" / "studies.csv")
        assert list(studies["volume_dice"]) == [1, 0]
        assert (studies["study"].nunique(), studies["patient"].nunique()) == (2, 1)
        summary = pd.read_csv(cohort / "out" / "studies" / "summary.csv")
        assert list(summary["status"]) == [status, status, "passed over"]
        assert [Path(mask).name for mask in summary["mask"][:2]] == ["a-truth.nii", "both.nii"]
    assert set(failures(cohort / "out")["study"]) == {summary["study"][1]}


def replace_in_place(path, values):
    before = path.stat()
    nifti(path, values)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_scan_that_was_replaced_is_scored_again_and_its_old_result_is_marked(cohort):
    nifti(cohort / "in" / "a-truth.nii", CLOT)
    evaluate(cohort / "in", cohort / "out", masks=cohort / "tool")
    replace_in_place(cohort / "in" / "a.nii", HU + 1)
    evaluate(cohort / "in", cohort / "out", masks=cohort / "tool")
    summary = pd.read_csv(cohort / "out" / "studies" / "summary.csv")
    assert list(summary["status"]) == ["done", "earlier"]
    assert "replaced" in summary["error"][1]
    assert set(failures(cohort / "out")["study"]) == {summary["study"][0]}


def test_the_result_of_a_replaced_scan_is_never_scored_against_the_new_one(cohort):
    def predict(mask):
        prediction_of(read_scan(cohort / "in" / "a.nii"), Mask.from_dense(mask)).save(results)

    results = cohort / "results"
    predict(FIRST)
    for name in ("in/b.nii", "in/b-truth.nii"):
        shutil.copy(cohort / name.replace("b", "a"), cohort / name)
    shutil.copy(cohort / "tool" / "a.nii", results / "b.nii")
    replace_in_place(cohort / "in" / "a.nii", HU + 1)
    (failed,) = evaluate(cohort / "in", cohort / "out", masks=results).failed
    assert "before it was replaced" in failed.error
    predict(SECOND & ~FIRST)
    studies = evaluate(cohort / "in", cohort / "out", masks=results).tables["studies"]
    assert list(studies["volume_dice"]) == [0, 1]
