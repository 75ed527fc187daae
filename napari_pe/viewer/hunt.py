"""The failure hunt: the open study's missed and false lesions, or a cohort's."""

from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, Signal

from napari_pe.base.tables import write_table
from napari_pe.consensus.failures import Kind
from napari_pe.consensus.metrics import Stratum
from napari_pe.evaluation.failures import CohortFailure, cohort_failures, failure_table
from napari_pe.pipeline.opening import open_result
from napari_pe.viewer.lane import Lane
from napari_pe.viewer.navigation import Navigation
from napari_pe.viewer.session import Session


class Hunt(QObject):
    changed = Signal()

    def __init__(self, session: Session, navigation: Navigation):
        super().__init__()
        self._session, self._navigation = session, navigation
        self.kind: Kind | None = None
        self.stratum: Stratum | None = None
        self.cohort: list[CohortFailure] | None = None
        self._chosen: CohortFailure | None = None
        self._opened: tuple[Path | None, object] = (None, None)
        self.listing = Lane()
        self.listing.failed.connect(session.fail)

    def close(self) -> None:
        self.listing.close()

    @property
    def unfiltered(self) -> list[CohortFailure]:
        rows, study = self.cohort, self._session.study
        if rows is None and study and study.failures:
            facts = study.scan.name, study.k, study.model_info.knows_scan
            rows = [CohortFailure(failure, *facts) for failure in study.failures.lesions]
        elif rows is None or self._session.blind:
            return []
        return rows

    @property
    def rows(self) -> list[CohortFailure]:
        return [
            row
            for row in self.unfiltered
            if self.kind in (None, row.failure.kind) and self.stratum in (None, row.failure.stratum)
        ]

    def among(self, rows: list[CohortFailure]) -> CohortFailure | None:
        """Return the chosen one of `rows`. A missed lesion is the same one at any K."""
        keys = (_key(row) for row in rows)
        return next(
            (
                r
                for r, key in zip(rows, keys, strict=True)
                if self._chosen and key == _key(self._chosen)
            ),
            None,
        )

    def filter(self, kind: Kind | None, stratum: Stratum | None) -> None:
        self.kind, self.stratum = kind, stratum
        self.changed.emit()

    def open_cohort(self, results: Path | None) -> None:
        """List a folder of results, or with None the open study again."""
        self.listing.start(lambda: [cohort_failures(results) if results else None], self._list)

    def choose(self, row: CohortFailure) -> None:
        session = self._session

        def arrive() -> None:
            self._opened = row.folder, session.study
            self._navigation.go_to(row.failure.centre, centre=True)

        self._chosen = row
        if row.folder is None or self._opened == (row.folder, session.study):
            session.reading.cancel()
            arrive()
        else:
            session.open(partial(open_result, row.folder), then=arrive)
        self.changed.emit()

    def step_slice(self, way: int) -> None:
        """Go to the next slice that fails, towards the head or the feet, and round again."""
        study = self._session.study
        if not (study and (failures := study.failures)):
            return
        kinds: tuple[Kind, ...] = (self.kind,) if self.kind else ("missed", "false")
        slices = {int(z) for kind in kinds for z in failures.slices(kind, self.stratum)}
        if not slices:
            self._session.fail("No slice fails in this way at this K.")
            return
        here, depth = self._navigation.voxel[0], len(study.scan.hu)
        z = min(slices, key=lambda z: (way * (z - here) - 1) % depth)
        self._navigation.go_to(failures.worst_place(z, kinds), centre=True)

    def export(self, path: Path) -> None:
        self._session.attempt(lambda: write_table(failure_table(self.rows), path))

    def _list(self, found: list[CohortFailure] | None) -> None:
        self.cohort, self._chosen = found, None
        self.changed.emit()


def _key(row: CohortFailure) -> object:
    return row.study, row.folder, row.failure.kind, row.failure.centre
