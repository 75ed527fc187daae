import pytest

from napari_pe import Model
from tests.session.rig import Rig, make_patients


@pytest.fixture(scope="session")
def model():
    return Model.load()


@pytest.fixture(scope="session")
def patients(coarse, tmp_path_factory):
    return make_patients(coarse.scan, tmp_path_factory.mktemp("patients"))


@pytest.fixture
def rig(model, store, patients):
    return Rig(model, store, patients)


@pytest.fixture
def session(rig):
    return rig.session
