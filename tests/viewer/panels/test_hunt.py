"""A researcher's job, through keys and widgets."""

from dataclasses import replace

import numpy as np
import pandas as pd
from qtpy.QtCore import QPoint
from qtpy.QtWidgets import QFileDialog, QLabel

from napari_pe import read_scan
from napari_pe.pipeline.prediction import Prediction
from napari_pe.viewer.canvas.overlays import ERRORS
from tests.files import write
from tests.studies import LEFT, RIGHT_TOO, TINY, UNSEEN


def test_stepping_through_one_studys_failures(user, made_up, store, tmp_path):
    made_up.keep(store)
    user.drop(write(tmp_path / "ct.nii", made_up.scan.hu, made_up.scan))
    user.drop(write(tmp_path / "mask.nii", np.asarray(made_up.truth), made_up.scan))
    user.answer("Return")
    hunt, views = user.panel.hunt, user.session.view
    user.press("F")
    assert user.cells(hunt)[0] == ["ct", "missed", "40", "0%", "-", "13", "2", ""]
    assert "HU\nK = 2 would catch it. Seen by InceptionResNetV2-Adam, " in hunt.details.text()
    assert made_up.mask(TINY)[views.cursor]
    labels = np.asarray(user.viewer.layers[ERRORS].data)
    assert np.array_equal(labels == 2, made_up.mask(TINY, UNSEEN))
    assert np.array_equal(labels == 3, made_up.mask(LEFT, RIGHT_TOO))

    user.press("F")
    assert hunt.details.text().endswith("No K would catch it. No member saw it.")
    assert user.panel.views.along.plane is not None
    user.press("F2")
    user.answer(*"x" * 61, "Return")
    assert "at most 60" in str([one.text() for one in user.dialog().findChildren(QLabel)])
    user.answer("Backspace", "Return")
    assert hunt.details.text().endswith("Tag: " + "x" * 60)
    visited = []
    for _ in range(4):
        user.press("G")
        visited.append(user.session.view.cursor[0])
    assert visited == [9, 12, 18, 8]
    user.press("Y", "Y", "F")
    assert made_up.mask(LEFT)[views.cursor]
    user.press("T")
    assert not user.cells(hunt)
    user.press("T", "T", "T", *"Y" * 5, ",", ",", ",", ",")
    assert hunt.heading.text() == "1 missed, 2 false at K = 2 of 10"
    assert not (np.asarray(user.viewer.layers[ERRORS].data)[TINY] == 2).any()
    user.click(hunt.strip, QPoint(round(hunt.strip.width() * 30.5 / 50), 20))
    assert user.session.view.cursor[0] == 30

    user.session.study.set_truth(None)
    user.session.view.go_to((12, 70, 40))
    tiles = [
        tile.grab().toImage().pixelColor(tile.rect().center()) for tile in hunt.grid.tiles.values()
    ]
    assert [colour.red() > colour.blue() + 30 for colour in tiles] == [True] * 2 + [False] * 8


def test_a_cohorts_smallest_miss_opens_its_own_study_there(
    user, made_up, store, tmp_path, monkeypatch
):
    for name, k in (("a", 2), ("b", 6)):
        scan = replace(made_up.scan, hu=made_up.scan.hu + k)
        study = made_up.review(
            store, scan=read_scan(write(tmp_path / f"{name}.nii", scan.hu, scan))
        ).study
        study.choose_k(k)
        for folder in ("results/studies", "results"):
            Prediction(study, "none").save(tmp_path / folder)
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path / "results"))
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "f.csv"), ""))
    hunt = user.panel.hunt
    user.panel.toolbar.ask_cohort()
    user.wait()
    user.resize(1366, 768)
    assert hunt.heading.text() == "2 scans: 3 missed, 4 false at their own K"
    for name, k, box in (("b", 6, TINY), ("a", 2, UNSEEN), ("b", 6, UNSEEN)):
        user.press("F")
        user.wait()
        user.press("F2")
        user.answer(*f"fat{k}", "Return")
        user.wait()
        assert (user.session.study.scan.name, user.session.study.k) == (name, k)
        assert made_up.mask(box)[user.session.view.cursor]
        assert user.canvas.layers.shown(ERRORS)
    assert [row[-1] for row in user.cells(hunt)[:4]] == ["fat6", "fat2", "fat6", ""]
    assert not user.panel.tabs.currentWidget().verticalScrollBar().isVisible()
    assert hunt.table.rowAt(hunt.table.viewport().height() - 1) not in range(4)
    user.click(user.panel.vote.threshold_button)
    user.qtbot.waitUntil(
        lambda: not user.panel.tabs.currentWidget().verticalScrollBar().isVisible()
    )
    user.press(*["Shift+F2"] * 3)
    user.click(hunt.export_button)
    table = pd.read_csv(tmp_path / "f.csv")
    assert table[["study", "volume_mm3", "tag"]].to_numpy().tolist() == [
        ["b", 40, "fat6"],
        ["b", 360, "fat6"],
    ]
    user.press("Shift+F2", ".")
    user.wait()
    assert hunt.heading.text() == "2 scans: 4 missed, 4 false at K = 7"

    write(tmp_path / "a.nii", made_up.scan.hu, made_up.scan)
    user.press("Shift+F")
    user.wait()
    assert "no longer the scan" in user.panel.messages.error.text()
