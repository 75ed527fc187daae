"""The threshold slider and the heat maps, through the widgets of a small window."""

import numpy as np
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest

from napari_pe.viewer.canvas.overlays import DISAGREEMENT, FUSED, PROBABILITY
from tests.files import write
from tests.probabilities import with_probabilities
from tests.studies import LEFT, SADDLE, TINY, UNSEEN


def pick(user, picker, label):
    user.click(picker)
    listed = picker.view()
    listed.setCurrentIndex(picker.model().index(picker.findText(label), 0))
    QTest.keyClick(listed, Qt.Key.Key_Return)


def test_moving_the_threshold_and_showing_the_heat_maps(user, made_up, store, tmp_path):
    user.resize(1366, 768)
    with_probabilities(made_up).keep(store)
    user.drop(write(tmp_path / "ct.nii", made_up.scan.hu, made_up.scan))
    vote, layers = user.panel.vote, user.viewer.layers
    section, slider = vote.threshold, vote.threshold.slider
    assert not section.isVisible()
    user.click(vote.threshold_button)
    user.wait()
    assert PROBABILITY not in layers

    place, rows = slider.mapTo(user.panel, QPoint()), len(user.cells(user.panel.lesions))
    user.click(slider, QPoint(2, slider.height() // 2))
    user.click(slider, QPoint(2, slider.height() // 2))
    user.wait()
    step = user.session.study.threshold_step
    assert step <= -2
    assert section.step.text() == str(step)
    assert slider.mapTo(user.panel, QPoint()) == place
    assert layers[FUSED].data[UNSEEN].all()
    assert len(user.cells(user.panel.lesions)) == rows + 1
    assert (vote.legend.k_star, vote.k_star_button.text()) == (0, "≈K*")

    pick(user, section.picker, "Mean probability")
    heat = layers[PROBABILITY].data
    assert [heat[box].max() for box in (SADDLE, LEFT, UNSEEN, TINY)] == [10, 9, 9, 2]
    user.session.view.go_to(tuple(side.start for side in UNSEEN))
    assert "Here 0.87: a raw output, not the chance of PE." in section.remark.text()
    pick(user, section.picker, "Disagreement")
    assert PROBABILITY not in layers
    spread = np.asarray(layers[DISAGREEMENT].data)
    assert [spread[box].max() for box in (SADDLE, LEFT, TINY)] == [0, 6, 8]

    user.session.set_blind(True)
    assert DISAGREEMENT not in layers
    assert not any((slider.isEnabled(), section.picker.isEnabled(), section.legend.heat_map))
    assert "Here" not in section.remark.text()
    user.session.set_blind(False)

    assert user.session.study.threshold_step == step
    user.click(vote.threshold_button)
    assert not section.isVisible()
    assert DISAGREEMENT not in layers
    assert not layers[FUSED].data[UNSEEN].any()
