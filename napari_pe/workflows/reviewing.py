"""A study with its stored votes and review, and the review's exports."""

from pathlib import Path

from napari_pe.base.errors import InputError
from napari_pe.pipeline.opening import ScanLike, open_scan
from napari_pe.pipeline.prediction import model_info_of
from napari_pe.review.review import Review
from napari_pe.review.study import ModelInfo, Study
from napari_pe.segmentation.model import Model
from napari_pe.storage.reviews import Store


def restore_votes(study: Study, store: Store, origin: ModelInfo, *, or_last: bool = False) -> None:
    """Give a study its stored votes from `origin`. With `or_last`, those last shown come first."""
    identity = study.scan.identity
    view = store.view(identity)
    stored = (or_last and store.votes(identity, view.model)) or store.votes(
        identity, origin.identity
    )
    origin, votes = stored or (origin, None)
    if votes and view.model == origin.identity:
        study.use_model(origin, votes, view.ticked, view.k)
    else:
        study.use_model(origin, votes)


def keep_votes(study: Study, store: Store) -> None:
    """Store the finished members' votes, together with any others' that are stored already."""
    identity, votes = study.scan.identity, study.finished
    try:
        _, stored = store.votes(identity, study.model_info.identity) or (None, votes.among(()))
    except InputError:
        stored = votes.among(())
    if new := [member for member in votes.members if member not in stored.members]:
        merged = stored.among([*stored.members, *new]).adding((m, votes.of(m)) for m in new)
        store.save_votes(identity, study.model_info, merged)


def open_review(
    scan: ScanLike, *, series: str | None = None, reviews: str | Path | None = None
) -> Review:
    """Return a scan's stored review, with the vote that it was signed or else last shown with."""
    opened, store = open_scan(scan, series=series), Store(reviews)
    study = Study(opened.scan, model_info_of(Model.load(), opened.scan), truth=opened.truth)
    restore_votes(study, store, study.model_info, or_last=True)
    review = Review(study, store)
    if review.problem or not (review.record.history or study.voters):
        raise InputError(review.problem or f"{opened.scan.name}: no review of it in {store.root}.")
    return review.as_signed()
