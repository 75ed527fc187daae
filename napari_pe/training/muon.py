"""Muon for convolutional networks. It needs far fewer steps than Adam, which counts on a CPU."""

from typing import Any

import torch
from torch import nn

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class Muon(torch.optim.AdamW):
    """Muon (Jordan et al. 2024) for the convolutions that mix channels, and AdamW for the rest.

    PyTorch's own Muon computes in bfloat16, which most CPUs can only imitate, and slowly.
    """

    def __init__(self, network: nn.Module, rate: float, decay: float):
        self._kernels = [w for w in network.parameters() if w.ndim > 2 and min(w.shape[:2]) > 4]
        others = [w for w in network.parameters() if not any(w is k for k in self._kernels)]
        super().__init__(others, rate, betas=(0.9, 0.98), weight_decay=0, fused=True)
        self._decay, self._momenta = decay, [torch.zeros_like(w) for w in self._kernels]

    def zero_grad(self, set_to_none: bool = True) -> None:
        super().zero_grad()
        for kernel in self._kernels:
            kernel.grad = None

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        super().step()
        rate = self.param_groups[0]["lr"]
        for kernel, momentum in zip(self._kernels, self._momenta, strict=True):
            if kernel.grad is not None:
                ahead = kernel.grad.lerp(momentum.lerp_(kernel.grad, 1 - _MOMENTUM), _MOMENTUM)
                update = _orthogonal(ahead.flatten(1))
                # This scale makes the steps as large as AdamW's at the same rate.
                scale = 0.2 * max(update.shape) ** 0.5
                kernel.mul_(1 - rate * self._decay)
                kernel.sub_(update.reshape(kernel.shape), alpha=rate * scale)

    def state_dict(self) -> dict[str, Any]:
        return {"adam": super().state_dict(), "momenta": self._momenta}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict["adam"])
        for own, saved in zip(self._momenta, state_dict["momenta"], strict=True):
            own.copy_(saved)


def _orthogonal(matrix: torch.Tensor) -> torch.Tensor:
    """Return a matrix with the same singular vectors, and singular values near 1."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
