"""The members' networks: a U-Net that may be cut down, or any model of the library's."""

from typing import Any

import torch
from segmentation_models_pytorch import create_model
from segmentation_models_pytorch.decoders.unet.decoder import UnetDecoder
from segmentation_models_pytorch.encoders import get_encoder
from torch import nn

from napari_pe.segmentation.card import AnyArchitecture, Architecture, CompactArchitecture
from napari_pe.segmentation.compact_network import CompactNetwork

_CLOT_PRIOR_LOGIT = -4.0


class Network(nn.Module):
    """Map encoded slices (batch, channel, y, x) to clot logits (batch, 1, y, x).

    Unless it is full-size, the decoder stops at half resolution and a pixel shuffle makes the last
    step, because a full-resolution block would cost as much as the encoder. Height and width must
    be multiples of `stride`.
    """

    def __init__(self, architecture: Architecture, channels: int, *, imagenet: bool = False):
        super().__init__()
        self.encoder = _encoder(architecture, channels, imagenet=imagenet)
        widths = architecture.widths
        self.stride = architecture.stride
        stages = [_kept(count, architecture) for count in self.encoder.out_channels[1:]]
        if architecture.full_size:
            self.necks, self._shuffle = nn.ModuleList(nn.Identity() for _ in stages), 1
            self.decoder = UnetDecoder((channels, *stages), widths[::-1], n_blocks=len(widths))
        else:
            self._shuffle = 2
            self.necks = nn.ModuleList(
                nn.Sequential(nn.Conv2d(wide, narrow, 1, bias=False), nn.BatchNorm2d(narrow))
                for wide, narrow in zip(stages, widths, strict=True)
            )
            self.decoder = UnetDecoder(
                (channels, *widths), widths[-2::-1], n_blocks=len(widths) - 1
            )
        self.head = nn.Conv2d(widths[0], self._shuffle**2, 3, padding=1)
        nn.init.constant_(self.head.bias, _CLOT_PRIOR_LOGIT)  # type: ignore[arg-type]

    def forward(self, slices: torch.Tensor) -> torch.Tensor:
        stages = self.encoder(slices)[1:]
        narrowed = [neck(stage) for neck, stage in zip(self.necks, stages, strict=True)]
        return nn.functional.pixel_shuffle(
            self.head(self.decoder([slices, *narrowed])), self._shuffle
        )


class LibraryNetwork(nn.Module):
    """A whole segmentation-models-pytorch model, which takes and gives what `Network` does."""

    def __init__(self, architecture: Architecture, channels: int, *, imagenet: bool = False):
        super().__init__()
        self.stride, name = architecture.stride, architecture.encoder
        options: dict[str, Any] = {"in_channels": channels, "classes": 1}
        if architecture.uses_widths:
            options["encoder_depth"] = len(architecture.widths)
            options["decoder_channels"] = architecture.widths[::-1]
        # timm's transformers take only 224 pixels unless they are told otherwise.
        if name.startswith("tu-swin"):
            options["strict_img_size"] = False
        elif name.startswith(("tu-vit_", "tu-deit", "tu-eva")):
            options["dynamic_img_size"] = True
        self.model = create_model(architecture.decoder, name, _weights(name, imagenet), **options)
        if name.startswith("tu-") and "ception" in name:
            _pad(self.model.encoder)
        *_, last = (m for m in self.model.segmentation_head.modules() if isinstance(m, nn.Conv2d))
        nn.init.constant_(last.bias, _CLOT_PRIOR_LOGIT)  # type: ignore[arg-type]

    def forward(self, slices: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.model(slices)
        return logits


AnyNetwork = Network | LibraryNetwork | CompactNetwork


def build_network(
    architecture: AnyArchitecture, channels: int, *, imagenet: bool = False
) -> AnyNetwork:
    """Return a member's network, with random weights or with ImageNet's in its encoder."""
    if isinstance(architecture, CompactArchitecture):
        return CompactNetwork(architecture, channels, _CLOT_PRIOR_LOGIT)
    kind = LibraryNetwork if architecture.decoder else Network
    return kind(architecture, channels, imagenet=imagenet)


@torch.no_grad()
def check_sizes(network: AnyNetwork, channels: int) -> None:
    """Raise unless a network gives logits as large as its input, even the smallest."""
    training = network.training
    for sides in ((network.stride,) * 2, (2 * network.stride, 3 * network.stride)):
        if network.eval()(torch.zeros(1, channels, *sides)).shape != (1, 1, *sides):
            raise ValueError("its output is not as large as its input")
    network.train(training)


def layout(device: str, dimensions: int = 4) -> torch.memory_format:
    """Return the memory layout whose convolutions are fastest on a device, and right.

    On MPS, batch norms and pools give wrong values and gradients for channels-last tensors.
    """
    if device == "mps":
        return torch.contiguous_format
    return torch.channels_last_3d if dimensions == 5 else torch.channels_last


def channels_last(network: nn.Module, device: str) -> nn.Module:
    """Move a 2D or 3D network to a device, in its `layout`. On MPS its inputs follow suit."""
    solid = any(isinstance(layer, nn.Conv3d) for layer in network.modules())
    if device == "mps":
        network.register_forward_pre_hook(lambda _, inputs: tuple(x.contiguous() for x in inputs))
    return network.to(device, memory_format=layout(device, 4 + solid))  # type: ignore[call-overload,no-any-return]


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA has a class for this; MPS says so in the message alone."""
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)


def _encoder(architecture: Architecture, channels: int, *, imagenet: bool) -> Any:
    encoder = get_encoder(
        architecture.encoder,
        in_channels=channels,
        depth=len(architecture.widths),
        weights=_weights(architecture.encoder, imagenet),
    )
    for path in architecture.without:
        encoder.set_submodule(path, nn.Identity())
    _pad(encoder)
    if architecture.channel_share < 1:
        _thin(encoder, architecture)
    return encoder


def _weights(encoder: str, imagenet: bool) -> str | bool | None:
    return (True if encoder.startswith("tu-") else "imagenet") if imagenet else None


def _pad(encoder: nn.Module) -> None:
    """InceptionResNetV2 pads nothing, which would shift its features against the decoder's."""
    for module in encoder.modules():
        if isinstance(module, nn.Conv2d) and module.kernel_size == (3, 3):
            module.padding = (1, 1)
        elif isinstance(module, nn.MaxPool2d):
            module.padding = 1


def _kept(channels: int, architecture: Architecture) -> int:
    return max(1, round(channels * architecture.channel_share))


def _thin(encoder: nn.Module, architecture: Architecture) -> None:
    """Keep the first channels of each layer, with their weights. The norms start afresh."""
    convolutions = [module for module in encoder.modules() if isinstance(module, nn.Conv2d)]
    for layer in convolutions:
        depthwise, layer.out_channels = layer.groups > 1, _kept(layer.out_channels, architecture)
        if layer is not convolutions[0]:
            layer.in_channels = _kept(layer.in_channels, architecture)
        layer.groups = layer.out_channels if depthwise else 1
        kept = layer.weight.data[: layer.out_channels, : layer.in_channels // layer.groups]
        layer.weight = nn.Parameter(kept.clone())
        if layer.bias is not None:
            layer.bias = nn.Parameter(layer.bias.data[: layer.out_channels].clone())
    for norm in (module for module in encoder.modules() if isinstance(module, nn.BatchNorm2d)):
        fresh = nn.BatchNorm2d(_kept(norm.num_features, architecture))
        for name in ("num_features", "weight", "bias", "running_mean", "running_var", "momentum"):
            setattr(norm, name, getattr(fresh, name))
