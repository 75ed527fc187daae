import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import napari_pe
from napari_pe import make_phantom
from napari_pe.storage.reviews import Store
from tests.files import MADE_UP, cropped
from tests.studies import made_up_study, study_with_anatomy

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
# Idle OpenMP threads would spin, and starve the tests that run beside them.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
LONG_RUNS = ("NAPARI_PE_FUZZ", "NAPARI_PE_KILLS", "NAPARI_PE_REAL_LEARNERS")
"""With one of these set, a single test may rightly take hours."""
TIME_LIMIT = pytest.StashKey()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """In a parallel run, a file's tests stay together, and so do all that use the screen."""
    for item in items if config.pluginmanager.hasplugin("xdist") else ():
        place = item.path.relative_to(Path(__file__).parent).parts
        item.add_marker(pytest.mark.xdist_group("viewer" if "viewer" in place else "-".join(place)))
    for item in items if any(map(os.environ.get, LONG_RUNS)) else ():
        item.add_marker(pytest.mark.timeout(8 * 3600))


@pytest.hookimpl(tryfirst=True)
def pytest_timeout_set_timer(item, settings):
    item.stash[TIME_LIMIT] = settings


@pytest.hookimpl(wrapper=True)
def pytest_exception_interact(node):
    """pytest-timeout stops its timer at a failure, which would let the teardown hang for ever."""
    yield
    if limit := node.stash.get(TIME_LIMIT, None):
        node.config.hook.pytest_timeout_set_timer(item=node, settings=limit)


@pytest.fixture(autouse=True)
def store(tmp_path_factory, monkeypatch):
    """Each test has its own reviews, settings and cache, and none touches the user's."""
    monkeypatch.setenv("NAPARI_PE_REVIEWS", str(tmp_path_factory.mktemp("reviews")))
    for name in ("NAPARI_PE_SETTINGS", "NAPARI_PE_CACHE"):
        monkeypatch.setenv(name, f"{os.environ['NAPARI_PE_REVIEWS']}-{name}")
    return Store()


@pytest.fixture(scope="session")
def made_up():
    return made_up_study()


@pytest.fixture(scope="session")
def with_anatomy():
    return study_with_anatomy()


@pytest.fixture(scope="session")
def data():
    """The folder of real scans, which is not part of the project."""
    folder = os.environ.get("NAPARI_PE_DATA")
    if not folder:
        pytest.skip("needs real scans: set NAPARI_PE_DATA (see docs/development.md)")
    return Path(folder)


@pytest.fixture(scope="session")
def fumpe(data):
    return data / "fumpe" / "CT_scans"


@pytest.fixture(scope="session")
def coarse():
    """A whole chest in few voxels, with a different size and spacing on each axis."""
    return make_phantom(11, spacing=(10.0, 4.0, 5.0))


@pytest.fixture(scope="session")
def sample():
    return make_phantom(0)


@pytest.fixture(scope="session")
def slab(sample):
    """The twelve slices of the sample that hold its saddle embolus: (scan, truth)."""
    return cropped(sample, slice(100, 112))


@pytest.fixture(scope="session")
def own_tabular_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tabular") / "own"
    napari_pe.train_tabular(MADE_UP, "PE", folder, tuning=napari_pe.Tuning(evaluations=1))
    return folder


@pytest.fixture(scope="session")
def own_tabular(own_tabular_folder):
    return napari_pe.TabularModel.load(own_tabular_folder)
