"""Calipers, key images and the impression: what a reader adds for the report."""

import pytest

from napari_pe.base.errors import ActionError
from napari_pe.review.record import Caliper, KeyImage
from napari_pe.review.signing import Obstacle
from tests.studies import LEFT, RIGHT, row_at


@pytest.fixture
def review(made_up, store):
    return made_up.review(store)


def caliper(mm, kind="distance"):
    return Caliper(kind=kind, start=(0, 0, 0), end=(0, 0, mm))


def test_calipers_are_moved_renamed_and_removed_and_each_step_undoes(review, made_up, store):
    for one in (caliper(50, "RV"), caliper(40, "LV"), caliper(30), caliper(30)):
        review.measure(one)
    seen = [review.record.measurements]
    for step in (
        lambda: review.rename_caliper(caliper(30), " pulmonary  TRUNK"),
        lambda: review.rename_caliper(caliper(30), "<b>Node</b>"),
        lambda: review.move_caliper(caliper(40, "LV"), (0, 0, 0), (0, 25, 0)),
        lambda: review.rename_caliper(caliper(30, "trunk"), "rv"),
        lambda: review.remove_caliper(caliper(50)),
    ):
        step()
        seen.append(review.record.measurements)
    assert seen[3] == (
        "RV/LV 2.00, RV 50.0 mm, LV 25.0 mm, Pulmonary trunk 30.0 mm, <b>Node</b> 30.0 mm"
    )
    assert seen[5] == "RV/LV 1.20, LV 25.0 mm, RV 30.0 mm, <b>Node</b> 30.0 mm"
    assert made_up.review(store).record == review.record
    with pytest.raises(ActionError, match="changed or removed"):
        review.remove_caliper(caliper(50))
    with pytest.raises(ActionError, match="limit of 60"):
        review.rename_caliper(caliper(30, "RV"), "x" * 61)
    for before in seen[-2::-1]:
        review.undo()
        assert review.record.measurements == before


def test_key_images_are_chosen_once_and_within_the_scan(review):
    image = KeyImage(axis=1, centre=(30, 58, 80), window=(-250, 450))
    review.add_key_image(image)
    review.add_key_image(image)
    review.caption_key_image(image, "Saddle")
    (captioned,) = review.record.key_images
    review.remove_key_image(captioned)
    assert not review.record.key_images
    review.undo()
    assert [one.caption for one in review.record.key_images] == ["Saddle"]
    with pytest.raises(ActionError, match="must lie in the scan"):
        review.add_key_image(image.model_copy(update={"centre": (-1, 0, 0)}))


def test_the_impression_follows_the_read_until_the_reader_words_it(review):
    assert review.impression == "The reader has not concluded yet."
    review.judge(row_at(review, RIGHT), "accepted")
    review.set_level(row_at(review, RIGHT), "lobar")
    review.conclude("positive")
    draft = "Pulmonary embolism: 1 embolus in a right lobar artery, 0.64 mL."
    assert review.impression == draft
    for typed in ("R", "Right", "Right only."):
        review.write_impression(typed)
    review.undo()
    assert (review.record.impression, review.impression) == (None, draft)
    review.redo()
    review.judge(row_at(review, LEFT), "accepted")
    assert review.impression == "Right only."
    assert review.obstacle_to_signing() is Obstacle.IMPRESSION_OUTDATED
    review.write_impression("Both sides.")
    review.sign(despite_unreviewed=True)
    assert review.record.signed.impression == "Both sides."
