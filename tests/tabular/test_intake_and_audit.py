import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from napari_pe import InputError
from napari_pe.base.tables import Table, read_table
from napari_pe.tabular import rsna
from napari_pe.tabular.training.audit import audit, find_leaks
from napari_pe.tabular.training.intake import read_labelled_table


def leaks(frame):
    found = find_leaks(read_labelled_table(Table.of(frame), "y").dataset)
    return [tuple(field.name for field in leak.fields) for leak in found]


def patients(count, prevalence=0.25, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.random(count) < prevalence
    honest = np.exp(rng.normal(1.47 * y)).round(2)
    return rng, pd.DataFrame({"y": y, "d_dimer": honest, "age": rng.normal(60 + 5 * y, 15).round()})


@pytest.mark.parametrize(("count", "prevalence"), [(200, 0.3), (3000, 0.02), (30_000, 0.25)])
def test_an_honest_predictor_of_auroc_085_passes(count, prevalence):
    rng, frame = patients(count, prevalence)
    frame["raised"] = frame.d_dimer > 0.8
    frame["wells"] = rng.poisson(2 + 2 * frame.y)
    assert roc_auc_score(frame.y, frame.d_dimer) == pytest.approx(0.85, abs=0.04)
    assert leaks(frame) == []


def test_leaks_are_named_as_flags_numbers_gaps_and_groups():
    rng, frame = patients(2000)
    y, coin, other = frame.y, *(rng.random((2, 2000)) < 0.5)
    assert leaks(frame.assign(treated=y ^ (rng.random(2000) < 0.02))) == [("treated",)]
    assert leaks(frame.assign(clot_ml=(y * rng.uniform(1, 9, 2000)).round(2))) == [("clot_ml",)]
    assert leaks(frame.assign(side=np.where(y, np.where(coin, "L", "R"), ""))) == [("side",)]
    assert leaks(frame.assign(a=coin, b=coin ^ y)) == [("a", "b")]
    assert leaks(frame.assign(a=coin, b=other, c=coin ^ other ^ y)) == [("a", "b", "c")]
    assert leaks(frame.head(55).assign(copy=y)) == [("copy",)]


def test_the_stroke_trial_leaks_through_dpe_alone(data):
    table = read_table(data / "tables" / "stroke-trial.csv")
    dataset = read_labelled_table(table, "PE14").dataset
    with pytest.raises(InputError, match=r"away: DPE \(the target is 77.6% where it is Y"):
        audit(dataset, keep=False)
    assert audit(dataset, keep=True) == ("DPE",)
    assert audit(read_labelled_table(table, "PE14", drop=["dpe"]).dataset, keep=False) == ()


def test_an_exam_level_target_leaks_through_the_rv_lv_and_location_flags(data):
    table = read_table(data / "tables" / "rsna-pe-studies.csv")
    named = set(audit(read_labelled_table(table, "negative_exam_for_pe").dataset, keep=True))
    assert named >= {c for c in rsna.COLUMNS if c.startswith(("rv_lv", "left", "right", "central"))}
    assert not named & {"qa_motion", "flow_artifact"}


def test_one_row_a_slice_collapses_to_the_same_as_counts_a_study(data):
    studies = pd.read_csv(data / "tables" / "rsna-pe-studies.csv", dtype=str).head(120)
    slices = studies.loc[studies.index.repeat(studies.n_slices.astype(int))]
    shown = slices.groupby(level=0).cumcount() < slices.n_positive_slices.astype(int)
    slices = slices[["StudyInstanceUID", *rsna.COLUMNS]].assign(
        SOPInstanceUID=range(len(slices)), pe_present_on_image=shown.to_numpy()
    )
    a, b = (
        read_labelled_table(Table.of(t), "pe_present_on_image").dataset for t in (studies, slices)
    )
    assert a.schema == b.schema == rsna.SCHEMA
    for part in ("forms", "form_of", "study_of", "positives", "negatives"):
        np.testing.assert_array_equal(getattr(a, part), getattr(b, part))
    slices.iloc[5, slices.columns.get_loc("qa_motion")] = "1"
    with pytest.raises(InputError, match="rows 1 and 6 are one study, but disagree about Motion"):
        read_labelled_table(Table.of(slices), "pe_present_on_image")


@given(st.integers(0, 1000), st.integers(2, 6))
def test_folds_keep_studies_whole_and_share_out_the_positives(seed, count):
    rng, frame = patients(90, seed=3)
    frame = frame.assign(patient_id=range(90)).sample(300, replace=True, random_state=seed)
    dataset = read_labelled_table(Table.of(frame.assign(age=rng.random(300))), "y").dataset
    units = pd.DataFrame({"fold": dataset.folds(count, seed), "study": dataset.study_of})
    assert units.groupby("study").fold.nunique().max() == 1
    assert np.ptp(units[dataset.positives > 0].groupby("fold").study.nunique()) <= 1


def test_identifiers_group_the_folds_and_free_text_is_refused():
    _, frame = patients(200)
    intake = read_labelled_table(
        Table.of(frame.assign(**{"Scan ID": range(200), "MRN": frame.index // 2})), "y"
    )
    assert [field.name for field in intake.dataset.schema] == ["d_dimer", "age"]
    assert intake.dataset.studies == 100
    with pytest.raises(InputError, match="remark has 200 different texts"):
        read_labelled_table(
            Table.of(frame.assign(remark=[f"seen on day {i}" for i in range(200)])), "y"
        )


def test_preprocessing_comes_from_the_training_rows_alone():
    _, frame = patients(200)
    dataset = read_labelled_table(Table.of(frame), "y").dataset
    young = dataset.where(dataset.forms[dataset.form_of, 1] < 60)
    age = young.encode(0)[0].fields[1]
    assert age.mean == pytest.approx(frame.age[frame.age < 60].mean())
    assert age.typical == pytest.approx(frame.age[frame.age < 60].median(), abs=0.5)
