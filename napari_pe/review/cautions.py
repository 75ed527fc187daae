"""What a reader must know before trusting a study's figures. None of it can name the patient."""

from napari_pe.anatomy.contrast import contrast_note
from napari_pe.imaging.notes import Note, NoteKind
from napari_pe.imaging.scan import Scan
from napari_pe.imaging.suitability import quality_notes, why_unsuitable
from napari_pe.review.study import Study


def scan_notes(scan: Scan) -> list[str]:
    """Word what reading did to a scan, and whether it is a phantom or unsuitable."""
    notes = list(scan.notes)
    if scan.synthetic:
        notes.insert(0, str(Note(NoteKind.PLANTED if scan.planted else NoteKind.SYNTHETIC)))
    if reason := why_unsuitable(scan):
        notes.append(f"Unsuitable for the models: {reason}.")
    return notes


def cautions(study: Study) -> list[str]:
    """Word the scan's notes, its quality, and whether the model was trained on it."""
    seen = [Note(NoteKind.IN_TRAINING_SET)] * study.model_info.knows_scan
    scan, anatomy = study.scan, study.found_anatomy
    contrast = contrast_note(anatomy) if anatomy and not why_unsuitable(scan) else None
    quality = quality_notes(scan, with_contrast=anatomy is None)
    return [*scan_notes(scan), *map(str, filter(None, (contrast, *quality, *seen)))]
