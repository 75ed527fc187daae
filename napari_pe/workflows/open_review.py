"""From a scan to its stored reviews."""

from pathlib import Path

from napari_pe.base.errors import InputError
from napari_pe.pipeline.opening import ScanLike, open_scan
from napari_pe.pipeline.reviewing import load_review
from napari_pe.review.readers import reader_name
from napari_pe.review.review import Review
from napari_pe.segmentation.model import Model
from napari_pe.storage.reviews import Store


class NoReview(InputError):
    """A scan has no review, or none by the reader who was named."""


def open_review(
    scan: ScanLike,
    *,
    reader: str | None = None,
    series: str | None = None,
    reviews: str | Path | None = None,
) -> Review:
    """Return a reader's stored review, with the vote that it was signed or else last shown with.

    Without `reader` it is your login's review or, if you have none, the study's only one. Another
    reader's review that is opened in that way can be read and exported, but not changed.
    `reviews` is the folder that they are kept in, by default your user data folder.
    """
    opened, store, name = open_scan(scan, series=series), Store(reviews), reader_name(reader)
    identity, owner = opened.scan.identity, name
    if store.review(identity, name) is None and (others := store.reviews(identity)):
        names = ", ".join(record.reader for record in others)
        if reader is not None:
            raise NoReview(f"{opened.scan.name}: no review of it by {name}, only by {names}.")
        if len(others) > 1:
            raise InputError(
                f"{opened.scan.name}: choose one of its readers with --reader: {names}."
            )
        owner = others[0].reader
    review = load_review(opened, Model.load(), store, name, owner=owner)
    if not (review.record.history or review.study.voters):
        raise NoReview(f"{opened.scan.name}: no review of it in {store.root}.")
    return review
