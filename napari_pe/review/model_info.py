"""What is stored about a model beside its votes."""

from typing import Any

from pydantic import Field

from napari_pe.base.files import Record
from napari_pe.consensus.votes import MAX_MEMBERS

UNKNOWN_DATA = "unknown data"
"""What another tool, whose masks are imported, is said to be trained on."""
ANOTHER_TOOL = "another tool's masks"
"""Stands for such a tool's name, which is that of a folder, and so may be a patient's."""


def search_identity(model: str, *, unscreened: bool) -> str:
    """Return the name under which a model's votes are stored, apart for each kind of search."""
    return f"{model}-everywhere" if unscreened else model


def triage_as_screen(model_info: dict[str, Any]) -> dict[str, Any]:
    """Upgrade a stored `ModelInfo` of 0.2.0 or 0.3.0, which called the screen `triage`."""
    return {("screen" if key == "triage" else key): value for key, value in model_info.items()}


class ModelInfo(Record):
    """The model that a study's votes come from, which need not be at hand any more."""

    name: str
    identity: str = Field(pattern=r"^[0-9a-f]+$")
    trained_on: str
    knows_scan: bool
    """Whether it was trained on this scan."""
    members: tuple[str, ...] = Field(min_length=1, max_length=MAX_MEMBERS)
    k_star: int = Field(ge=1)
    screen: tuple[str, ...] = ()
    """A quick network, which stands in while no member has searched, and never votes beside one."""
    unscreened: bool = False
    """Whether the members run everywhere, though they would else run only on what it flags."""

    @property
    def search_identity(self) -> str:
        """The name under which these votes are stored and signed."""
        return search_identity(self.identity, unscreened=self.unscreened)

    @property
    def selectable(self) -> tuple[str, ...]:
        """Every network that can be ticked."""
        return (*self.members, *self.screen)

    def anonymous(self) -> "ModelInfo":
        """Return it as reviews and their exports may name it."""
        imported = self.trained_on == UNKNOWN_DATA
        return self.model_copy(update={"name": ANOTHER_TOOL}) if imported else self
