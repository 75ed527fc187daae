"""A reader's input, blinding, signing and worklist."""

import pytest

from napari_pe.io.studies import StudyFiles
from napari_pe.review.study import Blinding
from napari_pe.session.next_step import next_step
from napari_pe.session.session import STILL_OPENING
from tests.session.rig import Rig


@pytest.fixture
def worklist(rig, session, patients):
    session.worklist.start([StudyFiles(patient.path) for patient in patients])
    rig.settle()
    return session.worklist


def statuses(store, patients):
    return [[record.status for record in store.reviews(p.identity)] for p in patients]


def test_input_counts_only_for_the_study_that_has_been_drawn(rig, session, worklist, patients):
    session.set_blind(True)
    worklist.open_next()
    for shown in ("p0", "p1"):  # While the next is read, and then until it is on the screen.
        assert session.study.scan.name == shown
        rig.conclude("negative")
        rig.sign()
        assert session.error == STILL_OPENING
        rig.finish()
    assert statuses(session.store, patients) == [[], [], []]
    rig.draw()
    rig.conclude("positive")
    rig.sign()
    assert statuses(session.store, patients) == [[], ["Signed: positive"], []]
    assert session.review.record.signed.members == session.inference.model.card.member_names


def test_signing_waits_for_the_first_slab_and_the_refusal_goes_with_its_cause(
    rig, session, patients
):
    rig.request(patients[0])
    rig.work()
    rig.deliver()
    rig.draw()
    rig.conclude("positive")
    rig.sign()
    assert (session.review.record.signed, session.study.voters) == (None, ())
    assert "not finished" in session.error
    rig.finish()
    assert session.error == ""
    session.selection.judge("accepted")
    assert session.error == "No lesion is selected."
    session.selection.select(session.review.lesions.rows[0])
    assert session.error == ""


def test_the_next_step_leads_from_opening_to_the_export(rig, session, patients):
    assert next_step(session) == "open"
    rig.request(patients[0])
    assert next_step(session) == "wait"
    rig.settle()
    assert next_step(session) == "judge"
    session.act(lambda review: review.judge(review.lesions.rows, "accepted"))
    assert next_step(session) == "conclude"
    rig.conclude("negative")
    assert next_step(session) == "resolve"
    rig.sign()
    assert "accepted" in session.error
    rig.conclude("positive")
    assert next_step(session) == "sign"
    rig.sign()
    assert next_step(session) == "export"


@pytest.mark.parametrize("change", ["k", "voters", "study", "reader", "conclusion"])
def test_a_request_to_sign_lapses_when_what_it_showed_changes(rig, session, patients, change):
    rig.open(patients[0])
    rig.conclude("positive")
    session.signing.request()
    request = session.signing.pending
    {
        "k": lambda: session.choose_k(1 if session.study.k > 1 else 2),
        "voters": lambda: session.inference.tick(session.study.voters[1:]),
        "study": lambda: rig.request(patients[1]),
        "reader": lambda: session.set_reader("Reader B"),
        "conclusion": lambda: rig.conclude("indeterminate"),
    }[change]()
    assert session.signing.pending is None
    rig.settle()
    session.signing.confirm(request, despite_unreviewed=True)
    assert statuses(session.store, patients) == [["Started"], [], []]


def test_a_form_that_a_table_filled_in_must_fit_the_conclusion(rig, session, patients, tmp_path):
    from napari_pe.tabular.rsna import COLUMNS

    row = ["1" if column == "negative_exam_for_pe" else "0" for column in COLUMNS]
    (table := tmp_path / "t.csv").write_text(f"Study,{','.join(COLUMNS)}\np0,{','.join(row)}\n")
    session.findings.open_table(table)
    rig.finish()
    rig.open(patients[0])
    rig.conclude("positive")
    rig.sign()
    assert "contradicts" in session.error

    session.set_blind(True)  # The table is as good as the truth, so it must not even hint.
    rig.conclude("positive")
    rig.finish()
    assert set(session.findings.own_values.values()) == {None}
    rig.sign()
    rig.finish()
    assert (session.review.record.status, session.findings.own_values["exam"]) == (
        *("Signed: positive", "Negative"),
    )


def test_the_worklist_returns_to_a_skipped_study(rig, session, worklist):
    for name in ("p1", "p2"):
        worklist.open_next()
        rig.settle()
        assert session.study.scan.name == name
        rig.conclude("positive")
        rig.sign()
    worklist.open_next()
    rig.settle()
    assert (session.study.scan.name, session.error) == ("p0", "")
    assert session.notice == "Back to study 1, which is not signed yet."
    worklist.open_next()
    assert session.error == "Study 1 is the only one that is not signed."
    rig.conclude("positive")
    rig.sign()
    worklist.open_next()
    assert session.notice == "Every study is signed."
    assert rig.searcher.runs == ["p0", "p1", "p2"]


def test_a_blinded_second_reader_sees_each_thing_only_in_its_turn(rig, session, worklist, patients):
    rig.open(patients[0])
    session.selection.select(session.review.lesions.rows[0])
    session.selection.judge("accepted")
    session.act(lambda review: review.write_note("mine"))
    rig.conclude("positive")
    rig.sign()
    session.set_blind(True)
    session.set_reader("Reader B")
    assert session.review is None
    rig.settle()
    study, review, comparison = session.study, session.review, session.comparison
    assert (review.record.history, review.record.note, review.lesions.rows) == ((), "", [])
    assert (study.voters, study.truth, comparison.readers) == ((), None, [])
    assert [(e.state.status, worklist.candidates(e)) for e in worklist.entries] == [
        ("New", None)
    ] * 3

    rig.conclude("negative")
    comparison.compare_with("Reader A")
    rig.finish()
    assert review.record.first_impression.blind
    assert {row.verdict for row in review.lesions.rows} == {"unreviewed"}
    assert (study.truth, session.hunt.rows, comparison.other) == (None, [], None)

    rig.sign()
    rig.finish()
    assert (study.truth, comparison.readers) == (patients[0].opened.truth, ["Reader A"])
    comparison.compare_with("Reader A")
    rig.finish()
    assert [(d.mine, d.theirs) for d in comparison.other.disagreements] == [
        ("negative", "positive"),
        ("unreviewed", "accepted"),
    ]
    session.signing.withdraw()
    assert session.notice.startswith("The signature is withdrawn")
    assert (study.truth, comparison.readers, comparison.other) == (None, [], None)


def test_blind_mode_is_remembered_for_its_reader(session, model, store, patients):
    session.set_blind(True)
    again = Rig(model, store, patients)
    again.open(patients[0])
    assert again.session.blinding is Blinding.FULL
    assert not Rig(model, store, patients, "Reader B").session.blind
    again.session.set_blind(False)
    assert not Rig(model, store, patients).session.blind
    next(store.root.glob("preferences/*")).write_text("damaged")
    in_doubt = Rig(model, store, patients).session
    assert (in_doubt.blind, "not valid JSON" in in_doubt.error) == (True, True)


def test_a_drag_ends_where_the_button_is_released_and_never_on_another_study(
    rig, session, patients
):
    rig.open(patients[0])
    tools, at = session.tools, session.study.scan.geometry.to_patient
    session.view.move_to((9, 0, 0))
    axial = session.view.plane(0)
    tools.choose("distance")
    tools.press(at((9, 10, 10)), axial)
    tools.move(at((9, 12, 10)))
    tools.release(at((9, 22, 10)))
    tools.choose("brush")
    tools.press(at((9, 40, 10)), axial)
    tools.release(at((9, 40, 14)))
    assert session.review.record.measurements == "48.0 mm"
    assert session.selection.lesion.points.tolist() == [[9, 40, x] for x in range(10, 15)]
    tools.press(at((9, 50, 10)), axial)
    rig.open(patients[1])
    tools.choose("brush")
    tools.release(at((9, 50, 14)))
    assert session.review.record.history == ()
