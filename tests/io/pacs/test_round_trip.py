"""Find, fetch, sign and send, against a real Orthanc."""

import json
import os
import stat
from dataclasses import replace

import numpy as np
import pydicom
import pytest

from napari_pe import (
    InputError,
    export_review,
    fetch_from_pacs,
    find_in_pacs,
    read_mask,
    read_scan,
    send_to_pacs,
)
from napari_pe.export.dicom_uids import Edition
from napari_pe.io.pacs.cache import Cache
from napari_pe.io.pacs.client import connect
from napari_pe.io.pacs.records import Query
from napari_pe.io.pacs.servers import PacsSettings, find_server
from napari_pe.pipeline.sending import left_on_servers
from tests.commands import run
from tests.export.test_exports import errors
from tests.files import write
from tests.io.pacs.studies import sign_a_read, study_uid, write_study

BOTH = pytest.mark.parametrize("protocol", ["web", "dimse"])
ONE_READ = ["DOC", "OT", "SEG", "SR"]
EVERY_CHEST = bool(os.environ.get("NAPARI_PE_ALL_CHESTS"))


def pacs(*arguments, code=0):
    return run(["napari-pe", "pacs"], *arguments, code=code)


@pytest.mark.parametrize(
    ("protocol", "chest"), [("web", "QIN-LSC-0064"), ("dimse", "LIDC-IDRI-0001")]
)
def test_a_real_chest_goes_there_and_back(orthanc, data, store, tmp_path, protocol, chest):
    server = "--server", getattr(orthanc, protocol)
    for source in sorted((data / "contrast-chests").glob("*/" if EVERY_CHEST else chest)):
        orthanc.load(source)
        out, header = tmp_path / source.name, pydicom.dcmread(min(source.iterdir()))
        (found,) = json.loads(pacs("find", *server, "--id", header.PatientID, "--json"))
        pacs("get", found["uid"], *server, "--out", out / "scan")
        scan = read_scan(out / "scan")
        assert scan.identity == read_scan(source).identity

        before = orthanc.modalities(found["uid"])
        review, painted = sign_a_read(scan, store, f"Reader by {protocol}")
        assert header.PatientID in pacs("send", out / "scan", *server, "--yes")
        assert orthanc.modalities(found["uid"]) == sorted(before + ONE_READ)
        edition, inherited = (
            Edition.of(review.record, header, identified=True),
            errors(scan.files[0]),
        )
        for kind in ("seg", "sr", "pdf", "key images"):
            fetched = fetch_from_pacs(server[1], found["uid"], out, series=edition.uid(kind))
            (back,) = fetched.folder.iterdir()
            assert errors(back) <= inherited
            if kind == "seg":
                assert np.array_equal(read_mask(back, scan), painted)


@BOTH
def test_each_field_finds_its_studies(orthanc, protocol):
    def patients(**query):
        found = find_in_pacs(getattr(orthanc, protocol), **query)
        assert not found.more
        return [int(study.patient_id.removeprefix("ID-")) for study in found.studies]

    assert patients(date="2026-03-01..2026-03-05") == [5, 4, 3, 2, 1]
    assert patients(date="2026-03-02") == patients(patient_id="ID-2") == [2]
    assert patients(accession="A3") == patients(name="phantom, 3") == [3]
    assert patients(name="müll", date="2026-03-04..") == [5]
    assert patients(accession="A3", patient_id="ID-2") == patients(name="möll") == []
    with connect(find_server(getattr(orthanc, protocol))) as client:
        client.check()
        few = client.find_studies(Query(date="2026-03-01..2026-03-05"), most=3)
        assert (len(few.studies), few.more) == (3, True)
    listed = pacs("find", "--server", getattr(orthanc, protocol), "--accession", "A5")
    assert all(word in listed for word in ("2026-03-05", "MÜLLER JO", "ID-5", study_uid(5)))
    assert "No CT study" in pacs("find", "--server", getattr(orthanc, protocol), "--id", "none")


@pytest.mark.parametrize("way", ["web", "get", "move"])
def test_the_thin_contrast_series_is_proposed_and_fetched(orthanc, phantoms, tmp_path, way):
    server = ["--server", orthanc.web if way == "web" else orthanc.dimse]
    server += ["--move-port", orthanc.move_port] * (way == "move")
    said = pacs("get", study_uid(1), *server, "--out", tmp_path)
    assert "Series 3 (Thorax" in said
    assert "5 mm thick" in said
    assert read_scan(tmp_path).identity == read_scan(phantoms / "1").identity
    with pytest.raises(InputError, match="3 of the study's series match 'thorax'"):
        pacs("get", study_uid(1), *server, "--out", tmp_path, "--series", "thorax")


@BOTH
def test_sending_twice_makes_no_duplicate_and_a_correction_is_added(
    orthanc, coarse, store, tmp_path, protocol
):
    patient, server = 10 + (protocol == "web"), getattr(orthanc, protocol)
    orthanc.load(folder := write_study(tmp_path / "ct", coarse.scan, patient, StudyDate="20250101"))
    review, _ = sign_a_read(read_scan(folder), store)
    exported, asked = export_review(review, tmp_path / "out", identified=True), []
    assert not send_to_pacs(server, exported, confirm=asked.append)
    assert (asked[0]["Patient"], asked[0]["Server"]) == (f"Phantom {patient}, ID-{patient}", server)
    with pytest.raises(InputError, match="Nothing was sent"):
        pacs("send", exported, "--server", server)
    assert orthanc.modalities(study_uid(patient)) == []
    for what in (exported, folder):
        pacs("send", what, "--server", server, "--yes")
        assert orthanc.modalities(study_uid(patient)) == ONE_READ

    assert not left_on_servers(review.record, store)
    review.withdraw_signature()
    assert "The withdrawn report is still on" in left_on_servers(review.record, store)
    review.conclude("indeterminate")
    review.sign()
    with pytest.raises(InputError, match="has been withdrawn"):
        pacs("send", exported, "--server", server, "--yes")
    assert left_on_servers(review.record, store).endswith("Send a correction.")
    assert "stays on the PACS" in pacs("send", folder, "--server", server, "--yes")
    assert not left_on_servers(review.record, store)
    assert orthanc.modalities(study_uid(patient)) == sorted(2 * ONE_READ)


def test_what_is_no_signed_read_of_a_patient_is_never_sent(orthanc, coarse, store, tmp_path):
    def refused(read, why):
        with pytest.raises(InputError, match=why):
            send_to_pacs(orthanc.web, read, confirm=lambda facts: True)

    def signed(patient, **tags):
        folder = write_study(tmp_path / str(patient), coarse.scan, patient, **tags)
        return sign_a_read(read_scan(folder), store)[0]

    review = signed(20)
    refused(export_review(review, tmp_path / "anonymous").parent, "anonymous")
    review.withdraw_signature()
    refused(review, "Only a signed read")
    refused(export_review(review, tmp_path, identified=True), "Only a signed read")
    refused(synthetic := signed(21, SyntheticData="YES"), "synthetic")
    refused(export_review(synthetic, tmp_path, identified=True), "not of a patient's")
    refused(signed(22, StudyInstanceUID="0"), "no real study UID")
    refused(sign_a_read(coarse.scan, store)[0], "synthetic")
    nifti = read_scan(write(tmp_path / "a.nii", coarse.scan.hu + 1, coarse.scan))
    refused(sign_a_read(replace(nifti, synthetic=False), store)[0], "not read from DICOM")
    assert [orthanc.modalities(study_uid(patient)) for patient in (20, 21)] == [[], []]


@BOTH
def test_a_series_that_has_grown_at_the_server_is_completed(orthanc, coarse, tmp_path, protocol):
    patient = 30 + (protocol == "web")
    whole = write_study(tmp_path / "ct", coarse.scan, patient, StudyDate="20250101")
    files = sorted(whole.iterdir())
    orthanc.load(*files[:10])
    late = iter([files[10:20]])

    def fetch():
        def progress(done, total):
            orthanc.load(*next(late, ()))

        return fetch_from_pacs(getattr(orthanc, protocol), study_uid(patient), progress=progress)

    assert len(list(fetch().folder.iterdir())) == 20
    orthanc.load(*files[20:])
    assert read_scan(fetch().folder).identity == read_scan(whole).identity


def test_the_cache_is_private_and_drops_what_was_used_longest_ago(orthanc):
    def fetch(patient):
        counts = []
        fetched = fetch_from_pacs(
            orthanc.web, study_uid(patient), progress=lambda *n: counts.append(n)
        )
        return fetched.folder, len(counts)

    cache, (second, _) = Cache(), fetch(2)
    assert os.name == "nt" or stat.S_IMODE(cache.root.stat().st_mode) == 0o700
    PacsSettings(cache_gb=2.5 * cache.size_bytes() / 1e9).store()
    third, _ = fetch(3)
    assert fetch(2) == (second, 0)
    fourth, _ = fetch(4)
    assert [folder.exists() for folder in (second, third, fourth)] == [True, False, True]
    (own := cache.root / "notes.txt").write_text("the user's")
    pacs("clear-cache")
    assert list(cache.root.rglob("*.dcm")) == []
    assert own.exists()
