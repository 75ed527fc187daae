"""The members' networks: a segmentation-models-pytorch U-Net on a shortened encoder."""

from typing import Any

import torch
from segmentation_models_pytorch.decoders.unet.decoder import UnetDecoder
from segmentation_models_pytorch.encoders import get_encoder
from torch import nn

from napari_pe.segmentation.card import Architecture

_CLOT_PRIOR_LOGIT = -4.0


class Network(nn.Module):
    """Map encoded slices (batch, channel, y, x) to clot logits (batch, 1, y, x).

    The decoder stops at half resolution and a pixel shuffle makes the last step, because a
    full-resolution block would cost as much as the encoder. Height and width must be multiples
    of `stride`.
    """

    def __init__(self, architecture: Architecture, channels: int, *, imagenet: bool = False):
        super().__init__()
        self.encoder = _encoder(architecture, channels, imagenet=imagenet)
        widths = architecture.widths
        self.stride = architecture.stride
        self.necks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(wide, narrow, 1, bias=False), nn.BatchNorm2d(narrow))
            for wide, narrow in zip(self.encoder.out_channels[1:], widths, strict=True)
        )
        self.decoder = UnetDecoder((channels, *widths), widths[-2::-1], n_blocks=len(widths) - 1)
        self.head = nn.Conv2d(widths[0], 4, 3, padding=1)
        nn.init.constant_(self.head.bias, _CLOT_PRIOR_LOGIT)  # type: ignore[arg-type]

    def forward(self, slices: torch.Tensor) -> torch.Tensor:
        stages = self.encoder(slices)[1:]
        narrowed = [neck(stage) for neck, stage in zip(self.necks, stages, strict=True)]
        return nn.functional.pixel_shuffle(self.head(self.decoder([slices, *narrowed])), 2)


def _encoder(architecture: Architecture, channels: int, *, imagenet: bool) -> Any:
    encoder = get_encoder(
        architecture.encoder,
        in_channels=channels,
        depth=len(architecture.widths),
        weights=True if imagenet else None,
    )
    for path in architecture.without:
        encoder.set_submodule(path, nn.Identity())
    # InceptionResNetV2 pads nothing, which would shift its features against the decoder's.
    for module in encoder.modules():
        if isinstance(module, nn.Conv2d) and module.kernel_size == (3, 3):
            module.padding = (1, 1)
        elif isinstance(module, nn.MaxPool2d):
            module.padding = 1
    return encoder
