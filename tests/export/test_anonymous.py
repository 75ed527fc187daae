"""A marker is planted in every header and file name, and looked for in all that is anonymous."""

import gzip
import re
import warnings

import pydicom
import pypdf
import pytest
from pydicom.datadict import DicomDictionary

from napari_pe import InputError, export_review, open_review, read_mask, read_scan
from napari_pe.base.errors import explain
from napari_pe.io.cohorts import find_studies
from napari_pe.pipeline.opening import open_scan
from napari_pe.review.cautions import cautions
from tests.files import write, write_dicom
from tests.studies import SADDLE, row_at

MARKER, DATE = "QXZJOE", "19570312"
NEEDED = {"SpecificCharacterSet", "PhotometricInterpretation"}
PLANTED = dict.fromkeys(("AE", "CS", "LO", "LT", "PN", "SH", "ST", "UC", "UT"), MARKER)
PLANTED |= {"DA": DATE, "DT": DATE}


def plant(file, z):
    """Fill every text and date tag of the patient, study, series and image, and a private one."""
    if z:
        return
    for tag, (vr, *_, keyword) in DicomDictionary.items():
        if 0x8 <= tag >> 16 <= 0x40 and vr in PLANTED and keyword not in {*NEEDED, "Modality"}:
            file.add_new(tag, vr, PLANTED[vr])
    file.private_block(0x0011, MARKER, create=True).add_new(1, "LO", MARKER)
    file.OtherPatientIDsSequence = [other := pydicom.Dataset()]
    other.PatientID = MARKER


def readable(path):
    """Return all the text in a file, unpacked, and without the pictures' base64."""
    content = path.read_bytes()
    if path.suffix == ".gz":
        content = gzip.decompress(content)
    if path.suffix == ".pdf":
        pdf = pypdf.PdfReader(path)
        texts = [*map(str, pdf.metadata.values()), *(page.extract_text() for page in pdf.pages)]
        content += "".join(texts).encode()
    return re.sub(r'src="data:[^"]*"', "", content.decode("latin-1"))


def leaks(folder):
    texts = {path.name: readable(path) for path in folder.iterdir()} | {"folder": folder.name}
    return {name for name, text in texts.items() if re.search(f"{MARKER}|1957-?03-?12", text)}


def marked_series(folder, scan, **more):
    def edit(file, z):
        plant(file, z)
        file.SeriesDescription, file.SeriesNumber = MARKER, 1
        file.update(more)

    with warnings.catch_warnings(action="ignore"):
        return write_dicom(folder, scan, edit=edit, name=MARKER + "{:04}.dcm")


@pytest.mark.parametrize("modality", ["CT", MARKER])
def test_no_export_of_a_dicom_scan_holds_the_marker_unless_asked_for(
    made_up, store, tmp_path, modality
):
    folder = tmp_path / MARKER / "CT_scans" / MARKER
    marked_series(folder, made_up.scan, Modality=modality, FrameOfReferenceUID=MARKER)
    (tmp_path / MARKER / "GroundTruth").mkdir()
    (tmp_path / MARKER / "GroundTruth" / f"{MARKER}.mat").write_text(MARKER)
    made_up.keep(store)
    review = open_review(folder)
    review.judge(row_at(review, SADDLE), "accepted")
    exported = export_review(review, tmp_path / "out")
    assert leaks(exported) == set()
    assert (read_mask(exported / "seg.dcm", review.study.scan) >= made_up.mask(SADDLE)).all()
    assert pydicom.dcmread(exported / "sr.dcm").PatientIdentityRemoved == "YES"
    named = export_review(review, tmp_path / "out", identified=True)
    assert leaks(named) == {
        "folder",
        "report.html",
        "report.pdf",
        "report.txt",
        "seg.dcm",
        "sr.dcm",
    }


def test_a_truth_of_the_wrong_grid_is_noted_without_its_name(made_up, coarse, store, tmp_path):
    path = write(tmp_path / MARKER / f"{MARKER}.nii", made_up.scan.hu, made_up.scan)
    write(tmp_path / MARKER / f"{MARKER}-truth.nii", coarse.truth[:20, :30], coarse.scan)
    made_up.keep(store)
    review = open_review(path)
    banner = " ".join(cautions(review.study))
    assert "No ground truth" in banner
    assert MARKER not in banner
    exported = export_review(review, tmp_path / "out")
    assert "No ground truth" in readable(exported / "report.html")
    assert leaks(exported) == set()


def test_a_refusal_keeps_its_cause_and_loses_the_name(coarse, tmp_path):
    home = tmp_path / MARKER
    scan = write(home / f"{MARKER}.nii", coarse.scan.hu, coarse.scan)
    gap = marked_series(home / "gap", coarse.scan)
    (gap / f"{MARKER}0009.dcm").unlink()
    for uid in ("1.2.1", "1.2.2"):
        marked_series(home / "two" / uid, coarse.scan, SeriesInstanceUID=uid)
    (home / "list.csv").write_text(f"{MARKER},b\n1,2\n")
    refusals = {
        "1 slice is missing": lambda: read_scan(gap),
        "holds 2 series": lambda: read_scan(home / "two"),
        "no such file": lambda: read_scan(home / "absent"),
        "not a mask": lambda: open_scan(scan, scan),
        "may name the patient": lambda: find_studies(home / "list.csv"),
        "Is a directory|Permission denied": home.read_bytes,
        "Unexpected KeyError": lambda: {}[MARKER],
    }
    for cause, action in refusals.items():
        with pytest.raises((InputError, OSError, KeyError)) as refusal:
            action()
        assert MARKER in explain(refusal.value)
        assert MARKER not in (said := explain(refusal.value, anonymous=True))
        assert re.search(cause, said)
