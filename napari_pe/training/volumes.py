"""The training cases' volumes on the device that cuts patches from them."""

import threading
from collections.abc import Hashable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_MEMORY_SHARE = 0.25
"""Of a GPU's free memory. The rest is for the networks."""


class Volumes:
    """Keeps as many volumes on a CUDA device as fit, and sends it only blocks of the others.

    Cutting a batch takes a CPU longer than training on it takes a GPU. Other devices cut on the
    CPU, straight from the files.
    """

    def __init__(self, device: torch.device, room: float = 0):
        self.device, self._room = device, room
        self._kept: dict[Hashable, Tensor] = {}
        self._lock = threading.Lock()

    @classmethod
    def for_training_on(cls, device: str) -> "Volumes":
        if device != "cuda":
            return cls(torch.device("cpu"))
        return cls(torch.device(device), _MEMORY_SHARE * torch.cuda.mem_get_info()[0])

    def block(self, name: Hashable, volume: NDArray[Any], box: tuple[Any, ...]) -> Tensor:
        """Return `volume[box]` on the device. `name` is that volume's own."""
        with self._lock:
            if name not in self._kept and volume.nbytes <= self._room:
                self._room -= volume.nbytes
                self._kept[name] = sent(np.array(volume), self.device)
        if name in self._kept:
            return self._kept[name][box]
        return sent(np.array(volume[box]), self.device)


def sent(array: NDArray[Any], device: torch.device) -> Tensor:
    """Return an array on a device, without waiting for the work that is queued there."""
    return torch.from_numpy(array).to(device, non_blocking=True)
