"""A segmentation-models-pytorch model as a function."""

import inspect
import json
import re
from typing import Any

import segmentation_models_pytorch as smp
import torch

from napari_pe.base.errors import FileError
from napari_pe.imaging.resampling import Floats
from napari_pe.segmentation.card import ENCODER_NAME
from napari_pe.segmentation.voters.card import NetworkCard
from napari_pe.segmentation.voters.network import SMP_CONFIG, SMP_WEIGHTS, OutsideNetwork
from napari_pe.segmentation.voters.weights import read_checkpoint
from napari_pe.segmentation.voters.windows import Forward


def smp_function(network: OutsideNetwork, card: NetworkCard, device: str) -> Forward:
    """Build the model that `save_pretrained` or the card describes, and give it its weights."""
    if network.path.is_dir():
        described, file = network.path / SMP_CONFIG, network.path / SMP_WEIGHTS
        arguments = json.loads(described.read_bytes())
        arguments["arch"] = arguments.pop("_model_class")
    elif card.model is None:
        raise FileError(network.card, "it needs a model, to say what these are the weights of.")
    else:
        described, file = network.card, network.path
        arguments = {"in_channels": len(card.channels)} | card.model
    kind = smp.MODEL_ARCHITECTURES_MAPPING.get(str(arguments.pop("arch", "")).lower())
    if kind is None:
        known = ", ".join(smp.MODEL_ARCHITECTURES_MAPPING)
        raise FileError(described, f"its arch must be one of {known}.")
    # Any other argument would go to timm, where some download or open files.
    named = inspect.signature(kind.__init__).parameters.keys() - {"kwargs"}
    if any(name not in named and value != {} for name, value in arguments.items()):
        own = ", ".join(sorted(named - {"self"}))
        raise FileError(described, f"its model can have only these arguments: arch, {own}.")
    if not re.fullmatch(ENCODER_NAME, str(arguments.get("encoder_name", "resnet34"))):
        raise FileError(described, "its encoder_name is not one of the library's.")
    arguments = {name: value for name, value in arguments.items() if name in named}
    model = kind(**arguments | {"encoder_weights": None})
    weights = read_checkpoint(file)
    model.load_state_dict(weights.get("state_dict", weights))
    model.eval().to(device)

    @torch.inference_mode()
    def forward(inputs: Floats) -> Any:
        output = model(torch.from_numpy(inputs).to(device))
        return (output[0] if isinstance(output, tuple) else output).cpu().numpy()

    return forward
