"""A prediction as it is stored: one folder for each study. docs/formats.md describes the files."""

import shutil
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from napari_pe.anatomy.maps import Anatomy
from napari_pe.anatomy.measures import Side
from napari_pe.anatomy.tree import Level
from napari_pe.base.errors import FileError, InputError
from napari_pe.base.files import Migration, Record, VersionedFile, replacing_files
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.probabilities import ProbabilityMap, load_probabilities
from napari_pe.consensus.votes import Votes
from napari_pe.imaging.geometry import Shape
from napari_pe.review.failures import Failure, HuSample, Traits
from napari_pe.review.model_info import ModelInfo, triage_as_screen
from napari_pe.review.outside import VoterInfo
from napari_pe.review.record import AnatomyFigures

RESULT, PROVENANCE = "result.json", "run.json"
MASK, VOTE_MAP, ANATOMY, SEG = "mask.nii.gz", "votes.nii.gz", "anatomy.nii.gz", "seg.dcm"
STUDIES = "studies"
"""The subfolder in which `evaluate` keeps its results."""
MASK_ON_SLICES = "mask-slices.nii.gz"
MEMBERS, TRUTH, ANATOMY_MAPS = "members.npz", "truth.npz", "anatomy.npz"
PROBABILITIES, HU = "probabilities.npz", "hu.npz"
_FILES = (
    *(RESULT, MASK, MASK_ON_SLICES, VOTE_MAP, ANATOMY, SEG),
    *(MEMBERS, TRUTH, ANATOMY_MAPS, PROBABILITIES, HU, PROVENANCE),
)
"""The result arrives last, and so vouches for the rest. The provenance claims the folder first."""
_MOST_NAMESAKES = 100


def _result_from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    """0.1.0 and 0.2.0 knew a phantom only by its note, and gave clot-free scans a Dice of 0."""
    if truth := old["truth"]:
        undefined = ("false_ml", "missed_ml", *(() if truth["true_lesions"] else ("dice", "iou")))
        truth = truth | dict.fromkeys(undefined)
    added = {"synthetic": "Synthetic phantom, not a patient." in old["notes"], "truth": truth}
    return {"unsuitable": None, "failures": None} | old | added


class RankedLesion(Record):
    """A candidate. `review.lesions.Candidate` describes the fields."""

    volume_ml: float
    side: Side
    level: Level | None
    in_artery: bool | None
    conviction: float
    votes: int
    centre: Shape


class Result(VersionedFile):
    """`result.json`: what the model found in one scan, and how that compares with the truth."""

    format_version: int = 3
    migrations: ClassVar[Mapping[int, Migration]] = {1: _result_from_version_1, 2: dict}

    software: str
    study: dict[str, Any]
    model: dict[str, Any]
    device: str
    members: tuple[str, ...]
    outside_voters: tuple[VoterInfo, ...] = ()
    """Those of `members` that are not the model's."""
    k: int
    k_is_k_star: bool | None = None
    """Whether K is K*, on the voters and thresholds that it was chosen for. None if not noted."""
    threshold_step: int = 0
    """How far every member's threshold was moved from its own. K* was chosen at 0."""
    everywhere: bool = True
    """Whether the voters searched everywhere, as all did up to 0.3.0, or only what was flagged."""
    flagged_share: float | None = None
    """How much of what the screen saw it flagged, unless they searched everywhere."""
    finding: str
    candidates: int
    volume_ml: float
    volume_ml_by_k: dict[int, float]
    agreement: dict[str, float | None]
    speck_mm3: float
    in_training_set: bool
    synthetic: bool
    truth: dict[str, int | float | None] | None
    notes: tuple[str, ...]
    unsuitable: str | None
    failures: tuple[Failure, ...] | None
    """None without a truth, and in a result of 0.1.0, which did not list them."""
    truth_lesions: tuple[Traits, ...] | None = None
    """The truth's components, in order. None without one, and if `failures` lists no parts."""
    anatomy: AnatomyFigures | None = None
    """None if the model has no anatomy network."""
    triage_score: float | None = None
    lesions: tuple[RankedLesion, ...] | None = None
    """The most convincing first. Results of 0.1.0 and 0.2.0 have neither these nor the score."""


def _provenance_from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    """Drop the hash of the patient's ID, against which anyone could have tried IDs."""
    old.pop("patient", None)
    old["model_info"] = old.pop("origin")
    return old


class Provenance(VersionedFile):
    """`run.json`: where a result's scan was, and what is particular to the run that made it."""

    format_version: int = 3
    migrations: ClassVar[Mapping[int, Migration]] = {
        1: _provenance_from_version_1,
        2: lambda old: old | {"model_info": triage_as_screen(old["model_info"])},
    }

    identity: str
    model_info: ModelInfo
    path: str | None
    series: str | None
    seconds: dict[str, float]
    """Each member's share of the inference time, and the screen's."""
    key: str = ""
    """A hash of a cohort job's inputs, by which it is known to be finished."""
    mask: str | None = None
    """The file of the truth, if a cohort named one."""
    own_file: int | None = None
    """Which of the files at `path` has a header of the scan. The patient's ID is not stored."""
    outside: tuple[VoterInfo, ...] = ()
    """Each outside voter in `members.npz`, ticked or not."""
    refused: dict[str, str] = {}  # noqa: RUF012
    """Why an outside voter that was asked for is left out, by its name."""
    image_numbers: tuple[int, ...] | None = None
    """The scanner's, for each z. Empty if the scan has none, and None if they were not noted."""

    @classmethod
    def implied_by(cls, result: Result) -> "Provenance":
        """Return what a result alone tells. 0.1.0 wrote no `run.json`."""
        model = {"knows_scan": result.in_training_set, "members": result.members, **result.model}
        if outside := [voter.name for voter in result.outside_voters]:
            own = [member for member in result.members if member not in outside]
            model |= {"members": own or outside, "k_star": result.k}
        return cls(
            identity=result.study["identity"],
            model_info=ModelInfo.model_validate(model),
            path=None,
            series=None,
            seconds={},
            outside=result.outside_voters,
        )


def save_truth(path: Path, truth: Mask) -> None:
    """Write what `ResultFolder.truth` reads."""
    Votes.from_masks({"truth": truth}).save(path)


@dataclass(frozen=True)
class ResultFolder:
    """One study's result on disk, whichever release wrote it."""

    path: Path

    @classmethod
    def for_study(
        cls, out: Path, name: str, identity: str, taken: Collection[Path] = ()
    ) -> "ResultFolder":
        """Return the folder of this study's earlier result, or else the first that is free.

        They are `out/<name>`, then `out/<name>-<identity>`, then that with a number. None that is
        `taken` is returned, so one scan can have a result for each of several masks.
        """
        unique = f"{name}-{identity[:8]}"
        names = [name, unique, *(f"{unique}-{n}" for n in range(2, _MOST_NAMESAKES))]
        folders = [cls(out / name) for name in names if out / name not in taken]
        for folder in folders:
            with suppress(InputError):
                if folder.path.is_dir() and folder.provenance().identity == identity:
                    return folder
        for folder in folders:
            # A folder with the identity in its name is this study's, even if it is damaged.
            empty = not (folder.path.is_file() or any(folder.path.glob("[!.]*")))
            if empty or folder.path.name != name:
                return folder
        raise FileError(out / name, f"over the limit of {_MOST_NAMESAKES} results of one scan.")

    @classmethod
    def all_in(cls, out: Path) -> list["ResultFolder"]:
        """Return the results that lie directly in a folder, by name."""
        return [cls(path.parent) for path in sorted(out.glob(f"[!.]*/{RESULT}"))]

    @classmethod
    def whole_in(cls, out: Path) -> list["ResultFolder"]:
        """Return those of `all_in` that are whole."""
        return [folder for folder in cls.all_in(out) if folder.is_whole]

    @classmethod
    def all_at(cls, path: Path) -> list["ResultFolder"]:
        """Return the results at a folder that a user names: one itself, or a command's output."""
        itself = [cls(path)] if (path / RESULT).is_file() else []
        return [*itself, *cls.all_in(path), *cls.all_in(path / STUDIES)]

    @property
    def is_whole(self) -> bool:
        """Whether it can be read, and no file that it was written with has gone."""
        try:
            result, provenance = self.result(), self.provenance()
        except InputError:
            return False
        names = [MASK, VOTE_MAP]
        if result.anatomy:
            names += [ANATOMY, ANATOMY_MAPS]
        if provenance.key:
            names += [MEMBERS, TRUTH] if result.truth else [MEMBERS]
        if result.threshold_step:
            names.append(PROBABILITIES)
        return all((self.path / name).is_file() for name in names)

    def result(self) -> Result:
        """Read `result.json`."""
        return Result.load(self.path / RESULT)

    def provenance(self) -> Provenance:
        """Read `run.json`, or make up for its absence from the result."""
        if (self.path / PROVENANCE).exists():
            return Provenance.load(self.path / PROVENANCE)
        return Provenance.implied_by(self.result())

    def votes(self) -> Votes:
        """Read each member's mask at the result's threshold, in the patient frame."""
        return Votes.load(self.path / MEMBERS)

    def probabilities(self) -> dict[str, ProbabilityMap]:
        """Read each member's probabilities. An older result, or one from masks, has none."""
        path = self.path / PROBABILITIES
        return load_probabilities(path) if path.exists() else {}

    def movable_votes(self) -> Votes:
        """Read the votes as a `Study` takes them: at step 0, with their probabilities."""
        if not self.result().threshold_step:
            with suppress(InputError):  # The masks are whole without them.
                return self.votes().with_probabilities(self.probabilities())
            return self.votes()
        maps = load_probabilities(self.path / PROBABILITIES)
        return self.votes().with_probabilities(maps).at_threshold(0)

    def anatomy(self) -> Anatomy:
        """Read the anatomy that the model found, in the patient frame."""
        return Anatomy.load(self.path / ANATOMY_MAPS)

    def truth(self) -> Mask:
        """Read the truth that the result was scored against, in the patient frame."""
        return Votes.load(self.path / TRUTH).voxels

    def hu(self) -> HuSample | None:
        """Read the scan's HU at the marked and the true voxels. An older result has none."""
        return HuSample.load(self.path / HU) if (self.path / HU).exists() else None

    def copied(self, to: Path) -> "ResultFolder":
        """Copy the result to a new folder, without the SEG, which names the patient."""
        to.mkdir()
        for name in _FILES:
            if name != SEG and (self.path / name).is_file():
                shutil.copyfile(self.path / name, to / name)
        return ResultFolder(to)

    def replacing(self) -> AbstractContextManager[Path]:
        """Yield a scratch folder, whose files replace the whole result if the block succeeds."""
        return replacing_files(self.path, _FILES)
