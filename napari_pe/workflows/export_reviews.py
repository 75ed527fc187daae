"""From a worklist to the exports of its reviews."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from napari_pe.base.errors import PEError
from napari_pe.export.dicom_read import why_no_documents
from napari_pe.io.studies import StudyFiles
from napari_pe.pipeline.listing import studies_at
from napari_pe.review.readers import reader_name
from napari_pe.workflows.export_review import export_review
from napari_pe.workflows.open_review import NoReview, open_review


@dataclass(frozen=True)
class Exported:
    """What became of one study. With neither `folder` nor `error`, it has not been read."""

    study: StudyFiles
    folder: Path | None = None
    signed: bool = False
    dicom: bool = False
    """Whether the export has a SEG and an SR, which need a scan that is DICOM."""
    error: PEError | OSError | None = None
    remark: str = ""
    """Why an identified export of a DICOM scan has no report for a PACS."""


def export_reviews(
    scans: str | Path,
    out: str | Path,
    *,
    reader: str | None = None,
    identified: bool = False,
    series: str | None = None,
    reviews: str | Path | None = None,
    on_study: Callable[[Exported], None] = lambda exported: None,
) -> list[Exported]:
    """Export a reader's review of each study in a folder or a list, each into a folder of `out`.

    `open_review` says whose review is taken without `reader`. One study's error does not stop the
    others. A single scan is exported even if only the members have run, and its error is raised.
    """
    studies, done = studies_at([scans], series=series), []
    reader = None if reader is None else reader_name(reader)
    for study in studies:
        outcome = Exported(study)
        try:
            review = open_review(study.path, reader=reader, series=study.series, reviews=reviews)
            if review.record.history or len(studies) == 1:
                folder = export_review(review, out, identified=identified)
                signed, dicom = bool(review.record.signed), bool(review.study.scan.headers)
                remark = why_no_documents(review) if identified and dicom else ""
                outcome = Exported(study, folder, signed, dicom, remark=remark)
        except (PEError, OSError) as error:
            if len(studies) == 1:
                raise
            if not isinstance(error, NoReview):
                outcome = Exported(study, error=error)
        on_study(outcome)
        done.append(outcome)
    return done
