"""Choosing where the members run. This may import torch, so it is called in a worker."""

import ctypes
import logging
import platform
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from napari_pe.base.errors import InputError

DEVICES = ("auto", "cpu", "cuda", "mps", "reference")
"""`reference` is plain fp32 PyTorch on the CPU, against which the others are checked."""
LARGEST_GAP = 0.05
"""How far a device's numbers may be from the reference's, as a share of their spread."""
_logged: set[str] = set()


@dataclass(frozen=True)
class Device:
    """Where networks run. `note` says why that is the CPU, on a machine that has a GPU."""

    kind: str
    label: str
    note: str = ""

    @classmethod
    def cpu_because(cls, note: str) -> "Device":
        """Return the CPU, in place of a GPU that cannot be used."""
        return cls("cpu", f"CPU, OpenVINO ({note})", note)

    def log_note(self) -> None:
        """Say once, on standard error unless logging is set up, why a GPU is not used."""
        if self.note and self.note not in _logged:
            _logged.add(self.note)
            logging.getLogger("napari_pe").warning("Running on the CPU: %s.", self.note)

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
        return Device("cpu", "CPU, OpenVINO")
    import torch

    if wanted in ("auto", "cuda") and torch.cuda.is_available():
        name = torch.cuda.get_device_name()
        if _has_kernels():
            return Device("cuda", f"{name}, CUDA, half precision")
        lack = f"this PyTorch has no kernels for the {name}; pytorch.org lists builds that do"
        if wanted == "cuda":
            raise InputError(f"CUDA cannot be used: {lack}.")
        return Device.cpu_because(lack)
    if wanted in ("auto", "mps") and torch.backends.mps.is_available():
        return Device("mps", "Apple GPU, MPS, half precision")
    if wanted != "auto":
        raise InputError(f"PyTorch finds no {wanted.upper()} device here. Use the CPU instead.")
    return Device.cpu_because("PyTorch finds no usable GPU")


def choose_training_device(wanted: str = "auto") -> Device:
    """Choose as `choose_device` does, but take a GPU only if its gradients are the CPU's."""
    if not (device := choose_device(wanted)).is_gpu:
        return device
    from napari_pe.segmentation.runtimes.agreement import gradient_gap

    return checked(device, lambda: {"a test network's gradient": gradient_gap(device.kind)})


def checked(device: Device, measure: Callable[[], Mapping[str, float]]) -> Device:
    """Return a GPU, or else the CPU if `measure` fails there or finds a gap that is too large."""
    try:
        gaps = measure()
    except (RuntimeError, TypeError, MemoryError) as error:  # MPS raises TypeError for a dtype.
        cause = str(error).partition("\n")[0][:120] or "out of memory"
        return Device.cpu_because(f"{device.kind.upper()} failed its check: {cause}")
    for name, gap in gaps.items():
        if not gap <= LARGEST_GAP:
            return Device.cpu_because(
                f"on {device.kind.upper()}, {name} differs from the reference by {gap:.0%}"
            )
    return device


def _has_kernels() -> bool:
    """Compiled code runs on its own generation of cards, and PTX on any later card too."""
    import torch

    try:
        card, built = torch.cuda.get_device_capability(), torch.cuda.get_arch_list()
    except (RuntimeError, AssertionError):
        return True  # Nothing is known, so the comparison with the reference decides.
    targets = [found for arch in built if (found := re.match(r"(sm|compute)_(\d+)(\d)", arch))]
    return not targets or any(
        (int(major), int(minor)) <= card and (kind == "compute" or int(major) == card[0])
        for kind, major, minor in (target.groups() for target in targets)
    )


def _may_have_gpu() -> bool:
    """Look for a driver, which spares other machines the seconds that torch takes to load."""
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
