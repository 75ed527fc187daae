"""Outside voters in the vote, in the viewer's session, and in what is stored and signed."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_pe import InputError, Model, open_review
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.votes import Votes
from napari_pe.export.report import report_text
from napari_pe.export.table import lesion_table
from napari_pe.imaging.geometry import Geometry
from napari_pe.pipeline.prediction import Prediction
from napari_pe.pipeline.voters import Voter
from napari_pe.review.model_info import ModelInfo
from napari_pe.review.study import Blinding, Study
from tests.files import write
from tests.session.rig import Rig, make_patients

SHAPE = (6, 7, 8)
THREE = ModelInfo(
    name="three", identity="0", trained_on="", knows_scan=False, members=("a", "b", "c"), k_star=2
)
STEPS = st.tuples(st.sampled_from(["add", "add", "remove", "tick", "rerun"]), st.integers(0, 63))


@given(st.lists(STEPS, max_size=10), st.integers(0, 2**32 - 1))
def test_a_vote_with_outside_masks_equals_a_brute_force_one(coarse, steps, seed):
    rng, grid = np.random.default_rng(seed), Geometry.upright(SHAPE, (1, 1, 1))
    scan = replace(coarse.scan, hu=np.zeros(SHAPE, np.int16), geometry=grid, source=grid)
    spots = rng.random(SHAPE) < 0.06

    def marks():
        return spots & (rng.random(SHAPE) < 0.6)

    def members():
        masks.update({member: marks() for member in THREE.members})
        return Votes.from_masks({m: Mask.from_dense(masks[m]) for m in THREE.members})

    study, masks, ticked = Study(scan, THREE, speck_mm3=0), {}, set(THREE.members)
    study.use_model(THREE, members())
    for step, number in steps:
        name = "xyz"[number % 3]
        if step == "add":
            masks[name], ticked = marks(), ticked | {name}
            graded = np.where(masks[name], rng.uniform(0.5, 1, SHAPE), rng.uniform(0, 0.499, SHAPE))
            source = graded if number % 2 else masks[name]
            study.add_voter(Voter.of(name, source).vote(scan, submit=None))
        elif step == "remove":
            masks.pop(name, None)
            ticked -= {name}
            study.remove_voter(name)
        elif step == "tick":
            study.tick(ticked := {one for i, one in enumerate(masks) if number >> i & 1})
        else:
            study.set_votes(members(), dict.fromkeys(THREE.members, 1.0))
        counts = sum((masks[one].astype(int) for one in ticked), np.zeros(SHAPE, int))
        assert set(study.voters) == ticked
        assert np.array_equal(study.fusion.vote_map(), counts)
        for k in range(1, len(ticked) + 1):
            assert np.array_equal(study.fusion.fuse(k), counts >= k)
        assert study.k == max(1, round(2 / 3 * len(ticked)))
        assert study.k_star == (2 if ticked == set(THREE.members) else None)


@pytest.fixture(scope="module")
def patients(coarse, tmp_path_factory):
    return make_patients(coarse.scan, tmp_path_factory.mktemp("patients"))


@pytest.fixture
def rig(store, patients):
    return Rig(Model.load(), store, patients)


def save_mask(folder, patient, votes):
    scan = patient.opened.scan
    return write(folder / f"{scan.name}.nii", patient.counts == votes, scan)


def test_a_folder_follows_the_studies_and_a_mask_stays_with_its_own(rig, patients, tmp_path):
    session, (first, second, third) = rig.session, patients
    one = save_mask(tmp_path / "masks", first, 1)
    save_mask(tmp_path / "masks", second, 9)
    rig.open(first)
    session.voters.add("folder", tmp_path / "masks")
    session.voters.add("one", one)
    rig.settle()
    session.inference.tick(set(session.study.voters) - {"folder"})
    session.voters.add("late", one)
    rig.work()
    session.close_study()
    rig.open(second)
    assert session.study.voters[10:] == ("folder",)
    assert np.array_equal(session.study.votes.of("folder"), second.counts == 9)
    rig.open(third)
    assert len(session.study.voters) == 10
    assert "folder is left out" in session.error
    assert "no mask of p2" in session.error
    rig.open(first)
    assert (list(session.study.outside), session.study.voters[10:]) == (["folder", "one"], ("one",))
    save_mask(tmp_path / "masks", first, 10)
    rig.open(first)
    assert np.array_equal(session.study.votes.of("folder"), first.counts == 10)
    one.write_text("damaged")
    rig.open(first)
    assert list(session.study.outside) == ["one"]


def test_a_signed_review_names_its_voters_and_never_changes(rig, patients, store, tmp_path):
    session, patient = rig.session, patients[0]
    session.voters.add("mine", save_mask(tmp_path / "masks", patient, 1).parent)
    rig.open(patient)
    session.choose_k(2)
    rig.conclude("positive")
    rig.sign()
    signed, report = session.review.record, report_text(session.review, identified=False)
    (voter,) = signed.signed.outside
    assert f"Outside voters: mine (mask, {voter.identity})." in report
    assert "3 candidates" in report
    assert set(lesion_table(session.review)["outside_voters"]) == {"mine"}

    other = save_mask(tmp_path / "masks", patient, 9)
    rig.open(patient)
    assert "signed with other marks" in session.error
    session.voters.add("later", other)
    session.voters.remove("mine")
    rig.settle()
    assert list(session.study.outside) == ["mine", "later"]
    assert session.review.shows_signed_vote
    again = open_review(patient.opened.scan, reader="Reader A")
    assert (again.record, report_text(again, identified=False)) == (signed, report)

    (store.root / patient.identity / f"voter-{voter.identity}.npz").write_text("damaged")
    with pytest.raises(InputError, match="marks of the voter mine are missing or damaged"):
        open_review(patient.opened.scan, reader="Reader A")


def test_voters_alone_are_kept_and_blind_mode_hides_them(rig, patients, tmp_path):
    session, patient = rig.session, patients[0]
    session.set_blind(True)
    session.opening.open_files([patient.path])
    rig.settle()
    session.voters.add("mine", save_mask(tmp_path, patient, 9))
    rig.settle()
    session.inference.tick(["mine"])
    assert session.study.blinding is Blinding.FULL
    assert (session.study.voters, len(session.study.votes.voxels)) == ((), 0)
    session.set_blind(False)
    study = open_review(patient.opened.scan, reader="Reader A").study
    assert study.voters == ("mine",)
    assert np.array_equal(Prediction(study, "none").mask, patient.counts == 9)
