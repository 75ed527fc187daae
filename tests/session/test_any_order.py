"""Whatever happens in whatever order, a signature is of what its reader was shown."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from napari_pe.io.studies import StudyFiles
from napari_pe.review.marks import decode_runs
from napari_pe.session import findings
from napari_pe.storage.reviews import Store
from tests.session.rig import Rig

READERS = ("Reader A", "Reader B")
CONCLUSIONS = st.sampled_from(["positive", "positive", "negative"])
STEPS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), max_size=6)
"""Background jobs to run, each with how many results to deliver after it."""
is_open = precondition(lambda self: self.session.review)


def rows_of(lesions):
    return [(r.number, r.verdict, r.side, r.voxels.indices.tolist()) for r in lesions.rows]


class Reading(RuleBasedStateMachine):
    """The test keeps its own account of the screen, which changes only when a frame is drawn."""

    def __init__(self, model, store, patients, signatures):
        super().__init__()
        self.model, self.store, self.patients, self.signatures = model, store, patients, signatures
        self.by_identity = {patient.identity: patient for patient in patients}
        self.records, self.signed, self.blind = {}, {}, {}
        self.launch(READERS[0])

    def launch(self, reader):
        self.rig = Rig(self.model, self.store, self.patients, reader)
        self.session, self.on_screen, self.asked, self.wanted = self.rig.session, None, None, None
        assert self.session.blind == self.blind.get(reader, False)

    @initialize(patient=st.integers(0, 2))
    def start(self, patient):
        self.open(patient, [(0, 1)], drawn=True)

    @rule(reader=st.sampled_from(READERS), patient=st.integers(0, 2))
    def launch_again(self, reader, patient):
        self.session.close()
        self.launch(reader)
        self.start(patient)

    @rule(patient=st.integers(0, 2), steps=STEPS, drawn=st.booleans())
    def open(self, patient, steps, drawn):
        self.wanted = self.patients[patient].identity
        self.rig.request(self.patients[patient])
        self.background(steps)
        if drawn:
            self.draw()

    @rule(patients=st.permutations(range(3)), steps=STEPS, late=st.booleans())
    def open_two(self, patients, steps, late):
        self.open(patients[0], steps, drawn=False)
        if late:
            self.rig.work()
        self.open(patients[1], steps, drawn=False)
        self.finish_undrawn()

    @rule()
    def next_in_worklist(self):
        self.wanted = None
        if self.session.worklist.entries:
            self.session.worklist.open_next()
        else:
            self.session.worklist.start([StudyFiles(patient.path) for patient in self.patients])

    @rule(steps=STEPS)
    def background(self, steps):
        for job, results in steps:
            self.rig.work(job)
            self.rig.deliver(results)
            self.the_open_study_shows_its_own_votes_and_nothing_that_blinding_hides()

    @rule()
    def finish_undrawn(self):
        self.rig.finish()
        assert self.wanted in (None, self.session.review.record.identity)

    @rule()
    def draw(self):
        self.rig.draw()
        review = self.session.review
        self.on_screen = review and (review.record.identity, self.session.reader)

    @rule()
    def settle(self):
        self.finish_undrawn()
        self.draw()

    @rule(blind=st.booleans())
    def set_blind(self, blind):
        self.blind[self.session.reader] = blind
        self.session.set_blind(blind)

    @rule(reader=st.sampled_from(READERS))
    def hand_over(self, reader):
        self.session.set_reader(reader)

    @is_open
    @rule(k=st.integers(1, 10), voters=st.sampled_from([None, None, 0, 3, 10]))
    def change_vote(self, k, voters):
        if voters is not None:
            self.session.inference.tick(self.model.card.member_names[:voters])
            self.session.inference.run()
        self.session.choose_k(k)

    @is_open
    @rule(row=st.integers(0, 2), verdict=st.sampled_from(["accepted", "rejected", "unreviewed"]))
    def judge(self, row, verdict):
        if rows := self.session.review.lesions.rows:
            self.session.selection.select(rows[row % len(rows)])
            self.session.selection.judge(verdict)

    @rule(conclusion=CONCLUSIONS)
    def conclude_and_ask_to_sign(self, conclusion):
        self.rig.conclude(conclusion)
        self.session.signing.request()
        if request := self.session.signing.pending:
            study, record = self.session.study, self.session.review.record
            vote = study.ticked, study.k if study.voters else 0
            shown = self.on_screen, record.conclusion, vote, rows_of(self.session.review.lesions)
            self.asked = request, shown

    @precondition(lambda self: self.asked)
    @rule(despite_unreviewed=st.booleans())
    def confirm(self, despite_unreviewed):
        (request, shown), self.asked = self.asked, None
        was_signed = request.review.record.signed
        self.session.signing.confirm(request, despite_unreviewed=despite_unreviewed)
        if request.review.record.signed and not was_signed:
            assert despite_unreviewed or not any(row[1] == "unreviewed" for row in shown[3])
            self.signed[shown[0]] = shown[1:]
            self.signatures.append(shown)

    @is_open
    @rule(conclusion=CONCLUSIONS, patiently=st.booleans(), k=st.none() | st.integers(1, 10))
    def sign_at_once(self, conclusion, patiently, k):
        if patiently:
            self.settle()
        self.conclude_and_ask_to_sign(conclusion)
        if k:
            self.session.choose_k(k)
        if self.asked:
            self.confirm(True)

    @rule(patient=st.integers(0, 2), steps=STEPS)
    def sign_in_a_hurry(self, patient, steps):
        self.open(patient, steps, drawn=True)
        self.conclude_and_ask_to_sign("positive")
        if self.asked:
            self.confirm(True)

    @rule()
    def withdraw(self):
        self.session.signing.withdraw()
        if self.session.accepts_input:
            self.signed.pop(self.on_screen, None)

    @invariant()
    def only_the_review_on_the_screen_changes_and_signatures_are_what_was_shown(self):
        stored = {
            (identity, record.reader): record
            for identity in self.by_identity
            for record in self.store.reviews(identity)
        }
        changed = {key for key in stored if stored[key] != self.records.get(key)}
        assert changed <= {self.on_screen}
        assert {key for key in stored if stored[key].signed} == set(self.signed)
        self.records = stored
        for key in changed & set(self.signed):
            self.check_signature(stored[key], *self.signed[key])

    def check_signature(self, record, conclusion, vote, rows):
        signed, counts = record.signed, self.by_identity[record.identity].counts
        voxels = [decode_runs(record.shape, row.runs).indices.tolist() for row in signed.lesions]
        lesions = [
            (r.number, r.verdict, r.side, v) for r, v in zip(signed.lesions, voxels, strict=True)
        ]
        assert (record.conclusion, (signed.members, signed.k), lesions) == (conclusion, vote, rows)
        assert conclusion == "positive" or all(row[1] != "accepted" for row in rows)
        # The list holds all of this patient's whole vote, and nothing of another's.
        places = [self.model.card.member_names.index(member) for member in signed.members]
        fused = sum(counts > place for place in places) >= max(signed.k, 1)
        listed = {index for lesion in voxels for index in lesion}
        assert set(np.flatnonzero(fused)) <= listed <= set(np.flatnonzero(counts))

    @invariant()
    def the_open_study_shows_its_own_votes_and_nothing_that_blinding_hides(self):
        session = self.session
        if (review := session.review) is None:
            return
        study, record = review.study, review.record
        assert record.reader == session.reader
        assert self.by_identity[record.identity].counts.flat[study.votes.voxels.indices].all()
        if session.blind and not record.signed:
            assert (study.truth, session.comparison.readers) == (None, [])
            assert record.first_impression or not (len(study.votes.voxels) or review.lesions.rows)
        if review.shows_signed_vote:
            assert rows_of(review.lesions) == self.signed[record.identity, record.reader][2]


def test_a_signature_is_of_the_study_votes_and_lesions_that_its_reader_was_shown(
    model, patients, tmp_path_factory, monkeypatch
):
    tabular, signatures = findings.TabularModel.load(), []
    monkeypatch.setattr(findings.TabularModel, "load", lambda: tabular)
    monkeypatch.setattr(
        findings, "explain_form", lambda *_: None
    )  # It is slow, and no part of this.
    run_state_machine_as_test(
        lambda: Reading(model, Store(tmp_path_factory.mktemp("any")), patients, signatures),
        settings=settings(max_examples=60, stateful_step_count=25),
    )
    assert len(signatures) >= 10
