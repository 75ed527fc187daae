"""A measurement report (TID 1500), laid out as Slicer, dcmqi and OHIF read it.

Slicer takes its table's columns from the first measurement group and pairs groups with segments by
their order. So there is one group for each segment, all with the same measurements, and whatever
concerns the whole study lies outside them.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import highdicom as hd
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from napari_pe.export.dicom_codes import FINDINGS, own_code
from napari_pe.export.dicom_uids import Edition
from napari_pe.review.lesions import Candidate
from napari_pe.review.record import ReviewRecord

_SIDES = {"right": codes.SCT.Right, "left": codes.SCT.Left, "both": codes.SCT.Bilateral}
_ML, _MM = Code("ml", "UCUM", "milliliter"), codes.UCUM.Millimeter
_PROCEDURE = Code("25045-6", "LN", "CT unspecified body region")
_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
_IMPRESSION = Code("121073", "DCM", "Impression")
_SOURCE = Code("260753009", "SCT", "Source")


def measurement_report(
    record: ReviewRecord,
    rows: Sequence[Candidate],
    sources: list[Dataset],
    seg: Any,
    edition: Edition,
) -> Any:
    """Return the SR. `rows` are the lesions of the segments of `seg`, in their order."""
    observer = hd.sr.PersonObserverIdentifyingAttributes(
        record.reader.replace("\\", "/")[:63] + "^"
    )
    groups = [_group(row, number, sources[0], seg) for number, row in enumerate(rows, 1)]
    root = hd.sr.ContainerContentItem(codes.DCM.ImagingMeasurementReport, template_id="1500")
    root.ContentSequence = [
        *hd.sr.LanguageOfContentItemAndDescendants(Code("en", "RFC5646", "English")),
        *hd.sr.ObservationContext(hd.sr.ObserverContext(codes.DCM.Person, observer)),
        hd.sr.CodeContentItem(codes.DCM.ProcedureReported, _PROCEDURE, "HAS CONCEPT MOD"),
        _image_library(sources),
        _container(codes.DCM.ImagingMeasurements, groups),
        _container(codes.DCM.DerivedImagingMeasurements, _study_measurements(record, rows)),
        _container(_EVALUATIONS, _study_evaluations(record)),
    ]
    # Not Comprehensive 3D, which older releases of Slicer's Quantitative Reporting pass over.
    report = hd.sr.ComprehensiveSR(
        [*sources, seg],
        root,
        is_complete=bool(record.signed),
        is_final=bool(record.signed),
        **edition.new_instance("sr", "PE measurements"),
    )
    edition.stamp(report)
    edition.refer_to_replaced(report, "sr")
    return report


def _container(name: Code, items: Iterable[Any]) -> Any:
    container = hd.sr.ContainerContentItem(name, False, relationship_type="CONTAINS")
    if content := list(items):
        container.ContentSequence = content
    return container


def _image_library(sources: list[Dataset]) -> Any:
    """List the images in one group. highdicom's own library repeats a dozen items for each."""
    context = "HAS ACQ CONTEXT"
    entries = [
        hd.sr.CodeContentItem(codes.DCM.Modality, codes.DCM.ComputedTomography, context),
        *(
            hd.sr.ImageContentItem(
                _SOURCE, image.SOPClassUID, image.SOPInstanceUID, relationship_type="CONTAINS"
            )
            for image in sources
        ),
    ]
    return _container(codes.DCM.ImageLibrary, [_container(codes.DCM.ImageLibraryGroup, entries)])


def _group(row: Candidate, number: int, source: Dataset, seg: Any) -> Any:
    segment, measure = seg.SegmentSequence[number - 1], hd.sr.Measurement
    said = {"Verdict": row.verdict, "Level": row.level}
    (group,) = hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(segment.TrackingUID, segment.TrackingID),
        referenced_segment=hd.sr.ReferencedSegment(
            *(seg.SOPClassUID, seg.SOPInstanceUID, number),
            source_series=hd.sr.SourceSeriesForSegmentation(source.SeriesInstanceUID),
        ),
        finding_type=FINDINGS[row.verdict],
        finding_sites=[hd.sr.FindingSite(codes.SCT.PulmonaryArtery, _SIDES[row.side])],
        measurements=[
            measure(codes.SCT.Volume, round(row.volume_mm3 / 1000, 4), _ML),
            measure(codes.SCT.LongAxis, round(row.diameter_mm, 1), _MM),
            measure(
                codes.DCM.MeanAttenuationCoefficient, round(row.mean_hu), codes.UCUM.HounsfieldUnit
            ),
        ],
        qualitative_evaluations=[
            hd.sr.QualitativeEvaluation(own_code(question), own_code(answer))
            for question, answer in said.items()
            if answer
        ],
    )
    return group


def _study_measurements(record: ReviewRecord, rows: Sequence[Candidate]) -> Iterator[Any]:
    accepted = sum(row.volume_mm3 for row in rows if row.verdict == "accepted") / 1000
    yield from hd.sr.Measurement(own_code("Accepted volume"), round(accepted, 4), _ML)
    for caliper in record.calipers:
        plain = caliper.kind == "distance"
        name = codes.SCT.Length if plain else own_code(f"{caliper.name} diameter")
        (item,) = hd.sr.Measurement(name, round(caliper.mm, 1), _MM)
        if caliper.text:
            label = codes.DCM.TrackingIdentifier, caliper.text, "HAS OBS CONTEXT"
            item.ContentSequence = [hd.sr.TextContentItem(*label)]
        yield item
    if ratio := record.rv_lv_ratio:
        yield from hd.sr.Measurement(own_code("RV LV ratio"), round(ratio, 3), codes.UCUM.Ratio)


def _study_evaluations(record: ReviewRecord) -> Iterator[Any]:
    conclusion = own_code(record.conclusion or "none yet")
    yield hd.sr.CodeContentItem(own_code("Conclusion"), conclusion, "CONTAINS")
    if record.signed and record.signed.impression:
        yield hd.sr.TextContentItem(_IMPRESSION, record.signed.impression, "CONTAINS")
