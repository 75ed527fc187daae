"""Figures, read back from their files."""

import re
from dataclasses import replace

import numpy as np
import pytest
from matplotlib import rc_context
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.image import imread
from pypdf import PdfReader

from napari_pe import InputError, figure, read_scan
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.votes import Votes
from napari_pe.export.figure import palette
from napari_pe.pipeline.prediction import Prediction
from napari_pe.review.outside import OutsideVote
from napari_pe.review.study import Blinding, Study
from napari_pe.storage.results import ResultFolder
from tests.commands import ROOT, run
from tests.files import write_dicom
from tests.studies import RIGHT, TINY

RELEASED = ROOT / "tests/released"


def prediction_of(made_up, *, scan=None, votes=None, truth=True, **about):
    votes = votes or made_up.votes
    model = made_up.model_info.model_copy(update={"members": votes.members, **about})
    study = Study(scan or made_up.scan, model, truth=made_up.truth if truth else None)
    study.use_model(model, votes)
    return Prediction(study, "cpu")


@pytest.fixture
def drawn(monkeypatch):
    """The matplotlib figures that are saved, each with the boxes of its texts in mm."""
    figures, save = [], Figure.savefig

    def keep(self, path, **options):
        save(self, path, **options)
        self.set_dpi(254)
        self.boxes = [
            (t.get_text(), t.get_window_extent().extents / 10) for t in self.axes[0].texts
        ]
        figures.append(self)

    monkeypatch.setattr(Figure, "savefig", keep)
    return figures


def words(path):
    return " ".join(PdfReader(path).pages[0].extract_text().split())


def test_a_pdf_has_its_printed_width_embedded_fonts_and_the_studys_own_figures(
    made_up, tmp_path, drawn
):
    prediction, out = prediction_of(made_up, knows_scan=True), tmp_path / "f.pdf"
    with rc_context({"font.size": 30, "savefig.bbox": "tight", "pdf.fonttype": 3}):
        caption = figure(prediction, out, k=8, image=25)
    (page,) = PdfReader(out).pages
    assert page.mediabox.width * 25.4 / 72 == pytest.approx(180)
    assert page.mediabox.height * 25.4 / 72 < 230
    for font in page["/Resources"]["/Font"].values():
        assert "/FontFile2" in font["/DescendantFonts"][0]["/FontDescriptor"]
    for said in ("Image 25", "Synthetic", "trained on this scan", *made_up.votes.members):
        assert said.replace(" ", "") in words(out).replace(" ", "")
    assert "K = 8 of 10" in caption
    assert prediction.study.k == 6
    # RIGHT is true, and has 16 pixels and 8 votes. RIGHT_TOO has 16 and 7, and BRIDGE 2 and 3.
    dice = [1, *[32 / 50] * 3, *[32 / 48] * 4, 1, 0, 0]
    assert re.findall(r"Dice (\d\.\d\d)", words(out)) == [f"{d:.2f}" for d in dice]

    _, overlap, volumes, strip = drawn[0].axes
    true = np.asarray(made_up.truth)
    masks = [prediction.votes >= k for k in range(1, 11)]
    expected = [2 * (mask & true).sum() / (mask.sum() + true.sum()) for mask in masks]
    assert overlap.lines[0].get_ydata() == pytest.approx(expected)
    assert volumes.lines[1].get_ydata() == pytest.approx([(m & ~true).sum() * 0.02 for m in masks])
    missed = strip.patches[1].get_data().values ** 2
    assert missed == pytest.approx((true & ~masks[7]).sum(axis=(1, 2)) * 4)


def test_the_patients_right_is_on_the_left_and_the_scale_bar_is_true(made_up, tmp_path, drawn):
    votes = Votes.from_masks({"one": Mask.from_dense(made_up.mask(RIGHT))})
    prediction = prediction_of(made_up, votes=votes, truth=False, k_star=1)
    figure(prediction, tmp_path / "f.png", parts="montage", width=85)
    sheet, boxes = drawn[0].axes[0], drawn[0].boxes
    right, left = (next(box for text, box in boxes if text == side) for side in "RL")
    x0, x1, y1, y0 = sheet.images[0].get_extent()
    frame = next(patch for patch in sheet.patches if not patch.get_fill())
    assert right[0] < frame.get_center()[0] < (x0 + x1) / 2 < left[0]
    assert y0 < y1

    # The lesion is 8 mm wide. Measure it in the file's own pixels, against the close-ups' bar.
    pixels = imread(tmp_path / "f.png")[..., :3]
    assert pixels.shape[1] == pytest.approx(85 / 25.4 * 600, abs=1)
    x0, x1, y1, y0 = (round(mm / 25.4 * 600) for mm in sheet.images[2].get_extent())
    voted = np.abs(pixels[y0:y1, x0:x1] - to_rgb(palette.vote_colours(1)[0])).max(axis=2) < 0.02
    bar = [patch for patch in sheet.patches if patch.get_height() == 0.5][1]
    mm = int([text for text, _ in boxes if text.endswith(" mm")][1].split()[0])
    assert voted.any(axis=0).sum() / 600 * 25.4 / bar.get_width() * mm == pytest.approx(8, abs=0.2)


@pytest.mark.parametrize("suffix", ["pdf", "svg", "png"])
def test_no_file_names_the_patient_and_images_have_the_scanners_numbers(
    made_up, tmp_path, suffix, drawn
):
    def named(file, z):
        file.PatientName, file.PatientID = "Secretname^Adam", "Secretid"

    near = replace(made_up.scan, hu=made_up.scan.hu[22:27])
    scan = read_scan(
        write_dicom(tmp_path / "Secretfolder", near, order=range(4, -1, -1), edit=named)
    )
    mask = Mask.from_dense(made_up.mask(RIGHT)[22:27] & (np.arange(5) == 3)[:, None, None])
    # Hiding a member that shares the patient's name would give that name away.
    votes = Votes.from_masks(dict.fromkeys(["Net-Adam", "$a$ & <b>"], mask))
    prediction = prediction_of(made_up, scan=scan, votes=votes, truth=False, k_star=1)
    for name in ("secretname_v2", "Secretfolder-mask", "Secretid", "mine"):
        prediction.study.add_voter(OutsideVote.of(Votes.from_masks({name: mask}), "mask"))
    out = tmp_path / f"f.{suffix}"
    caption = figure(prediction, out, parts=["montage", "strip"], width=85)
    texts = [text for text, _ in drawn[0].boxes]
    assert {"Image 2", "Net-Adam", "Voter 3", "Voter 5", "mine", "$a$ & <b>"} <= set(texts)
    assert drawn[0].axes[1].get_xlabel() == "Image number (head to feet)"
    assert "Synthetic" not in caption
    everything = " ".join([caption, *texts, out.read_bytes().decode("latin-1")]).casefold()
    assert "secret" not in everything
    assert tmp_path.name.casefold() not in everything


@pytest.mark.parametrize(("voters", "width"), [(1, 180), (32, 85)])
def test_no_text_leaves_the_page_or_runs_into_another(made_up, tmp_path, drawn, voters, width):
    names = [f"InceptionResNetV2-{i}" + " with a long name" * (i == 0) for i in range(voters)]
    votes = Votes.from_masks(dict.fromkeys(names, made_up.truth))
    figure(prediction_of(made_up, votes=votes, k_star=1), tmp_path / "f.svg", width=width)
    boxes = np.array([box for _, box in drawn[0].boxes])
    assert boxes.min() > -0.2
    assert (boxes[:, 2:] < drawn[0].get_size_inches() * 25.4 + 0.2).all()
    shared = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(
        boxes[:, None, :2], boxes[:, :2]
    )
    assert ((shared > 0.3).all(axis=2).sum(axis=1) == 1).all()


def test_the_slice_is_chosen_by_default_by_lesion_or_by_failure(made_up, tmp_path):
    def image(**choice):
        caption = figure(prediction, tmp_path / "f.svg", parts="montage", **choice)
        return int(re.search(r"Axial image (\d+)", caption)[1])

    prediction = prediction_of(
        made_up, votes=made_up.votes.among(made_up.votes.members[5:6]), k_star=1
    )
    assert image() == 31
    assert image(failure=1) == TINY[0].start + 1
    assert image(lesion=4) == prediction.result().lesions[3].centre[0] + 1 == 19


def test_what_cannot_be_drawn_is_refused_with_its_cause(made_up, tmp_path):
    prediction, out = prediction_of(made_up), tmp_path / "f.pdf"
    for options, cause in (
        ({"image": 0}, "no image 0. They run from 1 to"),
        ({"lesion": 9}, "no lesion 9. They run from 1 to 4"),
        ({"image": 1, "failure": 1}, "Choose one of"),
        ({"k": 11}, "K must be from 1 to 10"),
        ({"width": 3.5}, "mm wide, not 3.5"),
        ({"parts": "tiles"}, "montage, curves, strip"),
    ):
        with pytest.raises(InputError, match=cause):
            figure(prediction, out, **options)
    with pytest.raises(InputError, match=r"ends in \.pdf"):
        figure(prediction, tmp_path / "f.jpg")
    with pytest.raises(InputError, match="Without a ground truth"):
        figure(prediction_of(made_up, truth=False), out, failure=1)
    with pytest.raises(InputError, match="not a result"):
        figure(tmp_path, out)
    with pytest.raises(InputError, match="not the scan that this is the result of"):
        figure(RELEASED / "0.2.0/results", out, scan=made_up.scan)
    with pytest.raises(InputError, match="Name the scan with --scan"):
        figure(RELEASED / "0.1.0/results", out)
    prediction.study.set_blinding(Blinding.FULL)
    with pytest.raises(InputError, match="No member has voted"):
        figure(prediction, out)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_released_result_is_drawn_with_the_dice_that_it_stored(release, tmp_path, drawn):
    folder, out = RELEASED / release / "results/scan", tmp_path / "f.pdf"
    truth = ["--truth", RELEASED / "truth.nii.gz"] * (release == "0.1.0")
    run(["napari-pe", "figure"], folder, "--out", out, "--scan", RELEASED / "scan.nii.gz", *truth)
    result = ResultFolder(folder).result()
    dice = drawn[0].axes[1].lines[0].get_ydata()[result.k - 1]
    assert dice == pytest.approx(result.truth["dice"])
    # 0.1.0 did not keep the members' own masks, so none may be shown.
    assert (result.members[-1] in words(out)) == (release == "0.2.0")


def test_only_the_chosen_voters_get_a_tile(made_up, tmp_path):
    prediction, out = prediction_of(made_up), tmp_path / "f.pdf"
    caption = figure(prediction, out, parts="montage", tiles="Xception-SGDM")
    assert "1 of the 10 voters" in caption
    assert [m for m in made_up.votes.members if m in words(out)] == ["Xception-SGDM"]
    assert "Dice is of all the clot in the close-up" in words(out)
    with pytest.raises(InputError, match="No voter is named x"):
        figure(prediction, out, tiles=["x"])
