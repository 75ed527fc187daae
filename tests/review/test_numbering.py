"""Lesions count from 1 down the list, until the first verdict fixes their numbers."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_pe.consensus.mask import Mask
from napari_pe.consensus.votes import Votes
from napari_pe.review import lesions
from napari_pe.storage.reviews import Store
from tests.studies import BRIDGE, LEFT, RIGHT, RIGHT_TOO, SADDLE, TINY, row_at

ABOVE_ALL = np.s_[40:41, 60:63, 60:63]
LISTED = (SADDLE, RIGHT_TOO, RIGHT, LEFT)


def numbers(review, boxes=LISTED):
    return [row_at(review, box).number for box in boxes]


def test_painting_a_clot_shifts_no_other_lesions_number(made_up, store):
    review = made_up.review(store)
    before = numbers(review)
    review.paint(Mask.from_dense(made_up.mask(ABOVE_ALL)))
    assert numbers(review, (*LISTED, ABOVE_ALL)) == [*before, 5]
    assert numbers(made_up.review(store), (*LISTED, ABOVE_ALL)) == [*before, 5]


def test_numbers_outlast_k_a_merge_and_reopening(made_up, store):
    review = made_up.review(store)
    review.study.choose_k(9)
    review.judge(row_at(review, SADDLE), "accepted")
    assert numbers(review, (SADDLE, LEFT)) == [1, 2]
    review.study.choose_k(6)
    saddle, *right, left = before = numbers(review)
    assert (saddle, sorted(right), left) == (1, [3, 4], 2)
    review.study.choose_k(2)
    assert numbers(review, (RIGHT, BRIDGE, TINY)) == [3, 3, 5]
    assert numbers(made_up.review(store)) == before


def test_a_lesion_keeps_its_number_whichever_part_is_erased(made_up, store):
    review = made_up.review(store)
    before = numbers(review)
    for part in (np.s_[31:32, 56:60, 75:105], np.s_[30:31, 56:59, 75:105]):
        review.erase(Mask.from_dense(made_up.mask(part)))
        assert [
            row.number for row in sorted(review.lesions.rows, key=lesions.from_the_head)
        ] == before


def test_an_unjudged_list_counts_from_one_whatever_was_listed_before(made_up, store):
    review = made_up.review(store)
    for k in (9, 2, 6):
        review.study.choose_k(k)
        listed = [row.number for row in review.lesions.rows]
        assert listed == list(range(1, len(listed) + 1))
    before = numbers(review)
    review.judge(review.lesions.rows[-1], "rejected")
    assert numbers(review) == numbers(made_up.review(store)) == before


def test_an_unfinished_search_is_not_worded_as_a_result(made_up, store):
    study = made_up.review(store).study
    partly = dict.fromkeys(study.voters, 0.065)
    study.set_votes(study.votes, partly)
    assert study.finding() == "Search unfinished, at 6%: 4 candidates so far"
    study.set_votes(Votes.empty(study.voters, made_up.scan.geometry.shape), partly)
    assert study.finding() == "Search unfinished, at 6%"


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.integers(1, 10), st.integers(1, 10), st.none() | st.integers(46, 60)),
        max_size=8,
    )
)
def test_a_lesion_that_is_unchanged_has_the_number_it_had(made_up, tmp_path_factory, steps):
    review, known = made_up.review(Store(tmp_path_factory.mktemp("numbers"))), {}
    members = review.study.voters
    review.judge(row_at(review, LEFT), "unsure")
    for voters, k, stroke_at in steps:
        review.study.tick(members[:voters])
        review.study.choose_k(min(k, voters))
        if stroke_at:
            review.paint(Mask.from_dense(made_up.mask(np.s_[24, 61, stroke_at : stroke_at + 2])))
        rows = review.lesions.rows
        assert len({row.number for row in rows}) == len(rows)
        for row in rows:
            assert known.setdefault(row.voxels.indices.tobytes(), row.number) == row.number
