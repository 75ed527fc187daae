"""The open study's form of findings, and the tabular model's score of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from psygnal import Signal

from napari_pe.base.tables import Table, read_table
from napari_pe.pipeline.findings import (
    Explanation,
    explain_form,
    fill_from_table,
    fill_from_tags,
    sample_form,
)
from napari_pe.pipeline.measurements import vote_of_study
from napari_pe.pipeline.proposals import restored, stored, with_proposals
from napari_pe.review.record import FindingValues
from napari_pe.review.study import Blinding
from napari_pe.session.measuring import Measuring
from napari_pe.tabular import rsna
from napari_pe.tabular.model import TabularModel
from napari_pe.tabular.schema import Forms
from napari_pe.tabular.units import unit_faults

if TYPE_CHECKING:
    from napari_pe.session.session import Session

_TABLE = "the table"


@dataclass(frozen=True)
class Remark:
    """Where a form's values came from. `anonymous` replaces a `text` that names a file."""

    text: str = ""
    anonymous: str | None = None


class Findings:
    """`form` is the reader's own, with its gaps filled by what the review proposes, and for a
    model that takes measurements by those of the vote at its K.

    `explanation` is None, or that of the form as it now stands: never an older one. A table's
    findings are as good as the truth, so none is filled in while blinding hides that.
    """

    changed = Signal()
    replaced = Signal()
    """The whole form is about to be replaced, so whatever is half typed should go."""

    def __init__(self, session: "Session") -> None:
        self._session = session
        self.model = TabularModel.load()
        self.scoring, self.filling, self._loading, self._loading_model = (
            session.tasks.new(self._fail, self.changed.emit) for _ in range(4)
        )
        self.measuring = Measuring(
            session.tasks.new(self._fail, lambda: None), partial(self._propose, rescore=True)
        )
        self.explanation: Explanation | None = None
        self.table: Table | None = None
        self.form = self._own = self._empty()
        self.confirmed = False
        """Whether the reader has checked the form on the scan."""
        self.problem: Exception | None = None
        self._remark, self._blinding = Remark(), Blinding.NONE
        session.study_changed.connect(self._start, priority=2)
        session.changed.connect(self._follow, priority=2)
        session.k_changed.connect(self._propose)

    @property
    def proposed(self) -> list[bool]:
        """For each field, whether its value is the review's proposal or the vote's measurement."""
        return [bool(flag) for flag in np.isnan(self._own) & ~np.isnan(self.form)]

    @property
    def measured(self) -> list[bool]:
        """For each field, whether its value is the vote's measurement."""
        return [bool(flag) for flag in np.isnan(self._own) & ~np.isnan(self._measurements())]

    @property
    def measuring_remark(self) -> str:
        """Says which vote the measurements are of, and if training's were of another."""
        study, trained = self._session.study, self.model.card.vote
        if not (self.model.card.measured and trained and study):
            return ""
        if study.share_searched < 1:
            return "Run the members to fill in the measurements."
        other = "" if vote_of_study(study).matches(trained) else f" Training's were by {trained}."
        return f"Measured in the vote at K = {study.k}, whatever your verdicts.{other}"

    @property
    def unit_fault(self) -> str:
        """Why the form has no score, if one of its numbers seems to be in another unit."""
        return str(unit_faults(self.model.card, self.form[None])[0])

    @property
    def own_values(self) -> FindingValues:
        """The form without the proposals."""
        return stored(self.model.card.fields, self._own)

    @property
    def source(self) -> str:
        """Says where the form's values came from."""
        remark = self._remark
        return remark.anonymous if self._session.anonymous and remark.anonymous else remark.text

    def load_model(self, folder: Path | None) -> None:
        """Change the tabular model, with None to the shipped one."""

        def use(model: TabularModel) -> None:
            self.model = model
            self._start()

        self._loading_model.start(partial(TabularModel.load, folder), use)

    def open_table(self, path: Path | None) -> None:
        """Fill this study's form, and each later one's, from a table. None closes the table."""
        review = self._session.review

        def use(table: Table | None) -> None:
            self.table = table
            self._fill(with_tags=False, asked=review is not None and review is self._session.review)

        self._loading.start(lambda: read_table(path) if path else None, use)

    def clear(self) -> None:
        """Empty the form."""
        self._replace(self._empty(), Remark())

    def edit(self, field: int, value: float) -> None:
        """Set one field. Whatever contradicts it is emptied, and `source` says so."""
        form, exams = self._own.copy(), self.model.exams
        form[field] = value
        kept = exams.reconcile(form, field) if exams else form
        lost = np.flatnonzero(np.isnan(kept) & ~np.isnan(form))
        emptied = ", ".join(self.model.card.fields[i].label for i in lost)
        self._commit(kept, Remark(emptied and f"Emptied, as no longer possible: {emptied}."))

    def confirm(self, confirmed: bool) -> None:
        """Say whether the findings are checked. Checking makes the proposed ones the reader's."""
        self._commit(self.form if confirmed else self._own, self._remark, confirmed=confirmed)

    def _empty(self) -> Forms:
        return np.full(len(self.model.card.fields), np.nan)

    def _measurements(self) -> Forms:
        card, values = self.model.card, self.measuring.values
        taken = {name: value for name, value in values.items() if name in card.measured}
        return restored(card.fields, self._empty(), taken)

    def _start(self) -> None:
        self._blinding, self.form = self._session.blinding, self._empty()
        self._take(self._empty(), Remark())
        self._fill(with_tags=True, asked=False)

    def _follow(self) -> None:
        if self._session.blinding is self._blinding:
            self._propose()
        else:
            self._start()

    def _replace(self, own: Forms, remark: Remark) -> None:
        self.replaced.emit()
        self._commit(own, remark)

    def _commit(self, own: Forms, remark: Remark, *, confirmed: bool = False) -> None:
        session, values = self._session, stored(self.model.card.fields, own)
        self.filling.cancel()
        if not session.review or session.act(lambda r: r.set_findings(values, checked=confirmed)):
            self._set(own, remark, confirmed)
        else:
            self.replaced.emit()
            self.changed.emit()

    def _take(self, form: Forms, remark: Remark) -> None:
        """Show a form that was filled in by itself. What the reader saved goes over it."""
        review = self._session.review
        saved = review.record.findings if review else {}
        own = restored(self.model.card.fields, form, saved)
        if saved and not np.array_equal(own, form, equal_nan=True):
            remark = Remark("As saved with this study's review.")
        self.replaced.emit()
        self._set(own, remark, bool(review and review.record.findings_checked))

    def _set(self, own: Forms, remark: Remark, confirmed: bool) -> None:
        self._own, self._remark, self.confirmed, self.problem = own, remark, confirmed, None
        self._propose(rescore=True)

    def _propose(self, *, rescore: bool = False) -> None:
        review = self._session.review
        form = with_proposals(self.model, self._own, review) if review else self._own
        was_behind = self.measuring.behind
        self.measuring.follow(self._session.study if self.model.card.measured else None)
        form = np.where(np.isnan(form), self._measurements(), form)
        rescore |= was_behind != self.measuring.behind
        if self._blinding is Blinding.FULL:  # The score is a model's, like the votes.
            form = self._empty()
        if not rescore and np.array_equal(form, self.form, equal_nan=True):
            return
        self.form, self.explanation = form, None
        if np.isnan(form).all() or self.unit_fault or self.measuring.behind:
            self.scoring.cancel()
        else:
            self.scoring.start(partial(explain_form, self.model, form), self._show)
        self.changed.emit()

    def _fill(self, *, with_tags: bool, asked: bool) -> None:
        study, model, table = self._session.study, self.model, self.table
        name, unblinded = Path(table.name).name if table else "", self._blinding is Blinding.NONE
        if table and study is None:
            self._remark = Remark(*(f"Open a scan to look it up in {n}." for n in (name, _TABLE)))
        elif table and not unblinded:
            self._remark = Remark("Blind mode hides the table's findings until you sign.")
        elif study is None:
            self._remark = Remark()
        if study is None:
            self.filling.cancel()
            return
        scan = study.scan
        phantom = scan.synthetic and not scan.planted

        def job() -> Iterator[tuple[Forms, Remark]]:
            if with_tags and not np.isnan(tagged := fill_from_tags(model, scan)).all():
                yield tagged, Remark("Filled from the DICOM tags.")
            if table and unblinded:
                form, row = fill_from_table(model, scan, table)
                yield form, Remark(f"Filled from {name}, {row}.", f"Filled from {_TABLE}.")
            elif with_tags and unblinded and phantom and model.card.fields == rsna.SCHEMA:
                yield sample_form(model), Remark("Filled with made-up findings for the phantom.")

        self.problem, use = None, self._replace if asked else self._take
        self.filling.stream(job, lambda filled: use(*filled))

    def _show(self, explanation: Explanation) -> None:
        self.explanation = explanation

    def _fail(self, error: Exception) -> None:
        self.problem = error
        self.changed.emit()
