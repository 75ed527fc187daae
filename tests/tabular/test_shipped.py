"""The shipped model."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from napari_pe import InputError, TabularModel, score_table
from napari_pe.base.tables import Table
from napari_pe.tabular import rsna
from napari_pe.tabular.exams import completions
from napari_pe.tabular.explain import base_value, shap_values
from napari_pe.tabular.lookup import form_of_study
from napari_pe.tabular.model import SHIPPED

MODEL = TabularModel.load()
EDITS = st.lists(
    st.integers(0, 9).flatmap(
        lambda i: st.tuples(
            st.just(i), st.sampled_from([np.nan, *range(len(rsna.SCHEMA[i].choices))])
        )
    ),
    max_size=20,
)


def row(blank=0, **flags):
    return dict.fromkeys(rsna.COLUMNS, blank) | flags


def test_it_is_small_and_its_card_gives_credit_terms_and_leaks():
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 5e6
    assert MODEL.card.fields == rsna.SCHEMA
    for words in ("Copyright RSNA", "non-commercial", "its target away", "not a probability"):
        assert words in MODEL.card.text()


def test_the_listed_scores_are_what_its_four_learners_say():
    exams = MODEL.exams
    assert MODEL.ask_learners(exams.forms[::7]) == pytest.approx(exams.scores[::7], abs=1e-6)


def test_it_fits_the_table_that_it_was_trained_on(data):
    scored = score_table(data / "tables" / "rsna-pe-studies.csv", shap=False)
    shown, slices = (scored[name].astype(int) for name in rsna.SLICE_COUNTS)
    weights, labels = np.r_[shown, slices - shown], np.repeat([1, 0], len(scored))
    assert roc_auc_score(labels, np.tile(scored.score, 2), sample_weight=weights) > 0.916
    assert scored.score @ slices == pytest.approx(shown.sum(), rel=0.03)


@pytest.mark.parametrize("blank", ["", 0])
def test_right_sided_alone_never_gets_a_negative_exams_score(blank):
    rows = [row(blank, rightsided_pe=1), row(negative_exam_for_pe=1), row("") | {"id": "x"}]
    scored = score_table(pd.DataFrame(rows))
    assert scored.score[0] > 0.05
    assert scored.score[1] < 0.002
    assert np.isnan(scored.score[2])
    assert "no score" in scored.score_meaning[2]
    assert scored.filter(like="shap_").sum(axis=1)[:2].tolist() == pytest.approx(
        scored.score[:2].tolist()
    )


def test_a_contradictory_row_is_named():
    rows = pd.DataFrame([row(negative_exam_for_pe=1), row(negative_exam_for_pe=1, central_pe=1)])
    with pytest.raises(InputError, match=r"row 2: .*Exam: Negative; Central: Yes\."):
        score_table(rows)
    with pytest.raises(InputError, match="cannot both be set"):
        score_table(pd.DataFrame([row(rv_lv_ratio_lt_1=1, rv_lv_ratio_gte_1=1)]))


@given(EDITS)
def test_no_edits_make_a_contradictory_form_and_its_shap_values_add_up(edits):
    form = np.full(10, np.nan)
    for field, value in edits:
        form[field] = value
        form = MODEL.exams.reconcile(form, field)
        np.testing.assert_equal(form[field], value)
    assert completions(form[None], rsna.valid_exams()).any()
    values = shap_values(MODEL, form[None])[0]
    assert base_value(MODEL) + values.sum() == pytest.approx(MODEL.score(form[None])[0, 0])
    assert not values[np.isnan(form)].any()


def test_bilateral_pe_without_strain_has_the_range_seen_in_such_studies():
    form = np.array([0, 1, 1, np.nan, 0, *[np.nan] * 5], float)
    studies, low, high = MODEL.exams.share_range(form)
    assert studies > 300
    assert 2 <= low <= 5 < 100 * MODEL.score(form[None])[0, 0] < 35 <= high <= 45


def test_a_form_fills_only_from_a_key_that_names_one_study():
    findings = [row(negative_exam_for_pe=1)] * 3 + [rsna.PHANTOM_FINDINGS] * 3
    names = ["0", "DICOM", "twice", "twice", "0123e4567890", "0123e4567890"]
    table = Table.of(pd.DataFrame(findings).assign(StudyInstanceUID=names))
    form, source = form_of_study(table, MODEL, {"UID": "0", "name": "0123E4567890"})
    assert (form[3], source) == (1, "row 5, by name")
    for name, cause in {
        "DICOM": "no UID or folder name of its own",
        "twice": "rows 3 and 4 are both this study, but disagree about Exam",
        "123e4567890": "no row has",
    }.items():
        with pytest.raises(InputError, match=cause):
            form_of_study(table, MODEL, {"UID": "0", "name": name})
