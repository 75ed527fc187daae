"""Whether a scan is a chest CT angiogram, and how good a one."""

from napari_pe.imaging.scan import Scan

UNENHANCED_BELOW_HU = 90
WEAK_BELOW_HU = 180
"""Of `Thorax.contrast_hu`, which is about four fifths of the HU in the main arteries."""
THICK_ABOVE_MM = 3.0


def why_unsuitable(scan: Scan) -> str | None:
    """Return why an empty result on this scan would mislead, if it would."""
    if scan.unsuitable:
        return str(scan.unsuitable)
    if scan.thorax is None:
        return "no lungs were found in it"
    if (hu := scan.thorax.contrast_hu) is not None and hu < UNENHANCED_BELOW_HU:
        return f"the lungs' vessels reach only {hu:.0f} HU, so they hold no contrast"
    return None


def quality_notes(scan: Scan, *, with_contrast: bool = True) -> list[str]:
    """Return what makes a suitable scan harder than those that models are trained on.

    Its check of the contrast is rough, so leave that out where an anatomy can make it.
    """
    if why_unsuitable(scan) or scan.thorax is None:
        return []
    notes, hu, step = [], scan.thorax.contrast_hu, scan.geometry.spacing[0]
    if with_contrast and hu is None:
        notes.append("No vessel in the lungs is wide enough to check its contrast.")
    elif with_contrast and hu is not None and hu < WEAK_BELOW_HU:
        notes.append(f"Weak contrast ({hu:.0f} HU): expect more misses and false candidates.")
    if step > THICK_ABOVE_MM:
        notes.append(f"Slices are {step:.1f} mm apart: small emboli will be missed.")
    if scan.thorax.cut_off:
        notes.append("The scan does not cover all of the lungs.")
    if scan.thorax.cut_at_side:
        notes.append("The scan cuts a lung off at the side.")
    return notes
