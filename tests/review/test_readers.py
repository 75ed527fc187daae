"""Each reader's own review, 0.2.0's shared one, and comparing two reads."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from napari_pe import InputError, open_review, read_scan
from napari_pe.consensus.mask import Mask
from napari_pe.review.comparison import disagreements
from napari_pe.review.record import Caliper, _digest
from napari_pe.storage.reviews import Store
from tests.commands import run
from tests.files import write
from tests.studies import LEFT, RIGHT, RIGHT_TOO, SADDLE, UNSEEN, row_at

A, B = "Reader A", "Reader B"
RELEASED = Path(__file__).parents[1] / "released"


def signed(review, conclusion, *accepted):
    for box in accepted:
        review.judge(row_at(review, box), "accepted")
    review.conclude(conclusion)
    review.sign(despite_unreviewed=True)
    return review


def test_a_second_reader_starts_afresh_and_leaves_the_first_read_alone(made_up, store):
    first = signed(made_up.review(store, A), "positive", SADDLE).record
    second = made_up.review(store, B)
    assert (second.record.status, second.lesions.summary()) == ("New", "4 unreviewed")
    second.withdraw_signature()
    signed(second, "negative")
    assert store.reviews(first.identity) == [first, second.record]
    assert made_up.review(store, " reader  a").record == first


def test_only_its_owner_can_change_or_withdraw_a_review(made_up, store):
    record = signed(made_up.review(store, A), "positive", SADDLE).record
    theirs = open_review(made_up.scan)
    assert theirs.record == record
    for action in (theirs.withdraw_signature, lambda: theirs.write_note("mine")):
        with pytest.raises(InputError, match="Reader A's"):
            action()
    signed(made_up.review(store, B), "negative")
    with pytest.raises(InputError, match="Reader A, Reader B"):
        open_review(made_up.scan)
    open_review(made_up.scan, reader=A).withdraw_signature()
    assert [record.status for record in store.reviews(record.identity)] == [
        *("Started", "Signed: negative")
    ]


@pytest.mark.parametrize("name", ["../..", "a/b", "医師 1", "CON", "."])
def test_any_name_gets_a_folder_of_its_own_inside_the_study(made_up, store, name):
    made_up.review(store, name).conclude("positive")
    (path,) = store.root.parent.glob(f"{store.root.name}/{made_up.scan.identity}/readers/*")
    assert json.loads((path / "review.json").read_text("utf-8"))["reader"] == name


@pytest.mark.parametrize("name", ["", "  ", "x" * 65, "a\0b"])
def test_an_unusable_name_is_refused(made_up, store, name):
    with pytest.raises(InputError, match="reader's name"):
        made_up.review(store, name)


@pytest.fixture
def old(tmp_path):
    """A copy of the reviews folder that 0.2.0 wrote, and the path of the review in it."""
    folder = shutil.copytree(RELEASED / "0.2.0" / "reviews", tmp_path / "reviews")
    return folder, next(folder.rglob("review.json"))


def test_an_old_signed_review_is_its_signers_and_its_file_stays_as_it_is(old):
    (folder, path), scan = old, read_scan(RELEASED / "scan.nii.gz")
    before, store = path.read_bytes(), Store(folder)
    assert store.review(scan.identity, B) is None
    assert not store.revealed(scan.identity, B)
    review = open_review(scan, reader=A, reviews=folder)
    lesions = review.lesions.frozen()
    review.withdraw_signature()
    assert [record.status for record in store.reviews(scan.identity)] == ["Started"]
    review.sign(despite_unreviewed=True)
    again = open_review(scan, reader=A, reviews=folder).record.signed.lesions
    assert set(again) == set(lesions)
    assert path.read_bytes() == before


def test_an_old_draft_goes_to_whoever_changed_it_last_unless_it_is_damaged(old):
    folder, path = old
    content = json.loads(path.read_text("utf-8")) | {"signed": None}
    content["history"][-1]["reader"] = B
    path.write_text(json.dumps(content))
    with pytest.raises(InputError, match="checksum"):
        Store(folder).reviews(content["identity"])
    path.write_text(json.dumps(content | {"checksum": _digest(content)}))
    (record,) = Store(folder).reviews(content["identity"])
    assert (record.reader, record.note) == (B, content["note"])


def test_two_reads_disagreements(made_up, store):
    mine, theirs = made_up.review(store, A), made_up.review(store, B)
    for review, level, rv in ((mine, "lobar", 50), (theirs, "segmental", 30)):
        review.set_level(row_at(review, RIGHT), level)
        review.measure(Caliper(kind="RV", start=(0, 0, 0), end=(0, 0, rv)))
        review.measure(Caliper(kind="LV", start=(0, 0, 0), end=(0, 0, 40)))
    mine.judge(row_at(mine, RIGHT_TOO), "rejected")
    theirs.judge(row_at(theirs, LEFT), "rejected")
    theirs.paint(Mask.from_dense(made_up.mask(UNSEEN)))
    signed(mine, "positive", SADDLE, RIGHT, LEFT)
    signed(theirs, "indeterminate", SADDLE, RIGHT)
    found = disagreements(mine, theirs)
    assert [(d.topic, d.mine, d.theirs, d.lesion and d.lesion.slices) for d in found] == [
        ("conclusion", "positive", "indeterminate", None),
        ("RV/LV", "1.25", "0.75", None),
        ("level", "lobar", "segmental", (24, 25)),
        ("verdict", "accepted", "rejected", (18, 18)),
        ("verdict", "not listed", "accepted", (8, 9)),
    ]
    assert disagreements(mine, mine) == []


def test_export_takes_a_worklist_and_a_reader(made_up, store, tmp_path):
    paths = [
        write(tmp_path / "list" / f"{i}.nii", made_up.scan.hu + i, made_up.scan) for i in (0, 1)
    ]
    first, second = map(read_scan, paths)
    signed(made_up.review(store, A, first), "positive", SADDLE)
    signed(made_up.review(store, B, first), "negative")
    made_up.keep(store, second)
    command = ["napari-pe", "export", str(tmp_path / "list"), "--out", str(tmp_path / "out")]
    for reader in (A, B):
        assert "Not read yet: 1" in run(command, "--reader", reader)
    tables = [pd.read_csv(path) for path in sorted(tmp_path.glob("out/*/lesions.csv"))]
    assert [(t["reader"][0], t["conclusion"][0]) for t in tables] == [
        (A, "positive"),
        (B, "negative"),
    ]
    assert "choose one of its readers" in run(command, code=1)
    with pytest.raises(InputError, match="none of its studies has been read by Reader C"):
        run(command, "--reader", "Reader C")
