"""Putting a figure together from its parts, with its labels and its caption."""

import re
from collections.abc import Sequence

from napari_pe.base.errors import ActionError
from napari_pe.export.figure.montage import DICE_NOTE, draw_montage
from napari_pe.export.figure.page import LETTER_MM, Page, new_page
from napari_pe.export.figure.place import Place
from napari_pe.export.figure.plots import CURVES_MM, STRIP_MM, draw_curves, draw_strip
from napari_pe.export.figure.request import FigureRequest
from napari_pe.imaging.suitability import why_unsuitable
from napari_pe.io.dicom.tags import read_tags
from napari_pe.review.pictures import WINDOWS
from napari_pe.review.study import Study

_TALLEST_MM = 228.0
"""A journal's page, less some room for the caption."""
_LEGENDS_MM, _BETWEEN_MM = 23.0, 2.5


def write_figure(
    study: Study, place: Place, request: FigureRequest, *, voter_tiles: bool = True
) -> str:
    """Draw a study at its K, write the file, and return a caption for it.

    Nothing in the picture, its metadata or the caption names the patient or a file.
    """
    if not study.voters:
        raise ActionError("No member has voted, so there is nothing to draw.")
    if study.share_searched < 1:
        raise ActionError("The search is not finished, so there is no figure to draw yet.")
    parts = list(dict.fromkeys(request.parts))
    tiled = study.voters if request.tiles is None else request.tiles
    if unknown := [voter for voter in tiled if voter not in study.voters]:
        raise ActionError(
            f"No voter is named {', '.join(unknown)}. Choose from: {', '.join(study.voters)}."
        )
    titles, lettered = _titles(study.voters, study), len(parts) > 1
    names = {voter: titles[voter] for voter in tiled if voter_tiles and "montage" in parts}
    left = LETTER_MM if lettered else 0.2
    others = CURVES_MM * ("curves" in parts) + STRIP_MM * ("strip" in parts) + _LEGENDS_MM
    caption = [
        f"The fused mask holds the voxels that at least K = {study.k} of {len(study.voters)} "
        f"voters marked{f', less specks of up to {study.speck_mm3:g} mm³' * bool(study.speck_mm3)}."
    ]

    def draw(page: Page, part: str) -> str:
        if part == "curves":
            return draw_curves(page, left, study)
        if part == "strip":
            return draw_strip(page, left, study, place.z if "montage" in parts else None)
        draw_montage(page, left, _TALLEST_MM - others, study, place, names)
        return _montage_caption(study, place, len(names))

    with new_page(request.width, names.values()) as page:
        for i, part in enumerate(parts):
            page.top += _BETWEEN_MM * bool(i)
            if lettered:
                page.letter(0, "ABC"[i])
            caption.append(f"({'ABC'[i]}) " * lettered + draw(page, part))
        if labels := " ".join(_labels(study)):
            page.top += 1
            page.paragraph(left, labels)
            caption.append(labels)
        page.save(request.out, " ".join(caption))
    return " ".join(caption)


def _montage_caption(study: Study, place: Place, voter_tiles: int) -> str:
    image = ", ".join(
        filter(None, (f"Axial image {study.scan.image_number(place.z)}", place.reason))
    )
    has_truth = study.truth is not None
    tiles = ["the CT", *["the ground truth"] * has_truth, "the number of votes", "the fused mask"]
    some = f"the own mask of {voter_tiles} of the {len(study.voters)} voters"
    if voter_tiles:
        tiles.append("each voter's own mask" if voter_tiles == len(study.voters) else some)
    has_clot = study.truth is not None and place.z in study.truth.slice_numbers()
    return (
        "{} (window level {} HU, width {} HU), and close-ups of ".format(image, *WINDOWS["PE"])
        + f"{', '.join(tiles[:-1])} and {tiles[-1]}. "
        + f"{DICE_NOTE} " * has_clot
        + "R and L are the patient's right and left."
    )


def _labels(study: Study) -> list[str]:
    """What a reader of the paper must not be left to guess."""
    step = study.threshold_step
    labels = {
        "Synthetic: the scan or its clots are computer-made.": study.scan.synthetic,
        "The model was trained on this scan.": study.model_info.knows_scan,
        f"The members' thresholds were moved by {step:+} steps from their own.": step,
        "The scan is unsuitable for the model.": why_unsuitable(study.scan),
    }
    return [label for label, applies in labels.items() if applies]


def _titles(voters: Sequence[str], study: Study) -> dict[str, str]:
    """An outside voter may have been named after the patient or the scan. Then it gets a number."""
    tags = read_tags(study.scan)
    private = {study.scan.name, tags.own_id, *re.findall(r"\w{2,}", tags.patient_name)} - {""}
    patterns = [rf"(?<![^\W_]){re.escape(word)}(?![^\W_])" for word in private]

    def tells(voter: str) -> bool:
        return voter in study.outside and any(re.search(p, voter, re.I) for p in patterns)

    return {voter: f"Voter {i}" if tells(voter) else voter for i, voter in enumerate(voters, 1)}
