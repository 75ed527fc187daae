"""The threshold in a session."""

from napari_pe.consensus.thresholds import VoteByThreshold
from napari_pe.pipeline.opening import OpenedStudy
from napari_pe.session.opening import OpenRequest
from tests.probabilities import with_probabilities


def test_once_the_controls_are_open_no_step_fuses_anything(rig, made_up, store, monkeypatch):
    with_probabilities(made_up).keep(store)
    rig.session.opening.open(OpenRequest(lambda: OpenedStudy(made_up.scan, made_up.truth)))
    rig.settle()
    rig.session.threshold.open_controls(True)
    rig.finish()
    monkeypatch.delattr(f"{VoteByThreshold.__module__}.Fusion")
    for step in range(-6, 7):
        rig.session.threshold.choose(step)
        assert rig.session.study.threshold_step == step
    monkeypatch.undo()
    rig.session.threshold.choose(-2)
    rig.session.opening.restart(rig.session.opened)
    rig.settle()
    assert rig.session.study.finding().endswith("threshold -2")


def test_a_request_to_sign_lapses_when_the_threshold_moves(rig, made_up, store):
    with_probabilities(made_up).keep(store)
    rig.session.opening.open(OpenRequest(lambda: OpenedStudy(made_up.scan, None)))
    rig.settle()
    rig.conclude("positive")
    rig.session.signing.request()
    assert rig.session.signing.pending
    rig.session.threshold.choose(1)
    assert not rig.session.signing.pending


def test_votes_without_probabilities_can_be_searched_again(rig, patients):
    rig.open(patients[0])
    finding = rig.session.study.finding()
    rig.session.inference.search_again()
    rig.settle()
    assert rig.searcher.runs == ["p0", "p0"]
    assert rig.session.study.finding() == finding
