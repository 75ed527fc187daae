"""Telling what kind of network some files are. Nothing here loads one."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

from napari_pe.base.errors import FileError

CARD = "voter.json"
"""In a network's folder. A network that is one file has NAME.json beside it."""
SMP_CONFIG, SMP_WEIGHTS = "config.json", "model.safetensors"
PLANS, DATASET = "plans.json", "dataset.json"
_CHECKPOINTS = ("checkpoint_final.pth", "checkpoint_best.pth")
NetworkKind = Literal["ONNX graph", "segmentation-models-pytorch model", "nnU-Net"]
_BY_SUFFIX: dict[str, NetworkKind] = {
    ".onnx": "ONNX graph",
    ".safetensors": "segmentation-models-pytorch model",
    ".pt": "segmentation-models-pytorch model",
    ".pth": "segmentation-models-pytorch model",
}


@dataclass(frozen=True)
class OutsideNetwork:
    """A network's file or folder, which may yet turn out to be damaged."""

    kind: NetworkKind
    path: Path

    @classmethod
    def at(cls, path: Path) -> "OutsideNetwork | None":
        """Return the network at a path, which may be that of its card or weights, if any."""
        if path.name == CARD:
            return cls.at(path.parent)
        if path.is_dir():
            # nnU-Net also copies its plans into a folder of masks that it has predicted.
            if any(path.glob("fold_*/checkpoint_*.pth")):
                return cls("nnU-Net", path)
            saved = (path / SMP_WEIGHTS).is_file() and (path / SMP_CONFIG).is_file()
            return cls("segmentation-models-pytorch model", path) if saved else None
        if path.name.endswith(".onnx.data"):
            return cls.at(path.with_suffix(""))
        if path.suffix.lower() == ".json":
            found = [file for end in _BY_SUFFIX if (file := path.with_suffix(end)).is_file()]
            return cls.at(found[0]) if found else None
        kind = _BY_SUFFIX.get(path.suffix.lower())
        return cls(kind, path) if kind else None

    @property
    def card(self) -> Path:
        """Where its card should be."""
        return self.path / CARD if self.path.is_dir() else self.path.with_suffix(".json")

    def checkpoints(self) -> dict[str, Path]:
        """Return each of an nnU-Net's folds with its final checkpoint, or else with its best."""
        return {
            file.parent.name.removeprefix("fold_"): file
            for name in _CHECKPOINTS[::-1]
            for file in sorted(self.path.glob(f"fold_*/{name}"))
        }

    def identity(self) -> str:
        """Return a hash of the content of its files, the card among them."""
        if self.kind == "nnU-Net":
            files = [self.path / PLANS, self.path / DATASET, *self.checkpoints().values()]
        elif self.path.is_dir():
            files = [self.path / SMP_CONFIG, self.path / SMP_WEIGHTS]
        else:
            files = [self.path, weights_beside(self.path)]
        hashes = [_hash_of(file) if file.is_file() else "" for file in (*files, self.card)]
        folds = list(self.checkpoints())
        return hashlib.sha256(repr((hashes, folds)).encode()).hexdigest()[:16]

    def check_card(self) -> None:
        """Refuse a network that needs a card and has none."""
        if not self.card.is_file():
            named = CARD if self.path.is_dir() else "a .json file of the same name"
            raise FileError(
                self.path,
                f"this network has no card to say what input it takes. Write {named}, "
                "as docs/voters.md shows.",
            )


def weights_beside(graph: Path) -> Path:
    """Return where an ONNX graph's weights are if they are not in it: NAME.onnx.data."""
    return graph.with_name(f"{graph.name}.data")


def _hash_of(file: Path) -> str:
    stat = file.stat()
    return _remembered_hash(file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@lru_cache(256)
def _remembered_hash(file: Path, *version: int) -> str:
    """Checkpoints run to gigabytes, and each study of a cohort asks."""
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
