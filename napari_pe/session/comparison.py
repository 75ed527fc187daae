"""Laying another reader's signed read beside the reader's own."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from napari_pe.base.errors import ActionError
from napari_pe.consensus.mask import Mask
from napari_pe.review.comparison import Disagreement, disagreements
from napari_pe.review.lesions import LABELS
from napari_pe.review.readers import same_reader
from napari_pe.review.review import Review

if TYPE_CHECKING:
    from napari_pe.session.session import Session


@dataclass(frozen=True, eq=False)
class OtherRead:
    """Another reader's signed review. `clot` is what they accepted or were unsure of."""

    review: Review
    clot: Mask
    disagreements: list[Disagreement]


class ReadComparison:
    """It holds nothing, not even who else has read the study, unless the reader has signed."""

    def __init__(self, session: "Session"):
        self._session = session
        self.readers: list[str] = []
        """The other readers who have signed the open study."""
        self.reader: str | None = None
        """The one of them who has been chosen."""
        self.other: OtherRead | None = None
        """That reader's read, once it is loaded."""
        self.chosen: Disagreement | None = None
        self._signed: tuple[Review, object] | None = None
        self._listing, self.task = session.new_task(), session.new_task()
        session.study_changed.connect(self._follow, priority=2)
        session.changed.connect(self._follow, priority=2)

    @property
    def available(self) -> bool:
        """Whether the reader has signed, and so may see other reads."""
        return self._signed is not None

    def list_readers(self) -> None:
        """Look again for who else has signed."""
        if self._signed is None:
            return
        record, store = self._signed[0].record, self._session.store

        def find() -> list[str]:
            signed = (other.reader for other in store.reviews(record.identity) if other.signed)
            return [name for name in signed if not same_reader(name, record.reader)]

        self._listing.start(find, partial(setattr, self, "readers"))

    def compare_with(self, reader: str | None) -> None:
        """Show one of `readers`' reads, or with None put it away."""
        self.reader, self.other, self.chosen = reader, None, None
        self.task.cancel()
        if self._signed and reader:
            job = partial(_read_of, reader, self._signed[0].snapshot())
            self.task.start(job, partial(setattr, self, "other"))
        self._session.changed.emit()

    def go_to(self, disagreement: Disagreement) -> None:
        """Choose a disagreement, and centre every view on its lesion."""
        self.chosen = disagreement
        if disagreement.lesion:
            self._session.selection.select(disagreement.lesion)
        self._session.changed.emit()

    def _follow(self) -> None:
        review = self._session.review
        signed = (review, review.record.signed) if review and review.record.signed else None
        if signed != self._signed:
            self._signed, self.readers = signed, []
            self.reader = self.other = self.chosen = None
            self._listing.cancel()
            self.task.cancel()
            self.list_readers()


def _read_of(reader: str, own: Review) -> OtherRead:
    mine = own.as_signed()
    theirs = Review(mine.study, own.store, own.reader, owner=reader)
    if theirs.record.signed is None:
        raise theirs.problem or ActionError(f"{reader} has not signed this study.")
    theirs = theirs.as_signed()
    voxels, labels = theirs.lesions.labels
    clot = voxels.where(np.isin(labels, [LABELS["accepted"], LABELS["unsure"]]))
    return OtherRead(theirs, clot, disagreements(mine, theirs))
