"""Voters from outside the model: a user's masks and networks, and what they marked."""

import hashlib
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import Field

from napari_pe.base.errors import ActionError
from napari_pe.base.files import Record
from napari_pe.consensus.votes import Votes

VoterKind = Literal[
    "mask", "probability map", "ONNX graph", "segmentation-models-pytorch model", "nnU-Net"
]
_NAME = r"^\w[\w.+-]{0,39}$"
_RESERVED = ("CIOF", "Majority", "Anatomy", "Brush", "Disagreement", "Probability", "Truth", "CT")
"""Rows of tables and names of layers, which a voter could be mistaken for."""


class VoterInfo(Record):
    """An outside voter, as results and reviews record it. It holds no path."""

    name: str = Field(pattern=_NAME)
    kind: VoterKind
    identity: str = Field(pattern=r"^[0-9a-f]+$")
    """A hash of what it marked on this scan."""
    network: str | None = None
    """A hash of a network's files, followed by any labels that were chosen."""

    def __str__(self) -> str:
        return f"{self.name} ({self.kind}, {self.network or self.identity})"


@dataclass(frozen=True, eq=False)
class OutsideVote:
    """An outside voter's finished answer for one scan. `votes` has it as the only member."""

    info: VoterInfo
    votes: Votes

    @classmethod
    def of(cls, votes: Votes, kind: VoterKind, network: str | None = None) -> "OutsideVote":
        """Describe the votes of one member."""
        (name,) = votes.members
        digest = hashlib.sha256(name.encode() + votes.voxels.indices.astype("<i8").tobytes())
        for one in votes.probabilities.values():
            digest.update(one.voxels.gaps().tobytes() + one.bins.tobytes() + one.edges.tobytes())
        info = VoterInfo(name=name, kind=kind, identity=digest.hexdigest()[:16], network=network)
        return cls(info, replace(votes, screened=None))


def check_voter_name(name: str, taken: Collection[str] = ()) -> None:
    """Refuse a name that tables and layers could not show, or could not tell from another."""
    if not (isinstance(name, str) and re.fullmatch(_NAME, name)):
        raise ActionError(
            "A voter's name has up to 40 letters, digits and any of . _ + -, and no spaces."
        )
    if name.casefold() in {other.casefold() for other in (*taken, *_RESERVED)}:
        raise ActionError(f"The name {name} is in use. Give the voter another.")
