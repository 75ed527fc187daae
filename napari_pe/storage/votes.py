"""The votes and the anatomy in the reviews folder, which spare a study a second search."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import platformdirs

from napari_pe.anatomy.maps import Anatomy
from napari_pe.base.errors import ActionError, InputError
from napari_pe.base.files import Migration, VersionedFile
from napari_pe.consensus.probabilities import load_probabilities, save_probabilities
from napari_pe.consensus.votes import Votes
from napari_pe.review.model_info import ModelInfo, triage_as_screen
from napari_pe.review.outside import OutsideVote, VoterInfo
from napari_pe.review.study import Study


class _VotesOrigin(VersionedFile):
    format_version: int = 2
    migrations: ClassVar[Mapping[int, Migration]] = {
        1: lambda old: old | {"origin": triage_as_screen(old["origin"])}
    }

    origin: ModelInfo


class VoteStore:
    """The part of the reviews folder that serves all readers. A study is named by its identity."""

    def __init__(self, root: str | Path | None = None):
        root = root or os.environ.get("NAPARI_PE_REVIEWS")
        default = platformdirs.user_data_path("napari-pe", appauthor=False) / "reviews"
        self.root = Path(root).expanduser().absolute() if root else default
        self._last_anatomy: tuple[Path, Anatomy] | None = None

    def restore_votes(
        self,
        study: Study,
        model: str,
        ticked: Iterable[str] | None = None,
        k: int | None = None,
        threshold_step: int = 0,
        outside: Iterable[VoterInfo] | None = None,
    ) -> bool:
        """Give a study the stored votes with this `search_identity`. False if it has none.

        `outside` voters replace the study's. One whose marks are lost is refused by name, once the
        study has the rest.
        """
        identity = study.scan.identity
        if not (stored := self._votes(identity, model)):
            return False
        found = {info.name: self._outside_vote(identity, info) for info in outside or ()}
        voters = None if outside is None else filter(None, found.values())
        study.use_model(*stored, ticked, k, self.anatomy(identity, model), threshold_step, voters)
        if lost := [name for name, vote in found.items() if vote is None]:
            raise ActionError(
                f"The stored marks of the voter {lost[0]} are missing or damaged. Add it again."
            )
        return True

    def keep_votes(self, study: Study) -> None:
        """Store the outside voters' votes, and the finished members' with any stored already."""
        if study.scan.planted:
            return
        identity, model, votes = (
            study.scan.identity,
            study.model_info.search_identity,
            study.finished,
        )
        for vote in study.outside.values():
            self._keep_outside_vote(identity, vote)
        origin, stored = None, votes.among(())
        with suppress(InputError):  # Damaged votes are replaced.
            origin, stored = self._votes(identity, model) or (None, stored)
        new = [member for member in votes.members if member not in stored.members]
        # Outside voters are restored with a model's votes, even if no member has run.
        unstored = study.outside and origin is None
        if new or unstored or votes.probabilities.keys() - stored.probabilities.keys():
            merged = stored.among([*stored.members, *new]).adding((m, votes.of(m)) for m in new)
            merged = replace(merged, screened=(votes if new else stored).screened)
            merged = merged.with_probabilities({**votes.probabilities, **stored.probabilities})
            if study.found_anatomy:
                self.keep_anatomy(identity, model, study.found_anatomy)
            self.save_votes(identity, study.model_info, merged)

    def anatomy(self, identity: str, model: str) -> Anatomy | None:
        """Return what a model found in a study, with its tree built. A damaged one is as none.

        That takes a second, so the last one is remembered.
        """
        path, last = self._anatomy_path(identity, model), self._last_anatomy
        if last is None or last[0] != path or not path.exists():
            try:
                self._last_anatomy = last = path, Anatomy.load(path)
            except InputError:
                return None
            _ = last[1].tree
        return last[1]

    def keep_anatomy(self, identity: str, model: str, anatomy: Anatomy) -> None:
        """Store what a model found in a study, unless that is done."""
        path = self._anatomy_path(identity, model)
        if self._last_anatomy != (path, anatomy) or not path.exists():
            anatomy.save(self._writable(path))
            self._last_anatomy = path, anatomy

    def save_votes(self, identity: str, model: ModelInfo, votes: Votes) -> None:
        """Replace a model's stored votes. Each of their members has searched the whole scan."""
        path = self._writable(self.root / identity / f"votes-{model.search_identity}.npz")
        _VotesOrigin(origin=model).save(path.with_suffix(".json"))
        probabilities = self._probabilities_path(identity, model.search_identity)
        if votes.probabilities:
            save_probabilities(probabilities, votes.probabilities)
        else:
            probabilities.unlink(missing_ok=True)
        votes.save(path)

    def _anatomy_path(self, identity: str, model: str) -> Path:
        return self.root / identity / f"anatomy-{model}.npz"

    def _probabilities_path(self, identity: str, model: str) -> Path:
        return self.root / identity / f"probabilities-{model}.npz"

    def _votes(self, identity: str, model: str) -> tuple[ModelInfo, Votes] | None:
        path = self.root / identity / f"votes-{model}.npz"
        if not path.exists():
            return None
        origin, votes = _VotesOrigin.load(path.with_suffix(".json")).origin, Votes.load(path)
        with suppress(InputError):  # Older votes have none, and the masks are whole without them.
            maps = load_probabilities(self._probabilities_path(identity, model))
            votes = votes.with_probabilities(maps)
        return origin, votes

    def _outside_paths(self, identity: str, voter: VoterInfo) -> tuple[Path, Path]:
        """They are named by a hash of the marks, so what a signature names is never replaced."""
        name = f"voter-{voter.identity}"
        return self.root / identity / f"{name}.npz", self._probabilities_path(identity, name)

    def _outside_vote(self, identity: str, voter: VoterInfo) -> OutsideVote | None:
        marks, probabilities = self._outside_paths(identity, voter)
        with suppress(InputError):
            maps = load_probabilities(probabilities) if probabilities.exists() else {}
            vote = OutsideVote.of(
                Votes.load(marks).with_probabilities(maps), voter.kind, voter.network
            )
            return vote if vote.info == voter else None
        return None

    def _keep_outside_vote(self, identity: str, vote: OutsideVote) -> None:
        if self._outside_vote(identity, vote.info) is None:
            marks, probabilities = map(self._writable, self._outside_paths(identity, vote.info))
            if vote.votes.probabilities:
                save_probabilities(probabilities, vote.votes.probabilities)
            vote.votes.save(marks)

    def _writable(self, path: Path) -> Path:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path
