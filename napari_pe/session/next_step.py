"""What a reader would do next, from opening a scan to exporting its report."""

from typing import Literal

from napari_pe.review.study import Blinding
from napari_pe.session.session import Session

Step = Literal[
    "open",
    "wait",
    "run",
    "first impression",
    "judge",
    "conclude",
    "resolve",
    "sign",
    "next study",
    "export",
    "leave copy",
]


def next_step(session: Session) -> Step:
    """Return the first step of the read that has not been done."""
    if (review := session.review) is None or session.opening.task.busy:
        return "wait" if session.opening.task.busy else "open"
    if session.planting.on_copy:
        return "leave copy"
    if review.record.signed:
        unsigned = any(not entry.state.signed for entry in session.worklist.entries)
        return "next study" if unsigned else "export"
    if session.blinding is Blinding.FULL:
        return "first impression"
    if review.study.waiting:
        return "wait" if session.inference.task.busy else "run"
    if review.lesions.having("unreviewed"):
        return "judge"
    if not review.record.conclusion:
        return "conclude"
    return "resolve" if review.obstacle_to_signing() else "sign"
