"""The anatomy's network: a small 3D U-Net."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn

from napari_pe.anatomy.maps import MAPS
from napari_pe.segmentation.encoding import Window

_WINDOWS = (
    Window(level=-200, width=1800),
    Window(level=200, width=800),
    Window(level=80, width=300),
)
_CLASSES = 1 + len(MAPS)
_PRIOR_LOGITS = (0.0, 0.0, -2.0, -2.0, -5.0)


class AnatomyNetwork(nn.Module):
    """Map (batch, 3, z, y, x) to the logits of background, lung, open artery, vein and clot.

    The input's channels are the HU, then y and x in units of 100 mm from the thorax's middle.
    Blocks of 2 x 2 x 2 cells go in and come out as one, so no convolution runs at full resolution.
    `widths` are the channels at each stride from 2, and the sides must be multiples of the last.
    """

    def __init__(self, widths: Sequence[int]):
        super().__init__()
        self.stride = 1 << len(widths)
        self.stem = nn.Conv3d(len(_WINDOWS) + 2, widths[0], 2, 2)
        self.first = _Residual(widths[0])
        self.down = nn.ModuleList(
            nn.Sequential(_convolution(narrow, wide, 2), _Residual(wide))
            for narrow, wide in pairwise(widths)
        )
        self.narrow = nn.ModuleList(nn.Conv3d(wide, narrow, 1) for narrow, wide in pairwise(widths))
        self.up = nn.ModuleList(_Residual(width) for width in widths[:-1])
        self.head = nn.Sequential(
            nn.Conv3d(widths[0], 2 * widths[0], 1),
            nn.ReLU(),
            nn.Conv3d(2 * widths[0], 8 * _CLASSES, 1),
        )
        self.head[-1].bias = nn.Parameter(torch.tensor(_PRIOR_LOGITS).repeat_interleave(8))

    def forward(self, volume: torch.Tensor) -> torch.Tensor:
        windows = [window.apply(volume[:, :1]) for window in _WINDOWS]
        stages = [self.first(self.stem(torch.cat([*windows, volume[:, 1:]], 1)))]
        for down in self.down:
            stages.append(down(stages[-1]))
        features = stages.pop()
        for narrow, up in zip(self.narrow[::-1], self.up[::-1], strict=True):
            features = up(
                stages.pop() + nn.functional.interpolate(narrow(features), scale_factor=2)
            )
        batch, _, z, y, x = features.shape
        blocks: torch.Tensor = self.head(features).reshape(batch, _CLASSES, 2, 2, 2, z, y, x)
        return blocks.permute(0, 1, 5, 2, 6, 3, 7, 4).reshape(batch, _CLASSES, 2 * z, 2 * y, 2 * x)


class _Residual(nn.Module):
    def __init__(self, width: int):
        super().__init__()
        self.change = _convolution(width, width, 1)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        changed: torch.Tensor = features + self.change(features)
        return changed


def _convolution(before: int, after: int, stride: int) -> nn.Module:
    """There is no batch norm, as only two or three patches fit in a batch."""
    layer = nn.Conv3d(before, after, 3, stride, 1)
    nn.init.kaiming_normal_(layer.weight, a=1.5 if stride == 1 else 0)
    return nn.Sequential(layer, nn.LeakyReLU(0.05, inplace=True))
