"""A cohort's list under another K or other voters, and the tags of its failures."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_pe import InputError, failures, read_scan
from napari_pe.consensus.probabilities import ProbabilityMap
from napari_pe.pipeline.prediction import Prediction
from napari_pe.session.hunt import Filters
from napari_pe.storage.reviews import Store
from napari_pe.storage.tags import ScanTags
from tests.commands import ROOT
from tests.files import write
from tests.session.rig import Rig
from tests.studies import TINY, UNSEEN


@pytest.fixture(scope="module")
def results(made_up, tmp_path_factory):
    """Two results at K = 6. The first member gave the unseen clot a probability of 0.3."""
    root, first = tmp_path_factory.mktemp("hunt"), made_up.votes.members[0]
    dense = np.asarray(made_up.votes.of(first)) * 0.9 + made_up.mask(UNSEEN) * 0.3
    votes = made_up.votes.with_probabilities({first: ProbabilityMap.from_dense(dense)})
    for i, name in enumerate("ab"):
        scan = read_scan(write(root / f"{name}.nii", made_up.scan.hu + i, made_up.scan))
        Prediction(replace(made_up, votes=votes).study(scan), "none").save(root / "results")
    return root / "results"


def hunting(rig, results, place=0):
    rig.session.hunt.open_cohort(results)
    rig.settle()
    rig.session.hunt.choose(rig.session.hunt.rows[place])
    rig.settle()
    return rig.session.hunt


def listed(hunt, study):
    rows = (row for row in hunt.rows if row.study == study)
    return [(row.failure.kind, row.failure.volume_mm3, *row.tags) for row in rows]


def tag(rig, study, volume_mm3, text):
    hunt = rig.session.hunt
    (row,) = (r for r in hunt.rows if (r.study, r.failure.volume_mm3) == (study, volume_mm3))
    hunt.tagger(row)(text)
    rig.settle()


def test_a_cohorts_list_follows_k_the_voters_and_the_threshold(rig, session, results):
    hunt = hunting(rig, results)
    assert listed(hunt, "b") == [("missed", 40), ("missed", 360), ("false", 180), ("false", 640)]
    assert [row.failure.probability for row in hunt.rows[1:3]] == pytest.approx([0.9, 0.3], 0.1)
    for k in (9, 4, 10):
        session.choose_k(k)
    assert len(hunt.outdated) == 2
    rig.settle()
    assert listed(hunt, "a") == listed(hunt, "b") == [("missed", v) for v in (40, 360, 640)]
    session.study.tick(session.study.voters[:2])
    rig.settle()
    assert listed(hunt, "b") == [("missed", 360), ("false", 180), ("false", 660)]
    session.study.tick(session.study.voters[0])
    session.study.choose_threshold(-3)
    rig.settle()
    assert listed(hunt, "a") == listed(hunt, "b") == [("false", 180), ("false", 660)]

    before = hunt.rows
    hunt.choose(next(row for row in before if row.study == "b"))
    rig.settle()
    study = session.study
    assert (study.scan.name, study.k, len(study.voters), study.threshold_step) == ("b", 1, 1, -3)
    assert (hunt.rows, hunt.outdated) == (before, set())


def test_tags_outlast_k_a_new_result_and_a_restart(rig, session, results, model, store, made_up):
    hunt = hunting(rig, results)
    tag(rig, "a", 40, " motion ;node")
    tag(rig, "b", 640, "vein")
    for k, volumes in {2: [660], 10: [], 6: [640]}.items():  # At 2 it is part of a true one.
        session.choose_k(k)
        rig.settle()
        assert [row[1] for row in listed(hunt, "b") if "vein" in row] == volumes
        assert (("missed", 40, "motion", "node") in listed(hunt, "a")) == (k > 2)
    Prediction(session.study, "none").save(results)
    hunt = hunting(Rig(model, store, []), results)
    for text, count in (("node", 1), ("vein", 1), ("", 6)):
        hunt.filter(Filters(tag=text))
        assert len(hunt.rows) == count
    table = failures(results).query("tag != ''")
    assert list(table["study"] + " " + table["tag"]) == ["a motion; node", "b vein"]
    assert made_up.mask(TINY)[tuple(table.iloc[0][["z", "y", "x"]])]


def test_a_tag_goes_to_the_failure_that_it_was_asked_for_whatever_is_open_by_then(rig, results):
    hunt = hunting(rig, results)
    give = hunt.tagger(hunt.rows[0])
    hunt.choose(hunt.rows[1])
    rig.settle()
    give("late")
    rig.settle()
    assert [(row.study, row.tags) for row in hunt.rows[:2]] == [("a", ("late",)), ("b", ())]


def test_damaged_tags_are_reported_and_never_written_over(rig, session, results, store):
    hunt = hunting(rig, results)
    tag(rig, "a", 40, "x" * 61)
    assert "at most 60" in session.error
    tag(rig, "a", 40, "motion")
    (path,) = store.root.glob("*/tags.json")
    path.write_bytes(cut := path.read_bytes()[:-9])
    hunt.tagger(hunt.rows[0])("other")
    assert "tags.json: not valid JSON" in session.error
    assert path.read_bytes() == cut


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(1, 10), st.integers(0, 9), st.sampled_from(["a", "b", ""]))))
def test_tagging_a_failure_at_any_k_changes_no_other_in_the_list(made_up, tmp_path_factory, steps):
    study = made_up.study()
    tags = ScanTags(Store(tmp_path_factory.mktemp("tags")), "0")
    for k, place, text in steps[:6]:
        study.choose_k(k)
        lesions = study.failures.lesions
        expected = [tags.of(one.kind, one.voxels) for one in lesions]
        expected[place := place % len(lesions)] = (text,) * bool(text)
        tags.replace(lesions[place], text, lesions)
        assert [tags.of(one.kind, one.voxels) for one in lesions] == expected


def test_released_results_are_hunted_as_far_as_they_hold_what_that_needs(
    rig, session, results, tmp_path, monkeypatch
):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/released", tmp_path / "released"))
    hunt = hunting(rig, tmp_path / "released/0.2.0/results")
    tag(rig, "scan", 420, "old")
    assert listed(hunt, "scan")[-1] == ("missed", 420, "old")
    assert hunt.rows[-1].failure.hu is not None
    session.choose_k(5)
    rig.settle()
    assert not [row for row in hunt.rows if row.failure.kind == "missed" and not row.failure.part]

    with pytest.raises(InputError, match="Run `predict`"):
        failures("0.1.0/results")
    shutil.copytree(results / "a", "0.1.0/results/a")
    hunt.open_cohort(tmp_path / "released/0.1.0/results")
    rig.settle()
    assert {row.study for row in hunt.rows} == {"a"}
    assert "Run `predict`" in session.error
