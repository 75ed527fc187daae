"""Planting a clot with the mouse, in a small window."""

from dataclasses import replace

from napari_pe.pipeline.opening import OpenedStudy
from napari_pe.session.opening import OpenRequest
from napari_pe.viewer.canvas.overlays import PLANTED
from tests.planted import ChangeFinder, in_an_artery


def test_a_click_plants_a_clot_and_names_who_missed_it(user, with_anatomy, store):
    session, panel, voxel = user.session, user.panel, in_an_artery(with_anatomy)
    section, real = panel.vote.planting, replace(with_anatomy.scan, synthetic=False)
    user.resize(1366, 768)
    with_anatomy.keep(store)
    session.inference.searcher = ChangeFinder(with_anatomy)
    session.opening.open(OpenRequest(lambda: OpenedStudy(real, None)))
    user.wait()
    user.click(panel.vote.threshold_button)
    user.click(section.plant_button)
    session.view.move_to(voxel)
    user.drag(voxel, voxel)
    user.wait()
    assert section.outcome.text().endswith(
        "found at K = 6. Found by 7: all but ResNet50-SGDM, ResNet18-Adam, ResNet18-SGDM."
    )
    assert user.viewer.layers[PLANTED].data[session.view.cursor]
    assert user.viewer.canvas.overlays["napari_pe_top_right"].text == "SYNTHETIC"
    assert panel.study.cautions.text().startswith("Synthetic: a made-up clot")
    assert not panel.conclusion.sign.isEnabled()
    user.press(".", ".")
    assert "missed at K = 8" in section.outcome.text()
    user.click(section.leave_button)
    user.wait()
    assert session.study.scan is real
    assert PLANTED not in user.viewer.layers
    assert panel.conclusion.sign.isEnabled()
