"""The open study's form, and its score. Like the session, it outlives the panel."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_pe.base.errors import PEError
from napari_pe.base.tables import Table, read_table
from napari_pe.pipeline.findings import (
    Explanation,
    explain_form,
    fill_from_table,
    fill_from_tags,
    sample_form,
)
from napari_pe.tabular import rsna
from napari_pe.tabular.model import TabularModel
from napari_pe.tabular.schema import Forms
from napari_pe.viewer.lane import Lane
from napari_pe.viewer.session import Session
from napari_pe.workflows.proposals import restored, stored, with_proposals


class Findings(QObject):
    """`form` is the reader's own, with its gaps filled by what the review proposes.

    `explanation` is None, or that of the form as it now stands: never an older one.
    """

    changed = Signal()
    replaced = Signal()
    """The whole form is about to be replaced."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.model = TabularModel.load()
        self.scoring, self.filling, self.loading = Lane(), Lane(), Lane()
        self.explanation: Explanation | None = None
        self.table: Table | None = None
        for lane in (self.scoring, self.filling, self.loading):
            lane.busy_changed.connect(self.changed)
            lane.failed.connect(self._fail)
        session.switched.connect(self._start)
        session.changed.connect(self._propose)
        session.k_changed.connect(self._propose)
        self._start()

    def close(self) -> None:
        for lane in (self.scoring, self.filling, self.loading):
            lane.close()

    @property
    def proposed(self) -> list[bool]:
        return [bool(flag) for flag in np.isnan(self._own) & ~np.isnan(self.form)]

    def load_model(self, folder: Path | None) -> None:
        try:
            self.model = TabularModel.load(folder)
        except PEError as error:
            self._fail(str(error))
        else:
            self._start()

    def open_table(self, path: Path | None) -> None:
        """Fill this study's form, and each later one's, from a table. None closes the table."""
        review = self._session.review

        def use(table: Table | None) -> None:
            self.table = table
            self._fill(with_tags=False, asked=review is not None and review is self._session.review)

        self.loading.start(lambda: [read_table(path) if path else None], use)

    def clear(self) -> None:
        self.replaced.emit()
        self._commit(self._empty(), "")

    def edit(self, field: int, value: float) -> None:
        """Set one field. Whatever contradicts it is emptied, and `source` says so."""
        form, exams = self._own.copy(), self.model.exams
        form[field] = value
        kept = exams.reconcile(form, field) if exams else form
        lost = np.flatnonzero(np.isnan(kept) & ~np.isnan(form))
        emptied = ", ".join(self.model.card.fields[i].label for i in lost)
        self._commit(kept, emptied and f"Emptied, as no longer possible: {emptied}.")

    def confirm(self, confirmed: bool) -> None:
        """Checking the findings makes the proposed ones the reader's own."""
        self._commit(self.form if confirmed else self._own, self.source, confirmed=confirmed)

    def _empty(self) -> Forms:
        return np.full(len(self.model.card.fields), np.nan)

    def _start(self) -> None:
        self.replaced.emit()
        self.form = self._empty()
        self._take((self._empty(), ""))
        self._fill(with_tags=True, asked=False)

    def _commit(self, own: Forms, source: str, *, confirmed: bool = False) -> None:
        session, values = self._session, stored(self.model.card.fields, own)
        self.filling.cancel()
        if not session.review or session.act(lambda r: r.set_findings(values, checked=confirmed)):
            self._set(own, source, confirmed)
        else:
            self.replaced.emit()
            self.changed.emit()

    def _take(self, filled: tuple[Forms, str]) -> None:
        """Show a form that was filled in by itself. What the reader saved goes over it."""
        (form, source), review = filled, self._session.review
        saved = review.record.findings if review else {}
        own = restored(self.model.card.fields, form, saved)
        if saved and not np.array_equal(own, form, equal_nan=True):
            source = "As saved with this study's review."
        self.replaced.emit()
        self._set(own, source, bool(review and review.record.findings_checked))

    def _set(self, own: Forms, source: str, confirmed: bool) -> None:
        self._own, self.source, self.confirmed, self.error = own, source, confirmed, ""
        self._propose(rescore=True)

    def _propose(self, *, rescore: bool = False) -> None:
        review = self._session.review
        form = with_proposals(self.model, self._own, review) if review else self._own
        if not rescore and np.array_equal(form, self.form, equal_nan=True):
            return
        self.form, self.explanation = form, None
        if np.isnan(form).all():
            self.scoring.cancel()
        else:
            job = partial(explain_form, self.model, form)
            self.scoring.start(lambda: [job()], self._show)

    def _fill(self, *, with_tags: bool, asked: bool) -> None:
        study, model, table = self._session.study, self.model, self.table
        if study is None:
            self.source = f"Open a scan to look it up in {Path(table.name).name}." if table else ""
            self.filling.cancel()
            return
        scan = study.scan

        def job() -> Iterator[tuple[Forms, str]]:
            if with_tags and not np.isnan(tagged := fill_from_tags(model, scan)).all():
                yield tagged, "Filled from the DICOM tags."
            if table:
                form, row = fill_from_table(model, scan, table)
                yield form, f"Filled from {Path(table.name).name}, {row}."
            elif with_tags and scan.synthetic and model.card.fields == rsna.SCHEMA:
                yield sample_form(model), "Filled with made-up findings for the phantom."

        def keep(filled: tuple[Forms, str]) -> None:
            self.replaced.emit()
            self._commit(*filled)

        self.error = ""
        self.filling.start(job, keep if asked else self._take)

    def _show(self, explanation: Explanation) -> None:
        self.explanation = explanation

    def _fail(self, message: str) -> None:
        self.error = message
        self.changed.emit()
