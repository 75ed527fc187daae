"""The PyTorch runtime: half precision on CUDA and MPS, and the fp32 reference on the CPU."""

from collections.abc import Iterator, Sequence

import torch
from safetensors.torch import load_file

from napari_pe.base.errors import InputError
from napari_pe.segmentation.encoding import Floats
from napari_pe.segmentation.model import Model, weights_path
from napari_pe.segmentation.networks import Network


def load_network(model: Model, member: str) -> Network:
    path = weights_path(model.folder, member)
    try:
        architecture = model.card.backbones[model.backbone_of(member)]
        network = Network(architecture, len(model.card.encoding.channels))
        network.load_state_dict(load_file(path))
    except (RuntimeError, KeyError, AttributeError) as error:
        raise InputError(f"{path}: these weights do not fit the card's network.") from error
    return network.eval()


class TorchRuntime:
    def __init__(self, model: Model, device: str, *, half: bool | None = None):
        self._model = model
        self._device = device
        self._half = device != "cpu" if half is None else half
        self._networks: dict[str, Network] = {}

    def load(self, members: Sequence[str]) -> None:
        for member in members:
            if member not in self._networks:
                self._networks[member] = load_network(self._model, member).to(
                    self._device, memory_format=torch.channels_last
                )  # type: ignore[call-overload]

    def logits(self, members: Sequence[str], inputs: Floats) -> Iterator[Floats]:
        self.load(members)
        slices = torch.from_numpy(inputs).to(self._device, memory_format=torch.channels_last)
        for member in members:
            yield self._run(self._networks[member], slices).numpy()

    @torch.inference_mode()
    def _run(self, network: Network, slices: torch.Tensor) -> torch.Tensor:
        try:
            with torch.autocast(self._device, torch.float16, enabled=self._half):
                logits: torch.Tensor = network(slices)
            if not logits.isfinite().all():  # An overflow must not read as "no clot".
                logits = network(slices)
            return logits[:, 0].float().cpu()
        except RuntimeError as error:
            if "out of memory" not in str(error):
                raise
            if len(slices) == 1:
                raise MemoryError from error
        return torch.cat([self._run(network, half) for half in slices.chunk(2)])
