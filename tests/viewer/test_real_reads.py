"""Real chests, from opening to a signed report, with the mouse and the keys at both sizes."""

import os

import numpy as np
import pypdf
import pytest
from qtpy.QtCore import QPoint
from qtpy.QtWidgets import QFileDialog

from napari_pe.session.next_step import next_step
from tests.viewer.test_screen import SIZES

pytestmark = pytest.mark.skipif(
    not os.environ.get("NAPARI_PE_ALL_CHESTS"), reason="takes minutes: set NAPARI_PE_ALL_CHESTS=1"
)


@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize("scan", ["fumpe/CT_scans/PAT031", "contrast-chests/LIDC-IDRI-0010"])
def test_a_real_chest_is_read_signed_and_exported(user, data, scan, size, tmp_path, monkeypatch):
    user.canvas.chrome.fold(True)
    user.resize(*size)
    user.drop_on_panel(data / scan)
    panel, session, main = user.panel, user.session, user.canvas.main_view
    if next_step(session) == "run":
        user.click(panel.conclusion.next_button)
        user.wait()
    review, truth = session.review, session.study.truth
    first = session.view.cursor[0]
    user.wheel(main, 120, 120)
    user.drag_in(main, QPoint(60, 200), QPoint(110, 200))
    assert (session.view.cursor[0], np.ptp(session.view.window)) == (first + 2, 800)

    user.press("Z")
    for _ in range(len(review.lesions.rows)):
        lesion = session.selection.lesion
        assert f"#{lesion.number}:" in panel.lesions.details.text()
        user.press("A" if truth and lesion.voxels.inside(truth).any() else "R")
    assert next_step(session) == "conclude"
    user.press("W", "Shift+R")
    middle = main.rect().center()
    for start, pixels in ((middle - QPoint(70, 90), 60), (middle + QPoint(20, 70), 50)):
        user.drag_in(main, start, start + QPoint(pixels, 0))
    assert "RV/LV 1.20" in panel.folds["calipers"].heading.text()
    for part in (panel.vote.slider, panel.lesions.table, panel.conclusion.sign):
        assert part.visibleRegion().boundingRect() == part.rect()

    user.click(panel.keys.buttons["conclude.positive" if truth else "conclude.negative"])
    user.click(panel.conclusion.sign)
    user.answer("Return")
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    user.click(panel.conclusion.next_button)
    user.answer("Return")
    user.wait()
    (report,) = tmp_path.glob("review-*/report.pdf")
    words = " ".join(page.extract_text() for page in pypdf.PdfReader(report).pages)
    said = "Pulmonary embolism: bilateral" if truth else "No pulmonary embolism seen"
    assert all(part in words for part in (said, "RV/LV ratio 1.20", "Signed by"))
