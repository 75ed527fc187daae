"""A copy with a planted clot: it is no patient's scan, whichever way it leaves."""

import json
from dataclasses import replace

import numpy as np
import pytest

from napari_pe import export_review, figure, read_scan
from napari_pe.base.errors import InputError
from napari_pe.consensus.votes import Votes
from napari_pe.export.dicom import write_prediction, write_review
from napari_pe.export.report import report_html, report_text
from napari_pe.pipeline.opening import OpenedStudy
from napari_pe.pipeline.prediction import Prediction
from napari_pe.pipeline.sending import SignedRead
from napari_pe.review.outside import OutsideVote
from napari_pe.session.opening import OpenRequest
from tests.files import write
from tests.planted import FINDERS, ChangeFinder, in_an_artery

MARK = "a made-up clot was planted"


@pytest.fixture
def real(rig, with_anatomy, store, tmp_path):
    """Opens a scan that passes for a patient's DICOM series."""
    scan = replace(with_anatomy.scan, synthetic=False, path=tmp_path, headers=(b"header",))
    with_anatomy.keep(store)
    rig.session.inference.searcher = ChangeFinder(with_anatomy)
    rig.session.opening.open(OpenRequest(lambda: OpenedStudy(scan, None)))
    rig.settle()
    return scan


def plant(rig, with_anatomy):
    rig.session.planting.plant(in_an_artery(with_anatomy))
    rig.settle()


def test_a_planted_copy_is_never_reviewed_signed_stored_or_sent(
    rig, session, real, with_anatomy, store, tmp_path
):
    stored, before = set(store.root.rglob("*")), real.hu.copy()
    plant(rig, with_anatomy)
    review, out = session.review, tmp_path / "out"
    assert review.study.scan.identity != real.identity
    assert (real.hu == before).all()
    assert len(session.planting.detection.found_by) == FINDERS

    assert not rig.conclude("positive")
    rig.sign()
    assert "cannot be reviewed, signed or exported" in session.error
    session.sending.request()
    rig.settle()
    assert "never sent" in session.error
    for way_out in (
        lambda: review.judge(review.lesions.rows, "accepted"),
        lambda: review.sign(despite_unreviewed=True),
        lambda: export_review(review, out),
        lambda: export_review(review, out, identified=True),
        lambda: SignedRead.of(review),
        lambda: write_prediction(out / "seg.dcm", review.study),
        lambda: write_review(out / "seg.dcm", out / "sr.dcm", review, identified=True),
        lambda: Prediction(review.study, "CPU").save(out, dicom_seg=True),
    ):
        with pytest.raises(InputError, match=r"planted|synthetic"):
            way_out()
    assert not out.exists()
    assert set(store.root.rglob("*")) == stored

    for words in (report_text(review, identified=True), report_html(review, identified=True)):
        assert MARK in " ".join(words.split())
    assert "Synthetic" in figure(
        Prediction(review.study, "CPU"), tmp_path / "f.svg", parts="montage"
    )
    result = json.loads((Prediction(review.study, "CPU").save(out) / "result.json").read_text())
    assert result["synthetic"]
    assert MARK in result["notes"][0]
    assert result["study"]["name"].endswith("-planted")


def test_each_clot_goes_into_the_real_scan_and_blind_mode_hides_it(
    rig, session, real, with_anatomy
):
    announced = []  # Outside voters ask this as soon as the study changes.
    session.study_changed.connect(lambda: announced.append(session.planting.on_copy))
    plant(rig, with_anatomy)
    assert announced == [False, True]
    small = len(session.planting.clot)
    session.choose_k(FINDERS + 1)
    session.planting.mm3 = 1000
    plant(rig, with_anatomy)
    assert len(session.planting.clot) > 5 * small
    assert session.study.scan.name == f"{real.name}-planted"
    assert session.study.k == FINDERS + 1
    session.set_blind(True)
    assert session.planting.clot is session.planting.detection is None
    session.planting.pick_up()
    assert "blind mode" in session.error
    session.planting.leave()
    rig.settle()
    assert session.study.scan is real


def test_k_stays_from_one_planted_clot_to_the_next_beside_outside_voters(
    rig, session, real, with_anatomy
):
    for name in "wxyz":
        session.voters.add(name, np.asarray(with_anatomy.truth))
    rig.settle()
    session.choose_k(8)
    for _ in range(2):
        plant(rig, with_anatomy)
        assert (session.study.k, len(session.study.voters)) == (6, 10)


def test_a_hunted_result_comes_back_from_a_copy_as_it_was_and_the_list_follows_it(
    rig, session, with_anatomy, tmp_path
):
    scan = read_scan(write(tmp_path / "ct.nii", with_anatomy.scan.hu, with_anatomy.scan))
    study, hunt = with_anatomy.study(scan), session.hunt
    study.add_voter(OutsideVote.of(Votes.from_masks({"mine": with_anatomy.truth}), "mask", None))
    Prediction(study, "none").save(tmp_path / "results")
    session.inference.searcher = ChangeFinder(with_anatomy)
    hunt.open_cohort(tmp_path / "results")
    rig.settle()
    hunt.choose(hunt.rows[0])
    rig.settle()
    assert session.selection.viewed.centre == hunt.rows[0].failure.centre
    session.choose_k(9)
    plant(rig, with_anatomy)
    assert session.planting.left_out == ["mine"]
    session.choose_k(2)
    session.planting.leave()
    rig.settle()
    assert (session.study.k, hunt.setting.k, len(session.study.voters)) == (9, 9, 11)
    assert len(hunt.rows) == 1
    session.study.tick("mine")
    rig.settle()
    assert (hunt.rows, hunt.setting.ticked) == ([], {"mine"})
