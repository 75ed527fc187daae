from pathlib import Path

from napari_pe import Model
from napari_pe.pipeline import diagnosis
from tests.commands import run


def test_a_sound_install_passes_and_names_no_path():
    said = run(["napari-pe", "doctor", "--device", "cpu"])
    subjects = [line.split()[1] for line in said.splitlines() if line.startswith("ok")]
    assert subjects[-4:] == ["model", "device", "agreement", "tables"]
    assert Model.load().identity in said
    assert str(Path.home()) not in said


def test_each_fault_is_named_and_the_other_checks_go_on(monkeypatch):
    def unloadable():
        raise OSError("dlopen(/Users/Jo Doe/lib/libomp.dylib): not found")

    installed = diagnosis._installed
    monkeypatch.setattr(diagnosis, "_installed", lambda n: "1.0" if n == "loky" else installed(n))
    monkeypatch.setattr(diagnosis, "_tabular_learners", unloadable)
    said = run(["napari-pe", "doctor", "--device", "no such"], code=1)
    failed = [line.split()[1] for line in said.splitlines() if line.startswith("FAIL")]
    assert failed == ["libraries", "device", "agreement", "tables"]
    assert "Install loky>=" in said
    assert "dlopen(libomp.dylib)" in said
