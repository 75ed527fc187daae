"""Muon for convolutional networks. It needs far fewer steps than Adam, which counts on a CPU."""

from typing import Any

import torch
from torch import nn


class Muon(torch.optim.AdamW):
    """PyTorch's Muon for the convolutions that mix channels, and AdamW for the other weights.

    PyTorch's takes only matrices, so it is given views of the kernels.
    """

    def __init__(self, network: nn.Module, rate: float, decay: float):
        self._kernels = [w for w in network.parameters() if w.ndim > 2 and min(w.shape[:2]) > 4]
        others = [w for w in network.parameters() if not any(w is k for k in self._kernels)]
        super().__init__(others, rate, betas=(0.9, 0.98), weight_decay=0, fused=True)
        self._matrices = [_matrix(kernel.detach(), kernel) for kernel in self._kernels]
        self._muon = torch.optim.Muon(
            self._matrices, rate, decay, momentum=0.9, ns_steps=4, adjust_lr_fn="match_rms_adamw"
        )

    def zero_grad(self, set_to_none: bool = True) -> None:
        super().zero_grad()
        for kernel in self._kernels:
            kernel.grad = None

    def step(self, closure: Any = None) -> Any:
        super().step()
        for matrix, kernel in zip(self._matrices, self._kernels, strict=True):
            matrix.grad = None if kernel.grad is None else _matrix(kernel.grad, kernel)
        self._muon.param_groups[0]["lr"] = self.param_groups[0]["lr"]
        self._muon.step()  # type: ignore[no-untyped-call]

    def state_dict(self) -> dict[str, Any]:
        return {"adam": super().state_dict(), "muon": self._muon.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict["adam"])
        self._muon.load_state_dict(state_dict["muon"])


def _matrix(values: torch.Tensor, kernel: torch.Tensor) -> torch.Tensor:
    """Flatten a kernel, or its gradient, in the order of the kernel's memory."""
    return (values if kernel.is_contiguous() else values.movedim(1, -1)).reshape(len(kernel), -1)
