"""The anatomy in the lesion list, in a result and in the reviews folder."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from napari_pe import Model, read_scan
from napari_pe.pipeline.opening import OpenedStudy, open_result
from napari_pe.pipeline.prediction import Prediction
from napari_pe.pipeline.reviewing import load_review
from napari_pe.review.cautions import cautions
from napari_pe.review.study import Blinding
from napari_pe.storage.results import ResultFolder
from napari_pe.storage.reviews import Store
from tests.files import image_of, write, write_dicom
from tests.studies import row_at


def places(review):
    return [(row.side, row.level, row.in_artery, row.conviction) for row in review.lesions.rows]


def test_lesions_are_located_and_one_outside_the_arteries_ranks_low_but_stays(with_anatomy, store):
    review = with_anatomy.review(store)
    rows, liver = review.lesions.rows, row_at(review, with_anatomy.liver)
    assert places(review)[0][:3] == ("both", "central", True)
    assert (liver.side, liver.level, liver.in_artery) == ("right", None, False)
    assert [row.conviction for row in rows] == sorted((r.conviction for r in rows), reverse=True)
    assert any(row.volume_mm3 < liver.volume_mm3 for row in rows[: rows.index(liver)])

    review.set_level(rows[0], "lobar")
    assert review.lesions.rows[0].level == "lobar"
    review.set_level(review.lesions.rows[0], None)
    assert review.lesions.rows[0].level == "central"
    review.study.set_blinding(Blinding.FULL)
    assert (review.study.anatomy, review.study.triage_score) == (None, 0)


def test_a_result_has_the_anatomy_on_the_files_grid_and_opens_with_it(
    with_anatomy, store, tmp_path
):
    scan = read_scan(write(tmp_path / "ct.nii", with_anatomy.scan.hu, with_anatomy.scan, "RAI"))
    review = with_anatomy.review(store, scan=scan)
    folder = Prediction(review.study, "none").save(tmp_path / "out")
    expected = sitk.DICOMOrient(image_of(with_anatomy.anatomy.label_map(), scan), "RAI")
    saved = sitk.GetArrayFromImage(sitk.ReadImage(str(folder / "anatomy.nii.gz")))
    assert np.array_equal(saved, sitk.GetArrayFromImage(expected))
    assert set(np.unique(saved)) == {0, 1, 2, 3}

    result = ResultFolder(folder).result()
    assert [(r.side, r.level, r.in_artery, r.conviction) for r in result.lesions] == places(review)
    assert sum(row.volume_ml for row in result.lesions) == pytest.approx(result.volume_ml)
    assert result.triage_score == pytest.approx(result.lesions[0].conviction)
    assert (result.anatomy.phase, result.anatomy.share_beyond > 0.9) == ("good", True)
    assert result.anatomy.trunk_hu == pytest.approx(400, abs=30)
    assert places(load_review(open_result(folder), Model.load(), store, None)) == places(review)

    review.study.use_model(review.study.model_info, with_anatomy.votes)
    Prediction(review.study, "none").save(tmp_path / "out")
    result = ResultFolder(folder).result()
    assert (result.anatomy, result.lesions[0].level, list(folder.glob("anat*"))) == (None, None, [])


def test_it_is_kept_with_the_votes_which_outlive_its_loss(with_anatomy, store):
    review, opened = with_anatomy.review(store), OpenedStudy(with_anatomy.scan, None)
    store.keep_votes(review.study)
    assert places(load_review(opened, Model.load(), Store(), None)) == places(review)
    (file,) = store.root.glob("*/anatomy-*.npz")
    file.write_bytes(b"damaged")
    study = load_review(opened, Model.load(), Store(), None).study
    assert (study.anatomy, study.finding()) == (None, review.study.finding())


def test_the_note_on_the_contrast_is_the_anatomys(with_anatomy, store):
    dim = replace(with_anatomy.scan, hu=np.minimum(with_anatomy.scan.hu, 160))
    late = replace(with_anatomy.anatomy, trunk_hu=150.0, vein_hu=160.0)
    for anatomy, note in ((None, "Weak contrast"), (late, "Late phase")):
        notes = cautions(replace(with_anatomy, anatomy=anatomy).review(store, scan=dim).study)
        assert [one.split(" (")[0] for one in notes if " HU" in one] == [note]


def test_a_signature_freezes_what_the_anatomy_gave(with_anatomy, store):
    late = replace(with_anatomy.anatomy, trunk_hu=150.0, vein_hu=160.0)
    review = replace(with_anatomy, anatomy=late).review(store)
    review.judge(review.lesions.rows[0], "accepted")
    review.conclude("positive")
    before = places(review), review.anatomy_figures, review.cautions
    review.sign(despite_unreviewed=True)
    next(store.root.glob("*/anatomy-*.npz")).unlink()
    later = load_review(OpenedStudy(with_anatomy.scan, None), Model.load(), Store(), review.reader)
    assert later.study.anatomy is None
    assert (places(later), later.anatomy_figures, later.cautions) == before
    assert any(note.startswith("Late phase") for note in later.cautions)


def test_image_numbers_are_the_scanners_or_else_count_from_1(coarse, tmp_path):
    def from_the_head(file, z):
        file.InstanceNumber = 125 - z

    def all_alike(file, z):
        file.InstanceNumber = 1

    scan = read_scan(write_dicom(tmp_path / "a", coarse.scan, edit=from_the_head))
    assert (scan.image_number(0), scan.image_range(3, 5), scan.image_range(3, 3)) == (
        *(125, "120-122", "122"),
    )
    assert read_scan(write_dicom(tmp_path / "b", coarse.scan, edit=all_alike)).image_number(4) == 5
