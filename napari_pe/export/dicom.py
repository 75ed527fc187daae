"""DICOM SEG and a measurement report (TID 1500), through highdicom."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from napari_pe.base.errors import FileError
from napari_pe.base.files import write_file
from napari_pe.base.software import NAME, VERSION
from napari_pe.base.warnings import muted_warnings
from napari_pe.consensus.mask import Mask
from napari_pe.export.dicom_sources import source_images
from napari_pe.imaging.scan import Scan
from napari_pe.io.frame import to_slices, to_source
from napari_pe.review.cautions import cautions
from napari_pe.review.lesions import Candidate
from napari_pe.review.review import Review
from napari_pe.review.study import Study

_SIDES = {"right": codes.SCT.Right, "left": codes.SCT.Left, "both": codes.SCT.Bilateral}
_ML, _MM = Code("ml", "UCUM", "milliliter"), codes.UCUM.Millimeter
_OWN_SCHEME = "99NAPARIPE"


@dataclass(frozen=True, eq=False)
class Segment:
    """One labelled part of a SEG. It is `automatic` if no reader has judged it."""

    label: str
    voxels: Mask
    automatic: bool


def write_prediction(path: Path, study: Study) -> None:
    """Write the fused mask as one segment, which names the patient so that a PACS can file it."""
    segment = Segment("Unreviewed PE candidates", study.fusion.fuse(study.k), automatic=True)
    with muted_warnings():
        sources = source_images(study.scan, identified=True)
        _save(_segmentation(study, sources, [segment], "unreviewed"), path)


def write_review(seg_path: Path, sr_path: Path, review: Review, *, identified: bool) -> None:
    """Write one segment for each lesion that is not rejected, and their measurements."""
    rows = review.lesions.having("accepted", "unsure", "unreviewed")
    segments = [
        Segment(f"PE {row.number}: {row.verdict}", row.voxels, row.verdict == "unreviewed")
        for row in rows
    ]
    nothing = Segment("No lesion listed", Mask.empty(review.record.shape), False)
    state = "signed" if review.record.signed else "draft"
    with muted_warnings():
        sources = source_images(review.study.scan, identified=identified)
        segmentation = _segmentation(review.study, sources, segments or [nothing], state)
        report = _measurements(review, rows, sources, segmentation)
        _save(segmentation, seg_path)
        _save(report, sr_path)


def _save(dataset: Dataset, path: Path) -> None:
    content = io.BytesIO()  # pydicom would turn a full disk into an error about a tag.
    dataset.save_as(content)
    write_file(path, content.getvalue())


def _new_instance(number: int, description: str) -> dict[str, Any]:
    return {
        "series_instance_uid": hd.UID(),
        "series_number": number,
        "series_description": description,
        "sop_instance_uid": hd.UID(),
        "instance_number": 1,
        "manufacturer": NAME,
        "specific_character_set": "ISO_IR 192",
    }


def _segmentation(
    study: Study, sources: list[Dataset], segments: Sequence[Segment], state: str
) -> Any:
    algorithm = hd.AlgorithmIdentificationSequence(
        NAME, codes.cid7162.ArtificialIntelligence, f"{VERSION} {study.model_info.identity}"
    )
    descriptions = [
        hd.seg.SegmentDescription(
            number,
            segment.label,
            codes.SCT.MorphologicallyAbnormalStructure,
            codes.SCT.Embolism,
            "AUTOMATIC" if segment.automatic else "SEMIAUTOMATIC",
            algorithm,
            anatomic_regions=[codes.SCT.PulmonaryArtery],
        )
        for number, segment in enumerate(segments, 1)
    ]
    try:
        segmentation = hd.seg.Segmentation(
            sources,
            **_frames(study.scan, segments, sources[0].FrameOfReferenceUID),
            segmentation_type="BINARY",
            segment_descriptions=descriptions,
            manufacturer_model_name=NAME,
            software_versions=VERSION,
            device_serial_number="0",
            content_label="PE",
            content_description="Research use only",
            **_new_instance(9001, f"PE, {state} (research)"),
        )
    except (ValueError, AttributeError, TypeError) as error:
        # highdicom's message may quote a tag, which may name the patient.
        raise FileError(study.scan.name, "its headers are unfit for DICOM export.") from error
    if notes := cautions(study):
        segmentation.ImageComments = " ".join(notes)
    return segmentation


def _frames(scan: Scan, segments: Sequence[Segment], frame_of_reference: str) -> dict[str, Any]:
    """Return highdicom's arguments for the segments' numbers on the scan's own slices."""
    labels = np.zeros(scan.geometry.shape, np.uint8 if len(segments) < 256 else np.uint16)
    for number, segment in enumerate(segments, 1):
        labels.reshape(-1)[segment.voxels.indices] = number
    if slices := scan.acquired:
        grid = slices.grid
        cosines = (grid.axes / grid.spacing)[::-1, :0:-1].T.ravel()
        return {
            "pixel_array": to_slices(labels, scan),
            "plane_positions": [
                hd.PlanePositionSequence("PATIENT", plane.origin[::-1]) for plane in slices.planes()
            ],
            "plane_orientation": hd.PlaneOrientationSequence("PATIENT", cosines.tolist()),
            "pixel_measures": hd.PixelMeasuresSequence(grid.spacing[1:], grid.spacing[0]),
        }
    labels, affine = to_source(labels, scan), scan.source.affine[[2, 1, 0, 3]]
    volume = hd.Volume(labels, affine, "PATIENT", frame_of_reference_uid=frame_of_reference)
    used = np.flatnonzero(labels.any(axis=(1, 2))).tolist() or [0]
    return {"pixel_array": volume[used[0] : used[-1] + 1]}


def _own(meaning: str) -> Code:
    return Code(meaning.upper().replace(" ", "_")[:16], _OWN_SCHEME, meaning)


def _said(**answers: str | None) -> list[hd.sr.QualitativeEvaluation]:
    return [
        hd.sr.QualitativeEvaluation(_own(question.replace("_", " ").capitalize()), _own(answer))
        for question, answer in answers.items()
        if answer
    ]


def _measurements(
    review: Review, rows: Sequence[Candidate], sources: list[Dataset], segmentation: Any
) -> Any:
    record, measure = review.record, hd.sr.Measurement
    accepted = sum(row.volume_mm3 for row in rows if row.verdict == "accepted") / 1000
    overall = [measure(_own("Accepted volume"), round(accepted, 4), _ML)]
    overall += [
        measure(
            codes.SCT.Length if c.kind == "distance" else _own(f"{c.kind} diameter"),
            round(c.mm, 1),
            _MM,
        )
        for c in record.calipers
    ]
    if record.rv_lv_ratio:
        overall.append(measure(_own("RV LV ratio"), round(record.rv_lv_ratio, 3), codes.UCUM.Ratio))
    groups: list[Any] = [
        hd.sr.MeasurementsAndQualitativeEvaluations(
            hd.sr.TrackingIdentifier(hd.UID(), "Whole study"),
            measurements=overall,
            qualitative_evaluations=_said(conclusion=record.conclusion or "none yet"),
        )
    ]
    series = hd.sr.SourceSeriesForSegmentation(sources[0].SeriesInstanceUID)
    identifiers = segmentation.SOPClassUID, segmentation.SOPInstanceUID
    groups += [
        hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            hd.sr.TrackingIdentifier(hd.UID(), f"PE {row.number}: {row.verdict}"),
            referenced_segment=hd.sr.ReferencedSegment(*identifiers, number, source_series=series),
            finding_type=codes.SCT.Embolism,
            finding_sites=[hd.sr.FindingSite(codes.SCT.PulmonaryArtery, _SIDES[row.side])],
            measurements=[
                measure(codes.SCT.Volume, round(row.volume_mm3 / 1000, 4), _ML),
                measure(codes.SCT.LongAxis, round(row.diameter_mm, 1), _MM),
                measure(
                    codes.DCM.MeanAttenuationCoefficient,
                    round(row.mean_hu),
                    codes.UCUM.HounsfieldUnit,
                ),
            ],
            qualitative_evaluations=_said(verdict=row.verdict, level=row.level),
        )
        for number, row in enumerate(rows, 1)
    ]
    reader = record.reader
    observer = hd.sr.PersonObserverIdentifyingAttributes(reader.replace("\\", "/")[:63] + "^")
    content = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(hd.sr.ObserverContext(codes.DCM.Person, observer)),
        procedure_reported=Code("25045-6", "LN", "CT unspecified body region"),
        imaging_measurements=groups,
    )
    return hd.sr.Comprehensive3DSR(
        [*sources, segmentation],
        content,
        is_complete=bool(record.signed),
        is_final=bool(record.signed),
        **_new_instance(9002, "PE measurements (research)"),
    )
