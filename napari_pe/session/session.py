"""The open study, who reads it, and the parts that hold the rest of the viewer's state."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from psygnal import Signal

from napari_pe.base.errors import ActionError, InputError, PEError, explain
from napari_pe.pipeline.opening import OpenedStudy
from napari_pe.review.readers import reader_name, same_reader
from napari_pe.review.review import Review
from napari_pe.review.study import Blinding, Study
from napari_pe.segmentation.model import Model
from napari_pe.session.calipers import Calipers
from napari_pe.session.comparison import ReadComparison
from napari_pe.session.findings import Findings
from napari_pe.session.hunt import Hunt
from napari_pe.session.inference import Inference
from napari_pe.session.opening import MaskFile, Opening
from napari_pe.session.outputs import Outputs
from napari_pe.session.pacs import PacsAccess
from napari_pe.session.planting import Planting
from napari_pe.session.searcher import Searcher
from napari_pe.session.selection import Selection
from napari_pe.session.sending import Sending
from napari_pe.session.signing import Signing
from napari_pe.session.tasks import BackgroundTask, BackgroundTasks
from napari_pe.session.threshold import Threshold
from napari_pe.session.tools import Tools
from napari_pe.session.view import ViewState
from napari_pe.session.voters import OutsideVoters
from napari_pe.session.worklist import Worklist
from napari_pe.storage.reviews import Preferences, Store

STILL_OPENING = "That was not applied, because a study was still opening. Check which one is shown."


@dataclass(frozen=True)
class Problem:
    """Why something could not be done. `lasts` says whether its cause is still there."""

    error: BaseException
    lasts: Callable[[], bool] = lambda: True
    unsaved: bool = False


class Session:
    """One viewer's state. At most one study is open, with the review of the reader at work.

    Use it from one thread. Whatever is slow runs in `tasks`, and its result is dropped if another
    request has replaced it meanwhile.
    """

    study_changed = Signal()
    """Another study is open, or none."""
    k_changed = Signal()
    changed = Signal()
    """Anything else changed that has no signal of its own in one of the parts."""

    def __init__(
        self,
        model: Model | None = None,
        *,
        store: Store | None = None,
        reader: str | None = None,
        searcher: Searcher | None = None,
        tasks: BackgroundTasks | None = None,
    ):
        self.store, self.reader = store or Store(), reader_name(reader)
        self.reader_is_login = reader is None
        """Whether nobody has given a name, so that the login's stands in."""
        self.tasks = tasks or BackgroundTasks()
        self.opened: OpenedStudy | None = None
        self.review: Review | None = None
        self.blind = False
        """Whether the reader is in blind mode. `study.blinding` is what that hides just now."""
        self.anonymous = False
        """Whether views must leave out everything that may name the patient."""
        self.problem: Problem | None = None
        self.notice = ""
        self._masks: list[MaskFile] = []
        self._drawn = False
        self.preferences = Preferences()
        self._load_preferences()
        self.view = ViewState(self)
        self.selection = Selection(self)
        self.tools = Tools(self)
        self.calipers = Calipers(self)
        self.opening = Opening(self)
        self.inference = Inference(self, model or Model.load(), searcher or Searcher())
        self.threshold = Threshold(self)
        self.planting = Planting(self)
        self.voters = OutsideVoters(self)
        self.findings = Findings(self)
        self.signing = Signing(self)
        self.comparison = ReadComparison(self)
        self.outputs = Outputs(self)
        self.worklist = Worklist(self)
        self.hunt = Hunt(self)
        self.pacs = PacsAccess(self)
        self.sending = Sending(self)

    def close(self) -> None:
        """Stop all background work and the worker process."""
        self.pacs.close()
        self.tasks.close()
        self.inference.searcher.close()
        self.voters.close()

    def new_task(self, *, threads: int = 1) -> BackgroundTask:
        """Return a task whose errors become `problem`, and whose start and end are a change."""
        return self.tasks.new(self.report, self.changed.emit, threads=threads)

    # The open study

    @property
    def study(self) -> Study | None:
        """The open study, as far as its blinding lets it be seen."""
        return self.review.study if self.review else None

    @property
    def blinding(self) -> Blinding:
        """What is hidden from the reader."""
        return self.review.study.blinding if self.review else Blinding.NONE

    @property
    def truth_file(self) -> Path | None:
        """The file of the truth that is shown."""
        shown = self.study is not None and self.study.truth is not None
        return self.opened.truth_file if self.opened and shown else None

    @property
    def masks(self) -> list[MaskFile]:
        """The masks that were opened only to be looked at. Any blinding hides them."""
        return list(self._masks) if self.blinding is Blinding.NONE else []

    def show_study(self, opened: OpenedStudy, review: Review) -> None:
        """Make a study that has been read the open one. `opening` calls this."""
        self.close_study()
        review.study.set_blinding(review.record.blinding(self.blind))
        self.opened, self.review = opened, review
        review.study.fusion_changed.connect(self._on_vote)
        review.study.k_changed.connect(self._on_k)
        review.changed.connect(self._on_review)
        self._announce_study()
        self._on_vote()

    def close_study(self) -> None:
        """Close the open study. Its votes and its review are on the disk already."""
        if review := self.review:
            review.study.fusion_changed.disconnect(self._on_vote)
            review.study.k_changed.disconnect(self._on_k)
            review.changed.disconnect(self._on_review)
            self.opened, self.review, self._masks, self._drawn = None, None, [], False
            self._announce_study()
            self.changed.emit()

    def use_mask(self, mask: MaskFile, *, as_truth: bool) -> None:
        """Make a mask the open study's truth, or else only show it. One of another is dropped."""
        if not (self.opened and self.study and mask.study == self.study.scan.identity):
            return
        if as_truth:
            self.opened = replace(self.opened, truth=mask.voxels, truth_file=mask.path)
            self.study.set_truth(mask.voxels)
        else:
            self._masks.append(mask)
        if self.blinding is not Blinding.NONE:
            self.notice = "Blind mode hides that mask until you sign."
        self.changed.emit()

    def choose_k(self, k: int | None) -> None:
        """Set K, or with None its default. A K that the voters cannot reach is ignored."""
        if (study := self.study) and (k is None or 1 <= k <= len(study.voters)):
            study.choose_k(k)

    # The reader's input

    def mark_drawn(self, review: Review) -> None:
        """Note that a view has put this review's study on the screen."""
        if review is self.review and not self._drawn:
            self._drawn = True
            self.changed.emit()

    @property
    def accepts_input(self) -> bool:
        """Whether the open study is the one on the screen, and no other is about to replace it."""
        return self._drawn and not self.opening.task.busy

    def check_input(self) -> bool:
        """Return `accepts_input`, and tell the reader if their input is dropped."""
        if not self.accepts_input:
            opening = self.review or self.opening.task.busy
            self.refuse(STILL_OPENING if opening else "No scan is open.")
        return self.accepts_input

    def act(self, action: Callable[[Review], object]) -> bool:
        """Do something to the review for the reader, and say whether it was saved."""
        if not self.check_input() or (review := self.review) is None:
            return False
        self.dismiss()
        return self.attempt(lambda: action(review))

    # The reader

    @property
    def has_unnamed_work(self) -> bool:
        """Whether the open study has work that was never signed, under the login's name."""
        record = self.review.record if self.review and self.reader_is_login else None
        return bool(record and record.history and not (record.signed or record.withdrawn))

    def set_reader(self, name: str, *, take_along: bool = False) -> None:
        """Hand over to another reader, and open the study again with their own review.

        With `take_along`, that review starts as a copy of the open one, which must be unsigned.
        """
        self.dismiss()
        try:
            name = reader_name(name)
        except ActionError as error:
            self.report(error)
            return
        if same_reader(name, self.reader):
            self.reader_is_login = False
            self.changed.emit()
            return
        review = self.review
        if take_along and review and not self.act(lambda r: self.store.copy_draft(r.record, name)):
            return
        self.reader_is_login = False
        opened, running, self.reader = self.opened, self.inference.task.busy, name
        self.close_study()
        self._load_preferences()
        self.opening.restart(opened, then=self.inference.run if running else lambda: None)
        self.worklist.survey()
        self.changed.emit()

    def set_blind(self, blind: bool) -> None:
        """Turn blind mode on or off, also for this reader's later launches."""
        self.blind = blind
        self._apply_blinding()
        self.save_preferences(blind=blind)

    def set_anonymous(self, anonymous: bool) -> None:
        """Hide, or show again, whatever may name the patient."""
        self.anonymous, self.notice = anonymous, ""
        self.changed.emit()

    def save_preferences(self, **values: object) -> None:
        """Change and store some of the reader's `preferences`."""
        self.preferences = self.preferences.model_copy(update=values)
        self.attempt(lambda: self.store.save_preferences(self.reader, self.preferences))
        self.changed.emit()

    # Messages

    @property
    def error(self) -> str:
        """The line that says what went wrong, for as long as its cause lasts."""
        review, problem = self.review, self.problem
        if problem and problem.lasts():
            return "Not saved. " * problem.unsaved + self.explain(problem.error)
        if review and review.overtaken:
            return "Another window changed this review too. Both sets of changes are kept."
        return self.explain(review.problem) if review and review.problem else ""

    def explain(self, error: BaseException) -> str:
        """Word an error for the screen, without names and paths while those are hidden."""
        return explain(error, anonymous=self.anonymous)

    def attempt(self, action: Callable[[], object]) -> bool:
        """Run an action, and say whether it succeeded. Its refusal becomes `problem`."""
        try:
            action()
        except (PEError, OSError) as error:
            self._set_problem(Problem(error, unsaved=isinstance(error, OSError)))
            return False
        return True

    def report(self, error: BaseException) -> None:
        """Show an error until the reader's next action."""
        self._set_problem(Problem(error))

    def refuse(self, reason: str, *, lasts: Callable[[], bool] = lambda: True) -> None:
        """Show a refusal that names no patient, until the next action or until `lasts` is false."""
        self._set_problem(Problem(ActionError(reason), lasts))

    def notify(self, notice: str) -> None:
        """Show a line that is no error, until the reader's next action."""
        self.notice = notice
        self.changed.emit()

    def dismiss(self) -> None:
        """Forget the last problem and notice, as the reader has moved on."""
        if self.problem or self.notice:
            self.problem, self.notice = None, ""
            self.changed.emit()

    def _set_problem(self, problem: Problem) -> None:
        self.problem = problem
        self.changed.emit()

    def _load_preferences(self) -> None:
        """A reader who has never chosen keeps the mode that is on. In doubt it is blind mode."""
        try:
            self.preferences = self.store.preferences(self.reader)
        except InputError as error:
            self.preferences, self.problem = Preferences(blind=True), Problem(error)
        if self.preferences.blind is not None:
            self.blind = self.preferences.blind

    def _announce_study(self) -> None:
        # These come first and emit nothing, so that no view draws one study at another's cursor.
        for part in (self.view, self.selection, self.tools):
            part.reset()
        self.study_changed.emit()

    def _apply_blinding(self) -> None:
        if review := self.review:
            review.study.set_blinding(review.record.blinding(self.blind))

    def _on_vote(self) -> None:
        self.inference.keep()
        self.changed.emit()

    def _on_k(self) -> None:
        self.inference.keep()
        self.k_changed.emit()

    def _on_review(self) -> None:
        self.inference.browsing = False
        self._apply_blinding()
        self._on_vote()
