import re

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

from napari_pe.viewer.canvas.overlays import FUSED
from tests.files import MADE_UP, write, write_dicom


@pytest.fixture
def section(user):
    user.panel.show_tab("Findings")
    return user.panel.findings


def box(section, label):
    return section.form.inputs[[field.label for field in section.form.schema].index(label)].native


def choose(user, section, label, choice):
    QTest.keyClick(box(section, label), choice[0])
    assert box(section, label).currentText() == choice
    user.wait()


def number(label):
    return float(label.text().rstrip("%"))


def test_each_change_gives_a_score_whose_bars_add_up(user, section):
    assert section.score.text().startswith("Fill in a field")
    assert {box.current_choice for box in section.form.inputs} == {"missing"}
    choose(user, section, "Exam", "Negative")
    assert number(section.form.total) < 0.2
    choose(user, section, "Right-sided", "Yes")
    assert box(section, "Exam").currentText() == "missing"
    assert "Emptied, as no longer possible: Exam" in section.source.text()
    choose(user, section, "Central", "No")
    score, bars = number(section.form.total), [float(b.label) for b in section.form.bars if b.label]
    assert score > 5
    assert bars[0] > 0 > bars[1]
    assert number(section.form.base) + sum(bars) == pytest.approx(score, abs=0.15)
    expected = user.session.findings.explanation.score
    assert section.score.text() == f"Expect clot on about {expected:.0%} of slices"
    assert "such studies" in section.seen.text()
    shares = re.findall(r"([\d.]+)%", section.learners.text())
    assert [float(share) > 5 for share in shares] == [True] * 4
    user.click(section.clear_button)
    assert section.score.text().startswith("Fill in a field")


def test_the_masks_share_shows_once_confirmed_and_no_form_reaches_the_next_study(
    user, section, slab, tmp_path
):
    user.drop(write(tmp_path / "phantom.nii", slab[0].hu, slab[0]))
    user.session.opening.open_files([MADE_UP.with_name("findings.csv")])
    user.wait()
    assert "findings.csv, row 3, by name" in section.source.text()
    user.session.inference.tick(["MobileNetV2-Adam"])
    user.session.inference.run()
    user.wait()
    assert not section.mask_share.isVisible()
    section.confirmed.click()
    share = np.asarray(user.viewer.layers[FUSED].data).any(axis=(1, 2)).mean()
    assert section.mask_share.text().endswith(f"are on {share:.0%} of slices.")
    user.session.act(lambda review: review.judge(review.lesions.rows, "rejected"))
    assert section.mask_share.text().endswith("are on 0% of slices.")
    choose(user, section, "Motion", "Yes")
    assert not section.mask_share.isVisible()

    user.drop(write(tmp_path / "ct.nii", slab[0].hu + 1, slab[0]))
    user.wait()
    assert section.score.text().startswith("Fill in a field")
    assert "no UID or folder name of its own" in section.error.text()


def test_an_own_model_has_its_own_form_and_takes_age_and_sex_from_dicom(
    user, section, own_tabular_folder, own_tabular, coarse, tmp_path
):
    def tags(file, z):
        file.PatientAge, file.PatientSex = "070Y", "M"

    user.session.findings.load_model(own_tabular_folder)
    user.wait()
    user.drop(write_dicom(tmp_path / "ct", coarse.scan, edit=tags))
    user.wait()
    assert (box(section, "Age").text(), box(section, "Sex").currentText()) == ("70", "M")
    QTest.keyClicks(box(section, "D-dimer"), "3,5")
    assert section.score.text() == "Estimating…"
    user.wait()
    expected = own_tabular.score(np.array([[70, 1, 3.5, np.nan, np.nan]]))[0, 0]
    assert section.score.text() == f"Estimated: {expected:.1%}"
    assert not section.confirmed.isVisible()
    QTest.keyClicks(box(section, "D-dimer"), "00")  # 3,500 could be either.
    assert np.isnan(user.session.findings.form[2])
    assert "taken as missing: D-dimer" in section.error.text()
    QTest.keyClick(box(section, "D-dimer"), Qt.Key.Key_Backspace)
    assert user.session.findings.form[2] == 3.5
