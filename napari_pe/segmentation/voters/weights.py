"""Reading PyTorch's files as tensors and plain values, without running what a pickle asks for."""

import pickle
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from napari_pe.base.errors import FileError

_NUMPY = ("numpy.dtype", "numpy.ndarray") + tuple(  # noqa: RUF005
    f"numpy.{core}.multiarray.{name}"
    for core in ("core", "_core")
    for name in ("scalar", "_reconstruct")
)


class _Skipped:
    """Stands in for the NumPy values in a checkpoint's training log, which is never used."""

    def __init__(self, *arguments: object):
        pass

    def __setstate__(self, state: object) -> None:
        pass


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Return what `safetensors` or `torch.save` wrote, refusing a file that holds objects."""
    if path.suffix.lower() == ".safetensors":
        return load_file(path)
    # The unpickler keeps one entry for each stand-in, so each name needs a class of its own.
    skipped: list[Any] = [(type("Skipped", (_Skipped,), {}), name) for name in _NUMPY]
    try:
        with torch.serialization.safe_globals(skipped):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise FileError(
            path,
            "it is damaged, or holds Python objects, which could run code and are never loaded. "
            "Save the network's state_dict() alone.",
        ) from error
    if not isinstance(content, dict):
        raise FileError(path, "it holds no named weights. Save the network's state_dict().")
    return content
