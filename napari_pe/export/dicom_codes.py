"""The coded terms that the SEG and the SR share."""

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from napari_pe.review.marks import Verdict


def own_code(meaning: str) -> Code:
    """Return a private code, for what DICOM's dictionaries have no term."""
    return Code(meaning.upper().replace(" ", "_")[:16], "99NAPARIPE", meaning)


FINDINGS: dict[Verdict, Code] = {
    "accepted": codes.SCT.Embolism,
    "unsure": own_code("Uncertain lesion"),
    "unreviewed": own_code("Unreviewed candidate"),
}
"""Only what a reader accepted is coded as embolism."""
