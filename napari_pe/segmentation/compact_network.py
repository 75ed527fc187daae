"""A small U-Net whose encoder is made of one backbone's characteristic block."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import nn

from napari_pe.segmentation.card import CompactArchitecture


class CompactNetwork(nn.Module):
    """Map encoded slices (batch, channel, y, x) to clot logits (batch, 1, y, x).

    Height and width must be multiples of `stride`. Untrained, it answers about `prior_logit`.
    """

    def __init__(self, architecture: CompactArchitecture, channels: int, prior_logit: float):
        super().__init__()
        widths, block = architecture.widths, _BLOCKS[architecture.block]
        self.stride = architecture.stride
        self.stem = _layer(channels, widths[0], 4, stride=2)
        self.down = nn.ModuleList(
            nn.Sequential(_layer(narrow, wide, 3, stride=2), _Residual(block(wide)))
            for narrow, wide in pairwise(widths)
        )
        self.narrow = nn.ModuleList(nn.Conv2d(wide, narrow, 1) for narrow, wide in pairwise(widths))
        self.up = nn.ModuleList(_layer(width, width, 3) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], 4, 1)
        self.head.bias = nn.Parameter(torch.full((4,), prior_logit))

    def forward(self, slices: torch.Tensor) -> torch.Tensor:
        stages = [self.stem(slices)]
        for down in self.down:
            stages.append(down(stages[-1]))
        features = stages.pop()
        for narrow, up in zip(self.narrow[::-1], self.up[::-1], strict=True):
            coarse = nn.functional.interpolate(narrow(features), scale_factor=2)
            features = up(stages.pop() + coarse)
        return nn.functional.pixel_shuffle(self.head(features), 2)


class _Residual(nn.Module):
    def __init__(self, change: nn.Module):
        super().__init__()
        self.change = change

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return torch.relu(features + self.change(features))


class _Inception(nn.Module):
    """Inception-ResNet's block: a short path and a deep one side by side, then a mixing layer."""

    def __init__(self, width: int):
        super().__init__()
        half = width // 2
        self.short = _layer(width, half, 1)
        self.deep = nn.Sequential(
            _layer(width, half, 1), _layer(half, half, 3), _layer(half, half, 3)
        )
        self.mix = _layer(2 * half, width, 1, relu=False)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        mixed: torch.Tensor = self.mix(torch.cat([self.short(features), self.deep(features)], 1))
        return mixed


def _layer(
    before: int, after: int, side: int, *, stride: int = 1, groups: int = 1, relu: bool = True
) -> nn.Module:
    convolution = nn.Conv2d(before, after, side, stride, (side - 1) // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), *[nn.ReLU(inplace=True)] * relu)


def _basic(width: int) -> nn.Module:
    """ResNet18's block."""
    return nn.Sequential(_layer(width, width, 3), _layer(width, width, 3, relu=False))


def _bottleneck(width: int) -> nn.Module:
    """ResNet50's block."""
    half = width // 2
    return nn.Sequential(
        _layer(width, half, 1), _layer(half, half, 3), _layer(half, width, 1, relu=False)
    )


def _inverted(width: int) -> nn.Module:
    """MobileNetV2's block."""
    wide = 2 * width
    return nn.Sequential(
        _layer(width, wide, 1),
        _layer(wide, wide, 3, groups=wide),
        _layer(wide, width, 1, relu=False),
    )


def _separable(width: int) -> nn.Module:
    """Xception's block."""
    return nn.Sequential(
        nn.Conv2d(width, width, 3, padding=1, groups=width, bias=False),
        _layer(width, width, 1),
        nn.Conv2d(width, width, 3, padding=1, groups=width, bias=False),
        _layer(width, width, 1, relu=False),
    )


_BLOCKS: dict[str, Callable[[int], nn.Module]] = {
    "basic": _basic,
    "bottleneck": _bottleneck,
    "inverted": _inverted,
    "separable": _separable,
    "inception": _Inception,
}
