"""Where reviews are kept: one folder for each study's identity, away from the scans."""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs
from filelock import FileLock

from napari_pe.base.errors import InputError
from napari_pe.base.files import VersionedFile
from napari_pe.consensus.votes import Votes
from napari_pe.review.record import ReviewRecord
from napari_pe.review.study import ModelInfo, Study

REVIEW, VIEW = "review.json", "view.json"
_LOCK_SECONDS = 5


class View(VersionedFile):
    """How a study was last shown. It is no judgement, so the last window to change it wins."""

    path: str | None = None
    series: str | None = None
    model: str = ""
    ticked: tuple[str, ...] = ()
    k: int | None = None
    candidates: int | None = None
    """At K*, once the search is whole."""
    revealed: bool = False
    """Whether a reader has been shown its candidates or its truth."""


class _Run(VersionedFile):
    origin: ModelInfo


class _Known(VersionedFile):
    identity: str


class Store:
    def __init__(self, root: str | Path | None = None):
        root = root or os.environ.get("NAPARI_PE_REVIEWS")
        default = platformdirs.user_data_path("napari-pe", appauthor=False) / "reviews"
        self.root = Path(root).expanduser().absolute() if root else default

    def lock(self, identity: str) -> FileLock:
        return FileLock(self._writable(identity) / ".lock", timeout=_LOCK_SECONDS)

    def review(self, identity: str) -> ReviewRecord | None:
        path = self.root / identity / REVIEW
        record = ReviewRecord.load(path) if path.exists() else None
        if record and record.identity != identity:
            raise InputError(f"{path}: this is the review of another study.")
        return record

    def save_review(self, record: ReviewRecord) -> None:
        record.save(self._writable(record.identity) / REVIEW, durable=True)

    def view(self, identity: str) -> View:
        path = self.root / identity / VIEW
        with suppress(InputError):  # Nothing in it is worth keeping a reader from the study.
            return View.load(path)
        return View()

    def revealed(self, identity: str) -> bool:
        return self.view(identity).revealed

    def save_view(self, study: Study, *, shown: bool, votes: bool = True) -> None:
        scan, before = study.scan, self.view(study.scan.identity)
        view = before.model_copy(
            update={
                "path": str(scan.path) if scan.path else None,
                "series": scan.series,
                "revealed": before.revealed or (shown and study.shows_answers),
            }
        )
        if votes and study.voters:
            whole = study.share_searched == 1
            view = view.model_copy(
                update={
                    "model": study.model_info.identity,
                    "ticked": study.ticked,
                    "k": study.chosen_k,
                    "candidates": study.fusion.candidates(study.k_star) if whole else None,
                }
            )
        if view != before:
            view.save(self._writable(scan.identity) / VIEW)

    def votes(self, identity: str, model: str) -> tuple[ModelInfo, Votes] | None:
        """Return a model's stored votes, of those members that searched the whole scan."""
        path = self.root / identity / f"votes-{model}.npz"
        if not path.exists():
            return None
        return _Run.load(path.with_suffix(".json")).origin, Votes.load(path)

    def save_votes(self, identity: str, origin: ModelInfo, votes: Votes) -> None:
        path = self._writable(identity) / f"votes-{origin.identity}.npz"
        _Run(origin=origin).save(path.with_suffix(".json"))
        votes.save(path)

    def identity_of(self, stamp: str) -> str | None:
        """Say which study some files were when they were last read, which spares reading them."""
        with suppress(InputError):
            return _Known.load(self.root / "known" / f"{stamp}.json").identity
        return None

    def remember(self, stamp: str, identity: str) -> None:
        _Known(identity=identity).save(self._writable("known") / f"{stamp}.json")

    def _writable(self, name: str) -> Path:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.root / name).mkdir(exist_ok=True)
        return self.root / name
