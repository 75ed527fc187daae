"""The main job in brief. This file also runs on napari 0.9 with PyQt5."""

import numpy as np

from napari_pe.viewer.canvas.overlays import FUSED


def test_open_run_and_change_k(user, slab_files):
    for path in slab_files:
        user.drop(path)
    user.answer("Return")  # The mask is the ground truth.
    user.run(only=["MobileNetV2-Adam", "MobileNetV2-SGDM", "ResNet18-Adam"])
    volumes, pictures = [], []
    for k in (1, 3):
        user.drag_k(k)
        volumes.append(np.asarray(user.canvas.layers.get(FUSED).data).sum() * 0.8 / 1000)
        pictures.append(user.pixels())
        assert f"{volumes[-1]:.2f} mL at K = {k} of 3" in user.panel.vote.finding.text()
    assert volumes[0] > volumes[1] > 0
    assert not np.array_equal(*pictures)
    assert float(user.panel.truth.cells["scan", "dice"].text()) > 0.5
    assert user.letters() == "APRL"
    user.press("N", "A", "Ctrl+1")
    user.sign()
    assert user.session.review.record.status == "Signed: positive"
    user.viewer.open_sample("napari-pe", "phantom")
    user.panel.show_tab("Findings")
    user.wait()
    assert user.panel.findings.score.text().startswith("Expect clot on")
