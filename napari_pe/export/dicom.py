"""A prediction or a review as DICOM files."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from pydicom import Dataset

from napari_pe.base.files import write_file
from napari_pe.base.warnings import muted_warnings
from napari_pe.consensus.mask import Mask
from napari_pe.export.dicom_documents import encapsulated_pdf, secondary_capture
from napari_pe.export.dicom_seg import Segment, segmentation
from napari_pe.export.dicom_sources import source_images
from napari_pe.export.dicom_sr import measurement_report
from napari_pe.export.dicom_uids import Edition
from napari_pe.review.review import Review
from napari_pe.review.study import Study

if TYPE_CHECKING:
    from napari_pe.export.key_images import Picture


def write_prediction(path: Path, study: Study) -> None:
    """Write the fused mask as one segment, which names the patient so that a PACS can file it."""
    segment = Segment("Unreviewed PE candidates", study.fusion.fuse(study.k), "unreviewed")
    with muted_warnings():
        sources = source_images(study.scan, identified=True)
        _save(segmentation(study, sources, [segment], Edition(state="unreviewed")), path)


def write_review(seg_path: Path, sr_path: Path, review: Review, *, identified: bool) -> None:
    """Write one segment for each lesion that is not rejected, and their measurements."""
    record, rows = review.record, review.lesions.having("accepted", "unsure", "unreviewed")
    segments = [Segment(f"PE {row.number}: {row.verdict}", row.voxels, row.verdict) for row in rows]
    nothing = Segment("No lesion listed", Mask.empty(record.shape), "rejected")
    with muted_warnings():
        sources = source_images(review.study.scan, identified=identified)
        edition = Edition.of(record, sources[0], identified=identified)
        seg = segmentation(review.study, sources, segments or [nothing], edition)
        _save(seg, seg_path)
        _save(measurement_report(record, rows, sources, seg, edition), sr_path)


def write_documents(
    pdf_path: Path, review: Review, pdf: bytes, key_images: Mapping[Path, "Picture"]
) -> None:
    """Write the report and each key image, naming the patient."""
    with muted_warnings():
        source = source_images(review.study.scan, identified=True)[0]
        edition = Edition.of(review.record, source, identified=True)
        _save(encapsulated_pdf(pdf, source, edition), pdf_path)
        for number, (path, picture) in enumerate(key_images.items(), 1):
            words = ". ".join(filter(None, (picture.caption, picture.technique)))
            _save(secondary_capture(picture.rgb, words, number, source, edition), path)


def _save(dataset: Dataset, path: Path) -> None:
    content = io.BytesIO()  # pydicom would turn a full disk into an error about a tag.
    dataset.save_as(content)
    write_file(path, content.getvalue())
