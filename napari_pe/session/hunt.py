"""The failure hunt: the open study's missed and false lesions, or a cohort's."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_pe.base.errors import ActionError, FileError, PEError
from napari_pe.consensus.failures import Failures, Kind
from napari_pe.consensus.metrics import Stratum
from napari_pe.evaluation.failures import (
    CohortFailure,
    failure_table,
    find_lesion,
    hunted_results,
    result_failures,
)
from napari_pe.evaluation.saved import AS_SAVED, SavedResult, VoteSetting
from napari_pe.imaging.scan import Scan
from napari_pe.pipeline.opening import OpenedStudy, open_result
from napari_pe.review.failures import Measurer
from napari_pe.review.study import Study
from napari_pe.session.opening import OpenRequest
from napari_pe.storage.results import Result, ResultFolder
from napari_pe.storage.tags import ScanTags

if TYPE_CHECKING:
    from napari_pe.session.session import Session

Rows = list[CohortFailure]


@dataclass(frozen=True)
class Filters:
    """Which failures to list. None lets any pass, and the `tag` "" stands for having none."""

    kind: Kind | None = None
    part: bool | None = None
    stratum: Stratum | None = None
    tag: str | None = None

    def passes(self, row: CohortFailure) -> bool:
        """Say whether a failure is listed."""
        return (
            self.kind in (None, row.failure.kind)
            and self.part in (None, row.failure.part)
            and self.stratum in (None, row.failure.stratum)
            and self.tag in (None, *(row.tags or ("",)))
        )


class Hunt:
    """The list of failures, its filters and the chosen row. Blind mode hides a cohort's list.

    A cohort is listed as its results were saved, until the user changes K, or the voters or the
    threshold of one of its studies. All of it is then voted again that way, in the background.
    """

    changed = Signal()
    listed = Signal()
    """A cohort's results have been read."""

    def __init__(self, session: "Session"):
        self._session = session
        self.filters = Filters()
        self.cohort: dict[Path, Result] | None = None
        self.setting = AS_SAVED
        self.outdated: set[Path] = set()
        """The results whose rows are not yet those of `setting`."""
        self._rows: dict[Path, Rows] = {}
        self._study_rows: tuple[Failures, Rows] | None = None
        self._tags: ScanTags | None = None
        self._chosen: CohortFailure | None = None
        self._open_result: Path | None = None
        self._last_result: tuple[Path, Scan] | None = None
        """Its scan is opened again after a planted copy, or for another reader."""
        self._seen = AS_SAVED
        """How the open result was voting when it was last looked at."""
        self._listing, self._voting = session.new_task(), session.new_task()
        session.study_changed.connect(self._on_study)
        session.k_changed.connect(self._on_k)
        session.changed.connect(self._follow_vote)

    @property
    def unfiltered(self) -> Rows:
        """The cohort's failures, or without a cohort the open study's."""
        if self.cohort is None:
            return self._of_open_study()
        if self._session.blind:
            return []
        rows = self._rows | (
            {self._open_result: self._of_open_study()} if self._open_result else {}
        )
        return sorted((r for own in rows.values() for r in own), key=lambda r: r.failure.rank)

    @property
    def rows(self) -> Rows:
        """The failures that pass the filters."""
        return list(filter(self.filters.passes, self.unfiltered))

    @property
    def tags(self) -> list[str]:
        """The tags in the list, in alphabetical order."""
        return sorted({tag for row in self.unfiltered for tag in row.tags}, key=str.casefold)

    def chosen_among(self, rows: Rows) -> CohortFailure | None:
        """Return the chosen one of `rows`. At another K it is the one that lies in its place."""
        if (chosen := self._chosen) is None:
            return None
        place, study = chosen.failure.centre, self._session.study
        if self.is_of_open_study(chosen) and study and study.failures:
            lesion = find_lesion(chosen.failure, study.failures.lesions)
            place = lesion.centre if lesion else place
        wanted = chosen.folder, chosen.failure.kind, place
        return next(
            (row for row in rows if (row.folder, row.failure.kind, row.failure.centre) == wanted),
            None,
        )

    def is_of_open_study(self, row: CohortFailure) -> bool:
        """Say whether a failure lies in the scan that is open."""
        return row.folder in (None, self._open_result)

    def filter(self, filters: Filters) -> None:
        """List only the failures that pass."""
        self.filters = filters
        self.changed.emit()

    def open_cohort(self, results: Path | None) -> None:
        """List a folder of results, or with None the open study again."""
        store = self._session.store

        def read() -> tuple[dict[Path, Result] | None, dict[Path, Rows], list[FileError]]:
            too_old: list[FileError] = []
            found = hunted_results(results, too_old.append) if results else None
            rows = {
                folder: result_failures(SavedResult(ResultFolder(folder), result=result), store)
                for folder, result in (found or {}).items()
            }
            return found, rows, too_old

        self._listing.start(read, lambda found: self._list(*found))

    def choose(self, row: CohortFailure) -> None:
        """Go to a failure. One of another study opens that study with its result's votes."""
        session, folder = self._session, row.folder
        self._chosen = row
        if folder is None:
            self._go_to(row)
        elif folder == self._open_result:
            session.opening.cancel()
            self._go_to(row)
        else:
            saved, setting = self._saved(folder), self.setting
            arrive = partial(self._arrive, row, setting)
            session.opening.open(OpenRequest(partial(_open, saved), arrive))
        self.changed.emit()

    def tagger(self, row: CohortFailure) -> Callable[[str], None]:
        """Return a function that replaces a listed failure's tags with those in a text.

        It stays bound to that failure's scan and voxels, whatever is open when it is called.
        """
        study, folder = self._session.study, row.folder
        if self.is_of_open_study(row) and study and study.failures:
            identity, listed = study.scan.identity, study.failures.lesions
        elif folder:
            identity, listed = (saved := self._saved(folder)).identity, saved.failed_lesions
        else:
            identity, listed = "", []
        if (lesion := find_lesion(row.failure, listed)) is None:
            raise ActionError("That failure is not there at this K. Choose it again.")

        def tag(text: str) -> None:
            tags = ScanTags(self._session.store, identity)
            if self._session.attempt(lambda: tags.replace(lesion, text, listed)):
                self._on_tags(identity)

        return tag

    def step_slice(self, way: int) -> None:
        """Go to the next slice that fails, towards the head or the feet, and round again."""
        study, view, filters = self._session.study, self._session.view, self.filters
        if not (study and (failures := study.failures)):
            return
        kinds: tuple[Kind, ...] = (filters.kind,) if filters.kind else ("missed", "false")
        slices = {int(z) for kind in kinds for z in failures.slices(kind, filters.stratum)}
        if not slices:
            self._session.refuse(
                "No slice fails in this way at this K.",
                lasts=lambda: (self.filters, study.failures) == (filters, failures),
            )
            return
        here, depth = view.cursor[0], len(study.scan.hu)
        z = min(slices, key=lambda z: (way * (z - here) - 1) % depth)
        view.go_to(failures.worst_place(z, kinds), centre=True)

    def export(self, path: Path) -> None:
        """Save `rows` as a table. While the patient is hidden, the studies are only numbered."""
        from napari_pe.base.tables import write_table

        if self.outdated:
            self._session.refuse("The list is still following K. Export it once it has.")
            return
        table = failure_table(self.rows)
        if self._session.anonymous:
            table["study"] = [f"Study {code + 1}" for code in table["study"].factorize()[0]]
        self._session.attempt(partial(write_table, table, path))

    def _of_open_study(self) -> Rows:
        study, folder = self._session.study, self._open_result
        if not (study and (failures := study.failures)):
            return []
        if self._study_rows is None or self._study_rows[0] is not failures:
            measure, tags = Measurer.of(study).failure, self._tags
            facts = (folder or study.scan).name, study.k, study.model_info.knows_scan, folder
            rows = [
                CohortFailure(
                    measure(one),
                    *facts,
                    tags.of(one.kind, one.voxels) if tags else (),
                    study.scan.image_number(one.centre[0]),
                )
                for one in failures.lesions
            ]
            self._study_rows = failures, rows
        return self._study_rows[1]

    def _saved(self, folder: Path) -> SavedResult:
        return SavedResult(ResultFolder(folder), self.setting, (self.cohort or {}).get(folder))

    def _list(
        self, found: dict[Path, Result] | None, rows: dict[Path, Rows], too_old: list[FileError]
    ) -> None:
        self._voting.cancel()
        self.cohort, self._rows, self.setting, self.outdated = found, rows, AS_SAVED, set()
        self._chosen = self._open_result = self._last_result = self._study_rows = None
        if too_old:
            self._session.report(too_old[0])
        self.changed.emit()
        if found is not None:
            self.listed.emit()

    def _arrive(self, row: CohortFailure, opened_with: VoteSetting) -> None:
        study = self._session.study
        if study and row.folder and row.folder in (self.cohort or ()):
            self._last_result = row.folder, study.scan
            self._open_result, self._study_rows, self._seen = row.folder, None, _vote_of(study)
        if self.setting != opened_with and self._open_result:  # K moved while it was being read.
            self._open_result = None
            self.choose(row)
            return
        self.changed.emit()
        self._go_to(row)

    def _go_to(self, row: CohortFailure) -> None:
        session, study = self._session, self._session.study
        session.view.go_to(row.failure.centre, centre=True)
        if study and study.failures:
            session.selection.view_failure(find_lesion(row.failure, study.failures.lesions))

    def _on_study(self) -> None:
        opened, (folder, scan) = self._session.opened, self._last_result or (None, None)
        self._open_result = folder if opened and opened.saved_vote and opened.scan is scan else None
        if opened and not (self._open_result or opened.scan.planted):
            self._last_result = None
        if self._chosen and self._chosen.folder is None:
            self._chosen = None
        self._read_tags()

    def _read_tags(self) -> None:
        study, self._tags, self._study_rows = self._session.study, None, None
        if study:
            tags = ScanTags(self._session.store, study.scan.identity)
            self._tags = tags if self._session.attempt(lambda: bool(tags)) else None

    def _on_tags(self, identity: str) -> None:
        self._read_tags()
        results = (self.cohort or {}).items()
        self._vote_again({f for f, result in results if result.study["identity"] == identity})

    def _on_k(self) -> None:
        if (study := self._session.study) and not study.scan.planted:  # Its voters may be fewer.
            self._use(replace(self.setting, k=study.k))
            self._seen = replace(self._seen, k=study.k)

    def _follow_vote(self) -> None:
        study = self._session.study
        if self._open_result and study and not self._session.blind:
            before, self._seen = self._seen, _vote_of(study)
            if self._seen != before:
                self._use(self._seen)

    def _use(self, setting: VoteSetting) -> None:
        if self.cohort is not None and setting != self.setting:
            self.setting = setting
            self._vote_again(set(self.cohort))

    def _vote_again(self, folders: set[Path]) -> None:
        self.outdated |= folders
        cohort, store, setting = self.cohort or {}, self._session.store, self.setting
        todo = sorted(self.outdated, key=lambda folder: (folder == self._open_result, folder))

        def vote() -> Iterator[tuple[Path, Rows | Exception]]:
            for folder in todo:
                try:
                    saved = SavedResult(ResultFolder(folder), setting, cohort[folder])
                    yield folder, result_failures(saved, store)
                except (PEError, OSError) as error:
                    yield folder, error

        def receive(found: tuple[Path, Rows | Exception]) -> None:
            folder, rows = found
            self.outdated.discard(folder)
            self._rows[folder] = [] if isinstance(rows, Exception) else rows
            if isinstance(rows, Exception):
                self._session.report(rows)
            self.changed.emit()

        if todo:
            self._voting.stream(vote, receive)
        self.changed.emit()


def _vote_of(study: Study) -> VoteSetting:
    voters = frozenset(study.voters)
    unticked = frozenset(study.votes.members) - voters
    return VoteSetting(study.k, voters, unticked, study.threshold_step)


def _open(saved: SavedResult) -> OpenedStudy:
    """Open a result's study, voting as its rows in the list do."""
    opened = open_result(saved.folder.path)
    assert opened.saved_vote is not None
    vote = replace(
        opened.saved_vote, ticked=saved.voters, k=saved.k, threshold_step=saved.threshold_step
    )
    return replace(opened, saved_vote=vote)
