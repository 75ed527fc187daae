"""Signing in two steps: the reader is shown what they would sign, and confirms exactly that."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_pe.review.lesions import Lesions
from napari_pe.review.record import ReviewRecord
from napari_pe.review.review import Review
from napari_pe.review.signing import Obstacle

if TYPE_CHECKING:
    from napari_pe.session.session import Session


@dataclass(frozen=True, eq=False)
class SignatureRequest:
    """A review, with its record and its lesion list as they were when the reader asked to sign."""

    review: Review
    record: ReviewRecord
    lesions: Lesions

    @property
    def unreviewed(self) -> int:
        """How many candidates have no verdict. Signing any needs a confirmation of its own."""
        return len(self.lesions.having("unreviewed"))


class Signing:
    """A request lapses as soon as the study, the votes, K or the review changes."""

    changed = Signal()
    """`pending` changed."""

    def __init__(self, session: "Session"):
        self._session = session
        self.pending: SignatureRequest | None = None
        session.changed.connect(self._check_pending)
        session.k_changed.connect(self._check_pending)

    def request(self) -> None:
        """Ask to sign. That makes `pending`, or else is refused with the reason."""
        review = self._session.review
        if self._session.check_input() and review and self._may_sign():
            self._session.dismiss()
            self._set(SignatureRequest(review, review.record, review.lesions))

    def confirm(self, request: SignatureRequest, *, despite_unreviewed: bool = False) -> None:
        """Sign, if everything is still as `request` showed it."""
        if request is not self.pending or not self._stands(request):
            self._lapse()
            return
        self._set(None)
        if self._may_sign():
            self._session.act(lambda review: review.sign(despite_unreviewed=despite_unreviewed))

    def cancel(self) -> None:
        """Drop the request."""
        self._set(None)

    def withdraw(self) -> None:
        """Withdraw the reader's signature."""
        session = self._session
        signed = session.review and session.review.record.signed
        if session.act(Review.withdraw_signature) and signed:
            session.notify("The signature is withdrawn. The read can be changed and signed again.")

    def _obstacle(self) -> Obstacle | None:
        review = self._session.review
        return review.obstacle_to_signing(self._session.findings.own_values) if review else None

    def _may_sign(self) -> bool:
        if obstacle := self._obstacle():
            self._session.refuse(obstacle.value, lasts=lambda: self._obstacle() is obstacle)
        return obstacle is None

    def _stands(self, request: SignatureRequest) -> bool:
        review = request.review
        shown = review is self._session.review and self._session.accepts_input
        return shown and review.record is request.record and review.lesions is request.lesions

    def _check_pending(self) -> None:
        if self.pending and not self._stands(self.pending):
            self._lapse()

    def _lapse(self) -> None:
        self._set(None)
        self._session.refuse("Not signed: the read changed meanwhile. Check it, then sign.")

    def _set(self, request: SignatureRequest | None) -> None:
        if request is not self.pending:
            self.pending = request
            self.changed.emit()
