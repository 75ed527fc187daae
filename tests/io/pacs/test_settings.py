"""Servers, searches and the choice of a series, none of which needs a connection."""

import socket
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_pe import InputError, find_in_pacs
from napari_pe.io.pacs.proposal import propose
from napari_pe.io.pacs.records import Query, RemoteSeries
from napari_pe.io.pacs.secrets import forget_secret, keep_secret, secret_of
from napari_pe.io.pacs.servers import PacsSettings, Server, find_server
from tests.commands import run


@pytest.fixture(autouse=True)
def no_connection(monkeypatch):
    for name in ("getaddrinfo", "create_connection"):
        monkeypatch.setattr(socket, name, lambda *_, **__: pytest.fail("it tried to connect"))


@pytest.mark.parametrize(
    ("server", "why"),
    [
        ("", "No server is named"),
        ("main", r"No server is named main \(set up: none\)"),
        ("ftp://pacs.invalid", "expected http"),
        ("dicom://pacs.invalid:104", "expected http"),
        ("dicom://PACS@pacs.invalid", "expected http"),
        ("dicom://SEVENTEEN_LETTERS@pacs.invalid:104", "an AE title has 1 to 16"),
        ("https://reader:hunter2@pacs.invalid", "must hold no login"),
        ("https://pacs.invalid/?token=hunter2", "must hold no login"),
        ("https://reader:hunter2", "expected http"),
        ("reader:hunter2@pacs.invalid", "expected http"),
    ],
)
def test_an_unusable_server_is_refused_without_its_password(server, why):
    with pytest.raises(InputError, match=why) as refusal:
        find_in_pacs(server)
    assert "hunter2" not in str(refusal.value)


def test_without_a_server_nothing_is_tried():
    assert "Missing option '--server'" in run(["napari-pe", "pacs", "find"], code=2)


def test_a_login_does_not_cross_the_network_in_the_clear(monkeypatch):
    monkeypatch.setenv("NAPARI_PE_PACS_TOKEN", "hunter2")
    with pytest.raises(InputError, match="can be read by others"):
        find_in_pacs("http://pacs.invalid/dicom-web")
    assert find_server("https://pacs.invalid/dicom-web").login == "token"


def test_a_secret_belongs_to_its_address_and_needs_a_safe_keyring(own_keyring, monkeypatch):
    server = Server(name="Main", address="https://pacs.invalid", login="token")
    keep_secret(server, "hunter2")
    assert secret_of(server) == "hunter2"
    with pytest.raises(InputError, match="There is no token"):
        secret_of(find_server(server, address="https://other.invalid"))
    forget_secret(server)
    monkeypatch.setattr(own_keyring, "priority", 0.5)
    with pytest.raises(InputError, match="set NAPARI_PE_PACS_TOKEN"):
        keep_secret(server, "hunter2")
    assert own_keyring.secrets == {}


def test_servers_are_kept_by_their_names():
    first, second = (Server(name=name, address="dicom://A@pacs.invalid:104") for name in "ab")
    PacsSettings().replacing(None, second).replacing(None, first).store()
    assert find_server("B") == second
    with pytest.raises(InputError, match="named b already"):
        PacsSettings.current().replacing(first, second)
    assert PacsSettings.current().replacing(first, None).servers == (second,)


def test_a_search_is_worded_as_dicom_asks():
    assert Query(date="today").filters()["StudyDate"] == date.today().strftime("%Y%m%d")
    assert Query(date="..2026-03-31").filters()["StudyDate"] == "-20260331"
    assert Query(name="van Dijk, J").filters()["PatientName"] == "van Dijk*^J*"
    for wrong in ("31.03.2026", "2026-02-30", "..", "2026-03-02..2026-03-01"):
        with pytest.raises(InputError, match="Expected a date"):
            Query(date=wrong).filters()


def series(description, images=300, thickness=1.0, **more):
    fields = {"modality": "CT", "contrast_agent": "APPLIED"} | more
    return RemoteSeries(
        "1.1", description, "1", description, instances=images, thickness_mm=thickness, **fields
    )


ANGIOGRAM = series("Thorax 1.0 B30f")
OTHERS = [
    series("Topogram", 1),
    series("Monitoring", 40, 10),
    series("Thorax 5.0 B30f", 60, 5),
    series("Thorax 0.75 B70f", 400, 0.75),
    series("Thorax non-contrast", 500, 0.6),
    series("Thorax 0.6", 500, 0.6, contrast_agent=""),
    series("Thorax PE MIP", 400, 0.6),
    series("Thorax reformat", 400, 0.6, axial=False),
    series("Abdomen", 700, 0.6),
    series("Thorax venous", 500, 0.6),
    series("PE, signed (research)", 1, None, modality="SEG"),
]


@given(st.lists(st.sampled_from(OTHERS), unique=True), st.integers(0, len(OTHERS)))
def test_the_thin_contrast_chest_series_is_proposed_from_among_any_others(others, place):
    assert propose([*others[:place], ANGIOGRAM, *others[place:]]) is ANGIOGRAM


def test_a_study_of_scouts_and_reports_has_nothing_to_propose():
    assert propose([OTHERS[0], OTHERS[-1]]) is None
