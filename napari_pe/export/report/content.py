"""The values that the report's template is filled with. The template has the sentences."""

import math
from contextlib import suppress
from typing import Any

from napari_pe.base.software import SOFTWARE
from napari_pe.base.warnings import muted_warnings
from napari_pe.export.key_images import caliper_images, key_images, plane_of
from napari_pe.imaging.scan import Scan, short_identity
from napari_pe.io.dicom.attributes import read_header
from napari_pe.io.dicom.tags import read_tags
from napari_pe.review import wording
from napari_pe.review.cautions import scan_notes
from napari_pe.review.pictures import PLANES
from napari_pe.review.record import Caliper
from napari_pe.review.review import Review
from napari_pe.review.study import Blinding


def report_content(review: Review, *, identified: bool, illustrated: bool) -> dict[str, Any]:
    """Gather a report. Unless `identified`, no text from a header or a path is read for it."""
    study, record, scan = review.study, review.record, review.study.scan
    tags, having = read_tags(scan) if identified else None, review.lesions.having

    def measured_on(caliper: Caliper) -> str:
        axis, index = plane_of(caliper, scan)
        return f"{PLANES[axis].lower()} plane" if axis else f"image {scan.image_number(index)}"

    return {
        "patient": (tags.patient or scan.name) if tags else "",
        "has_patient": bool(tags and tags.patient),
        "examination": tags.examination if tags else "",
        "tags": tags,
        "record": record,
        "short_identity": short_identity(record.identity),
        "impression": review.impression,
        "impression_outdated": review.impression_outdated,
        "figures": review.anatomy_figures,
        "accepted": wording.proximal_first(having("accepted")),
        "unsure": wording.proximal_first(having("unsure")),
        "numbers": wording.finding_numbers(record, review.lesions),
        "unreviewed": having("unreviewed"),
        "rejected": having("rejected"),
        "spacing": scan.geometry.spacing,
        "images": scan.slices.shape[0],
        "thickness_mm": _slice_thickness(scan),
        "thorax": scan.thorax,
        "synthetic": scan_notes(scan)[0] if scan.synthetic else "",
        "cautions": review.cautions,
        "image_range": scan.image_range,
        "model": study.model_info if study.voters else None,
        "outside": study.outside_voters,
        "blinded": study.blinding is Blinding.FULL,
        "vote": study.finding(),
        "voters": len(study.voters),
        "share_searched": study.share_searched,
        "illustrated": illustrated,
        "key_images": key_images(review) if illustrated else [],
        "caliper_images": caliper_images(review) if illustrated else [],
        "measured_on": measured_on,
        "words": wording,
        "software": SOFTWARE,
    }


def _slice_thickness(scan: Scan) -> float | None:
    """Return the header's thickness in mm, which only ever leaves here as a number."""
    if scan.headers:
        with muted_warnings(), suppress(TypeError, ValueError):
            mm = float(read_header(scan.headers[0])[0].get("SliceThickness"))
            return mm if 0 < mm < math.inf else None
    return None
