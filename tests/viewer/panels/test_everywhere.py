"""Finding that the screen missed a clot, and running the members everywhere, in a small window."""

from functools import partial

from qtpy.QtCore import QPoint

from napari_pe.consensus.mask import Mask
from napari_pe.pipeline.opening import OpenedStudy
from napari_pe.pipeline.reviewing import load_review
from napari_pe.session.opening import OpenRequest
from tests.screened import screened_model, spotted_chest


def test_the_hunt_blames_the_screen_and_everywhere_finds_the_clot(user, store, monkeypatch):
    session, members, hunt = user.session, user.panel.members, user.panel.hunt
    (scan, truth), model = spotted_chest(), screened_model()
    opened = OpenedStudy(scan, Mask.from_dense(truth))
    user.resize(1366, 768)
    session.inference.load_model(model.folder)
    user.wait()
    session.opening.open(OpenRequest(lambda: opened))
    user.wait()
    user.run()
    assert "The screen flagged" in members.everywhere.toolTip()
    user.press("F")
    assert hunt.details.text().endswith("Not flagged by the screen, so the members never saw it.")

    def toggle():
        user.panel.show_tab("Masks")
        user.click(members.everywhere, QPoint(8, members.everywhere.height() // 2))
        user.wait()
        return members.everywhere.isChecked(), len(session.study.failures.lesions)

    assert toggle() == (True, 0)
    assert user.panel.window().size().height() <= 768
    reopen = partial(load_review, opened, model, store, session.reader)
    assert reopen().study.finding().endswith("at K = 2 of 2, everywhere")

    monkeypatch.setattr(session.inference.searcher, "plan", None)  # Both kinds are stored by now.
    assert [toggle(), toggle()] == [(False, 1), (True, 0)]
    session.review.conclude("indeterminate")
    session.review.sign(despite_unreviewed=True)
    assert toggle() == (False, 1)
    assert not session.review.shows_signed_vote
    assert reopen().study.model_info.unscreened
