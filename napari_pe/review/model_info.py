"""What is stored about a model beside its votes."""

from pydantic import Field

from napari_pe.base.files import Record
from napari_pe.consensus.votes import MAX_MEMBERS

UNKNOWN_DATA = "unknown data"
"""What another tool, whose masks are imported, is said to be trained on."""
ANOTHER_TOOL = "another tool's masks"
"""Stands for such a tool's name, which is that of a folder, and so may be a patient's."""


class ModelInfo(Record):
    """The model that a study's votes come from, which need not be at hand any more."""

    name: str
    identity: str = Field(pattern=r"^[0-9a-f]+$")
    trained_on: str
    knows_scan: bool
    """Whether it was trained on this scan."""
    members: tuple[str, ...] = Field(min_length=1, max_length=MAX_MEMBERS)
    k_star: int = Field(ge=1)
    triage: tuple[str, ...] = ()
    """A quick member, which stands in while no other has searched, and never votes beside one."""

    @property
    def selectable(self) -> tuple[str, ...]:
        """Every network that can be ticked."""
        return (*self.members, *self.triage)

    def anonymous(self) -> "ModelInfo":
        """Return it as reviews and their exports may name it."""
        imported = self.trained_on == UNKNOWN_DATA
        return self.model_copy(update={"name": ANOTHER_TOOL}) if imported else self
