"""A model folder: a card, each member's weights, and each backbone's graph for the CPU runtime."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open

from napari_pe.base.errors import InputError
from napari_pe.imaging.scan import Scan
from napari_pe.segmentation.card import Architecture, Card

CARD = "card.json"
ANATOMY = "Anatomy"
"""The name of the anatomy's weights and of its graph."""
_SCREEN_NAMES = {"screen", "triage"}
"""Either chooses a model's screen. Up to 0.3.0 it was called the triage network."""
STARTER = Path(__file__).parents[1] / "models" / "starter"


def weights_path(folder: Path, member: str) -> Path:
    """Return where a model folder keeps a member's weights."""
    return folder / f"{member}.safetensors"


def graph_path(folder: Path, backbone: str) -> Path:
    """Return where a model folder keeps a backbone's graph."""
    return folder / f"{backbone}.onnx"


@dataclass(frozen=True, eq=False)
class Model:
    """`identity` is a hash of the card, the weights and the graphs.

    `weights_identity` leaves the graphs out. Before 0.3.0, votes were stored under that.
    """

    folder: Path
    card: Card
    identity: str
    weights_identity: str

    @classmethod
    def load(cls, folder: str | Path | None = None) -> "Model":
        """Load a model folder, by default the shipped starter."""
        folder = STARTER if folder is None else Path(folder).expanduser().resolve()
        if not (folder / CARD).is_file():
            raise InputError(f"{folder}: not a model folder, because it has no {CARD}.")
        card = Card.load(folder / CARD)
        text = (folder / CARD).read_bytes()
        # Git on Windows changes line ends, and that makes no other model.
        digest, of_weights = hashlib.sha256(text.replace(b"\r\n", b"\n")), hashlib.sha256(text)
        for name in (*card.selectable, *([ANATOMY] if card.anatomy else [])):
            path = weights_path(folder, name)
            try:
                with safe_open(path, "numpy"):
                    digest.update(weights := path.read_bytes())
                    of_weights.update(weights)
            except (OSError, SafetensorError) as error:
                raise InputError(f"{path}: these weights are missing or damaged.") from error
        for name in (*card.backbones, *([ANATOMY] if card.anatomy else [])):
            if (path := graph_path(folder, name)).is_file():  # Only the CPU runtime needs it.
                digest.update(path.read_bytes())
        return cls(folder, card, digest.hexdigest()[:16], of_weights.hexdigest()[:16])

    @property
    def needs_pytorch(self) -> bool:
        """Whether one of its decoders could not be made into a graph for the CPU runtime."""
        backbones = self.card.backbones.items()
        named = (name for name, one in backbones if isinstance(one, Architecture) and one.decoder)
        graphs = (graph_path(self.folder, name) for name in named)
        return any(path.is_file() and not path.stat().st_size for path in graphs)

    def backbone_of(self, member: str) -> str:
        """Return the name of the graph that a member's weights, or the anatomy's, go into."""
        if member == ANATOMY:
            return ANATOMY
        return self.card.networks[self.card.selectable.index(member)].backbone

    def select(self, names: Iterable[str] | None) -> tuple[str, ...]:
        """Return the members with these names, in any letter case; those that vote for None."""
        known = self.card.selectable
        if names is None:
            return self.card.member_names
        wanted = {name.lower() for name in ([names] if isinstance(names, str) else names)}
        unknown = wanted - {name.lower() for name in known}
        if self.card.screen and unknown & _SCREEN_NAMES:
            wanted, unknown = wanted | {self.card.screen.name.lower()}, unknown - _SCREEN_NAMES
        if unknown or not wanted:
            problem = (
                f"No member is named {', '.join(sorted(unknown))}" if unknown else "No members"
            )
            raise InputError(f"{problem}. Choose from: {', '.join(known)}.")
        return tuple(name for name in known if name.lower() in wanted)

    def trained_on(self, scan: Scan) -> bool:
        """Say whether a scan, or one that resembles it, was in the training set."""
        return any(
            scan.resembles(p.fingerprint) for p in (*self.card.patients, *self.card.phantoms)
        )
