"""A tabular model that takes the vote's measurements, in the Findings tab."""

import numpy as np
import pytest
from qtpy.QtTest import QTest

from napari_pe import Tuning, train_tabular
from tests.joined import write_cohort
from tests.quick_learners import quick_learners
from tests.viewer.panels.test_figure import open_made_up


@pytest.fixture
def trained(made_up, tmp_path):
    write_cohort(tmp_path, made_up)
    with quick_learners():
        options = {"results": tmp_path / "results", "tuning": Tuning(evaluations=1)}
        train_tabular(tmp_path / "outcomes.csv", "ICU", tmp_path / "icu", **options)
        yield tmp_path / "icu"


def test_its_fields_fill_themselves_and_its_bars_follow_k(user, made_up, store, trained, tmp_path):
    user.resize(1366, 768)
    section, findings = user.panel.findings, user.session.findings
    open_made_up(user, made_up, store)
    user.panel.show_tab("Findings")
    assert findings.explanation  # The shipped model's, which must not be drawn on the new form.
    findings.load_model(trained)
    user.wait()
    (table := tmp_path / "ages.csv").write_text(f"Study,Age\n{made_up.scan.name},70\n")
    findings.open_table(table)
    user.wait()
    age, volume, sides = (widget.native for widget in section.form.inputs)
    assert (age.text(), volume.text(), sides.currentText()) == ("70", "6.26", "both")
    assert "K = 6, whatever your verdicts" in section.source.text()
    assert "Training's" not in section.source.text()
    assert section.width() <= user.panel.tabs.width()
    before = float(section.form.bars[1].label)

    user.session.choose_k(9)
    assert findings.explanation is None
    user.drag_k(10)
    user.wait()
    assert volume.text() == "4.8"
    assert float(section.form.bars[1].label) < before - 5
    expected = findings.model.score(np.array([[70, 4.8, 2]]))[0, 0]
    assert section.score.text() == f"Estimated: {expected:.1%}"
    assert "Training's were by starter" in section.source.text()

    volume.selectAll()
    QTest.keyClicks(volume, "2")
    user.drag_k(6)
    user.wait()
    assert findings.form[1] == 2
    assert user.session.review.record.findings["clot_sides"] is None

    user.session.set_blind(True)
    user.wait()
    assert np.isnan(findings.form).all()
    assert not findings.measuring.values
