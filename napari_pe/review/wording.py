"""Lesions in a radiologist's words, and the impression that is drafted from a read."""

from collections.abc import Sequence

from napari_pe.anatomy.contrast import Phase
from napari_pe.anatomy.tree import Level
from napari_pe.imaging.suitability import UNENHANCED_BELOW_HU, WEAK_BELOW_HU
from napari_pe.imaging.thorax import Thorax
from napari_pe.review.lesions import Candidate, Lesions
from napari_pe.review.marks import VALUES
from napari_pe.review.record import AnatomyFigures, ReviewRecord

RAISED_RV_LV = 1.0
DILATED_TRUNK_MM = 29.0
_CONTRAST_LIMITS = {
    Phase.WEAK: "weak contrast in the pulmonary arteries",
    Phase.LATE: "a late contrast phase",
    Phase.UNENHANCED: "the absence of contrast",
}


def counted(count: int, one: str, many: str = "") -> str:
    """Return "1 lesion" or "2 lesions"."""
    return f"{count} {one if count == 1 else many or one + 's'}"


def millilitres(rows: Sequence[Candidate]) -> str:
    """Return the lesions' volume. No lesion reads as 0 mL."""
    ml = sum(row.volume_mm3 for row in rows) / 1000
    return "under 0.01 mL" if ml < 0.01 else f"{ml:.{2 if ml < 1 else 1}f} mL"


def proximal_first(rows: Sequence[Candidate]) -> list[Candidate]:
    """Sort lesions by level and then by size, with those that have no level last."""
    levels = VALUES["level"]
    return sorted(rows, key=lambda row: (not row.level, levels.index(row.level), -row.volume_mm3))


def finding_numbers(record: ReviewRecord, lesions: Lesions) -> dict[Candidate, int]:
    """Return the numbers of a report's findings. They are the list's; wording 1 counted anew."""
    rows = proximal_first(lesions.having("accepted")) + proximal_first(lesions.having("unsure"))
    return {row: n if record.wording == 1 else row.number for n, row in enumerate(rows, 1)}


def most_proximal(rows: Sequence[Candidate]) -> Level | None:
    """Return the most central level that any of the lesions has."""
    return proximal_first(rows)[0].level if rows else None


def sides(rows: Sequence[Candidate]) -> str:
    """Return "right-sided", "left-sided" or "bilateral"."""
    found = {row.side for row in rows}
    return "bilateral" if found not in ({"right"}, {"left"}) else f"{found.pop()}-sided"


def site(row: Candidate) -> str:
    """Say where a lesion is, as in "in a right segmental artery"."""
    if row.side == "both":
        return {
            "central": "in the central arteries of both sides",
            None: "on both sides",
        }.get(row.level, f"in {row.level} arteries of both sides")
    return {
        "central": f"in the central arteries on the {row.side}",
        None: f"on the {row.side}",
    }.get(row.level, f"in a {row.side} {row.level} artery")


def _rough_phase(thorax: Thorax | None) -> Phase | None:
    """Judge the contrast by the lungs' vessels, for a study whose trunk was not measured."""
    if thorax is None or (hu := thorax.contrast_hu) is None:
        return None
    if hu < UNENHANCED_BELOW_HU:
        return Phase.UNENHANCED
    return Phase.WEAK if hu < WEAK_BELOW_HU else Phase.GOOD


def draft_impression(record: ReviewRecord, lesions: Lesions, figures: AnatomyFigures | None) -> str:
    """Word the reader's conclusion, verdicts and calipers, one statement a line.

    Nothing in it rests on the votes: without the reader's conclusion it says that there is none.
    """
    accepted, unsure = lesions.having("accepted"), lesions.having("unsure")
    lines = [_conclusion(record, accepted)]
    if unsure:
        where = site(unsure[0]) if len(unsure) == 1 else f"({sides(unsure)})"
        defects = counted(len(unsure), "possible filling defect")
        lines.append(f"Equivocal, not counted as embolism: {defects} {where}.")
    if ratio := record.rv_lv_ratio:
        raised = round(ratio, 2) >= RAISED_RV_LV
        meaning = "raised, which can indicate right heart strain" if raised else "not raised"
        lines.append(f"RV/LV ratio {ratio:.2f}: {meaning}.")
    if (trunk := record.caliper("trunk")) and round(trunk.mm) > DILATED_TRUNK_MM:
        lines.append(f"Dilated pulmonary trunk ({trunk.mm:.0f} mm).")
    thorax = lesions.study.scan.thorax
    phase = (figures.phase if figures else None) or _rough_phase(thorax)
    limits = [_CONTRAST_LIMITS[phase]] if phase in _CONTRAST_LIMITS else []
    if thorax and (thorax.cut_off or thorax.cut_at_side):
        limits.append("incomplete coverage of the lungs")
    if limits:
        lines.append(f"The examination is limited by {' and '.join(limits)}.")
    return "\n".join(lines)


def _conclusion(record: ReviewRecord, accepted: Sequence[Candidate]) -> str:
    said = {
        "positive": "Pulmonary embolism",
        "negative": "No pulmonary embolism seen",
        "indeterminate": "Indeterminate for pulmonary embolism",
        None: "The reader has not concluded yet",
    }[record.conclusion]
    if not accepted:
        return f"{said}."
    burden = f"{counted(len(accepted), 'embolus', 'emboli')}, {millilitres(accepted)}"
    if len(accepted) == 1:
        extent = f"1 embolus {site(accepted[0])}, {millilitres(accepted)}"
    elif (level := most_proximal(accepted)) and all(row.level for row in accepted):
        extent = f"{sides(accepted)}, most proximally at {level} level; {burden}"
    elif level:
        extent = f"{sides(accepted)}, reaching at least {level} level; {burden}"
    else:
        extent = f"{sides(accepted)}; {burden}"
    return f"{said}{': ' if record.conclusion == 'positive' else '. Accepted: '}{extent}."
