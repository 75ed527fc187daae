"""The failure hunt: the open study's missed and false lesions, or a cohort's."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_pe.base.tables import write_table
from napari_pe.consensus.failures import Kind
from napari_pe.consensus.metrics import Stratum
from napari_pe.evaluation.failures import CohortFailure, cohort_failures, failure_table
from napari_pe.pipeline.opening import open_result
from napari_pe.session.opening import OpenRequest

if TYPE_CHECKING:
    from napari_pe.session.session import Session


class Hunt:
    """The list of failures, its filters and the chosen row. Blind mode hides a cohort's list."""

    changed = Signal()
    listed = Signal()
    """A cohort's results have been read."""

    def __init__(self, session: "Session"):
        self._session = session
        self.kind: Kind | None = None
        self.stratum: Stratum | None = None
        self.cohort: list[CohortFailure] | None = None
        self._chosen: CohortFailure | None = None
        self._open_result: Path | None = None
        self._listing = session.new_task()
        session.study_changed.connect(self._forget_result)

    @property
    def unfiltered(self) -> list[CohortFailure]:
        """The cohort's failures, or without a cohort the open study's at its K."""
        rows, study = self.cohort, self._session.study
        if rows is None and study and study.failures:
            facts = study.scan.name, study.k, study.model_info.knows_scan
            return [CohortFailure(failure, *facts) for failure in study.failures.lesions]
        return [] if rows is None or self._session.blind else rows

    @property
    def rows(self) -> list[CohortFailure]:
        """The failures that pass the filters."""
        return [
            row
            for row in self.unfiltered
            if self.kind in (None, row.failure.kind) and self.stratum in (None, row.failure.stratum)
        ]

    def chosen_among(self, rows: list[CohortFailure]) -> CohortFailure | None:
        """Return the chosen one of `rows`. A missed lesion is the same one at any K."""
        key = self._chosen and _key(self._chosen)
        return next((row for row in rows if _key(row) == key), None)

    def is_of_open_study(self, row: CohortFailure) -> bool:
        """Say whether a failure lies in the scan that is open."""
        return row.folder in (None, self._open_result)

    def filter(self, kind: Kind | None, stratum: Stratum | None) -> None:
        """List only the failures of a kind and a size. None stands for any."""
        self.kind, self.stratum = kind, stratum
        self.changed.emit()

    def open_cohort(self, results: Path | None) -> None:
        """List a folder of results, or with None the open study again."""
        self._listing.start(lambda: cohort_failures(results) if results else None, self._list)

    def choose(self, row: CohortFailure) -> None:
        """Go to a failure. One of another study opens that study with its result's votes."""
        session = self._session

        def arrive() -> None:
            self._open_result = row.folder
            self.changed.emit()
            session.view.go_to(row.failure.centre, centre=True)

        self._chosen = row
        if row.folder is None:
            session.view.go_to(row.failure.centre, centre=True)
        elif row.folder == self._open_result:
            session.opening.cancel()
            arrive()
        else:
            session.opening.open(OpenRequest(partial(open_result, row.folder), arrive))
        self.changed.emit()

    def step_slice(self, way: int) -> None:
        """Go to the next slice that fails, towards the head or the feet, and round again."""
        study, view = self._session.study, self._session.view
        if not (study and (failures := study.failures)):
            return
        kinds: tuple[Kind, ...] = (self.kind,) if self.kind else ("missed", "false")
        slices = {int(z) for kind in kinds for z in failures.slices(kind, self.stratum)}
        if not slices:
            asked = self.kind, self.stratum, failures
            self._session.refuse(
                "No slice fails in this way at this K.",
                lasts=lambda: (self.kind, self.stratum, study.failures) == asked,
            )
            return
        here, depth = view.cursor[0], len(study.scan.hu)
        z = min(slices, key=lambda z: (way * (z - here) - 1) % depth)
        view.go_to(failures.worst_place(z, kinds), centre=True)

    def export(self, path: Path) -> None:
        """Save `rows` as a table. While the patient is hidden, the studies are only numbered."""
        table = failure_table(self.rows)
        if self._session.anonymous:
            table["study"] = [f"Study {code + 1}" for code in table["study"].factorize()[0]]
        self._session.attempt(partial(write_table, table, path))

    def _list(self, found: list[CohortFailure] | None) -> None:
        self.cohort, self._chosen = found, None
        self.changed.emit()
        if found is not None:
            self.listed.emit()

    def _forget_result(self) -> None:
        self._open_result = None


def _key(row: CohortFailure) -> object:
    return row.study, row.folder, row.failure.kind, row.failure.centre
