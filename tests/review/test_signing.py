"""What a signature needs, and what it freezes."""

import pytest

from napari_pe import InputError
from napari_pe.review import proposed
from napari_pe.review.review import Review
from napari_pe.review.signing import UnreviewedCandidates
from napari_pe.review.study import Blinding, Study
from tests.studies import LEFT, SADDLE, row_at


@pytest.fixture
def review(made_up, store):
    review = made_up.review(store)
    review.judge(row_at(review, SADDLE), "accepted")
    review.conclude("positive")
    return review


def refused(review, why):
    with pytest.raises(InputError, match=why):
        review.sign(despite_unreviewed=True)
    assert review.record.signed is None


def test_blinding_does_not_hide_an_accepted_lesion_from_a_negative_signature(review):
    review.conclude("negative")
    review.study.set_blinding(Blinding.FULL)
    refused(review, "with accepted lesions")


def test_hidden_candidates_cannot_be_signed(review):
    review.study.set_blinding(Blinding.FULL)
    refused(review, "first impression")


@pytest.mark.parametrize("searched", [0, 0.5])
@pytest.mark.parametrize("unfinished", [1, 10])
def test_any_ticked_member_that_is_unfinished_stops_a_signature(review, searched, unfinished):
    study = review.study
    members = study.voters
    shares = dict.fromkeys(members, 1.0) | dict.fromkeys(members[:unfinished], searched)
    study.set_votes(study.votes, shares)
    refused(review, "not finished")
    study.tick(members[unfinished:])
    review.sign(despite_unreviewed=True)
    assert review.record.signed.members == members[unfinished:]


def test_unreviewed_candidates_need_a_confirmation(review):
    with pytest.raises(UnreviewedCandidates, match="3"):
        review.sign()
    for row in review.lesions.having("unreviewed"):
        review.judge(row, "rejected")
    review.sign()
    assert [row.verdict for row in review.record.signed.lesions] == ["accepted"] + ["rejected"] * 3


@pytest.mark.parametrize(
    ("conclusion", "findings"),
    [
        ("positive", {"exam": "Negative"}),
        ("indeterminate", {"exam": "Positive"}),
        ("negative", {"leftsided_pe": "Yes"}),
    ],
)
def test_findings_that_contradict_the_conclusion_are_refused(review, conclusion, findings):
    review.judge(row_at(review, SADDLE), "rejected")
    review.conclude(conclusion)
    review.set_findings(findings, checked=False)
    refused(review, "contradicts")
    review.set_findings(dict.fromkeys(findings), checked=False)
    review.sign(despite_unreviewed=True)


def test_a_later_way_to_locate_lesions_changes_no_signed_one(review, made_up, store, monkeypatch):
    review.set_level(row_at(review, LEFT), "segmental")
    shown = review.lesions.frozen()
    review.sign(despite_unreviewed=True)
    monkeypatch.setattr(
        proposed, "location_by_midline", lambda *_: proposed.Location("right", "lobar")
    )
    next(store.root.rglob("numbers.json")).unlink()
    later = Review(Study(made_up.scan, made_up.model_info), store, review.reader).as_signed()
    assert later.lesions.frozen() == shown
    assert [(row.side, row.level) for row in later.lesions.rows[::3]] == [
        ("both", None),
        ("left", "segmental"),
    ]
    later.withdraw_signature()
    assert (row_at(later, SADDLE).side, row_at(later, SADDLE).level) == ("right", "lobar")
