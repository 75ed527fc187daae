"""The Figure button, and the session in napari's console."""

from pypdf import PdfReader
from qtpy.QtCore import QPoint
from qtpy.QtWidgets import QFileDialog

from napari_pe.pipeline.opening import OpenedStudy
from napari_pe.session.opening import OpenRequest
from tests.commands import ROOT, blocks
from tests.studies import LEFT, row_at


def open_made_up(user, made_up, store):
    made_up.keep(store)
    user.session.opening.open(OpenRequest(lambda: OpenedStudy(made_up.scan, made_up.truth)))
    user.wait()


def test_the_button_draws_the_selected_lesion_at_the_sliders_k(
    user, made_up, store, tmp_path, monkeypatch
):
    user.resize(1366, 768)
    user.panel.show_tab("Masks")
    button = user.panel.mask_layers.figure_button
    assert not button.isEnabled()
    open_made_up(user, made_up, store)
    user.drag_k(9)
    user.session.selection.select(row_at(user.session.review, LEFT))
    user.panel.show_tab("Masks")
    monkeypatch.setattr(
        QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "one"), "PDF (*.pdf)")
    )
    user.click(button)
    strip = user.dialog().parts["strip"].native
    user.click(strip, QPoint(8, strip.height() // 2))
    user.dialog().tiles["Xception-SGDM"].setChecked(False)
    user.answer("Return")
    user.wait()
    assert "9 of the 10 voters" in (tmp_path / "one.pdf.caption.txt").read_text("utf-8")
    words = " ".join(PdfReader(tmp_path / "one.pdf").pages[0].extract_text().split())
    assert all(said in words for said in ("Image 19", "K = 9", "Overlap"))
    assert "Image number" not in words
    assert "one.pdf" in user.session.notice

    user.press("F", "Ctrl+G")
    user.answer("Return")
    assert "That figure exists" in user.session.error
    (tmp_path / "one.pdf").unlink()
    user.press("Ctrl+G")
    user.answer("Return")
    user.wait()
    assert "with a failure at the arrow" in PdfReader(tmp_path / "one.pdf").metadata.subject

    user.press("Ctrl+B", "Ctrl+G")
    assert user.dialog() is None
    assert "not hidden" in user.session.error


def test_the_manuals_console_example_reads_and_drives_the_open_study(user, made_up, store, capsys):
    open_made_up(user, made_up, store)
    (example,) = (code for code in blocks(ROOT / "docs/viewer.md", "ipython"))
    exec(example, names := {})
    assert names["study"].scan is made_up.scan
    assert names["votes"].max() == 10
    assert user.panel.vote.slider.value() == names["study"].k == 3
    assert capsys.readouterr().out.count("unreviewed") == 3
