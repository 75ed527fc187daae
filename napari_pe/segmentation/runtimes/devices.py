"""Choosing where the members run. This may import torch, so it is called in a worker."""

import ctypes
import platform
import sys
from dataclasses import dataclass

from napari_pe.base.errors import InputError

DEVICES = ("auto", "cpu", "cuda", "mps", "reference")
"""`reference` is plain fp32 PyTorch on the CPU, against which the others are checked."""


@dataclass(frozen=True)
class Device:
    kind: str
    label: str

    @property
    def is_gpu(self) -> bool:
        return self.kind in ("cuda", "mps")


def check_device(wanted: str) -> None:
    if wanted not in DEVICES:
        raise InputError(f"Unknown device {wanted!r}. Choose from: {', '.join(DEVICES)}.")


def choose_device(wanted: str = "auto") -> Device:
    check_device(wanted)
    if wanted == "reference":
        return Device("reference", "CPU, plain PyTorch")
    if wanted == "cpu" or (wanted == "auto" and not _may_have_gpu()):
        return Device("cpu", "CPU, ONNX Runtime")
    import torch

    if wanted in ("auto", "cuda") and torch.cuda.is_available():
        return Device("cuda", f"{torch.cuda.get_device_name()}, CUDA, half precision")
    if wanted in ("auto", "mps") and torch.backends.mps.is_available():
        return Device("mps", "Apple GPU, MPS, half precision")
    if wanted != "auto":
        raise InputError(f"PyTorch finds no {wanted.upper()} device here. Use the CPU instead.")
    return Device("cpu", "CPU, ONNX Runtime (PyTorch finds no usable GPU)")


def _may_have_gpu() -> bool:
    """Look for a driver, which spares other machines the seconds that torch takes to load."""
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
