"""Each fault gives a clear error, shows no half series, and lets a retry resume."""

import errno
import json
import logging
import os
import socket
import ssl
import traceback
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import trustme
from pynetdicom import AE, AllStoragePresentationContexts, evt

from napari_pe import InputError, PEError, fetch_from_pacs, find_in_pacs, read_scan
from napari_pe.base.errors import explain
from napari_pe.io.pacs import fetching
from napari_pe.io.pacs.client import ServerError
from napari_pe.io.pacs.secrets import keep_secret
from napari_pe.io.pacs.servers import PacsSettings, Server, find_server
from napari_pe.pipeline.sending import SignedRead
from tests.io.pacs.relay import relayed, serving
from tests.io.pacs.studies import sign_a_read, study_uid, write_study
from tests.orthanc import LOOPBACK, running

BOTH = pytest.mark.parametrize("protocol", ["web", "dimse"])
SECRET = "correct-horse"


@contextmanager
def answering(answer):
    """Yield the address of a web server whose `answer(request)` is a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = answer(self)
            self.send_response(status)
            for name, value in ({"Content-Type": "application/dicom+json"} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with serving(HTTPServer((LOOPBACK, 0), Handler)) as server:
        yield f"http://{LOOPBACK}:{server.server_port}/dicom-web"


def assert_resumes(server, out, phantoms):
    """Nothing is shown of the half that is there, and only the rest is fetched."""
    with pytest.raises(InputError, match="no DICOM images"):
        read_scan(out)
    here, whole, counts = len(list(out.rglob("*.dcm"))), read_scan(phantoms / "2"), []
    assert 0 < here < len(whole.files)
    fetch_from_pacs(server, study_uid(2), out, progress=lambda done, total: counts.append(done))
    assert counts == list(range(here + 1, len(whole.files) + 1))
    assert read_scan(out).identity == whole.identity


@BOTH
@pytest.mark.parametrize(("stalls", "why"), [(False, "cut the connection"), (True, "within 2 s")])
def test_a_transfer_that_stops_in_mid_series(orthanc, phantoms, tmp_path, protocol, stalls, why):
    with relayed(orthanc, protocol) as relay:
        relay.budget, relay.stalls = 150_000, stalls
        hasty = find_server(relay.address, timeout_seconds=2 if stalls else 30)
        with pytest.raises(PEError, match=rf"{why}\. \d+ of \d+ images are here; try again"):
            fetch_from_pacs(hasty, study_uid(2), tmp_path)
        relay.budget = float("inf")
        assert_resumes(relay.address, tmp_path, phantoms)


@BOTH
def test_a_full_disk(orthanc, phantoms, tmp_path, monkeypatch, protocol):
    write, written = Path.write_bytes, []

    def fill_up(path, content):
        written.append(write(path, content[: None if len(written) < 9 else 100]))
        if len(written) > 9:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        with pytest.raises(OSError, match="No space left") as refusal:
            fetch_from_pacs(getattr(orthanc, protocol), study_uid(2), tmp_path)
    assert str(tmp_path) in explain(refusal.value)
    assert_resumes(getattr(orthanc, protocol), tmp_path, phantoms)


@pytest.mark.parametrize("form", ["http://{}:{}/dicom-web", "dicom://PACS@{}:{}"])
def test_a_server_that_is_silent_or_off_and_no_error_quotes_the_search(form):
    with socket.socket() as mute:
        mute.bind((LOOPBACK, 0))
        server = find_server(form.format(*mute.getsockname()), timeout_seconds=0.3)
        for why in ("could not be reached|within 0.3 s", "did not answer within 0.3 s"):
            with pytest.raises(PEError, match=why) as refusal:
                find_in_pacs(server, name="Qxzjoe")
            assert "Qxzjoe" not in explain(refusal.value)
            mute.listen()


def test_a_login_comes_from_the_keyring_or_the_environment_and_is_never_shown(
    dicom_tools, tmp_path, monkeypatch, caplog
):
    caplog.set_level(logging.DEBUG)
    with running(tmp_path, login=("reader", SECRET)) as orthanc:
        with pytest.raises(PEError, match=r"wants a login \(HTTP 401\)"):
            find_in_pacs(orthanc.web)
        saved = Server(name="Main", address=orthanc.web, login="password", user="reader")
        PacsSettings(servers=(saved,)).store()
        with pytest.raises(PEError, match="There is no password"):
            find_in_pacs("main")
        keep_secret(saved, f"{SECRET}-not")
        with pytest.raises(PEError, match=r"Main .* refused the login") as refusal:
            find_in_pacs("main")
        keep_secret(saved, SECRET)
        assert find_in_pacs("main").studies == []
        monkeypatch.setenv("NAPARI_PE_PACS_USER", "reader")
        monkeypatch.setenv("NAPARI_PE_PACS_PASSWORD", SECRET)
        assert find_in_pacs(orthanc.web).studies == []
    shown = *traceback.format_exception(refusal.value), caplog.text, PacsSettings.path().read_text()
    assert SECRET not in "".join(shown)
    assert "Authorization" not in caplog.text


def test_a_token_goes_to_the_named_server_and_follows_no_redirect_or_proxy(monkeypatch):
    seen, strayed = [], []
    with answering(lambda request: strayed.append(request) or (204, {}, b"")) as elsewhere:
        monkeypatch.setenv("NAPARI_PE_PACS_TOKEN", SECRET)
        monkeypatch.setenv("http_proxy", elsewhere)
        monkeypatch.setenv("no_proxy", "")

        def redirect(request):
            seen.append(request.headers["Authorization"])
            return 302, {"Location": elsewhere}, b""

        with answering(redirect) as address, pytest.raises(PEError, match="redirects"):
            find_in_pacs(address)
    assert (seen, strayed) == ([f"Bearer {SECRET}"], [])


def test_a_dimse_server_that_does_not_know_us(orthanc, tmp_path):
    with pytest.raises(PEError, match=r"OTHER@.* refused the login\. Check its AE title"):
        find_in_pacs(orthanc.dimse.replace("ORTHANC", "OTHER"))
    with pytest.raises(PEError, match=r"refused the login.* knows STRANGER"):
        find_in_pacs(find_server(orthanc.dimse, own_title="STRANGER"))
    with pytest.raises(PEError, match="has no study with that UID"):
        fetch_from_pacs(orthanc.dimse, "2.25.404", tmp_path)


@BOTH
def test_tls_is_verified(orthanc, tmp_path, protocol):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(pem := str(tmp_path / "authority.pem"))
    for name, trusted, why in (
        (LOOPBACK, "", "not trusted .unable to get local issuer"),
        ("other.invalid", pem, "not trusted .IP address mismatch"),
        (LOOPBACK, pem, None),
    ):
        authority.issue_cert(name).configure_cert(tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
        with relayed(orthanc, protocol, tls) as relay:
            server = find_server(relay.address, authority=trusted)
            if why:
                with pytest.raises(PEError, match=why):
                    find_in_pacs(server)
            else:
                assert fetch_from_pacs(server, study_uid(2), tmp_path).folder.exists()


def test_a_server_that_cuts_its_lists_short_still_gives_the_whole_series(
    dicom_tools, phantoms, tmp_path
):
    def stop(done, total):
        if done == 9:
            raise KeyboardInterrupt

    with running(tmp_path, {"LimitFindInstances": 3}) as orthanc:
        orthanc.load(phantoms / "2")
        for address in (orthanc.web, orthanc.dimse):
            with pytest.raises(KeyboardInterrupt):
                fetch_from_pacs(address, study_uid(2), progress=stop)
            folder = fetch_from_pacs(address, study_uid(2)).folder
            assert read_scan(folder).identity == read_scan(phantoms / "2").identity


def match(uid, **more):
    return {"0020000D": {"vr": "UI", "Value": [uid]}, **more}


def test_short_pages_an_ignored_offset_and_replies_that_are_not_dicomweb():
    odd = {
        "00080020": {"vr": "DA", "Value": [[]]},
        "00100020": {"vr": "LO", "Value": ["a\x1b[2Jb"]},
    }
    studies = [match(f"2.25.{i}", **odd) for i in range(5)]

    def two_at_a_time(request):
        asked = parse_qs(urlsplit(request.path).query)
        if int(asked["limit"][0]) > 200:
            return 400, {}, b""
        page = studies[int(asked["offset"][0]) :][:2]
        return (200, {}, page) if page else (204, {}, b"")

    for answer in (two_at_a_time, lambda request: (200, {}, studies)):
        with answering(answer) as address:
            assert [study.patient_id for study in find_in_pacs(address).studies] == ["a [2Jb"] * 5
    for reply, why in (
        ((200, {}, b"<html>Log in</html>"), "is not DICOMweb"),
        ((200, {}, {"error": "no"}), "is not DICOMweb"),
        ((404, {}, b""), "HTTP 404. Check the address"),
        ((503, {}, b""), "HTTP 503"),
    ):
        with answering(lambda _, r=reply: r) as address, pytest.raises(PEError, match=why):
            find_in_pacs(address)


@pytest.mark.parametrize(("fault", "why"), [("cut", "cut the"), ("other", "of another series")])
def test_half_an_image_or_another_patients_is_not_kept(phantoms, tmp_path, fault, why):
    """The reply has no length, so only the image itself shows that it was cut."""
    image = min((phantoms / ("2" if fault == "cut" else "3")).iterdir()).read_bytes()
    series = {
        "0020000E": {"vr": "UI", "Value": [f"{study_uid(2)}.3"]},
        "00201209": {"vr": "IS", "Value": [30]},
    }

    def answer(request):
        if "?" in request.path:
            return 200, {}, [series]
        body = b"--b\r\nContent-Type: application/dicom\r\n\r\n" + image
        kind = {"Content-Type": "multipart/related; boundary=b"}
        return 200, kind, body[:-500] if fault == "cut" else body + b"\r\n--b--"

    with answering(answer) as address, pytest.raises(PEError, match=why):
        fetch_from_pacs(address, study_uid(2), tmp_path)
    assert list(tmp_path.rglob("*.dcm")) == []


def test_a_refused_store_names_what_was_refused_and_a_retry_completes_it(coarse, store, tmp_path):
    review, _ = sign_a_read(read_scan(write_study(tmp_path, coarse.scan, 40)), store)
    read, held, full = SignedRead.of(review), {}, ["SEG"]

    def on_store(event):
        if event.dataset.Modality in full:
            return 0xA700
        if event.dataset.SOPInstanceUID in held:
            return 0x0111
        held[event.dataset.SOPInstanceUID] = event.dataset.Modality
        return 0

    entity = AE("PACS")
    entity.supported_contexts = AllStoragePresentationContexts
    node = entity.start_server(
        (LOOPBACK, 0), block=False, evt_handlers=[(evt.EVT_C_STORE, on_store)]
    )
    try:
        server = find_server("dicom://PACS@{}:{}".format(*node.server_address))
        with pytest.raises(
            PEError, match=r"refused the SEG \(out of space.*holds 3 of the read's 4"
        ):
            read.send(server, store)
        full.clear()
        read.send(server, store)
    finally:
        entity.shutdown()
    assert sorted(held.values()) == ["DOC", "OT", "SEG", "SR"]

    failed = {"00081198": {"vr": "SQ", "Value": [{"00081197": {"vr": "US", "Value": [0x122]}}]}}
    for reply, why in (
        ((409, {}, failed), "does not take this kind"),
        ((202, {}, failed), "does not take this kind"),
        ((507, {}, b"full"), "HTTP 507"),
        ((200, {"Content-Type": "text/html"}, b"<html>Log in</html>"), "gave no receipt"),
        ((401, {}, b""), "wants a login.*send it again"),
    ):
        with answering(lambda _, r=reply: r) as address, pytest.raises(PEError, match=why):
            read.send(find_server(address), store)


def test_a_series_that_came_whole_is_kept_though_the_last_answer_is_lost(
    orthanc, phantoms, tmp_path, monkeypatch
):
    retrieve = fetching._Transfer._retrieve

    def losing(transfer, uids):
        pacs, real = transfer._pacs, transfer._pacs.retrieve

        def then_silent(*request):
            real(*request)
            raise ServerError(pacs.server, "did not answer.")

        monkeypatch.setattr(pacs, "retrieve", then_silent)
        retrieve(transfer, uids)

    monkeypatch.setattr(fetching._Transfer, "_retrieve", losing)
    fetch_from_pacs(orthanc.dimse, study_uid(2), tmp_path)
    assert read_scan(tmp_path).identity == read_scan(phantoms / "2").identity
