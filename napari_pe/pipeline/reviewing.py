"""Putting a scan together with its stored votes and a reader's review."""

from collections.abc import Callable

from napari_pe.base.errors import InputError
from napari_pe.consensus.fusion import SPECK_MM3
from napari_pe.pipeline.opening import OpenedStudy
from napari_pe.pipeline.prediction import model_info_of
from napari_pe.review.review import Review
from napari_pe.review.study import Study
from napari_pe.segmentation.model import Model
from napari_pe.storage.reviews import Store


def load_review(
    opened: OpenedStudy,
    model: Model,
    store: Store,
    reader: str | None,
    *,
    owner: str | None = None,
    on_lost_votes: Callable[[InputError], None] | None = None,
) -> Review:
    """Return a review with the first of these that there is.

    1. the saved result's vote that the study was opened with
    2. the vote that the review was signed with
    3. the vote that its reader saw last, whichever model's it is
    4. the stored votes of `model`

    Votes that are damaged or gone are refused, unless `on_lost_votes` takes the error.
    """
    scan, saved = opened.scan, opened.saved_vote
    speck_mm3 = saved.speck_mm3 if saved else SPECK_MM3
    study = Study(scan, model_info_of(model, scan), truth=opened.truth, speck_mm3=speck_mm3)
    review = Review(study, store, reader, owner=owner)
    try:
        if saved:
            saved.show_in(study)
        elif review.record.signed:
            review.show_signed_vote()
        elif not show_stored_votes(review, store):
            show_stored_votes(review, store, model)
    except InputError as error:
        if on_lost_votes is None:
            raise
        on_lost_votes(error)
    return review


def show_stored_votes(review: Review, store: Store, model: Model | None = None) -> bool:
    """Show a model's stored votes, by default those that the reader saw last, as they left them.

    Return whether there were any.
    """
    view = store.view(review.record.identity, review.record.reader)
    if model and model.identity != view.model:
        if store.restore_votes(review.study, model.identity):
            return True
        if model.weights_identity != view.model:
            return store.restore_votes(review.study, model.weights_identity)
    choices = view.ticked, view.k, view.threshold_step
    return store.restore_votes(review.study, view.model, *choices, None if model else view.outside)
