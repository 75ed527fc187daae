"""Writing the open study's result and its review's exports, in the background."""

import copy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from napari_pe.base.files import replacing
from napari_pe.export.dicom_read import why_no_documents
from napari_pe.export.figure.place import Place
from napari_pe.export.figure.request import FigureRequest
from napari_pe.pipeline.prediction import Prediction
from napari_pe.review.review import Review
from napari_pe.review.study import Study

if TYPE_CHECKING:
    from napari_pe.session.session import Session

_CAPTION = ".caption.txt"


class Outputs:
    """Each is written from a copy of the study, so it does not matter what is opened meanwhile."""

    def __init__(self, session: "Session"):
        self._session = session
        self.task, self._wording = session.new_task(), session.new_task()
        session.study_changed.connect(self._wording.cancel)  # It could be pasted for another.

    def save_result(self, out: Path) -> None:
        """Write the result at the current K, as `predict` does."""
        if study := self._session.study:
            inference = self._session.inference
            ran_on = inference.device if inference.progress else None
            prediction = Prediction(copy.copy(study), ran_on.label if ran_on else "unknown")
            self._write(partial(prediction.save, out), "Saved")

    def save_figure(self, place: Place, request: FigureRequest) -> None:
        """Draw the vote at the current K for a paper, and write its caption beside it."""

        def draw(study: Study) -> Path:
            from napari_pe.export.figure.drawing import write_figure  # Slow to import.

            caption = write_figure(study, place, request)
            with replacing(request.out.with_name(request.out.name + _CAPTION)) as scratch:
                scratch.write_text(caption + "\n", "utf-8")
            return request.out

        if study := self._session.study:
            self._write(partial(draw, copy.copy(study)), "Saved", " Its caption is beside it.")

    def export_review(self, out: Path, *, identified: bool) -> None:
        """Write the review's exports. With `identified`, the reports name the patient."""

        def export(review: Review) -> Path:
            from napari_pe.workflows.export_review import export_review  # Slow to import.

            return export_review(review, out, identified=identified)

        if self._session.check_input() and (review := self._session.review):
            job = partial(export, review.snapshot())
            dicom = "" if review.study.scan.headers else " SEG and SR need a DICOM scan."
            if identified and not dicom:
                dicom = f" {why_no_documents(review)}".rstrip()
            self._write(job, "Exported", dicom)

    def report_as_text(self, receive: Callable[[str], None], *, identified: bool) -> None:
        """Word the report as plain text, and hand that to `receive` for the clipboard."""
        session = self._session

        def word(review: Review) -> str:
            from napari_pe.export.report import report_text  # Slow to import.

            return report_text(review, identified=identified)

        def hand_over(text: str) -> None:
            receive(text)
            session.notify("The report is on the clipboard.")

        if session.check_input() and (review := session.review):
            self._wording.start(partial(word, review.snapshot()), hand_over)

    def _write(self, job: Callable[[], Path], done: str, remark: str = "") -> None:
        session = self._session

        def say(folder: Path) -> None:
            session.notify(f"{done}{'' if session.anonymous else f' to {folder}'}.{remark}")

        if self.task.busy:
            session.refuse("The last files are still being written.", lasts=lambda: self.task.busy)
        else:
            session.dismiss()
            self.task.start(job, say)
