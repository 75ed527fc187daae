"""What a reader must know before trusting a study's figures."""

from napari_pe.imaging.scan import Scan
from napari_pe.imaging.suitability import quality_notes, why_unsuitable
from napari_pe.review.study import Study

SYNTHETIC = "Synthetic phantom, not a patient."


def scan_notes(scan: Scan) -> list[str]:
    notes = list(scan.notes)
    if scan.synthetic:
        notes.insert(0, SYNTHETIC)
    if reason := why_unsuitable(scan):
        notes.append(f"Unsuitable for the models: {reason}.")
    return notes


def cautions(study: Study) -> list[str]:
    seen = ["The model was trained on this scan, so it does better here than it will on others."]
    return scan_notes(study.scan) + quality_notes(study.scan) + seen * study.model_info.knows_scan
