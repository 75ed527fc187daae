"""The report's words, pictures and pages."""

import io
import re
import shutil
import subprocess
import unicodedata
from dataclasses import replace

import numpy as np
import pypdf
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from napari_pe import read_scan
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.votes import Votes
from napari_pe.export.key_images import caliper_images, key_images
from napari_pe.export.report import report_html, report_text, text_to_sign
from napari_pe.export.report.pdf import to_pdf
from napari_pe.review.record import Caliper, KeyImage
from napari_pe.review.study import Blinding
from tests.files import write_dicom
from tests.studies import LEFT, RIGHT, RIGHT_TOO, SADDLE, row_at

PE_WINDOW = (-250, 450)


@pytest.fixture
def review(made_up, store):
    return made_up.review(store)


def sections(review):
    _, *parts = re.split(r"^([A-Z][A-Z',: ]+)\n", report_text(review, identified=False), flags=re.M)
    return dict(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))


def pages(review, **options):
    pdf = to_pdf(report_html(review, identified=False), **options)
    return pypdf.PdfReader(io.BytesIO(pdf)).pages


def words(pdf_pages):
    return " ".join(" ".join(page.extract_text() for page in pdf_pages).split())


def measure(review, kind, start, end, **more):
    start, end = review.study.scan.geometry.to_patient([start, end]).tolist()
    review.measure(Caliper(kind=kind, start=start, end=end, **more))


def coloured(picture):
    """Return the middle of what is not grey, as shares of the height and the width."""
    places = np.argwhere(np.ptp(picture.rgb, axis=2) > 100)
    return np.median(places, axis=0) / len(picture.rgb) if len(places) else None


def test_a_positive_read_is_in_a_radiologists_order_and_words(review):
    for box, verdict, level in (
        (RIGHT, "accepted", "segmental"),
        (SADDLE, "accepted", "central"),
        (LEFT, "unsure", "subsegmental"),
    ):
        review.judge(row_at(review, box), verdict)
        review.set_level(row_at(review, box), level)
    measure(review, "RV", (20, 40, 70), (20, 40, 95))
    measure(review, "LV", (19, 55, 90), (19, 55, 110))
    measure(review, "trunk", (30, 45, 80), (30, 45, 96))
    measure(review, "distance", (30, 60, 80), (33, 60, 80), text="Node")
    review.conclude("positive")
    review.sign(despite_unreviewed=True)
    said = sections(review)
    assert list(said)[1:] == [
        *("EXAMINATION", "FINDINGS", "EQUIVOCAL, NOT COUNTED AS EMBOLISM"),
        *("RIGHT HEART AND GREAT VESSELS", "OTHER MEASUREMENTS", "IMPRESSION"),
        *("THE MODEL'S PART", "SIGNATURE"),
    ]
    level, sides, burden, saddle, right = said["FINDINGS"].splitlines()
    assert (level, sides) == ("Most proximal level: Central", "Sides: Bilateral")
    assert burden == "Clot burden: 2 emboli, 5.4 mL in all."
    assert (
        "Embolus in the central arteries of both sides, images 31-32: 61 mm long, 4.8 mL" in saddle
    )
    one, two, three = (row_at(review, box).number for box in (SADDLE, RIGHT, LEFT))
    assert right.startswith(f"No. {two}: Embolus in a right segmental")
    assert said["EQUIVOCAL, NOT COUNTED AS EMBOLISM"].startswith(f"No. {three}: Possible")
    assert [image.caption[:5] for image in key_images(review)] == [f"No. {one}", f"No. {two}"]
    assert said["RIGHT HEART AND GREAT VESSELS"].splitlines() == [
        "RV/LV ratio: 1.25 (normal: under 1.0)",
        "RV: 50.0 mm (image 21)",
        "LV: 40.0 mm (image 20)",
        "Pulmonary trunk: 32.0 mm (image 31)",
    ]
    assert said["OTHER MEASUREMENTS"] == "Node: 15.0 mm (coronal plane)"
    assert said["IMPRESSION"].splitlines() == [
        "Pulmonary embolism: bilateral, most proximally at central level; 2 emboli, 5.4 mL.",
        "Equivocal, not counted as embolism: 1 possible filling defect in a left subsegmental "
        "artery.",
        "RV/LV ratio 1.25: raised, which can indicate right heart strain.",
        "Dilated pulmonary trunk (32 mm).",
    ]
    assert "2 accepted, 1 unsure, 0 rejected, 1 unreviewed" in said["THE MODEL'S PART"]
    printed = pages(review)
    for line in "\n".join([said["FINDINGS"], said["IMPRESSION"]]).splitlines():
        assert line.split(": ", 1)[-1] in words(printed)
    assert [one.caption for one in caliper_images(review)] == [
        *("RV 50.0 mm", "LV 40.0 mm", "Pulmonary trunk 32.0 mm")
    ]
    assert sum(len(page.images) for page in printed) == 3 + 2


@pytest.mark.parametrize("voters", ["found some", "found none", "have not run", "are hidden"])
def test_the_models_alone_give_neither_a_finding_nor_a_negative(review, made_up, voters):
    study = review.study
    if voters == "found none":
        study.use_model(study.model_info, Votes.empty(study.voters, review.record.shape))
    elif voters == "have not run":
        study.use_model(study.model_info)
    elif voters == "are hidden":
        study.set_blinding(Blinding.FULL)
    said = sections(review)
    assert said["FINDINGS"] == "The reader has accepted no lesion. This is not a negative result."
    assert said["IMPRESSION"] == "The reader has not concluded yet."
    assert "this is a draft" in said["SIGNATURE"]
    assert ("candidates" in said["THE MODEL'S PART"]) == voters.startswith("found")
    assert not key_images(review)


def test_a_negative_read_is_one_page_that_owns_up_to_unjudged_candidates(review):
    for box in (SADDLE, RIGHT, RIGHT_TOO):
        review.judge(row_at(review, box), "rejected")
    review.conclude("negative")
    review.sign(despite_unreviewed=True)
    assert sections(review)["IMPRESSION"] == "No pulmonary embolism seen."
    (page,) = pages(review)
    before, after = words([page]).split("Findings")
    assert "1 candidate of the model has no verdict" in before
    assert after.count("UNREVIEWED") == 1


def test_a_negative_read_of_a_poor_scan_says_what_limits_it(made_up, store):
    dim = replace(made_up.scan, hu=made_up.scan.hu.clip(max=120))
    review = made_up.review(store, scan=dim)
    review.conclude("negative")
    said = sections(review)
    assert "reach about 120 HU" in said["EXAMINATION"]
    assert "Weak contrast (120 HU)" in said["EXAMINATION"]
    assert said["IMPRESSION"].endswith("limited by weak contrast in the pulmonary arteries.")


def test_every_lesion_and_every_word_is_on_some_page(review):
    dots = np.zeros(review.record.shape, bool)
    dots[10:40:2, 50:90:5, 50] = True
    review.paint(Mask.from_dense(dots))
    review.write_impression(" ".join(f"w{n}" for n in range(2500)))
    printed = pages(review)
    text = words(printed)
    assert len(printed) > 3
    assert all("DRAFT" in page.extract_text() for page in printed[1:])
    assert len(re.findall(r"No\. \d+ Embolus", text)) == 120
    assert re.findall(r"\bw(\d+)", text) == list(map(str, range(2500)))


def test_a_signature_freezes_the_anatomys_figures_and_the_impression(with_anatomy, store):
    anatomy = replace(with_anatomy.anatomy, trunk_hu=160, vein_hu=100)
    review = with_anatomy.review(store)
    review.study.set_votes(review.study.votes, review.study.searched, anatomy)
    review.judge(review.lesions.rows[0], "accepted")
    review.conclude("positive")
    review.sign(despite_unreviewed=True)
    said = sections(review)
    assert "160 HU in the pulmonary trunk.\n" in said["EXAMINATION"]
    assert "arterial tree" not in str(said)
    assert re.search(r"trunk: \d\d mm \(automatic", said["RIGHT HEART AND GREAT VESSELS"])
    assert "limited by weak contrast" in said["IMPRESSION"]
    review.study.set_votes(
        review.study.votes, review.study.searched, replace(anatomy, trunk_hu=400)
    )
    store.keep_anatomy(
        review.record.identity, review.study.model_info.identity, with_anatomy.anatomy
    )
    assert sections(review) == said
    review.withdraw_signature()
    assert "400 HU in the pulmonary trunk.\n" in sections(review)["EXAMINATION"]


def test_a_report_that_was_signed_in_the_first_wording_keeps_it(with_anatomy, store):
    review = with_anatomy.review(store)
    review.judge(review.lesions.rows[-1], "accepted")
    review.conclude("positive")
    review.sign(despite_unreviewed=True)
    earlier = review.record.signed.model_copy(update={"wording": 1})
    store.save_review(review.record.model_copy(update={"signed": earlier}).sealed())
    text = report_text(with_anatomy.review(store), identified=False)
    assert text.startswith("CT PULMONARY ANGIOGRAM\nStudy: ")
    for old in ("opacification.", "at or beyond clot", "No. 1: Embolus", "no. 1 is lesion #"):
        assert old in text


def test_a_correction_says_what_it_supersedes_in_the_words_that_the_reader_saw(review):
    review.conclude("indeterminate")
    review.sign(despite_unreviewed=True)
    first = review.record.signed
    assert "supersedes" not in report_text(review, identified=False)
    review.withdraw_signature()
    review.conclude("negative")
    review.write_note("On a second look, an artefact.")
    shown, _footer = text_to_sign(review).rsplit("\n\n", 1)
    review.sign(despite_unreviewed=True)
    assert report_text(review, identified=False).startswith(f"{shown}\n\nSIGNATURE")
    assert shown.startswith("CORRECTED REPORT")
    assert f"by Reader A on {first.when} (conclusion: indeterminate)" in shown
    assert "This report supersedes" in words(pages(review)[:1])


def test_only_an_identified_report_has_what_a_hospital_files_it_by(made_up, store, tmp_path):
    def edit(file, z):
        file.PatientName, file.PatientID = "Phantom^One", "ID-77"
        file.AccessionNumber, file.StudyDescription = "ACC-5", "Thorax routine"

    review = made_up.review(store, scan=read_scan(write_dicom(tmp_path, made_up.scan, edit=edit)))
    lines = report_text(review, identified=True).splitlines()[1:5]
    assert lines == [
        *("Patient name: Phantom One", "Patient ID: ID-77"),
        *("Accession number: ACC-5", "Study description: Thorax routine"),
    ]
    anonymous = report_html(review, identified=False)
    assert not any(line.split(": ")[1] in anonymous for line in lines)


def test_slices_are_the_scanners_in_thickness_and_number(made_up, store, tmp_path):
    def edit(file, z):
        file.SliceThickness, file.InstanceNumber = 6, 150 - z

    review = made_up.review(store, scan=read_scan(write_dicom(tmp_path, made_up.scan, edit=edit)))
    review.judge(row_at(review, SADDLE), "accepted")
    said = sections(review)
    assert "50 images, 6 mm thick and 5 mm apart" in said["EXAMINATION"]
    assert "images 119-120" in said["FINDINGS"]
    assert key_images(review)[0].technique == "Axial, image 120, W 700 L 100"


def test_chosen_key_images_are_radiological_and_outline_only_what_was_accepted(review):
    centre = (18, 71, 121)  # In LEFT: below the middle slice, behind, and on the patient's left.
    for axis in range(3):
        review.add_key_image(KeyImage(axis=axis, centre=centre, window=PE_WINDOW))
    assert [coloured(one) for one in key_images(review)] == [None] * 3
    review.judge(row_at(review, LEFT), "accepted")
    down, behind, left = (24.5 - 18) * 5, (71 - 63.5) * 2, (121 - 84.5) * 2
    expected = [np.divide(mm, field) + 0.5 for mm, field in (
        ((behind, left), 340), ((down, left), 340), ((down, behind), 256)
    )]  # fmt: skip
    for picture, place in zip(key_images(review), expected, strict=True):
        edge = np.argwhere(np.ptp(picture.rgb, axis=2) > 100) / len(picture.rgb)
        lowest = edge[edge[:, 0] == edge[:, 0].max()]  # The lesion's number is above it.
        assert lowest.mean(axis=0) == pytest.approx(place, abs=0.02)


def test_a_mip_shows_a_lesion_of_a_neighbouring_slice(review):
    review.judge(row_at(review, LEFT), "accepted")
    for slab_mm in (0, 15):
        view = KeyImage(axis=0, centre=(19, 71, 121), window=PE_WINDOW, slab_mm=slab_mm)
        review.add_key_image(view)
    thin, slab = key_images(review)
    assert coloured(thin) is None
    assert coloured(slab) is not None
    assert slab.technique.startswith("Axial MIP of 15 mm, image 20")


def test_cyrillic_and_arabic_need_no_font_of_the_computers_and_the_rest_is_owned_up_to(review):
    cyrillic, arabic = "Тромб в лёгочной артерии", "صمة رئوية"
    review.write_impression(f"{cyrillic}\n{arabic}")
    text = unicodedata.normalize("NFKC", words(pages(review, system_fonts=False)))
    assert cyrillic in text
    assert set(arabic) <= set(text)
    assert "no font" not in text
    review.write_note("肺塞栓")
    text = words(pages(review, system_fonts=False))
    assert "[U+80BA][U+585E][U+6813]" in text
    assert "no font for some characters" in text
    assert sections(review)["READER'S NOTE"] == "肺塞栓"


def test_east_asian_text_takes_a_font_of_the_computers(review):
    if not (shutil.which("fc-list") and subprocess.check_output(["fc-list", ":charset=80ba"])):
        pytest.skip("needs a font with Chinese characters, and fontconfig to say so")
    review.write_note("肺塞栓")
    assert "肺塞栓" in words(pages(review))


@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(typed=st.text(max_size=40))
@example(typed='#panic("x") $x^{$ <b>&amp; {{ 7 * 7 }} ]]> \\')
@example(typed="a\x00\x1b\u202eb\ufffe")
def test_whatever_is_typed_stays_text(review, typed):
    review.write_note(f"<{typed}>")
    review.write_impression(f"<{typed}>")
    said = report_text(review, identified=False), words(pages(review, system_fonts=False))
    if typed.isascii() and typed.isprintable():
        assert [text.count(" ".join(f"<{typed}>".split())) for text in said] == [2, 2]
    assert all("this is a draft" in text and "\u202e" not in text for text in said)


@pytest.mark.skipif(not shutil.which("pdfinfo"), reason="needs poppler")
def test_poppler_reads_the_pdf_as_tagged_and_without_a_warning(review):
    pdf = to_pdf(report_html(review, identified=False))
    info = subprocess.run(["pdfinfo", "-"], input=pdf, capture_output=True, check=True)
    assert info.stderr == b""
    assert re.search(rb"Tagged: +yes", info.stdout)
