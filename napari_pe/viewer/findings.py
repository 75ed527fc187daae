"""The open study's form, and its score. Like the session, it outlives the panel."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_pe.base.errors import PEError
from napari_pe.base.tables import read_table
from napari_pe.imaging.scan import Scan
from napari_pe.tabular import rsna
from napari_pe.tabular.model import TabularModel
from napari_pe.tabular.schema import Forms
from napari_pe.viewer.lane import Lane
from napari_pe.workflows.findings import (
    Explanation,
    explain_form,
    fill_from_table,
    fill_from_tags,
    sample_form,
)


class Findings(QObject):
    """`explanation` is None, or that of the form as it now stands: never an older one."""

    changed = Signal()
    replaced = Signal()
    """The whole form is about to be replaced."""

    def __init__(self) -> None:
        super().__init__()
        self.model = TabularModel.load()
        self.scoring, self.filling = Lane(), Lane()
        self.explanation: Explanation | None = None
        self._scan: Scan | None = None
        self._table: Path | None = None
        for lane in (self.scoring, self.filling):
            lane.busy_changed.connect(self.changed)
            lane.failed.connect(self._fail)
        self.clear()

    def close(self) -> None:
        self.scoring.close()
        self.filling.close()

    def start(self, scan: Scan | None) -> None:
        """Begin a new form, filled from the scan's tags and then from the open table."""
        self._scan = scan
        self.clear()
        self._fill(with_tags=True)

    def load_model(self, folder: Path | None) -> None:
        try:
            self.model = TabularModel.load(folder)
        except PEError as error:
            self._fail(str(error))
        else:
            self.start(self._scan)

    def open_table(self, path: Path) -> None:
        """Fill this study's form, and each later one's, from a table. A failure changes nothing."""
        self._table = path
        self._fill(with_tags=False)

    def clear(self) -> None:
        self._replace((np.full(len(self.model.card.fields), np.nan), ""))
        self.filling.cancel()

    def edit(self, field: int, value: float) -> None:
        """Set one field. Whatever contradicts it is emptied, and `source` says so."""
        form, exams = self.form.copy(), self.model.exams
        form[field] = value
        kept = exams.reconcile(form, field) if exams else form
        lost = np.flatnonzero(np.isnan(kept) & ~np.isnan(form))
        emptied = ", ".join(self.model.card.fields[i].label for i in lost)
        self._set(kept, emptied and f"Emptied, as no longer possible: {emptied}.")
        self.filling.cancel()

    def confirm(self, confirmed: bool) -> None:
        self.confirmed = confirmed
        self.changed.emit()

    def _set(self, form: Forms, source: str) -> None:
        self.form, self.source = form, source
        self.explanation, self.confirmed, self.error = None, False, ""
        if np.isnan(form).all():
            self.scoring.cancel()
        else:
            job = partial(explain_form, self.model, form)
            self.scoring.start(lambda: [job()], self._show)

    def _replace(self, filled: tuple[Forms, str]) -> None:
        self.replaced.emit()
        self._set(*filled)

    def _fill(self, *, with_tags: bool) -> None:
        scan, model, path = self._scan, self.model, self._table
        if scan is None:
            self.source = f"Open a scan to look it up in {path.name}." if path else ""
            self.changed.emit()
            return

        def job() -> Iterator[tuple[Forms, str]]:
            if with_tags and not np.isnan(tagged := fill_from_tags(model, scan)).all():
                yield tagged, "Filled from the DICOM tags."
            if path:
                form, row = fill_from_table(model, scan, read_table(path))
                yield form, f"Filled from {path.name}, {row}."
            elif scan.synthetic and model.card.fields == rsna.SCHEMA:
                yield sample_form(model), "Filled with made-up findings for the phantom."

        self.error = ""
        self.filling.start(job, self._replace)

    def _show(self, explanation: Explanation) -> None:
        self.explanation = explanation

    def _fail(self, message: str) -> None:
        self.error = message
        self.changed.emit()
