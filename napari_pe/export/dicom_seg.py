"""A DICOM segmentation, through highdicom."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes

from napari_pe.base.errors import FileError
from napari_pe.base.software import NAME, VERSION
from napari_pe.consensus.mask import Mask
from napari_pe.export.dicom_codes import FINDINGS, own_code
from napari_pe.export.dicom_uids import Edition
from napari_pe.imaging.scan import Scan
from napari_pe.io.frame import to_slices, to_source
from napari_pe.review.cautions import cautions
from napari_pe.review.marks import Verdict
from napari_pe.review.pictures import VERDICT_COLOURS
from napari_pe.review.study import Study


@dataclass(frozen=True, eq=False)
class Segment:
    """One labelled part of a SEG. Its verdict gives it its code and its colour."""

    label: str
    voxels: Mask
    verdict: Verdict


def segmentation(
    study: Study, sources: list[Dataset], segments: Sequence[Segment], edition: Edition
) -> Any:
    """Return the SEG. Its segments are numbered from 1, and are tracked by their labels."""
    outside = f" + {count} outside" if (count := len(study.outside_voters)) else ""
    algorithm = hd.AlgorithmIdentificationSequence(
        NAME,
        codes.cid7162.ArtificialIntelligence,
        f"{VERSION} {study.model_info.identity}{outside}",
    )
    descriptions = [
        hd.seg.SegmentDescription(
            number,
            segment.label,
            codes.SCT.MorphologicallyAbnormalStructure,
            FINDINGS.get(segment.verdict, own_code("No lesion")),
            "AUTOMATIC" if segment.verdict == "unreviewed" else "SEMIAUTOMATIC",
            algorithm,
            tracking_id=segment.label,
            tracking_uid=edition.uid(segment.label),
            anatomic_regions=[codes.SCT.PulmonaryArtery],
            display_color=hd.color.CIELabColor.from_string(VERDICT_COLOURS[segment.verdict]),
        )
        for number, segment in enumerate(segments, 1)
    ]
    try:
        seg = hd.seg.Segmentation(
            sources,
            **_frames(study.scan, segments, sources[0].FrameOfReferenceUID),
            segmentation_type="BINARY",
            omit_empty_frames=any(len(segment.voxels) for segment in segments),
            segment_descriptions=descriptions,
            manufacturer_model_name=NAME,
            software_versions=VERSION,
            device_serial_number="0",
            content_label="PE",
            content_description="Research use only",
            **edition.new_instance("seg", "PE"),
        )
    except (ValueError, AttributeError, TypeError) as error:
        # highdicom's message may quote a tag, which may name the patient.
        raise FileError(study.scan.name, "its headers are unfit for DICOM export.") from error
    if notes := cautions(study):
        seg.ImageComments = " ".join(notes)
    edition.stamp(seg)
    return seg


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
