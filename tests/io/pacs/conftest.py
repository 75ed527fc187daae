import keyring
import pytest
from keyring.backend import KeyringBackend

from napari_pe.io.pacs import servers
from tests import orthanc as local
from tests.io.pacs.studies import write_study


class MemoryKeyring(KeyringBackend):
    priority = 1

    def __init__(self):
        self.secrets = {}

    def get_password(self, service, user):
        return self.secrets.get((service, user))

    def set_password(self, service, user, password):
        self.secrets[service, user] = password

    def delete_password(self, service, user):
        self.secrets.pop((service, user), None)


@pytest.fixture(autouse=True)
def own_keyring(monkeypatch):
    """No test touches the user's keyring, or is given their login."""
    for name in (servers.USER_VARIABLE, servers.PASSWORD_VARIABLE, servers.TOKEN_VARIABLE):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(keyring.core, "_keyring_backend", backend := MemoryKeyring())
    return backend


@pytest.fixture(scope="session")
def dicom_tools():
    if not local.INSTALLED:
        pytest.skip("needs the packages orthanc, orthanc-dicomweb and dcmtk")


@pytest.fixture(scope="session")
def phantoms(coarse, tmp_path_factory):
    """Patients 1 to 5, a day apart. Patient 1 has a scout, a thick and an unenhanced series too."""
    root, scan = tmp_path_factory.mktemp("phantoms"), coarse.scan
    thin = {"SliceThickness": 1, "ContrastBolusAgent": "APPLIED", "SeriesDescription": "Thorax"}
    for patient in range(1, 6):
        tags = thin | {"StudyDate": f"2026030{patient}"}
        tags |= {"PatientName": "MÜLLER^JO"} if patient == 5 else {}
        write_study(root / str(patient), scan, patient, series=3, marked=5, **tags)
    write_study(root / "scout", scan, 1, series=1, order=[0], ImageType=["ORIGINAL", "LOCALIZER"])
    write_study(root / "plain", scan, 1, series=2, SliceThickness=0.6, SeriesDescription="Thorax")
    write_study(root / "thick", scan, 1, series=4, marked=2, **thin | {"SliceThickness": 5})
    return root


@pytest.fixture(scope="session")
def orthanc(dicom_tools, phantoms, tmp_path_factory):
    with local.running(tmp_path_factory.mktemp("orthanc")) as server:
        server.load(phantoms)
        yield server
