import numpy as np
import psutil
from scipy import ndimage

from napari_pe.viewer.canvas.overlays import FUSED, TRUTH, VOTE_MAP


def test_pat031_from_dropping_the_folder_to_dragging_k(user, fumpe):
    user.drop(fumpe / "PAT031")
    panel, study, layers = user.panel, user.session.study, user.canvas.layers
    assert "trained on this scan" in panel.study.cautions.text()

    # On the screen, the outline encloses grey clot, and just outside it is white contrast.
    pixels = user.pixels()
    outline = pixels[..., 2] - pixels[..., 0] > 15
    enclosed = ndimage.binary_fill_holes(outline)
    around = ndimage.binary_dilation(enclosed, iterations=3) & ~enclosed
    assert (enclosed & ~outline).sum() > 500
    assert np.median(pixels[enclosed & ~outline]) < 160
    assert np.median(pixels[around]) > 210

    panel.show_tab("Masks")
    user.click(panel.members.run_button)
    user.qtbot.waitUntil(lambda: "left" in panel.members.status.text(), timeout=60_000)
    assert layers.get(FUSED).data[user.session.view.cursor[0]].any()
    assert "Incomplete" in panel.vote.remark.text()
    user.wait()
    assert panel.members.status.text() == "Done"
    assert panel.vote.remark.text().startswith("Pulmonary trunk 5")
    assert [layer.name for layer in user.viewer.layers if layer.visible] == [
        *("PAT031 CT", FUSED, TRUTH)
    ]
    assert len(user.viewer.layers) == 15
    assert study.k == user.session.inference.model.card.k_star

    truth, z = np.asarray(layers.get(TRUTH).data) > 0, user.session.view.cursor[0]
    votes = sum(layers.get(member).data[z] for member in study.voters)
    assert np.array_equal(layers.get(VOTE_MAP).data[z], votes)
    for k in (1, 10, 4):
        user.drag_k(k)
        mask = np.asarray(layers.get(FUSED).data) > 0
        assert not (mask[z] & (votes < k)).any()
        assert mask[z].sum() > 0.95 * (votes >= k).sum()
        assert f"{mask.sum() * 0.673828**2 / 1000:.2f} mL at K = {k}" in panel.vote.finding.text()
        for scope, (a, b) in {"scan": (mask, truth), "slice": (mask[z], truth[z])}.items():
            dice = 2 * (a & b).sum() / (a.sum() + b.sum())
            assert panel.truth.cells[scope, "dice"].text() == f"{dice:.2f}"
    user.click(panel.vote.majority_button)
    assert panel.vote.slider.value() == 6
    user.click(panel.vote.k_star_button)
    assert panel.vote.slider.value() == user.session.inference.model.card.k_star
    assert float(panel.truth.cells["scan", "dice"].text()) > 0.5
    # Earlier tests may have left workers of their own.
    assert max(child.memory_info().rss for child in psutil.Process().children()) < 1.2e9

    # Both jobs, on the real scan.
    user.press("N")
    largest = user.session.selection.lesion
    assert largest.volume_mm3 == max(row.volume_mm3 for row in panel.lesions.table.rows)
    assert (largest.level, truth[user.session.view.cursor]) == ("central", True)
    user.press("A", "Ctrl+1")
    user.sign()
    user.press(*"." * 9)
    assert user.cells(panel.lesions)[0][1:3] == ["accepted", largest.side]
    assert user.session.review.lesions.having("accepted")[0].volume_mm3 == largest.volume_mm3
    user.press("F")
    assert user.cells(panel.hunt)[0][1].startswith("missed")
    assert truth[user.session.view.cursor]
    user.press("G")
    z = user.session.view.cursor[0]
    assert study.scores.overlap(10, z).dice < 0.2
