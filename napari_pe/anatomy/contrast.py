"""Whether the contrast was in the pulmonary arteries when they were scanned."""

from enum import StrEnum

from napari_pe.anatomy.maps import Anatomy

_UNENHANCED_BELOW_HU = 80
_DIAGNOSTIC_FROM_HU = 210
"""Below about this in the trunk, clot is no longer reliably told from blood and noise."""
_LATE_VEIN_SHARE = 0.85
"""The bolus has passed when the pulmonary veins are about as bright as the arteries."""


class Phase(StrEnum):
    """What the pulmonary trunk's HU, and the left atrium's beside it, say of the bolus."""

    GOOD = "good"
    WEAK = "weak"
    LATE = "late"
    UNENHANCED = "unenhanced"


def contrast_phase(anatomy: Anatomy) -> Phase | None:
    """Return the phase of the contrast, or None where no trunk was found to measure."""
    if (trunk := anatomy.trunk_hu) is None or anatomy.tree is None:
        return None
    veins = anatomy.vein_hu or 0
    if trunk >= _DIAGNOSTIC_FROM_HU:
        return Phase.GOOD
    if max(trunk, veins) < _UNENHANCED_BELOW_HU:
        return Phase.UNENHANCED
    return Phase.LATE if veins >= _LATE_VEIN_SHARE * trunk else Phase.WEAK


def contrast_note(anatomy: Anatomy) -> str | None:
    """Return what a reader should know of the contrast, if anything."""
    if (phase := contrast_phase(anatomy)) is None:
        return "The pulmonary arteries were not found, so the candidates are unreliable."
    trunk = f"{anatomy.trunk_hu:.0f} HU in the pulmonary trunk"
    return {
        Phase.WEAK: f"Weak contrast ({trunk}): emboli may be missed.",
        Phase.LATE: f"Late phase ({trunk}, {anatomy.vein_hu or 0:.0f} in the left atrium): the "
        "bolus had passed, so emboli may be missed.",
        Phase.UNENHANCED: f"No contrast ({trunk}): emboli cannot be seen.",
    }.get(phase)
