"""Adding the user's own masks and networks to the open study's vote."""

from functools import partial
from itertools import count
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_pe.base.errors import ActionError, PEError
from napari_pe.base.workers import Workers
from napari_pe.pipeline.voters import Voter, VoterRefused, VoterSource
from napari_pe.review.outside import OutsideVote
from napari_pe.session.tasks import BackgroundTask

if TYPE_CHECKING:
    from napari_pe.session.session import Session


class OutsideVoters:
    """A mask votes on the study that is open. Folders and networks also vote on each later one."""

    name_needed = Signal(object)
    """Carries the path of a voter that was dropped. `add` takes it, once it has a name."""

    def __init__(self, session: "Session"):
        self._session, self._workers = session, Workers()
        self.refused: dict[str, VoterRefused] = {}
        """Why a voter has no vote on the open study, by its name."""
        self._standing: dict[str, Voter] = {}
        self._asked: dict[str, Voter] = {}
        self._tasks: dict[str, BackgroundTask] = {}
        session.study_changed.connect(self._start_study, priority=-1)

    @property
    def names(self) -> list[str]:
        """Every outside voter, whether it has voted, is at work, or was refused."""
        voted = self._session.study.outside if self._session.study else ()
        return list(dict.fromkeys([*voted, *self._standing, *self.at_work, *self.refused]))

    @property
    def at_work(self) -> list[str]:
        """The voters that are being read or run."""
        return [name for name, task in self._tasks.items() if task.busy]

    def unused_name(self) -> str:
        """Suggest a name for reports to show. That of a file may be the patient's."""
        return next(name for n in count(1) if (name := f"Voter-{n}") not in self.names)

    def add(self, name: str, source: VoterSource) -> None:
        """Add a mask, an array like `scan.hu`, a folder or a network. It replaces a namesake."""
        session = self._session
        shown = session.study.model_info if session.study else session.inference.model.card
        taken = [*shown.selectable, *(other for other in self.names if other != name)]
        session.dismiss()
        session.attempt(lambda: self.use(Voter.of(name, source, taken)))

    def use(self, voter: Voter) -> None:
        """Like `add`, for a voter whose name and path have been checked."""
        if not (voter.serves_any_scan or self._session.study):
            raise ActionError(f"The voter {voter.name} is a mask. Open its scan first.")
        self._standing.pop(voter.name, None)
        if voter.serves_any_scan:
            self._standing[voter.name] = voter
        self._ask(voter)
        self._session.changed.emit()

    def remove(self, name: str) -> None:
        """Take a voter out of this study's vote and of later ones, and stop it if it is running."""
        session = self._session
        if name in self._signed_with():
            session.refuse(f"This review was signed with the voter {name}, so it stays.")
            return
        self._standing.pop(name, None)
        self.refused.pop(name, None)
        for other in self._stop([name]):
            self._ask(other)
        if session.study and name in session.study.outside:
            session.study.remove_voter(name)
        session.changed.emit()

    def close(self) -> None:
        """Stop the worker, whatever it is doing."""
        self._workers.close()

    def _start_study(self) -> None:
        self._stop(list(self._tasks))
        self.refused, self._asked = {}, {}
        for voter in self._standing.values():
            # A folder's mask is of the real scan, and knows nothing of a planted clot.
            if voter.is_network or not self._session.planting.on_copy:
                self._ask(voter)

    def _stop(self, names: list[str]) -> list[Voter]:
        """A network stops only with its worker. Return the others that this has stopped too."""
        running = [name for name in self.at_work if self._asked[name].is_network]
        stopped = running if set(running) & set(names) else []
        for name in {*names, *stopped} & self._tasks.keys():
            self._tasks[name].cancel()
        if stopped:
            self._workers.close()
        return [self._asked[name] for name in stopped if name not in names]

    def _ask(self, voter: Voter) -> None:
        session, name = self._session, voter.name
        if (study := session.study) is None:
            return
        scan, stored, inference = study.scan, study.outside.get(name), session.inference
        model = inference.model

        def vote() -> OutsideVote:
            if stored and voter.gave(stored):
                return stored
            device = inference.searcher.wake(model).kind if voter.is_network else "cpu"
            return voter.vote(scan, self._workers.submit, device)

        others = self._stop([name])
        self.refused.pop(name, None)
        self._asked[name] = voter
        if name not in self._tasks:
            refuse = partial(self._refuse, name)
            self._tasks[name] = session.tasks.new(refuse, session.changed.emit)
        self._tasks[name].start(vote, self._receive)
        for other in others:
            self._ask(other)

    def _receive(self, vote: OutsideVote) -> None:
        review, name = self._session.review, vote.info.name
        if review is None or ((old := review.study.outside.get(name)) and old.info == vote.info):
            return
        try:
            if name in self._signed_with():
                raise ActionError("This review was signed with other marks of it, which stay.")
            review.study.add_voter(vote, tick=old is None and not review.record.signed)
        except PEError as error:
            self._refuse(name, error)

    def _refuse(self, name: str, error: Exception) -> None:
        refusal = error if isinstance(error, VoterRefused) else VoterRefused(name, error)
        self.refused[name], study = refusal, self._session.study
        if study and name in study.outside and name not in self._signed_with():
            study.remove_voter(name)  # Those marks are from a file that has changed since.
        self._session.report(refusal)

    def _signed_with(self) -> list[str]:
        signed = self._session.review.record.signed if self._session.review else None
        return [voter.name for voter in signed.outside] if signed else []
