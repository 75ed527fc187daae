"""Reader studies, against scikit-learn, published values and tables worked by hand."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

from napari_pe import InputError, compare_readers
from napari_pe.consensus.mask import Mask
from napari_pe.evaluation.readers import statistics
from napari_pe.io.read import read_scan
from napari_pe.review.model_info import ModelInfo
from napari_pe.review.review import Review
from napari_pe.review.study import Blinding, Study
from napari_pe.storage.reviews import Store
from tests.commands import ROOT, run
from tests.files import write

P, N, U = "positive", "negative", "indeterminate"
A, B, C = "Reader A", "=Reader <b>B</b>", "Reader C"
MODEL = ModelInfo(name="m", identity="0", trained_on="", knows_scan=False, members=["m"], k_star=1)
ONE, TWO, STRAY = np.s_[2, 2:4, 2:4], np.s_[5, 6:8, 6:8], np.s_[7, 1:3, 7:9]
# Studies 0 to 3 have the lesions ONE and TWO, and 4 and 5 none. A read is (first, final, lesions).
READS = {
    A: [(P, P, [ONE, TWO]), (N, P, [ONE]), (N, P, [ONE]), (N, N, []), (N, P, [STRAY]), (N, N, [])],
    B: [(P, P, [ONE]), (P, P, [ONE, STRAY]), (U, U, []), (None, N, []), (N, N, []), (N, N, [])],
}


def mask_of(scan, boxes):
    dense = np.zeros(scan.hu.shape, bool)
    for box in boxes:
        dense[box] = True
    return dense


def read(store, scan, reader, first, final, lesions, *, sign=True):
    review = Review(Study(scan, MODEL), store, reader)
    review.study.tick(())
    store.save_view(review.study, reader, shown=False)
    if first:
        review.study.set_blinding(Blinding.FULL)
        review.conclude(first)
        review.study.set_blinding(Blinding.NONE)
    if lesions:
        review.paint(Mask.from_dense(mask_of(scan, lesions)))
    review.conclude(final)
    if sign:
        review.sign()
    return review


@pytest.fixture(scope="module")
def study(coarse, tmp_path_factory):
    """A folder with `scans` and `reviews`."""
    folder = tmp_path_factory.mktemp("reader-study")
    for i in range(6):
        scan = replace(coarse.scan, hu=coarse.scan.hu[10:18, 20:30, 20:30] + i)
        path = write(folder / f"scans/Secret{i}.nii", scan.hu, scan)
        write(folder / f"scans/Secret{i}-truth.nii", mask_of(scan, [ONE, TWO] * (i < 4)), scan)
        for reader, reads in READS.items():
            read(Store(folder / "reviews"), read_scan(path), reader, *reads[i])
    return folder


@pytest.fixture
def reviews(study, tmp_path):
    return shutil.copytree(study / "reviews", tmp_path / "reviews")


def row(table, **where):
    (found,) = (r for _, r in table.iterrows() if all(r[name] == v for name, v in where.items()))
    return found


@settings(max_examples=25)
@given(st.lists(st.tuples(*[st.sampled_from([P, N, U])] * 2), min_size=1, max_size=30))
def test_cohens_kappa_is_scikit_learns(pairs):
    one, other = zip(*pairs, strict=True)
    kappa = statistics.cohen_kappa(one, other)["kappa"]
    if len({*one, *other}) == 1:
        assert np.isnan(kappa)
    else:
        assert kappa == pytest.approx(cohen_kappa_score(one, other))


def test_kappas_interval_is_near_the_large_sample_one_and_absent_where_it_would_mislead():
    # 80% agree where chance gives 50%, so kappa is 0.6 and its error sqrt(0.8 * 0.2 / 200) / 0.5.
    one, other = [P] * 100 + [N] * 100, [P] * 80 + [N] * 20 + [P] * 20 + [N] * 80
    figures = statistics.cohen_kappa(one, other)
    assert list(figures.values()) == pytest.approx([0.6, 0.489, 0.711], abs=0.015)
    assert np.isnan(statistics.cohen_kappa(one, one)["kappa_low"])
    assert np.isnan(statistics.cohen_kappa(one[::25], other[::25])["kappa_low"])


def test_fleiss_kappa_shares_and_changes_equal_values_worked_by_hand():
    # Pairs that agree: 1, 1/3, 1 and 0, so 7/12. Chance: (6² + 5² + 1²) / 12², so 31/72.
    counts = [[3, 0, 0], [2, 1, 0], [0, 3, 0], [1, 1, 1]]
    assert statistics.fleiss_kappa(counts)["kappa"] == pytest.approx(11 / 41)
    assert list(statistics.share("s", [True] * 5).values()) == pytest.approx([1, 0.025**0.2, 1])
    # 7 gained and 1 lost of 18: 6/20 ± 1.96 sqrt((10/20 - 0.09) / 20), and p = 2 (1 + 8) / 2⁸.
    change = statistics.paired_change([False] * 7 + [True] * 11, [True] * 17 + [False])
    assert list(change.values()) == pytest.approx([7, 1, 1 / 3, 0.0194, 0.5806, 18 / 256], abs=1e-4)


def test_a_reader_study_has_the_figures_worked_by_hand(study, tmp_path):
    tables = compare_readers(study / "reviews", tmp_path).tables
    final = row(tables["agreement"], read="final read")
    assert (final.studies, final.agreement) == (6, pytest.approx(4 / 6))
    assert final.kappa == pytest.approx(
        cohen_kappa_score(*([r[1] for r in reads] for reads in READS.values()))
    )
    assert row(tables["agreement"], read="first impression").studies == 5

    lesions = row(tables["lesion-agreement"], reader=B, other_reader=A)
    assert list(lesions[["lesions", "other_lesions", "only_reader", "only_other"]]) == [3, 5, 1, 3]
    assert (lesions.agreement, lesions.dice) == pytest.approx((4 / 8, (2 / 3 + 2 / 3) / 4))
    changes = row(tables["first-and-final"], reader=A)
    assert (changes.agreement, changes.to_positive, changes.to_negative) == (0.5, 3, 0)

    accuracy = tables["accuracy"].set_index(["reader", "read"])[["sensitivity", "specificity"]]
    assert accuracy.loc[A].to_numpy().tolist() == [[1 / 4, 1], [3 / 4, 1 / 2]]
    assert accuracy.loc[B].to_numpy().tolist() == [[2 / 3, 1], [2 / 4, 1]]
    gain = row(tables["accuracy-change"], reader=A, measure="sensitivity")
    assert (gain.gained, gain.lost, gain.change, gain.p) == (2, 0, 0.5, 0.5)
    assert row(tables["accuracy-change"], reader=B, measure="sensitivity").change == 0
    found = row(tables["lesion-accuracy"], reader=A)
    assert (found.sensitivity, found.false_lesions_a_study) == pytest.approx((4 / 8, 1 / 6))


def test_no_file_names_a_patient_and_a_readers_name_stays_text(study, tmp_path):
    said = run(["napari-pe", "readers"], study / "reviews", "--out", tmp_path)
    assert f"{B} and {A}, final read of 6 studies: kappa 0.45" in said
    written = {path.name: path.read_text("utf-8") for path in tmp_path.iterdir()}
    assert not any("Secret" in text or str(study) in text for text in written.values())
    assert "<b>" not in written["readers.html"]
    assert "&lt;b&gt;B" in written["readers.html"]
    assert f"'{B}" in set(pd.read_csv(tmp_path / "reads.csv").reader)
    compare_readers(study / "reviews", tmp_path, readers=A.upper(), identified=True)
    assert "Secret3" in set(pd.read_csv(tmp_path / "reads.csv").name)
    assert not (tmp_path / "agreement.csv").exists()


def test_whatever_is_left_out_is_listed_and_the_rest_carries_on(study, reviews, tmp_path):
    store, scans = Store(reviews), [read_scan(study / f"scans/Secret{i}.nii") for i in range(6)]
    for scan in scans[:3]:
        again = read(store, scan, C, P, P, [ONE])
    again.withdraw_signature()
    again.sign()
    read(store, scans[3], C, N, N, [], sign=False)
    next((reviews / scans[5].identity).glob("readers/reader-a-*/review.json")).write_text("{")
    done = compare_readers(reviews, tmp_path / "out")
    short = [scan.identity[:12] for scan in scans]
    listed = {(r.study, r.reader, r.reason[:20]) for r in done.tables["left-out"].itertuples()}
    assert listed >= {
        (short[3], C, "the review is not si"),
        (short[4], C, "the reader has not r"),
        (short[5], "", "a review cannot be r"),
        (short[3], B, "it was not read blin"),
    }
    assert len(done.tables["reads"]) == 14
    assert row(done.tables["all-readers"], read="final read").studies == 3
    assert "1 of 14 reads were signed again" in done.text()


def test_a_table_of_diagnoses_is_a_truth_and_its_odd_rows_are_named(study, tmp_path):
    table = tmp_path / "truth.csv"
    table.write_text("Study;PE\nsecret0;yes\nSecret3.nii;Positive\nSecret4;0\nSecret5;\nother;1\n")
    done = compare_readers(study / "reviews", tmp_path / "out", truth=table)
    final = row(done.tables["accuracy"], reader=A, read="final read")
    assert (final.with_clot, final.sensitivity, final.specificity) == (2, 0.5, 0)
    assert done.tables["lesion-accuracy"].empty
    for words in ("row 5 has no PE", "row 6 names no signed study", "(3): it has no truth"):
        assert words in done.text()
    for rows, refusal in (
        ("Secret0,1\nSecret0,0", "row 3: an earlier row says otherwise"),
        ("Secret0,maybe", "row 2: PE is 'maybe'"),
        ("other,1", "no row names a study"),
    ):
        table.write_text(f"Study,PE\n{rows}\n")
        with pytest.raises(InputError, match=refusal):
            compare_readers(study / "reviews", tmp_path / "out", truth=table)


def test_a_cohort_that_has_moved_is_a_truth_and_a_damaged_mask_costs_one_study(study, tmp_path):
    moved = shutil.copytree(study / "scans", tmp_path / "moved")
    (moved / "Secret3-truth.nii").write_bytes(b"damaged")
    done = compare_readers(study / "reviews", tmp_path / "out", truth=moved)
    assert row(done.tables["accuracy"], reader=A, read="final read").sensitivity == 1
    assert "a truth cannot be read" in done.text()
    assert "Secret" not in done.text()


def test_a_review_of_the_last_release_counts_and_a_wrong_folder_or_reader_is_refused(tmp_path):
    released = ROOT / "tests/released/0.2.0/reviews"
    (signed,) = compare_readers(released, tmp_path).tables["reads"].itertuples()
    assert signed.final_read == P
    assert signed.accepted_lesions > 0
    with pytest.raises(InputError, match="no review by Reader Z"):
        compare_readers(released, tmp_path, readers=["Reader Z"])
    with pytest.raises(InputError, match="holds no signed review"):
        compare_readers(tmp_path, tmp_path)
