"""Fetching from a local Orthanc against plain loops, and `receive` with 100 studies.

Usage: python benchmarks/pacs.py [fetch] [receive] [--studies N] [--starter]

`fetch` uses a real chest if NAPARI_PE_DATA is set, and else a phantom. `receive` is sent small
phantoms by dcmtk's storescu, and without --starter a threshold stands in for the model.
"""

import argparse
import os
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any
from unittest.mock import patch

import psutil
import pydicom
from common import gigabytes, large_phantom, row, seconds
from dicomweb_client.api import DICOMwebClient
from pynetdicom import AE, build_role, evt, sop_class

import napari_pe
from napari_pe.pipeline.predictor import Predictor

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.io.pacs.studies import thresholded, write_study
from tests.orthanc import LOOPBACK, Orthanc, running, storescu

REPEATS = 3


def web_loop(orthanc: Orthanc, first: Any, out: Path) -> None:
    client = DICOMwebClient(orthanc.web)
    where = first.StudyInstanceUID, first.SeriesInstanceUID
    for i, match in enumerate(client.search_for_instances(*where)):
        client.retrieve_instance(*where, match["00080018"]["Value"][0]).save_as(out / f"{i}.dcm")


def dimse_loop(orthanc: Orthanc, first: Any, out: Path) -> None:
    def keep(event: Any) -> int:
        (out / f"{event.request.AffectedSOPInstanceUID}.dcm").write_bytes(event.encoded_dataset())
        return 0

    find = sop_class.StudyRootQueryRetrieveInformationModelFind
    get = sop_class.StudyRootQueryRetrieveInformationModelGet
    entity = AE("NAPARI_PE")
    for service in (find, get):
        entity.add_requested_context(service)
    entity.add_requested_context(first.SOPClassUID, first.file_meta.TransferSyntaxUID)
    link = entity.associate(
        LOOPBACK,
        orthanc.dicom_port,
        ae_title="ORTHANC",
        ext_neg=[build_role(first.SOPClassUID, scp_role=True)],
        evt_handlers=[(evt.EVT_C_STORE, keep)],
    )
    request = pydicom.Dataset()
    request.QueryRetrieveLevel, request.SOPInstanceUID = "IMAGE", ""
    request.StudyInstanceUID = first.StudyInstanceUID
    request.SeriesInstanceUID = first.SeriesInstanceUID
    for uid in [match.SOPInstanceUID for _, match in link.send_c_find(request, find) if match]:
        request.SOPInstanceUID = uid
        list(link.send_c_get(request, get))
    link.release()


def fetch(scratch: Path) -> None:
    series = {"a phantom": scratch / "plain"}
    if data := os.environ.get("NAPARI_PE_DATA"):
        chest = Path(data) / "contrast-chests" / "LIDC-IDRI-0001"
        series = {f"{chest.name}, JPEG-LS": chest, f"{chest.name}, uncompressed": scratch / "plain"}
        (scratch / "plain").mkdir()
        for path in chest.iterdir():
            file = pydicom.dcmread(path)
            file.decompress()
            file.StudyInstanceUID, file.SeriesInstanceUID = "2.25.1", "2.25.2"
            file.save_as(scratch / "plain" / path.name)
    else:
        write_study(scratch / "plain", large_phantom(133)[0], 1)

    def timed(action: Callable[[Path], object], count: int) -> float:
        with tempfile.TemporaryDirectory(dir=scratch) as out:
            took = seconds(partial(action, Path(out)))
            assert len(list(Path(out).rglob("*.dcm"))) == count
        return took

    print("| What | On | Ours | Theirs | Ratio |\n| --- | --- | --- | --- | --- |")
    with running(scratch) as orthanc:
        for name, folder in series.items():
            orthanc.load(folder)
            files = sorted(folder.iterdir())
            first = pydicom.dcmread(files[0])
            for protocol, address, loop in (
                ("DICOMweb", orthanc.web, web_loop),
                ("C-GET", orthanc.dimse, dimse_loop),
            ):
                ours = partial(napari_pe.fetch_from_pacs, address, first.StudyInstanceUID)
                actions = ours, partial(loop, orthanc, first)
                # They take turns, so that a busy spell falls on both.
                turns = [[timed(one, len(files)) for one in actions] for _ in range(REPEATS)]
                medians = map(statistics.median, zip(*turns, strict=True))
                row(f"fetching by {protocol}, against a loop", name, *medians)


def receive(scratch: Path, count: int) -> None:
    scan = napari_pe.make_phantom(11, spacing=(10.0, 4.0, 5.0)).scan
    folders = [write_study(scratch / "sent" / str(i), scan, i) for i in range(1, count + 1)]
    ports, stop, memory = SimpleQueue[int](), threading.Event(), []

    def searched(study: Any) -> None:
        assert study.triage_score is not None, study
        memory.append(1000 * gigabytes(psutil.Process()))

    options = {"port": 0, "quiet_seconds": 0.2, "stop": stop, "on_listening": ports.put}
    node = threading.Thread(
        target=partial(napari_pe.receive, scratch / "in", ["SCANNER"], on_study=searched, **options)
    )
    node.start()
    try:
        port, start, behind = ports.get(timeout=60), time.perf_counter(), 0
        for sent, folder in enumerate(folders, 1):
            assert storescu(port, folder) == 0
            behind = max(behind, sent - len(memory))
        sending = time.perf_counter() - start
        while len(memory) < count and node.is_alive():
            time.sleep(0.05)
    finally:
        stop.set()
    lag, tenth = time.perf_counter() - start - sending, max(1, count // 10)
    early, late = map(statistics.median, (memory[tenth : 2 * tenth], memory[-tenth:]))
    print(
        f"receive: {count} studies of {len(scan.hu)} images came in {sending:.0f} s. At most "
        f"{behind} were waiting, and the last was listed {lag:.1f} s after it came. "
        f"Memory: {early:.0f} MB in the second tenth, and {late:.0f} MB in the last."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", default=("fetch", "receive"))
    parser.add_argument("--studies", type=int, default=100)
    parser.add_argument("--starter", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(NAPARI_PE_REVIEWS=f"{folder}/reviews", NAPARI_PE_SETTINGS=folder)
        if "fetch" in arguments.parts:
            fetch(Path(folder))
        if "receive" in arguments.parts:
            predict = Predictor.predict if arguments.starter else thresholded
            with patch.object(Predictor, "predict", predict):
                receive(Path(folder), arguments.studies)
