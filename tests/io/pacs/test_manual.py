"""The manual's round trip, with its own settings and commands, on free ports."""

import json
import re
import shlex
import subprocess
import sys
from contextlib import chdir

from napari_pe import read_scan
from tests.commands import ROOT, blocks, documented, run
from tests.io.pacs.studies import sign_a_read, study_uid, write_study
from tests.orthanc import running

PAGE = ROOT / "docs" / "pacs.md"


def test_the_manuals_round_trip(dicom_tools, coarse, store, tmp_path):
    settings = json.loads(blocks(PAGE, "json")[0])
    ports = str(settings.pop("HttpPort")), str(settings.pop("DicomPort"))
    write_study(tmp_path / "my-scan", coarse.scan, 1)
    with chdir(tmp_path), running(tmp_path, settings) as orthanc:
        free = dict(zip(ports, map(str, (orthanc.http_port, orthanc.dicom_port)), strict=True))

        def here(command):
            return [re.sub("|".join(free), lambda port: free[port[0]], word) for word in command]

        _, *load = here(shlex.split(blocks(PAGE, "sh")[0].splitlines()[0]))
        subprocess.run([sys.executable, *load], check=True)
        uid = run(here(documented("napari-pe pacs find"))).split()[-1]
        run([word.replace("STUDY_UID", uid) for word in here(documented("napari-pe pacs get"))])
        sign_a_read(read_scan("fetched"), store)
        run(here(documented("napari-pe pacs send")), "--yes")
        assert orthanc.modalities(study_uid(1)) == ["DOC", "OT", "SEG", "SR"]
