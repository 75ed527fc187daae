"""The PyTorch runtime: half precision on CUDA and MPS, and the fp32 reference on the CPU."""

from collections.abc import Iterator, Sequence

import torch
from safetensors.torch import load_file
from torch import nn

from napari_pe.base.errors import InputError
from napari_pe.imaging.resampling import Floats
from napari_pe.segmentation.anatomy_network import AnatomyNetwork
from napari_pe.segmentation.model import ANATOMY, Model, weights_path
from napari_pe.segmentation.networks import build_network, channels_last, is_out_of_memory, layout


def load_network(model: Model, member: str) -> nn.Module:
    """Return a member's network, or the anatomy's, ready for inference."""
    path, card = weights_path(model.folder, member), model.card
    try:
        network = (
            AnatomyNetwork(card.anatomy.widths)
            if card.anatomy and member == ANATOMY
            else build_network(card.backbones[model.backbone_of(member)], card.encoding.inputs)
        )
        network.load_state_dict(load_file(path))
    except (RuntimeError, KeyError, AttributeError) as error:
        raise InputError(f"{path}: these weights do not fit the card's network.") from error
    return network.eval()


class TorchRuntime:
    def __init__(self, model: Model, device: str, *, half: bool | None = None):
        self._model = model
        self._device = device
        self.planes_at_once = 8 if device == "cpu" else 64
        self.windows_at_once = 64 if device == "cpu" else 1024
        self._half = device != "cpu" if half is None else half
        self._networks: dict[str, nn.Module] = {}

    def load(self, members: Sequence[str], *, windows: bool = False) -> None:
        for member in members:
            if member not in self._networks:
                self._networks[member] = channels_last(
                    load_network(self._model, member), self._device
                )

    def logits(
        self, members: Sequence[str], inputs: Floats, *, windows: bool = False
    ) -> Iterator[Floats]:
        self.load(members)
        slices = torch.from_numpy(inputs).to(self._device, memory_format=layout(self._device))
        for member in members:
            yield self._run(self._networks[member], slices)[:, 0].numpy()

    def anatomy_logits(self, volume: Floats) -> Floats:
        # Only recent versions of MPS convolve in 3D.
        device = "cpu" if self._device == "mps" else self._device
        network = channels_last(load_network(self._model, ANATOMY), device)
        inputs = torch.from_numpy(volume).to(device, memory_format=torch.channels_last_3d)
        return self._run(network, inputs).numpy()

    @torch.inference_mode()
    def _run(self, network: nn.Module, slices: torch.Tensor) -> torch.Tensor:
        try:
            with torch.autocast(self._device, torch.float16, enabled=self._half):
                logits: torch.Tensor = network(slices)
            if not logits.isfinite().all():  # An overflow must not read as "no clot".
                logits = network(slices)
            return logits.float().cpu()
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            if len(slices) == 1:
                raise MemoryError from error
        return torch.cat([self._run(network, half) for half in slices.chunk(2)])
