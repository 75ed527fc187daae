"""A real Orthanc with its DICOMweb plugin, and dcmtk's storescu, on this machine's free ports."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import requests

PROGRAM = Path("/usr/sbin/Orthanc")
PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
# pynetdicom puts a storescu of its own into the environment.
STORESCU = shutil.which("storescu", path=os.defpath)
INSTALLED = PROGRAM.exists() and PLUGIN.exists() and STORESCU is not None
LOOPBACK = "127.0.0.1"


def free_ports(count):
    sockets = [socket.create_server((LOOPBACK, 0)) for _ in range(count)]
    ports = [one.getsockname()[1] for one in sockets]
    for one in sockets:
        one.close()
    return ports


def storescu(port, *paths, title="SCANNER", options=()):
    """Send files and folders, and return the exit code."""
    command = [
        STORESCU,
        "-aet",
        title,
        "-aec",
        "NAPARI_PE",
        "+sd",
        *options,
        LOOPBACK,
        port,
        *paths,
    ]
    environment = os.environ | {"TCP_NODELAY": "1"}
    return subprocess.run(list(map(str, command)), capture_output=True, env=environment).returncode


@dataclass
class Orthanc:
    http_port: int
    dicom_port: int
    move_port: int
    login: tuple[str, str] | None = None

    @property
    def web(self):
        return f"http://{LOOPBACK}:{self.http_port}/dicom-web"

    @property
    def dimse(self):
        return f"dicom://ORTHANC@{LOOPBACK}:{self.dicom_port}"

    def rest(self, method, path, **options):
        with requests.Session() as session:
            session.trust_env, session.auth = False, self.login
            reply = session.request(method, f"http://{LOOPBACK}:{self.http_port}{path}", **options)
        reply.raise_for_status()
        return reply.json()

    def load(self, *paths):
        """Store files, and the files of folders."""
        for path in paths:
            for file in sorted(path.rglob("*.dcm")) if path.is_dir() else [path]:
                self.rest("POST", "/instances", data=file.read_bytes())

    def modalities(self, study_uid):
        """Return the modality of each object of a study that is no CT."""
        query = {"Level": "Series", "Expand": True, "Query": {"StudyInstanceUID": study_uid}}
        found = self.rest("POST", "/tools/find", json=query)
        kinds = (one["MainDicomTags"]["Modality"] for one in found for _ in one["Instances"])
        return sorted(kind for kind in kinds if kind != "CT")


@contextmanager
def running(folder, settings=None, login=None):
    """Start an Orthanc that keeps its files in `folder`, and answers only this machine."""
    orthanc = Orthanc(*free_ports(3), login)
    settings = {
        "HttpPort": orthanc.http_port,
        "DicomPort": orthanc.dicom_port,
        "RemoteAccessAllowed": False,
        "DicomCheckModalityHost": True,
        "DicomCheckCalledAet": True,
        "DicomAlwaysAllowEcho": False,
        "DicomAlwaysAllowStore": False,
        "DicomModalities": {"napari-pe": ["NAPARI_PE", LOOPBACK, orthanc.move_port]},
        "Plugins": [str(PLUGIN)],
        "SyncStorageArea": False,
        "AuthenticationEnabled": bool(login),
        "RegisteredUsers": dict([login] if login else []),
    } | (settings or {})
    (folder / "orthanc.json").write_text(json.dumps(settings))
    with (folder / "orthanc.log").open("w") as log:
        process = subprocess.Popen(
            [PROGRAM, "orthanc.json"], cwd=folder, stderr=log, env=os.environ | {"TCP_NODELAY": "1"}
        )
    try:
        deadline, up = time.monotonic() + 60, False
        while not up:
            assert process.poll() is None, (folder / "orthanc.log").read_text()
            assert time.monotonic() < deadline
            time.sleep(0.05)
            with suppress(requests.ConnectionError):
                up = orthanc.rest("GET", "/system")
        yield orthanc
    finally:
        process.kill()
        process.wait()
