"""A user's masks and networks as voters: naming them, and getting their votes on a scan."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pe.base.errors import ActionError, FileError, InputError, PEError, explain
from napari_pe.base.files import existing
from napari_pe.base.workers import Submit, outcome
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.votes import MAX_MEMBERS, Votes
from napari_pe.imaging.scan import Scan
from napari_pe.io.masks import read_graded
from napari_pe.io.studies import StudyFiles, have_namesakes, masks_in, with_labels
from napari_pe.pipeline.opening import open_dropped
from napari_pe.review.outside import OutsideVote, check_voter_name
from napari_pe.segmentation.voters.axes import axes_of
from napari_pe.segmentation.voters.network import OutsideNetwork
from napari_pe.segmentation.voters.running import NetworkRun
from napari_pe.storage.results import RESULT, ResultFolder

VoterSource = str | Path | NDArray[Any]
"""A path, which may end in @ and the labels that are clot; or an array like `scan.hu`."""


class VoterRefused(InputError):
    """An outside voter cannot vote on a scan, for the reason that `cause` gives."""

    def __init__(self, name: str, cause: BaseException):
        super().__init__(name, cause)
        self.name, self.cause = name, cause

    def __str__(self) -> str:
        return f"The voter {self.name} is left out. {explain(self.cause)}"

    @property
    def anonymous(self) -> str:
        return f"The voter {self.name} is left out. {explain(self.cause, anonymous=True)}"


@dataclass(frozen=True, eq=False)
class Voter:
    """A mask or probability map, a folder of them, or a network. It can be sent to a cluster."""

    name: str
    source: Path | OutsideNetwork | NDArray[Any]
    labels: tuple[int, ...] | None = None
    """Which labels are clot, if not all are."""

    @classmethod
    def of(cls, name: str, source: VoterSource, taken: Collection[str] = ()) -> "Voter":
        """Refuse a name that is `taken` or a path that leads nowhere, but read nothing yet."""
        check_voter_name(name, taken)
        if not isinstance(source, str | Path):
            return cls(name, np.asarray(source))
        path, labels = with_labels(source)
        try:
            path = existing(path)
        except FileError as error:
            raise FileError(path, f"no such file or folder, for the voter {name}.") from error
        return cls(name, OutsideNetwork.at(path) or path, labels)

    @property
    def is_network(self) -> bool:
        """Whether it has to be run."""
        return isinstance(self.source, OutsideNetwork)

    @property
    def is_folder(self) -> bool:
        """Whether it is a folder with a mask for each study."""
        return isinstance(self.source, Path) and self.source.is_dir()

    @property
    def serves_any_scan(self) -> bool:
        """Whether it can vote on more than one scan."""
        return self.is_network or self.is_folder

    def stamp(self, study: StudyFiles) -> tuple[object, ...]:
        """Return what changes whenever its vote on a study may, without reading an image."""
        assert not isinstance(self.source, np.ndarray)
        try:
            if isinstance(self.source, OutsideNetwork):
                files = [self.source.identity()]
            else:
                masks = masks_in(self.source, study) if self.is_folder else [self.source]
                files = [StudyFiles(mask).stamp(in_place=True) for mask in masks]
        except (InputError, OSError):  # `vote` will say why.
            files = []
        return self.name, self.labels, files

    def gave(self, vote: OutsideVote) -> bool:
        """Say whether it is the very network that cast a vote, and so need not run again."""
        network = self.source
        return isinstance(network, OutsideNetwork) and vote.info.network == self._hash(network)

    def _hash(self, network: OutsideNetwork) -> str:
        return network.identity() + "".join(f"@{label}" for label in self.labels or ())

    def vote(
        self, scan: Scan, submit: Submit, device: str = "cpu", study: StudyFiles | None = None
    ) -> OutsideVote:
        """Return its vote, or raise `VoterRefused`. A network runs in the worker of `submit`.

        A folder is searched for the name of `study`, or else for that of the scan.
        """
        try:
            if isinstance(network := self.source, OutsideNetwork):
                identity, place = network.identity(), (scan.geometry, axes_of(scan.source))
                run = NetworkRun(self.name, network, identity, self.labels, scan.hu, *place, device)
                return OutsideVote.of(outcome(submit(run.votes)), network.kind, self._hash(network))
            if isinstance(source := network, Path) and source.is_dir():
                source = mask_of(source, study or StudyFiles(Path(scan.name)), scan.identity)
            clot, probabilities = read_graded(source, scan, self.labels)
        except (PEError, OSError, MemoryError) as error:
            raise VoterRefused(self.name, error) from error
        if probabilities is None:
            return OutsideVote.of(Votes.from_masks({self.name: Mask.from_dense(clot)}), "mask")
        return OutsideVote.of(Votes.from_probabilities(self.name, probabilities), "probability map")


def named_voters(
    sources: Mapping[str, VoterSource] | None, members: Sequence[str]
) -> tuple[Voter, ...]:
    """Return the voters that are to join a model's `members`."""
    if not isinstance(sources := {} if sources is None else sources, Mapping):
        raise InputError('Give each voter a name, as in voters={"mine": "mask.nii.gz"}.')
    if len(sources) > (room := MAX_MEMBERS - len(members)):
        raise ActionError(f"This model leaves room for {room} outside voters, not {len(sources)}.")
    voters: list[Voter] = []
    for name, source in sources.items():
        voters.append(Voter.of(name, source, [*members, *(voter.name for voter in voters)]))
    return tuple(voters)


def check_cohort(voters: Sequence[Voter], studies: Sequence[StudyFiles]) -> None:
    """Refuse voters that could put one study's mask on another."""
    scans = {(study.path, study.series) for study in studies}
    for voter in voters:
        if isinstance(voter.source, np.ndarray):
            raise InputError(f"The voter {voter.name} is an array, which only `predict` takes.")
        if len(scans) > 1 and not voter.serves_any_scan:
            raise InputError(
                f"The voter {voter.name} is the mask of one scan, but several scans were given. "
                "Name a folder with a mask for each."
            )
        if voter.is_folder and have_namesakes(studies):
            raise InputError(
                f"Two studies have one name, so the masks of {voter.name} cannot be told apart."
            )


def holds_mask_of(folder: Path, scan: Scan) -> bool:
    """Say whether a folder has a mask that is named like a scan, and not the scan or a copy."""
    try:
        found = masks_in(folder, StudyFiles(Path(scan.name)))[0]
        return found != scan.path and isinstance(open_dropped([found]), Path)
    except InputError:
        return False


def mask_of(folder: Path, study: StudyFiles, identity: str) -> Path:
    """Return a study's mask in a folder. One in a result of ours must be of this very scan."""
    masks = masks_in(folder, study)
    for mask in masks:
        ours = mask.parent != folder and (mask.parent / RESULT).is_file()
        if not ours or ResultFolder(mask.parent).provenance().identity == identity:
            return mask
    raise FileError(
        masks[0],
        "it is the result of another scan, or of this one before it was replaced. "
        "Run `predict` again.",
    )
