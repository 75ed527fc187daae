"""Finding studies and their masks, as cohorts are really laid out."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from napari_pe import InputError, read_scan
from napari_pe.io.cohorts import find_studies
from napari_pe.pipeline import packing
from napari_pe.pipeline.listing import labelled_studies
from napari_pe.pipeline.opening import open_study
from tests.files import write, write_dicom
from tests.studies import LEFT, SADDLE, row_at


def fumpe(root, i, scan, truth):
    write_dicom(root / "FUMPE" / "CT_scans" / f"PAT00{i}", scan)
    (root / "FUMPE" / "GroundTruth").mkdir(exist_ok=True)
    savemat(root / "FUMPE" / "GroundTruth" / f"PAT00{i}.mat", {"Mask": truth.transpose(1, 2, 0)})
    return root


def kaggle_zip(root, *study):
    return root / shutil.make_archive(root / "archive", "zip", fumpe(root / "unzipped", *study))


def cad_pe(root, i, scan, truth):
    write(root / "images" / f"00{i}.nrrd", scan.hu, scan)
    write(root / "rs" / f"000{i}RefStd.nrrd", truth * np.uint8(7), scan)
    return root


def nnunet(root, i, scan, truth):
    write(root / "imagesTr" / f"pe_{i}_0000.nii.gz", scan.hu, scan)
    write(root / "imagesTs" / "pe_9_0000.nii.gz", scan.hu, scan)
    write(root / "labelsTr" / f"pe_{i}.nii.gz", truth, scan)
    (root / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "clot": 1}}))
    return root


def table(root, i, scan, truth):
    write(root / f"site {i}" / "ct.nii", scan.hu, scan)
    write(root / f"site {i}" / "drawn.mha", truth, scan)
    rows = "".join(f"site {n}\\ct.nii;site {n}/drawn.mha;{n}\n\n" for n in range(1, i + 1))
    (root / "list.csv").write_text(f"\ufeffOur cohort\nScan path;MASK;Patient\n{rows}", "utf-8")
    return root / "list.csv"


def pack(cohort, tmp_path):
    return packing.pack_cohort(cohort, (), tmp_path / "work" / "pack", lambda *_: None, crop=False)


@pytest.mark.parametrize("layout", [fumpe, kaggle_zip, cad_pe, nnunet, table])
def test_each_layout_pairs_every_scan_with_its_own_mask(coarse, tmp_path, layout, monkeypatch):
    studies = [
        (replace(coarse.scan, hu=coarse.scan.hu + 9 * i), np.roll(coarse.truth, i, 0))
        for i in (1, 2)
    ]
    for i, study in enumerate(studies, 1):
        cohort = layout(tmp_path / "in", i, *study)
    cases = pack(cohort, tmp_path)
    assert len({case.folder for case in cases}) == 2
    for case, (scan, truth) in zip(cases, studies, strict=True):
        assert np.array_equal(case.hu, scan.hu)
        assert np.array_equal(case.truth, truth)
    if layout is not kaggle_zip:
        monkeypatch.setattr(packing, "open_study", pytest.fail)
        assert pack(cohort, tmp_path) == cases


def test_a_missing_mask_or_several_labels_are_named(coarse, tmp_path):
    for i in (1, 2):
        nnunet(tmp_path, i, coarse.scan, coarse.truth)
    (tmp_path / "labelsTr" / "pe_2.nii.gz").unlink()
    with pytest.raises(InputError, match=r"pe_2_0000\.nii\.gz: no mask"):
        pack(tmp_path, tmp_path)
    (tmp_path / "dataset.json").write_text('{"labels": {"background": 0, "artery": 1, "clot": 2}}')
    with pytest.raises(InputError, match="has 3 labels"):
        pack(tmp_path, tmp_path)


def test_only_a_declared_scan_is_clot_free_and_a_forgotten_mask_is_refused(coarse, tmp_path):
    def truths(cohort, *clot_free):
        studies = labelled_studies(tmp_path / cohort, [tmp_path / path for path in clot_free])
        return [(study.name, len(open_study(study).truth)) for study in studies]

    for name in ("cohort/a", "cohort/normal/b", "elsewhere/c"):
        write(tmp_path / f"{name}.nii", coarse.scan.hu, coarse.scan)
    write(tmp_path / "cohort" / "a-truth.nii", coarse.truth, coarse.scan)
    clot = coarse.truth.sum()
    assert truths("cohort", "cohort/normal", "elsewhere") == [("a", clot), ("b", 0), ("c", 0)]
    with pytest.raises(InputError, match=r"b\.nii: no mask .* --clot-free"):
        truths("cohort", "elsewhere")
    with pytest.raises(InputError, match=r"a\.nii: has a mask"):
        truths("cohort", "cohort")

    rows = tmp_path / "list.csv"
    rows.write_text("scan,mask,anatomy\ncohort/a.nii,,maps/a.nii\nelsewhere/c.nii,None,\n")
    assert truths("list.csv") == [("a", clot), ("c", 0)]
    assert [study.anatomy for study in find_studies(rows)] == [tmp_path / "maps" / "a.nii", None]
    for row, cause in {"elsewhere/c.nii,": "no mask", "cohort/a.nii,none": "marks clot"}.items():
        rows.write_text(f"scan,mask\n{row}\n")
        with pytest.raises(InputError, match=cause):
            truths("list.csv")


def test_signed_reviews_train_on_what_the_reader_accepted(made_up, store, tmp_path):
    review = made_up.review(
        store, scan=read_scan(write(tmp_path / "ct.nii", made_up.scan.hu, made_up.scan))
    )
    store.save_view(review.study, review.reader, shown=True)
    review.judge(row_at(review, SADDLE), "accepted")
    review.judge(row_at(review, LEFT), "rejected")
    review.conclude("positive")
    with pytest.raises(InputError, match="no review is signed"):
        pack(store.root, tmp_path)
    review.sign(despite_unreviewed=True)
    (case,) = pack(store.root, tmp_path)
    assert np.array_equal(case.truth, made_up.mask(SADDLE))


def test_a_studys_series_stay_together_and_placeholder_uids_join_nothing(coarse, tmp_path):
    for folder, uid in {"a/1": "1.2.1", "a/2": "1.2.1", "b/x/DICOM": "0", "b/y/DICOM": "0"}.items():
        write_dicom(tmp_path / folder, coarse.scan, uid=uid, order=range(3))
    write(tmp_path / "c.nii.gz", coarse.scan.hu, coarse.scan)
    write(tmp_path / "c_mask.nii.gz", coarse.truth, coarse.scan)
    write(tmp_path / "a" / "1" / "converted.nii", coarse.scan.hu, coarse.scan)
    shutil.make_archive(tmp_path / "a" / "viewer", "zip", Path(__file__).parents[1], "viewer")
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    found = [source.path.relative_to(tmp_path).as_posix() for source in find_studies(tmp_path)]
    assert found == ["a", "b/x/DICOM", "b/y/DICOM", "c.nii.gz"]
    assert [source.path for source in find_studies(tmp_path / "a")] == [tmp_path / "a"]


def test_a_tables_patient_and_series_mean_the_same_however_they_are_typed(tmp_path):
    rows = "scan,series,patient\na.zip,12.0,Case 7\nb.zip,,CASE\u00a07\nc.zip,1.2.0,007\n"
    (tmp_path / "list.csv").write_text(rows, "utf-8")
    found = [(source.series, source.patient) for source in find_studies(tmp_path / "list.csv")]
    assert found == [("12", "case 7"), (None, "case 7"), ("1.2.0", "007")]
